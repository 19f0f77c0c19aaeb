"""Lists and downloads the objects that a bucket's path means."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import pyarrow.fs

from r2monitor.core.errors import UserError
from r2monitor.sources.bucket.pattern import Pattern

_AT_ONCE = 8  # downloads, since a small object takes little but the round trips
_IN_MEMORY_BYTES = 8 * 2**20  # a larger object goes through a temporary file


class Entry(NamedTuple):
    """Entries sort oldest first."""

    changed: int
    key: str
    size: int


class Listing(NamedTuple):
    objects: list[Entry]  # those that fit the pattern
    folders: list[str]
    length: int  # of the whole answer


class Store:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern, self.root = pattern, pattern.root

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        """Only when it is needed, since finding a bucket's region takes a request."""
        files, top = pyarrow.fs.FileSystem.from_uri(f"{self.pattern.url.bucket}/{self.pattern.url.options}")
        return files, posixpath.join(top, "")

    def everything(self) -> Listing:
        files, top = self._opened
        if self.root and not self.pattern.is_glob and (found := files.get_file_info(top + self.root)).is_file:
            return Listing([Entry(found.mtime_ns, self.root, found.size)], [], 1)
        return self.listing(self.root, recursive=True)

    def listing(self, folder: str, recursive: bool) -> Listing:
        files, top = self._opened
        found = files.get_file_info(pyarrow.fs.FileSelector(top + folder, True, recursive))
        if not found and folder == self.root:
            self.check()
        entries = [Entry(one.mtime_ns, one.path[len(top) :], one.size) for one in found if one.is_file]
        folders = [one.path[len(top) :] for one in found if not one.is_file]
        objects = [entry for entry in entries if self.pattern.fits(entry.key)]
        self._refuse_delta_tables(folders, objects)
        return Listing(objects, folders, len(found))

    def check(self) -> None:
        """Raises OSError if the bucket cannot be reached. A folder in it may come later."""
        files, top = self._opened
        if files.get_file_info(top).type == pyarrow.fs.FileType.NotFound:
            raise OSError("there is no such bucket")

    def _refuse_delta_tables(self, folders: list[str], objects: list[Entry]) -> None:
        for table in (one.removesuffix("_delta_log") for one in folders if f"/{one}".endswith("/_delta_log")):
            if any(one.key.startswith(table) for one in objects):
                raise UserError(
                    f"{self.pattern.url_of(table)} is a Delta table, whose replaced files would count too. "
                    "Copy it to a disk, or export it as Parquet."
                )

    def download(self, key: str) -> IO[bytes]:
        """All of it first, so that a broken connection is never taken for a damaged file."""
        files, top = self._opened
        copy = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - the caller closes it
        with files.open_input_stream(top + key, compression=None) as stream:
            while part := stream.read(_IN_MEMORY_BYTES):
                copy.write(part)
        copy.seek(0)
        return copy


class Downloads:
    """Of objects that are read in order. Opening one starts the next few."""

    def __init__(self, store: Store, entries: Sequence[Entry]) -> None:
        self._store, self._entries = store, entries
        self._started: dict[int, Future[IO[bytes]]] = {}
        self._pool = ThreadPoolExecutor(_AT_ONCE, "download")  # its threads end when it is let go of

    def open(self, number: int) -> IO[bytes]:
        for ahead in range(number, min(number + _AT_ONCE, len(self._entries))):
            if ahead not in self._started:
                self._started[ahead] = self._pool.submit(self._store.download, self._entries[ahead].key)
        return self._started.pop(number).result()
