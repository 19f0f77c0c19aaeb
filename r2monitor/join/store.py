"""The join's rows on disk, and queues that say when to look at a row again."""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, compress
from operator import is_not, not_
from typing import Any

import msgspec
import numpy as np

from r2monitor.core.arrays import Ints
from r2monitor.join.unsaved import UnsavedRows
from r2monitor.store.join_schema import SavedJoin, Timer

_KEYS_PER_QUERY = 500
_KEYS_PER_TIMER = 1024
_ROW_OVERHEAD, _PAGE_FILL = 16, 0.65  # of SQLite's B-tree, at its emptiest in steady use
_MAX_UNSAVED_BYTES = 96 * 2**20

Queue = tuple[str | None, bool]  # the model, and whether the keys are settling rather than waiting


class JoinStore:
    """Changes wait in memory for the next checkpoint, which writes them in key order."""

    def __init__(self, db: sqlite3.Connection, saved: SavedJoin | None) -> None:
        self._db = db
        self._entries, self._timers = UnsavedRows(), UnsavedRows()  # an empty entry deletes
        self.queues = {queue: deque(timers) for queue, timers in saved.queues} if saved else {}
        self._next_timer, self._content_bytes = (saved.next_timer, saved.content_bytes) if saved else (0, 0)

    @property
    def size(self) -> int:
        """An upper estimate of the bytes on disk. The file's own size would lag behind deletions."""
        return int(self._content_bytes / _PAGE_FILL)

    @property
    def needs_saving(self) -> bool:
        return self._entries.size + self._timers.size > _MAX_UNSAVED_BYTES

    @contextmanager
    def editing(self, keys: list[int]) -> Iterator[dict[int, Any]]:
        """Gives these rows' entries, or None, to be replaced in place. Empty bytes delete one."""
        entries = self._read("join_entries", self._entries, np.sort(keys))
        before = list(entries.values())
        yield entries
        changed = list(map(is_not, before, entries.values()))
        columns: list[Any] = [entries, before, entries.values()]
        keys, old, new = (list(compress(column, changed)) for column in columns)
        self._content_bytes += _bytes_of(new) - _bytes_of(old)
        self._entries.put(np.array(keys), new)

    def _read(self, table: str, changes: UnsavedRows, keys: Ints) -> dict[int, Any]:
        """`keys` are sorted, since neighbours share pages."""
        entries: dict[int, Any] = dict.fromkeys(keys.tolist())
        changed, unsaved = changes.get(keys)
        entries.update(zip(keys[changed].tolist(), unsaved, strict=True))
        stored = keys[~changed].tolist()
        for start in range(0, len(stored), _KEYS_PER_QUERY):
            some = stored[start : start + _KEYS_PER_QUERY]
            rows = ",".join(["(?)"] * len(some))
            query = f"SELECT number, entry FROM (VALUES {rows}) CROSS JOIN {table} ON number = column1"
            entries.update(self._db.execute(query, some))
        return entries

    def schedule(self, queue: Queue, keys: list[int], since: list[int], arrived: int, patience: int) -> None:
        """Adds keys to a queue. Those that come within `patience` of each other may share a timer."""
        start = 0
        while start < len(keys):
            timers = self.queues.setdefault(queue, deque())
            if timers and (len(timers[-1].keys) >= _KEYS_PER_TIMER or arrived - timers[-1].opened > patience):
                self._store(timers[-1])
            if not timers or timers[-1].number is not None:
                timers.append(Timer(arrived, since[start], arrived, []))
            timer = timers[-1]
            end = start + _KEYS_PER_TIMER - len(timer.keys)
            timer.keys += keys[start:end]
            timer.since, timer.arrived = max(timer.since, *since[start:end]), arrived
            start = end

    def _store(self, timer: Timer) -> None:
        if timer.number is None:
            timer.number, self._next_timer = self._next_timer, self._next_timer + 1
            encoded = msgspec.msgpack.encode(timer.keys)
            self._timers.put(np.array([timer.number]), [encoded])
            self._content_bytes += len(encoded)
            timer.keys = []

    def pop(self, queue: Queue) -> list[int]:
        """The keys of the queue's first timer."""
        timer = self.queues[queue].popleft()
        if not self.queues[queue]:
            del self.queues[queue]
        if timer.number is None:
            return timer.keys
        number = np.array([timer.number])
        encoded = self._read("join_timers", self._timers, number)[timer.number]
        self._timers.put(number, [b""])
        self._content_bytes -= len(encoded)
        return msgspec.msgpack.decode(encoded, type=list[int])

    def write(self) -> None:
        self._write("join_entries", self._entries)
        self._write("join_timers", self._timers)

    def _write(self, table: str, changes: UnsavedRows) -> None:
        for keys, values in changes.in_key_order(_KEYS_PER_QUERY):
            if gone := list(compress(keys, map(not_, values))):
                self._db.execute(f"DELETE FROM {table} WHERE number IN ({','.join('?' * len(gone))})", gone)
            if kept := list(chain.from_iterable(compress(zip(keys, values, strict=True), values))):
                self._db.execute(
                    f"REPLACE INTO {table} VALUES {','.join(['(?,?)'] * (len(kept) // 2))}", kept
                )

    def written(self) -> None:
        self._entries, self._timers = UnsavedRows(), UnsavedRows()

    def saved(self) -> tuple[list[tuple[Queue, list[Timer]]], int, int]:
        queues = [(queue, list(timers)) for queue, timers in self.queues.items()]
        return queues, self._next_timer, self._content_bytes


def _bytes_of(entries: list[Any]) -> int:
    lengths = list(map(len, filter(None, entries)))
    return sum(lengths) + _ROW_OVERHEAD * len(lengths)
