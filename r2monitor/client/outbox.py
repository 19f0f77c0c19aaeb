"""Where records wait between the thread that logs them and the one that sends them."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import Protocol

BATCH_BYTES = 2**19  # under the limit that proxies usually set on a body


class FullError(Exception):
    """The outbox holds as much as it may."""


class Outbox(Protocol):
    """Each belongs to one process. A batch keeps its key and its content, so sending it again is safe."""

    def add(self, line: bytes) -> None:
        """Any thread may call it. Raises FullError or OSError if the line was not kept."""

    def batches(self) -> Iterator[tuple[str, bytes]]:
        """The key and body of all that waits, oldest first. Asking for the next lets go of the one before."""

    def close(self) -> int:
        """Returns how many records are lost with it."""

    def disown(self) -> None:
        """In a forked child, lets go of what is still the parent's. It takes no lock: none may be free."""


class Memory:
    def __init__(self, max_bytes: int) -> None:
        self._lock = threading.RLock()  # a signal handler may log while its thread is logging
        self._open = bytearray()
        self._sealed: deque[tuple[str, bytes]] = deque()
        self._room = max_bytes

    def add(self, line: bytes) -> None:
        with self._lock:
            if len(line) > self._room:
                raise FullError
            self._room -= len(line)
            self._open += line
            if len(self._open) >= BATCH_BYTES:
                self._seal()

    def _seal(self) -> None:
        body, self._open = self._open, bytearray()
        if body:
            self._sealed.append((os.urandom(16).hex(), bytes(body)))

    def batches(self) -> Iterator[tuple[str, bytes]]:
        with self._lock:
            self._seal()
        for _ in range(len(self._sealed)):
            yield self._sealed[0]
            with self._lock:
                self._room += len(self._sealed.popleft()[1])

    def close(self) -> int:
        with self._lock:
            return self._open.count(b"\n") + sum(body.count(b"\n") for _, body in self._sealed)

    def disown(self) -> None:
        """The parent has its own copy."""
