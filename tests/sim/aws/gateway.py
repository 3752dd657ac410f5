"""What happens to every request: it is recorded, may meet a fault, is authenticated and goes to its service."""

from collections.abc import Callable

from sim.aws.calls import Call, read_params, recognise
from sim.aws.errors import AwsError, throttled
from sim.aws.faults import Effect, Fault, Faults
from sim.web import HangUp, ReadBody, Reply, Request

# Their bodies are bulk data: read after a fault is chosen, and not kept in the record.
BULK_SERVICES = {"s3", "registry"}


class Gateway:
    def __init__(self, authenticate: Callable[[Call], None], route: Callable[[Call], Reply]) -> None:
        self.calls: list[Call] = []
        self.faults = Faults()
        self._closed = False
        self._authenticate = authenticate
        self._route = route

    def handle(self, request: Request, read_body: ReadBody) -> Reply:
        call = recognise(request)
        bulk = call.service in BULK_SERVICES
        if not bulk:
            request.body = read_body(None)
            read_params(call)
        refusal = None
        try:
            self._authenticate(call)
        except AwsError as error:
            refusal = error
        self.calls.append(call)
        fault = None if refusal else self.faults.take(call)

        if fault and fault.effect is Effect.CUT_REQUEST:
            if bulk:
                half = int(request.headers.get("content-length", 2)) // 2
                call.bytes_in = len(read_body(half if fault.after is None else fault.after))
            raise HangUp
        if bulk:
            request.body = read_body(None)
        call.bytes_in = len(request.body)
        try:
            reply = refusal.reply(call.service) if refusal else self._act(call, fault)
        finally:
            if bulk:
                request.body = b""
        call.status = reply.status

        if fault and fault.effect is Effect.LOSE_REPLY:
            raise HangUp
        if fault and fault.effect is Effect.CUT_REPLY:
            reply.cut_after = len(reply.body) // 2 if fault.after is None else fault.after
        call.bytes_out = len(reply.body[: reply.cut_after])
        return reply

    def close(self) -> None:
        self._closed = True
        self.faults.clear()

    def _act(self, call: Call, fault: Fault | None) -> Reply:
        if fault and fault.error:
            return fault.error.reply(call.service)
        if fault and fault.effect is Effect.THROTTLE:
            return throttled(call.service).reply(call.service)
        if fault and fault.effect is Effect.STALL:
            fault.removed.wait()
        if self._closed:
            raise HangUp
        try:
            return self._route(call)
        except AwsError as error:
            return error.reply(call.service)
