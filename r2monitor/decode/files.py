"""Cuts a file or a pipe into payloads, whatever its format."""

import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Literal, Protocol

import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_hexdigest

from r2monitor.decode.barrier import fault
from r2monitor.decode.formats.documents import BYTE_ORDER_MARK, as_lines, starts_crowded
from r2monitor.decode.payload import (
    END_BYTES,
    HEAD_BYTES,
    Csv,
    FileMemory,
    Fingerprint,
    Ndjson,
    Payload,
    Unreadable,
    head_of,
)
from r2monitor.decode.streams import COMPRESSED_NAME, content_of, is_compressed

MAX_LINE_BYTES = 16 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20
READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException)
_START = re.compile(rb"(?s:.{1024})(?:.*\n){2}")
# An object that ends a line, alone or after a logger's text. In a CSV's cell, a quote would follow it.
_LOGGED_JSON = re.compile(rb'\n{|^[^{\n]*[^{\n,;|\t] {"\w.*}\r?$', re.MULTILINE)
_JSON_LINE = re.compile(rb'^([^{\n]*[^{\n,;|\t] )?{"\w.*}\r?$', re.MULTILINE)
_NAMED_CSV = re.compile(r"\.[ct]sv(\.|$)", re.IGNORECASE)
_MAX_COMPARED = 256 * 2**20  # of a file's content; more would slow a restart on a large log
AVRO, _PARQUET, _GZIP = b"Obj\x01", b"PAR1", b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and the older .xls

Kind = Literal["ndjson", "csv", "document"]


class FileReader(Protocol):
    offset: int  # how much has been handed over, in the reader's own unit
    appendable: bool  # whether the file may be read while it is being written
    is_table: bool
    start: Fingerprint  # the part that describes how the file begins
    memory: FileMemory

    def read(self, size: int, complete: bool) -> Payload | None:
        """About `size` bytes of whole records. A last line without a newline waits until `complete`."""

    def fingerprint(self) -> Fingerprint:
        """Identifies the content up to the offset."""

    def begins_as(self, known: Fingerprint) -> bool | None:
        """None if it is too short to tell, and nothing speaks against it."""

    def ends_before(self, offset: int) -> bool:
        """Whether it could be the first part of a text of that length. It is then of no more use."""

    def resume(self, offset: int, known: Fingerprint, thorough: bool = True) -> bool:
        """Moves to a saved offset, if the content up to there is what it was. If not, it is of no more use.

        Unless it is to be `thorough`, one that is there already may compare just the two ends.
        """


@contextmanager
def read_errors() -> Iterator[None]:
    """Makes an unforeseen error one of READ_ERRORS, so that it rejects the file and stops nothing."""
    try:
        yield
    except Exception as error:
        raise error if isinstance(error, READ_ERRORS) else OSError(fault(error)) from None


@read_errors()
def open_reader(file: IO[bytes], name: str, followed: bool, past_nuls: bool = True) -> FileReader:
    """`file` must be seekable. Only one that is `followed` needs fingerprints, and may be half written."""
    file.seek(0)
    magic, memory = file.read(16), FileMemory(name)
    file.seek(0)
    if magic.startswith(_PARQUET):
        from r2monitor.decode.formats.parquet import ParquetReader

        return ParquetReader(file, memory, hashed=followed)
    if magic.startswith(_WORKBOOKS):
        from r2monitor.decode.formats.workbook import WorkbookReader

        return WorkbookReader(file, memory)
    if magic.startswith(AVRO):
        raise OSError("only `replay` reads Avro files; follow Parquet, CSV or NDJSON")
    stream = content_of(file, past_nuls)
    head = stream.read(HEAD_BYTES)
    kind = kind_of(COMPRESSED_NAME.sub("", name), head)
    stream.seek(0)
    if kind != "document":
        return TextReader(stream, kind, not is_compressed(magic), name, head)
    document = stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(document) > MAX_DOCUMENT_BYTES:
        raise OSError(
            f"a JSON document may be at most {MAX_DOCUMENT_BYTES >> 20} MiB; write one record a line"
        )
    if followed and not _is_closed(document):
        raise OSError("its JSON stops before the closing bracket")
    lines = as_lines(document)
    return TextReader(io.BytesIO(lines), "ndjson", False, name, lines[:HEAD_BYTES])


def _is_closed(document: bytes) -> bool:
    text = document.removeprefix(BYTE_ORDER_MARK).strip()
    return text[:1] + text[-1:] in (b"[]", b"{}")


def _starts_as(head: bytes, known: Fingerprint) -> bool:
    return xxh3_64_hexdigest(head[: known.start_bytes]) == known.start


def is_appendable(name: str, head: bytes) -> bool:
    packed = head.startswith((_PARQUET, *_WORKBOOKS)) or is_compressed(head)
    return not packed and kind_of(name, head) != "document"


def is_disk_error(error: Exception) -> bool:
    """As against an error in the file's content."""
    return bool(getattr(error, "errno", None))


def is_gzip(head: bytes) -> bool:
    return head.startswith(_GZIP)


def kind_of(name: str, head: bytes) -> Kind:
    suffix = PurePath(name).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return "csv"
    head = head.removeprefix(BYTE_ORDER_MARK).lstrip()
    if starts_crowded(head) and b"\n" not in head:
        return "document"
    if head.partition(b"\n")[0].strip() in (b"{", b"[") or (
        head[:1] == b"[" and head[1:].lstrip()[:1] == b"{"
    ):
        return "document"
    is_json = suffix in (".json", ".jsonl", ".ndjson") or head.startswith((b"{", b"["))
    return "ndjson" if is_json or _LOGGED_JSON.search(head) else "csv"


class TextReader:
    def __init__(
        self, stream: IO[bytes], kind: Kind, appendable: bool, name: str = "", opening: bytes = b""
    ) -> None:
        self._name, self._opening, self.memory = name, opening, FileMemory(name)
        self._stream, self.kind, self.appendable = stream, kind, appendable
        self.is_table = kind == "csv"
        self.start = self._start_of(opening)
        self._content: xxh3_64 | None = xxh3_64()  # None once some of it was not seen
        self._restart(0, b"", b"")

    def _restart(self, offset: int, head: bytes, tail: bytes) -> None:
        self.offset, self._head, self._tail = offset, head, tail
        self.unfinished = b""  # read, but not yet a whole line
        self._skipped = 0  # bytes of a line that is too long to keep

    def read(self, size: int, complete: bool) -> Payload | None:
        # A CSV file's header and way of writing numbers are found in its first payload.
        while more := self._stream.read(wanted := max(size, HEAD_BYTES + 1, len(self.unfinished))):
            data = self.unfinished + more
            line = data.find(b"\n") + 1
            if self._skipped or (line or len(data)) > MAX_LINE_BYTES:
                if line:
                    return self._too_long(data, line)
                self.unfinished = data[:HEAD_BYTES] + data[-END_BYTES:]  # all that is hashed
                self._skipped += len(data) - len(self.unfinished)
            elif complete and len(more) < wanted:  # the end, whose last line need not come alone
                self.unfinished = data
            elif end := self._end_of_records(data):
                return self._payload(self._take(data, end))
            else:
                self.unfinished = data
        data = self.unfinished
        if not data or not (complete or b"\n" in data):
            return None
        if self._skipped:
            return self._too_long(data, len(data))
        return self._payload(self._take(data, len(data) if complete else data.rfind(b"\n") + 1))

    def _end_of_records(self, data: bytes) -> int:
        end = data.rfind(b"\n") + 1
        if self.kind == "csv" and data.count(b'"', 0, end) % 2:
            # That newline is inside quotes, unless a quote is astray.
            before = end
            while (before := data.rfind(b"\n", max(0, end - HEAD_BYTES), before - 1) + 1) > 0:
                if data.count(b'"', before, end) % 2:
                    return before
        return end

    def _too_long(self, data: bytes, end: int) -> Payload:
        self.offset += self._skipped
        self._content = None if self._skipped else self._content
        self._skipped = 0
        message = f"a line may be at most {MAX_LINE_BYTES >> 20} MiB"
        return Unreadable("too_long", message, self._take(data, end)[:END_BYTES])

    def _take(self, data: bytes, end: int) -> bytes:
        taken, self.unfinished = data[:end], data[end:]
        self._head += taken[: HEAD_BYTES + 1 - len(self._head)]
        self._tail = (self._tail + taken[-END_BYTES:])[-END_BYTES:]
        if self._content and self.offset < _MAX_COMPARED:
            self._content.update(taken[: _MAX_COMPARED - self.offset])
        self.offset += end
        return taken

    def _payload(self, data: bytes) -> Payload:
        # A log that opens with lines of text looks like CSV until its first record comes.
        if (
            self.kind == "csv"
            and b"{" in data
            and not _NAMED_CSV.search(self._name)
            and _JSON_LINE.search(data)
        ):
            self.kind = "ndjson"
        if self.kind == "csv":
            return Csv(data, head_of(self._head), self.offset == len(data), self.memory)
        return Ndjson(data if data.endswith(b"\n") else data + b"\n", self._name, self.memory)

    def fingerprint(self) -> Fingerprint:
        content = self._content.hexdigest() if self._content else ""
        return self._start_of(self._head)._replace(end=xxh3_64_hexdigest(self._tail), content=content)

    def _start_of(self, head: bytes) -> Fingerprint:
        # It reaches past a header of any width into the rows, which tell one file from the next.
        lines = _START.match(head, 0, HEAD_BYTES)
        start = lines[0] if lines else head[:HEAD_BYTES]
        return Fingerprint(self._first_record(head), xxh3_64_hexdigest(start), len(start))

    def begins_as(self, known: Fingerprint) -> bool | None:
        if len(self._opening) >= known.start_bytes:
            return _starts_as(self._opening, known)
        return None if self.start.first_record in ("", known.first_record) else False

    def ends_before(self, offset: int) -> bool:
        self._stream.seek(offset - 1)
        return not self._stream.read(1)

    def _first_record(self, head: bytes) -> str:
        lines = re.match(rb"(?:.*\n){%d}|(?s:.{%d})" % (1 + self.is_table, HEAD_BYTES), head[:HEAD_BYTES])
        return xxh3_64_hexdigest(lines[0]) if lines else ""

    def resume(self, offset: int, known: Fingerprint, thorough: bool = True) -> bool:
        there = offset == self.offset
        self._stream.seek(0)
        head = self._stream.read(min(offset, HEAD_BYTES + 1))
        if not _starts_as(head, known):
            return False
        self._stream.seek(max(0, offset - END_BYTES))
        self._restart(offset, head, self._stream.read(min(offset, END_BYTES)))
        if xxh3_64_hexdigest(self._tail) != known.end:
            return False
        if thorough or not there:
            self._content = self._hash_again() if known.content else None
        return self.fingerprint()[1:] == known[1:]  # the first record depends on the kind, which may change

    def _hash_again(self) -> xxh3_64:
        content, left = xxh3_64(), min(self.offset, _MAX_COMPARED)
        self._stream.seek(0)
        while part := self._stream.read(min(left, 2**20)):
            content.update(part)
            left -= len(part)
        self._stream.seek(self.offset)
        return content
