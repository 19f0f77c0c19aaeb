"""What has become of the records that were logged."""

import logging
import threading
import time
from collections import Counter
from typing import Any, NamedTuple

_WARNING_INTERVAL_SECONDS = 10

log = logging.getLogger("r2monitor.client")


class Counts(NamedTuple):
    accepted: int
    late: int  # pairs that were accepted, but too old for every window
    rejected: dict[str, int]  # by the daemon, by reason
    dropped: dict[str, int]  # before they reached it, by reason


class Tally:
    """Counts everything, and logs each kind of trouble once in a while."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._accepted = self._late = 0
        self._rejected, self._dropped = Counter[str](), Counter[str]()
        self._warning_due: dict[str, float] = {}

    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._accepted, self._late, dict(self._rejected), dict(self._dropped))

    def drop(self, reason: str, count: int, cause: object) -> None:
        with self._lock:
            self._dropped[reason] += count
        self.warn(reason, "dropped records as %s (%d so far): %s", reason, self._dropped[reason], cause)

    def add_reply(self, reply: dict[str, Any]) -> None:
        with self._lock:
            self._accepted += reply["accepted"]
            self._late += reply["late"]
            self._rejected.update(reply["rejected"])
        for example in reply["errors"]:
            reason = example["reason"]
            text = "the daemon rejected records as %s (%d so far), such as %r"
            self.warn(f"rejected {reason}", text, reason, self._rejected[reason], example)
        if reply["late"]:
            self.warn("late", "pairs were older than the daemon's longest window (%d so far)", self._late)

    def warn(self, kind: str, text: str, *values: object) -> None:
        if (now := time.monotonic()) >= self._warning_due.get(kind, 0):
            self._warning_due[kind] = now + _WARNING_INTERVAL_SECONDS
            log.warning(text, *values)
