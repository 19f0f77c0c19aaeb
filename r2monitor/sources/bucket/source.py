"""A file source whose path is in a bucket. Objects appear whole, and are read one by one, oldest first."""

import logging
import secrets
from collections.abc import Generator, Iterator
from typing import IO, Any, NamedTuple

import msgspec

from r2monitor.config.sources import FileSettings
from r2monitor.decode.files import READ_ERRORS, FileReader, is_disk_error, open_reader
from r2monitor.decode.payload import ArrowTable, FileMemory, Fingerprint, Payload, Unreadable
from r2monitor.sources.base import READ_BYTES, SourceStatus
from r2monitor.sources.bucket.news import News
from r2monitor.sources.bucket.pattern import Pattern
from r2monitor.sources.bucket.store import Downloads, Entry, Store
from r2monitor.sources.polled import Piece, PolledSource

log = logging.getLogger(__name__)


class Mark(NamedTuple):
    """How far an object was read. One that is written again goes on from there, if it has only grown."""

    memory: FileMemory
    offset: int = 0
    fingerprint: Fingerprint = Fingerprint()
    finished: tuple[int, int] | None = None  # its time of change and its size, if it was read to its end


class Step(NamedTuple):
    marks: dict[str, Mark | None]  # by URL; None for an object that is gone
    gaps: int = 0


class Position(msgspec.Struct):
    marks: dict[str, Mark] = {}
    gaps: int = 0

    def advance(self, step: Step) -> None:
        self.gaps += step.gaps
        for url, mark in step.marks.items():
            if mark:
                self.marks[url] = mark
            else:
                self.marks.pop(url, None)


class BucketSource(PolledSource[Step]):
    def __init__(self, settings: FileSettings, position: Any) -> None:
        super().__init__(settings, settings.location)
        self._pattern = Pattern(settings.path)
        self._store = Store(self._pattern)
        self._news = News(self._store)
        self._read = msgspec.convert(position or {}, Position)
        self._fetched = Position(dict(self._read.marks))
        self._wanted: dict[str, Entry] = {}  # listed and not read yet, by URL
        self._unfetched_bytes, self._no_files = 0, False

    def _poll(self) -> Generator[Piece[Step]]:
        for piece in self._pieces():
            self._fetched.advance(piece.step)
            yield piece

    def _pieces(self) -> Iterator[Piece[Step]]:
        objects, whole = self._news.look()
        listed = {self._pattern.url_of(entry.key): entry for entry in objects}
        for url, entry in listed.items():
            if not (mark := self._fetched.marks.get(url)) or mark.finished != (entry.changed, entry.size):
                self._wanted[url] = entry
        if whole:
            yield Piece(None, 0, self._without_the_gone(listed))
        entries, problems = sorted(self._wanted.values()), set()
        downloads, self._unfetched_bytes = Downloads(self._store, entries), sum(one.size for one in entries)
        for number, entry in enumerate(entries):
            url = self._pattern.url_of(entry.key)
            try:
                with downloads.open(number) as file:
                    yield from self._pieces_of(url, entry, file)
            except FileNotFoundError:
                log.warning("%r was removed before it was read", url)
                yield Piece(None, 0, Step({url: None}, gaps=1))
            except OSError as error:
                self._store.check()  # unless the whole bucket is away, this object holds up no other
                problems.add(f"{url!r}: {error}")
                continue
            del self._wanted[url]
            self._unfetched_bytes -= entry.size
        self._problems = problems

    def _without_the_gone(self, listed: dict[str, Entry]) -> Step:
        before, self._no_files = self._no_files, not listed
        if self._no_files and not before:
            log.warning("no object matches %r yet", self._title)
        # What an earlier path matched is kept, since that path may come back.
        gone = filter(self._pattern.fits_url, self._fetched.marks.keys() - listed.keys())
        return Step(dict.fromkeys(gone) if listed else {})

    def _pieces_of(self, url: str, entry: Entry, file: IO[bytes]) -> Iterator[Piece[Step]]:
        mark = self._fetched.marks.get(url) or _new_mark(url)
        payload: Payload | None = None
        try:
            reader, mark = _continued(file, url, mark)
            payload = reader.read(READ_BYTES, complete=True)
            while payload:
                mark = Mark(mark.memory, reader.offset, reader.fingerprint())
                yield Piece(payload, _size_of(payload), Step({url: mark}))
                payload = reader.read(READ_BYTES, complete=True)
        except READ_ERRORS as error:
            if is_disk_error(error):
                raise
            payload = Unreadable("bad_file", f"cannot read {url}: {error}", b"")
        yield Piece(payload, 0, Step({url: mark._replace(finished=(entry.changed, entry.size))}))

    def _advance(self, step: Step) -> None:
        self._read.advance(step)

    def status(self) -> SourceStatus:
        lag = self._unfetched_bytes + sum(piece.size for piece in self._queue.copy())
        return super().status()._replace(gaps=self._read.gaps, lag_bytes=lag, no_files=self._no_files)

    def position(self) -> Any:
        return {"marks": dict(self._read.marks), "gaps": self._read.gaps}


def _new_mark(url: str, replaces: str = "") -> Mark:
    return Mark(FileMemory(url, secrets.token_hex(8), replaces))


def _continued(file: IO[bytes], url: str, mark: Mark) -> tuple[FileReader, Mark]:
    """A reader that stands at the mark; or at the start with a new mark, if the content is another."""
    reader = open_reader(file, url, followed=True)
    if mark.offset and not reader.resume(mark.offset, mark.fingerprint):
        reader = open_reader(file, url, followed=True)
        is_new_edition = reader.start.first_record == mark.fingerprint.first_record
        mark = _new_mark(url, mark.memory.id if is_new_edition else "")
    reader.memory = mark.memory
    return reader, mark


def _size_of(payload: Payload) -> int:
    return payload.table.nbytes if isinstance(payload, ArrowTable) else len(getattr(payload, "data", b""))
