"""Faults that a test injects into chosen operations."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypedDict, Unpack

from sim.aws.calls import Call
from sim.aws.errors import AwsError


class Effect(Enum):
    ERROR = auto()
    THROTTLE = auto()
    LOSE_REPLY = auto()
    CUT_REQUEST = auto()
    CUT_REPLY = auto()
    STALL = auto()


class When(TypedDict, total=False):
    times: int | None
    """How many calls it hits: one by default, all with None."""
    skip: int
    """How many matching calls pass first."""
    match: Callable[[Call], bool]


@dataclass
class Fault:
    operation: str
    """An operation's name, or `*`."""
    effect: Effect
    error: AwsError | None = None
    after: int | None = None
    times: int | None = 1
    skip: int = 0
    match: Callable[[Call], bool] = field(default=lambda _: True)
    hits: int = 0
    removed: threading.Event = field(default_factory=threading.Event)

    def remove(self) -> None:
        """Hit no further call, and let stalled ones go on."""
        self.removed.set()


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def error(
        self, operation: str, code: str, message: str = "injected", status: int = 400, **when: Unpack[When]
    ) -> Fault:
        """Answer with an error instead of acting."""
        return self._add(Fault(operation, Effect.ERROR, AwsError(code, message, status), **when))

    def throttle(self, operation: str, **when: Unpack[When]) -> Fault:
        """Answer with the service's own throttling error."""
        return self._add(Fault(operation, Effect.THROTTLE, **when))

    def lose_reply(self, operation: str, **when: Unpack[When]) -> Fault:
        """Act, then close the connection without a word."""
        return self._add(Fault(operation, Effect.LOSE_REPLY, **when))

    def cut_request(self, operation: str, after: int | None = None, **when: Unpack[When]) -> Fault:
        """Close the connection after reading `after` bytes of the body, or half of it, and do not act."""
        return self._add(Fault(operation, Effect.CUT_REQUEST, after=after, **when))

    def cut_reply(self, operation: str, after: int | None = None, **when: Unpack[When]) -> Fault:
        """Act, then close the connection after sending `after` bytes of the body, or half of it."""
        return self._add(Fault(operation, Effect.CUT_REPLY, after=after, **when))

    def stall(self, operation: str, **when: Unpack[When]) -> Fault:
        """Act only once the fault is removed, so that a test can catch a client in the middle of a call."""
        return self._add(Fault(operation, Effect.STALL, **when))

    def clear(self) -> None:
        for fault in self._faults:
            fault.remove()

    def take(self, call: Call) -> Fault | None:
        """The oldest fault that applies to `call`."""
        with self._lock:
            for fault in self._faults:
                spent = fault.removed.is_set() or fault.hits == fault.times
                if spent or fault.operation not in ("*", call.operation) or not fault.match(call):
                    continue
                if fault.skip:
                    fault.skip -= 1
                    continue
                fault.hits += 1
                return fault
        return None

    def _add(self, fault: Fault) -> Fault:
        self._faults.append(fault)
        return fault
