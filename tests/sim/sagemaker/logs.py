"""A container's output, sent to CloudWatch Logs as it is printed."""

import os
import time
from contextlib import suppress
from typing import Any

GROUP = "/aws/sagemaker/TrainingJobs"


def ship(pipe: int, logs: Any, stream: str, lines: list[str]) -> None:
    """Copy `pipe` to `stream` and to `lines` until it closes. The stream appears with its first line."""
    pending, created, newest = b"", False, 0
    while (data := os.read(pipe, 65536)) or pending:
        *complete, pending = (pending + (data or b"\n")).split(b"\n")
        # CloudWatch takes no empty message.
        messages = [line.decode(errors="replace") for line in complete if line]
        if not messages:
            continue
        if not created:
            with suppress(logs.exceptions.ResourceAlreadyExistsException):
                logs.create_log_group(logGroupName=GROUP)
            with suppress(logs.exceptions.ResourceAlreadyExistsException):
                logs.create_log_stream(logGroupName=GROUP, logStreamName=stream)
            created = True
        newest = max(newest, time.time_ns() // 1_000_000)
        events = [{"timestamp": newest, "message": message} for message in messages]
        logs.put_log_events(logGroupName=GROUP, logStreamName=stream, logEvents=events)
        lines.extend(messages)
