"""The one place that catches what decoding did not foresee, so that no input can stop the daemon."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import PurePath
from typing import TypeVar

from r2monitor.decode.columns import Columns, Senders
from r2monitor.decode.payload import Messages, Ndjson, Payload, records_of

INTERNAL_ERROR = "internal_error"
_MAX_CUTS = 200  # for each sender; enough to single out a dozen records in a full read
T = TypeVar("T")


def fault(error: Exception) -> str:
    """Says where it happened. The error's own text is left out, since it may quote any input."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{type(error).__name__} at {PurePath(place.filename).name}:{place.lineno}"
    return f"a fault in r2monitor ({where}); please report it"


def guarded(
    payload: Payload, read: Callable[[Payload], Columns], check: Callable[[Columns], T], senders: Senders
) -> tuple[T, Columns]:
    """Reads and checks. If that raises, JSON is halved until the records at fault are found."""

    def checked(columns: Columns) -> tuple[T, Columns]:
        result, original = check(columns), columns.original
        columns.original = lambda row: _or_fault(original, row)
        return result, columns

    try:
        return checked(read(payload))
    except Exception as error:
        records = records_of(payload)
        whole = Columns.rejected(records, INTERNAL_ERROR, fault(error))
    if isinstance(payload, Ndjson | Messages):
        spans = pairwise([0, *accumulate(senders(whole) if senders else [whole.count])])
        with suppress(Exception):
            return checked(_in_halves(payload, records, spans, read, check))
    return checked(whole)


def _in_halves(
    payload: Ndjson | Messages,
    records: list[bytes],
    spans: Iterator[tuple[int, int]],
    read: Callable[[Payload], Columns],
    check: Callable[[Columns], object],
) -> Columns:
    """Apart from `guarded`, since a recursive closure keeps its payload alive until the next collection."""

    def read_part(start: int, stop: int) -> Columns:
        if isinstance(payload, Messages):
            columns = read(Messages(payload.bodies[start:stop], lambda n: payload.envelope(start + n)))
        else:
            columns = read(Ndjson(b"".join(records[start:stop]), payload.file))
        return _placed(columns, start)

    def parts(start: int, stop: int, cuts: Iterator[int]) -> Iterator[Columns]:
        try:
            check(read_part(start, stop))
            yield read_part(start, stop)
        except Exception as error:
            if stop - start > 1 and next(cuts, 0):
                yield from parts(start, (start + stop) // 2, cuts)
                yield from parts((start + stop) // 2, stop, cuts)
            else:
                yield _placed(Columns.rejected(records[start:stop], INTERNAL_ERROR, fault(error)), start)

    return Columns.concat([part for span in spans for part in parts(*span, iter(range(_MAX_CUTS, 0, -1)))])


def _placed(part: Columns, first_line: int) -> Columns:
    part.message = first_line + part.lines()
    return part


def _or_fault(original: Callable[[int], bytes], row: int) -> bytes:
    try:
        return original(row)
    except Exception as error:
        return f"(not shown because of {fault(error)})".encode()
