"""The rows that are not in a file yet. Many meet their partner here, and never reach the disk as waiting."""

import numpy as np

from r2monitor.core.arrays import Ints, Table, grown
from r2monitor.join import rows as r
from r2monitor.join.expiry import END_OF_TIME
from r2monitor.join.keys import Keys
from r2monitor.join.storage.index import entries_for, search


class Recent:
    def __init__(self) -> None:
        self._rows: Table = np.zeros(0, r.row_type())
        self._is_live = np.zeros(0, bool)
        self.clear()

    def clear(self) -> None:
        """Keeps its memory, since fresh pages cost more than filling them does."""
        self._runs: list[Keys] = []  # of index entries
        self._count = self.live = 0
        self.due = [END_OF_TIME] * 4

    @property
    def rows(self) -> Table:
        """With those that have been removed."""
        return self._rows[: self._count]

    @property
    def row_bytes(self) -> int:
        return self._rows.itemsize

    @property
    def size(self) -> int:
        return self._count * self.row_bytes

    def add(self, rows: Table, due: list[int]) -> None:
        start, end = self._count, self._count + len(rows)
        if not start and rows.dtype != self._rows.dtype:  # or one long text would widen rows for good
            self._rows = np.zeros(0, rows.dtype)
        if (kind := r.common_type([self._rows.dtype, rows.dtype])) != self._rows.dtype:
            self._rows = r.widened(self._rows[:start], kind)
        if end > len(self._rows):
            self._rows, self._is_live = grown(self._rows[:start], 2 * end), grown(self._is_live, 3 * end + 8)
        r.raw(self._rows)[start:end], self._is_live[start:end] = r.raw(r.widened(rows, kind)), True
        self._count, self.live, self.due = end, self.live + len(rows), list(map(min, self.due, due))
        run = entries_for(rows["key"], np.arange(start, end))
        while self._runs and len(self._runs[-1]) <= max(3 * len(run), 1024):
            run = np.concatenate((self._runs.pop(), run))
            run.sort()
        self._runs.append(run)

    def find(self, prefixes: Keys) -> Ints:
        numbers = np.concatenate([np.zeros(0, np.int64), *(search(run, prefixes) for run in self._runs)])
        return numbers.compress(self._is_live[numbers])

    def live_numbers(self) -> Ints:
        return np.flatnonzero(self._is_live[: self._count])

    def read(self, numbers: Ints) -> Table:
        return r.take(self._rows, numbers)

    def remove(self, numbers: Ints) -> None:
        self._is_live[numbers] = False
        self.live -= len(numbers)
