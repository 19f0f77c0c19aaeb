"""Undecoded input, as sources hand it over."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from r2monitor.core.arrays import Ints
from r2monitor.decode.columns import Wanted

HEAD_BYTES = 64 * 1024
END_BYTES = 1024  # how much of each end of a text its fingerprint covers, at least


@dataclass
class FileMemory:
    """What is known of a file. It comes with each payload, and is saved with how far the file was read."""

    path: str = ""
    id: str = ""  # of its content, under any name; empty if its rows are not compared with other files'
    replaces: str = ""  # the id of earlier content at this path that began with the same record
    rows: int = 0  # that have been compared
    new_rows: int = 0  # of those, since the last that repeated another file's
    compare_texts: bool = True  # whether ids and segments are compared too
    date_order: int = 0  # 1 for day first, -1 for month first
    encoding: str = ""  # of a table's text, once any was not ASCII
    header: str = ""  # the latest, if a table's columns changed on the way
    sums: list[list[float]] | None = None  # for finding a row of totals


class Ndjson(NamedTuple):
    data: bytes  # whole lines
    file: str = ""  # the path that they came from, if any
    memory: FileMemory | None = None


class Csv(NamedTuple):
    data: bytes  # whole rows
    head: bytes  # the whole lines within the file's first HEAD_BYTES
    at_start: bool
    memory: FileMemory | None = None


class ArrowTable(NamedTuple):
    table: pa.RecordBatch
    memory: FileMemory | None = None


class Unreadable(NamedTuple):
    """Input that a source had to skip. It counts as one rejected record."""

    reason: str
    message: str
    data: bytes


Body = bytes | Unreadable | None  # None is a tombstone
Envelope = dict[str, Any]  # $key, $topic and $headers, the last by `header_name`


class Messages(NamedTuple):
    """From a broker, or requests whose headers matter. Most need only the body, so the rest is lazy."""

    bodies: Sequence[Body]
    envelope: Callable[[int], Envelope]
    times: Callable[[], Ints] | None = None  # the broker's, for records without their own
    fields: Callable[[Wanted], dict[str, pa.Array] | None] | None = None  # by path, if that needs no JSON


Payload = Ndjson | Csv | ArrowTable | Messages | Unreadable


class Fingerprint(NamedTuple):
    """Hashes that recognise the content of a file up to some offset, under any name."""

    first_record: str = ""
    start: str = ""
    start_bytes: int = 0  # of a text, how many `start` covers
    end: str = ""
    content: str = ""

    @property
    def is_short(self) -> bool:
        return 0 < self.start_bytes <= END_BYTES


def records_of(payload: Payload) -> list[bytes]:
    """Each line, row or message, for a payload that has to be rejected unread."""
    if isinstance(payload, Messages):
        return [body.data if isinstance(body, Unreadable) else body or b"" for body in payload.bodies]
    if isinstance(payload, ArrowTable):
        return [b""] * len(payload.table)
    return [payload.data] if isinstance(payload, Unreadable) else io.BytesIO(payload.data).readlines()


def screened(body: Body) -> Body:
    """None for an empty body, and Unreadable for one that starts with a schema registry's zero byte."""
    if isinstance(body, bytes) and body.startswith(b"\0"):
        return Unreadable("bad_json", "not JSON; if it is Avro, set schema_registry", body)
    return None if isinstance(body, bytes) and not body.strip() else body


def head_of(data: bytes) -> bytes:
    """The whole lines that begin a file."""
    head = data[:HEAD_BYTES]
    return head if len(data) <= HEAD_BYTES else head[: head.rfind(b"\n") + 1] or head
