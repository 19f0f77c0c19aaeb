"""HTTP writes: what is journalled, how many are decoded as one, and what each is told."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np

from r2monitor.decode.barrier import INTERNAL_ERROR
from r2monitor.decode.columns import Columns
from r2monitor.decode.payload import Csv, Messages, Ndjson, Payload, Unreadable, head_of
from r2monitor.decode.presets.message import HEADERS
from r2monitor.engine.engine import Added
from r2monitor.join.match import Fate

_EXAMPLES = 5


class Submission(msgspec.Struct, array_like=True, gc=False):
    source: str
    moments: bool
    csv: bool
    body: bytes  # without `csv` or `headers`, whole lines of JSON
    key: bytes | None = None  # from its Idempotency-Key
    headers: dict[str, str] | None = None  # only those that the source's decoder reads
    fault: str | None = None  # why the server could not prepare the body, which is then rejected


class Frame(msgspec.Struct, array_like=True):
    """One write to the journal."""

    arrived: int
    submissions: list[Submission]


class Reply(NamedTuple):
    status: int
    body: bytes
    repeated: bool = False


def merged(submissions: list[Submission]) -> Iterator[tuple[list[Submission], Payload]]:
    """Runs of submissions with one payload each, since a batch costs about the same whatever its size."""
    for _, group in groupby(submissions, _mergeable):
        run = list(group)
        if run[0].fault:
            yield run, Unreadable(INTERNAL_ERROR, run[0].fault, run[0].body)
        elif run[0].csv:
            yield run, Csv(run[0].body, head_of(run[0].body), at_start=True)
        elif run[0].headers:
            envelopes = [{HEADERS: one.headers} for one in run]
            yield run, Messages([one.body for one in run], envelopes.__getitem__)
        else:
            yield run, Ndjson(b"".join([one.body for one in run]))


def _mergeable(one: Submission) -> object:
    """Equal for requests that can share a payload."""
    return object() if one.csv or one.moments or one.fault else (one.source, not one.headers)


def replies(run: list[Submission], columns: Columns, added: Added, warnings: list[str]) -> list[Reply]:
    sizes, late = rows_of_each(run, columns), added.late
    fates = _fates_of_each(sizes, added)
    if not len(late) and not warnings and columns.usable.all():
        return list(map(_all_accepted, sizes, fates))
    starts = np.cumsum([0, *sizes])
    accepted = np.diff(np.searchsorted(np.flatnonzero(columns.usable), starts)).tolist()
    late_counts = np.diff(np.searchsorted(np.sort(late), starts)).tolist()
    bodies = [_body(*counts) for counts in zip(accepted, late_counts, fates, strict=True)]
    for reason, skipped in columns.skipped.items():
        for body, count in zip(bodies, np.diff(np.searchsorted(skipped, starts)).tolist(), strict=True):
            if count:
                body.setdefault("skipped", {})[reason] = count
    for problem in columns.problems:
        edges = np.searchsorted(problem.rows, starts)
        for index in np.flatnonzero(np.diff(edges)).tolist():
            body, rows = bodies[index], problem.rows[edges[index] : edges[index + 1]]
            body["rejected"][problem.reason] = body["rejected"].get(problem.reason, 0) + len(rows)
            example = {"reason": problem.reason, "field": problem.field, "message": problem.message}
            room = max(_EXAMPLES - len(body["errors"]), 1)
            body["errors"] += [example | {"record": columns.excerpt(row)} for row in rows[:room].tolist()]
    return [_reply(body | {"warnings": warnings} if warnings else body) for body in bodies]


def rows_of_each(run: list[Submission], columns: Columns) -> list[int]:
    if len(run) == 1:
        return [columns.count]
    sizes = [1 if one.headers else _lines(one.body) for one in run]
    if columns.message is not None:
        sizes = np.diff(np.searchsorted(columns.message, np.cumsum([0, *sizes]))).tolist()
    return sizes


def _lines(body: bytes) -> int:
    return (
        body.count(b"\n") if len(body) < 4096 else int(np.count_nonzero(np.frombuffer(body, np.uint8) == 10))
    )


def _fates_of_each(sizes: list[int], added: Added) -> list[tuple[int, ...]]:
    """For each request, how many of its records met each fate in the join."""
    if not len(added.joining):
        return [()] * len(sizes)
    request = np.cumsum(sizes).searchsorted(added.joining, "right")
    counts = np.bincount(request * len(Fate) + added.fates, minlength=len(sizes) * len(Fate))
    return list(map(tuple, counts.reshape(len(sizes), -1).tolist()))


def _body(accepted: int, late: int, fates: tuple[int, ...]) -> dict[str, Any]:
    body: dict[str, Any] = {"accepted": accepted, "rejected": {}, "late": late, "errors": []}
    if any(fates):
        waiting, matched, same, conflicts, corrections, refused, labelled = fates
        body["join"] = {
            "matched": matched + labelled,
            "waiting": waiting,
            "duplicates": same + conflicts + corrections,
        }
        body["join"] |= {"conflicts": conflicts, "corrections": corrections}
        if refused:
            body["accepted"], body["rejected"] = accepted - refused, {"too_many_for_id": refused}
    return body


def _reply(body: dict[str, Any]) -> Reply:
    return Reply(422 if body["rejected"] and not body["accepted"] else 200, msgspec.json.encode(body))


@lru_cache(1024)
def _all_accepted(count: int, fates: tuple[int, ...]) -> Reply:
    return _reply(_body(count, 0, fates))
