"""When rows run out: a settling pair is then released, and any other row is dropped."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Ints, Table
from r2monitor.core.timebase import FOREVER, HOUR, NEVER
from r2monitor.join.accounts import DELETED, Accounts
from r2monitor.join.rows import SETTLING
from r2monitor.store.join_schema import SavedJoin

END_OF_TIME = 8 * FOREVER  # later than any deadline
_LONGEST_GRACE = HOUR


class Clocks:
    """A row runs out once its duration has passed both in record time and in wall time."""

    def __init__(self, saved: SavedJoin | None) -> None:
        self.record: int = saved.clock if saved else NEVER
        # Everything that was sent before this wall time has been read. Expiry goes by it.
        self.heard_until: int = saved.heard_until if saved else NEVER
        self._ticked: int | None = None
        self._grace_ends, self._interrupted = NEVER, bool(saved)

    def interrupt(self) -> None:
        """A source is down, or the daemon has not been running."""
        self._interrupted = True

    def tick(self, now: int, caught_up: bool) -> None:
        if caught_up and self._interrupted:
            # Senders need time to deliver what piled up, so expiry waits as long again.
            self._grace_ends = now + min(now - max(self.heard_until, self._grace_ends), _LONGEST_GRACE)
            self._interrupted = False
        if caught_up and self._ticked is not None and self.record > NEVER:  # it runs on in a silent stream
            self.record = max(self.record, min(self.record + now - self._ticked, now))
        if caught_up and now >= self._grace_ends:
            self.heard_until = now
        self._ticked = now


class Deadlines(NamedTuple):
    """By row."""

    wall: Ints
    record: Ints
    settling: np.ndarray

    @staticmethod
    def of(rows: Table, account: Ints, accounts: Accounts) -> "Deadlines":
        settling, duration = rows["status"] == SETTLING, accounts.table["wait"].take(account)
        if settling.any():
            duration = np.where(settling, accounts.table["settle"].take(account), duration)
        since = rows["time"] + rows["later"]
        since[since == NEVER] = FOREVER  # in a replay, a record without a time waits to the end
        wall, record = rows["arrived"] + duration, since + duration
        if (deleted := account == DELETED).any():
            wall[deleted] = record[deleted] = NEVER - 1
        return Deadlines(wall, record, settling)

    def in_record_time(self, now: int | None, heard_until: int) -> Ints:
        """The record time after which each runs out. A replay has no `now`, and no wall time to wait for."""
        if now is None:
            return self.record
        return np.where(self.wall < np.where(self.settling, now, heard_until), self.record, END_OF_TIME)

    def earliest(self) -> list[int]:
        """In wall time and in record time: of the rows that expire, and then of those that settle."""
        return [
            int(times.min(initial=END_OF_TIME, where=among))
            for among in (~self.settling, self.settling)
            for times in (self.wall, self.record)
        ]
