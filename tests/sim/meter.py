"""Simulated time, and what is billed in it."""

import time
from dataclasses import dataclass


class Clock:
    """Real time, which a test can move forward to reach a limit without waiting for it."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def now(self) -> float:
        return time.time() + self._ahead

    def advance(self, seconds: float) -> None:
        self._ahead += seconds


@dataclass
class Charge:
    resource: str
    instance_type: str
    count: int
    start: float
    end: float | None = None


class Meter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.charges: list[Charge] = []

    def start(self, resource: str, instance_type: str, count: int = 1) -> None:
        self.charges.append(Charge(resource, instance_type, count, self._clock.now()))

    def stop(self, resource: str) -> None:
        for charge in self.charges:
            if charge.resource == resource and charge.end is None:
                charge.end = self._clock.now()

    @property
    def running(self) -> list[str]:
        """The resources that are billing now."""
        return [charge.resource for charge in self.charges if charge.end is None]

    def seconds(self, resource: str) -> float:
        """How long `resource` has been billed, whatever its number of instances."""
        now = self._clock.now()
        return sum((charge.end or now) - charge.start for charge in self.charges if charge.resource == resource)
