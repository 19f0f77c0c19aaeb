"""The join's files in the state folder, and when each may be deleted."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any

from r2monitor.store.checkpoint import sync_folder

_LOST = (errno.ENOENT, errno.EIO)


class Folder:
    """A file that the last checkpoint names must outlive it, or a crash would lose its rows."""

    def __init__(self, path: Path, next_number: int, saved: Iterable[str]) -> None:
        self.path, self.next_number = path, next_number
        self.allowance = 0  # bytes
        self._sizes: dict[str, int] = {}
        self._unsynced: set[str] = set()
        self._retired: set[str] = set()
        self._open: tuple[str, int] | None = None  # so that a read needs no further descriptor
        saved = set(saved)
        for file in path.glob("join-*"):
            if file.name in saved:
                self._sizes[file.name] = file.stat().st_size
            elif file.suffix in (".rows", ".index"):  # written after that checkpoint
                file.unlink()

    @property
    def retired_size(self) -> int:
        """What the next checkpoint will free."""
        return sum(self._sizes[name] for name in self._retired)

    def may_retire(self, names: Iterable[str]) -> bool:
        """Whether these files, too, could wait for a checkpoint within `allowance`."""
        more = sum(self._sizes[name] for name in names if name not in self._unsynced)
        return not more or self.retired_size + more <= self.allowance

    def size_of(self, name: str) -> int | None:
        return self._sizes.get(name)

    def create(self, name: str, pieces: Iterable[Any]) -> None:
        try:
            with (self.path / name).open("wb") as file:
                size = sum(map(file.write, pieces))
        except OSError:
            (self.path / name).unlink(missing_ok=True)
            raise
        self._sizes[name] = size
        self._unsynced.add(name)

    def read(self, name: str, starts: list[int], sizes: list[int]) -> bytes:
        """The stretches end to end. What the disk has lost reads as zeros, which fail their checksums."""
        with suppress(OSError):
            data = b"".join(map(os.pread, repeat(self._descriptor(name)), sizes, starts))
            if len(data) == sum(sizes):
                return data
        return b"".join(map(self._read_or_zeros, repeat(name), starts, sizes))

    def _read_or_zeros(self, name: str, start: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor(name), size, start).ljust(size, b"\0")
        except OSError as error:
            if error.errno not in _LOST:
                raise
            return bytes(size)

    def _descriptor(self, name: str) -> int:
        if not self._open or self._open[0] != name:
            self.close()
            self._open = name, os.open(self.path / name, os.O_RDONLY)
        return self._open[1]

    def retire(self, name: str) -> None:
        """The file is not needed any more."""
        if name in self._unsynced:
            self._delete(name)
        elif name in self._sizes:
            self._retired.add(name)

    def give_up(self, name: str) -> None:
        """Frees its space now, even on a full disk. After a crash, the empty file tells what became of it."""
        with suppress(FileNotFoundError):
            os.truncate(self.path / name, 0)
        self._sizes[name] = 0
        self.retire(name)

    def _delete(self, name: str) -> None:
        if self._open and self._open[0] == name:
            self.close()
        (self.path / name).unlink(missing_ok=True)
        self._unsynced.discard(name)
        del self._sizes[name]

    def sync(self) -> None:
        """Comes before a checkpoint."""
        if self._unsynced:
            for name in self._unsynced:
                os.fsync(self._descriptor(name))
            sync_folder(self.path)
            self._unsynced.clear()

    def saved(self) -> None:
        """Comes after it."""
        while self._retired:
            self._delete(self._retired.pop())

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None
