"""The one thread that changes the daemon's state."""

import asyncio
import gc
import queue
from collections.abc import Callable
from typing import Any, TypeVar

from r2monitor.apps.daemon.clock import Clock
from r2monitor.apps.daemon.core import Core
from r2monitor.apps.daemon.submissions import Reply, Submission
from r2monitor.core.timebase import SECOND

T = TypeVar("T")
Command = Callable[[Core, int], Any]

_TICK = SECOND // 10
_STALL = SECOND  # a longer turn of the loop means that input was kept waiting, as by a suspend
_COLLECTION_INTERVAL = 3 * SECOND
_MAX_GROUP_BYTES = 16 * 2**20


class Writer:
    """Coroutines queue work, and `run` does it in between reading the sources."""

    def __init__(self, core: Core, clock: Clock | None = None) -> None:
        self.core, self.clock, self._collected = core, clock or Clock(), 0
        self._loop = asyncio.get_running_loop()
        self._inbox: queue.SimpleQueue[tuple[Submission | Command, asyncio.Future[Any]] | None] = (
            queue.SimpleQueue()
        )

    def submit(self, submission: Submission) -> "asyncio.Future[Reply]":
        return self._enqueue(submission)

    def call(self, command: Callable[[Core, int], T]) -> "asyncio.Future[T]":
        return self._enqueue(command)

    def _enqueue(self, work: Submission | Command) -> "asyncio.Future[Any]":
        future = self._loop.create_future()
        self._inbox.put((work, future))
        return future

    def stop(self) -> None:
        self._inbox.put(None)

    def run(self) -> bool:
        """Returns whether the last checkpoint was written. An exception leaves the one before it in place."""
        next_tick, more, now = 0, False, self._now()
        while self._do_queued(timeout=0 if more else min(max(next_tick - self._now(), 0), _TICK) / SECOND):
            before, now = now, self._now()
            if now - before > _STALL:
                self.core.interrupt()
            if more or not 0 < next_tick - now <= _TICK:
                more = self.core.pull(now) | self.core.advance(now)
                next_tick = now + _TICK
                self._collect_garbage(now)
        return self.core.save(self._now())

    def _now(self) -> int:
        return self.clock.settled(self.core.flush)  # so that scrapes need nothing of a writer that waits

    def _collect_garbage(self, now: int) -> None:
        """By the clock, because `tune_process` has made collections by count rare."""
        if not 0 <= now - self._collected < _COLLECTION_INTERVAL and gc.get_count()[0] > 1000:
            gc.collect()
            self._collected = now

    def _do_queued(self, timeout: float) -> bool:
        """Submissions that queued up meanwhile share one sync and one batch. Returns False to stop."""
        group: dict[asyncio.Future[Any], Submission] = {}
        size = 0
        while size < _MAX_GROUP_BYTES:
            try:
                item = self._inbox.get(timeout=0 if group else timeout)
            except queue.Empty:
                break
            if item and isinstance(item[0], Submission):
                group[item[1]] = item[0]
                size += len(item[0].body)
                continue
            self._submit(group)
            if item and callable(item[0]):
                self._answer([item[1]], [item[0](self.core, self._now())])
            return item is not None
        self._submit(group)
        return True

    def _submit(self, group: "dict[asyncio.Future[Any], Submission]") -> None:
        if group:
            self._answer(list(group), self.core.submit(list(group.values()), self._now()))

    def _answer(self, futures: "list[asyncio.Future[Any]]", results: list[Any]) -> None:
        def deliver() -> None:
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)

        self._loop.call_soon_threadsafe(deliver)
