"""An outbox in a folder, which several processes may share. Each file is one batch, and its name the key.

Whoever writes or sends a file holds a lock on it. The system frees the lock when its process dies, and
any other process then sends the file.
"""

import errno
import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO

from r2monitor.client.outbox import BATCH_BYTES, FullError

_NAME = re.compile(r"\d{20}-[0-9a-f]{24}\.ndjson")


class Spool:
    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._ending = f"-{os.urandom(12).hex()}.ndjson"  # of this process's files
        self._lock = threading.RLock()  # a signal handler may log while its thread is logging
        self._writing: FileIO | None = None
        self._sending: FileIO | None = None
        self._started = 0  # when the newest file was begun, which is the start of its name
        self._written = 0  # bytes in that file
        self._used = 0  # bytes in the folder when it was last listed, plus those added since

    def add(self, line: bytes) -> None:
        with self._lock:
            if self._used + len(line) > self._max_bytes:
                raise FullError
            file = self._writing or self._begin()
            if file.write(line) != len(line):
                self._seal()  # half a line is left out when the file is sent
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._used += len(line)
            self._written += len(line)
            if self._written >= BATCH_BYTES:
                self._seal()

    def _begin(self) -> FileIO:
        while True:
            self._started = max(time.time_ns(), self._started + 1)
            path = os.path.join(self._folder, f"{self._started:020}{self._ending}")
            file = FileIO(path, "x", opener=lambda path, flags: os.open(path, flags, 0o600))
            # Until it is locked, another process may take it for a dead one's, and remove it.
            if _locked(file, wait=False):
                self._writing, self._written = file, 0
                return file
            file.close()

    def _seal(self) -> None:
        file, self._writing = self._writing, None
        if file:
            _release(file)

    def batches(self) -> Iterator[tuple[str, bytes]]:
        with self._lock:
            self._seal()
            newest = f"{self._started:020}{self._ending}"
        for name in self._listed():
            is_own = name.endswith(self._ending)
            if is_own and name > newest:
                continue  # begun a moment ago
            try:
                file = self._sending = FileIO(os.path.join(self._folder, name), "r+")
            except FileNotFoundError:
                continue
            try:
                # If another process is sending a file of ours, `flush` must wait for that too.
                if _locked(file, wait=is_own):
                    content = file.readall()
                    if body := content[: content.rfind(b"\n") + 1]:
                        yield name, body
                    os.unlink(file.name)
                    with self._lock:
                        self._used -= len(content)
            finally:
                _release(file)

    def _listed(self) -> list[str]:
        os.makedirs(self._folder, exist_ok=True)  # in case it was cleaned away
        sizes = {}
        for name in filter(_NAME.fullmatch, os.listdir(self._folder)):
            with suppress(FileNotFoundError):
                sizes[name] = os.path.getsize(os.path.join(self._folder, name))
        with self._lock:
            self._used = sum(sizes.values())
        return sorted(sizes)

    def close(self) -> int:
        with self._lock:
            self._seal()
        return 0

    def disown(self) -> None:
        for file in filter(None, (self._writing, self._sending)):
            file.close()


def _locked(file: FileIO, wait: bool) -> bool:
    """Whether the file is now ours, and still in the folder."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return os.path.exists(file.name)


def _release(file: FileIO) -> None:
    with file:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing would not, while a forked child has the file open too
