"""What every format's reader is asked for, and what it hands back."""

from bisect import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from r2monitor.core.arrays import Bools, Floats, Ints
from r2monitor.decode import values as v
from r2monitor.decode.inputs import InputValues, input_values

EXCERPT_LENGTH = 160


class Wanted(NamedTuple):
    """The field paths to read, by what they hold."""

    numbers: tuple[str, ...]
    time: str | None
    texts: tuple[str, ...]
    only_to_join: tuple[str, ...] = ()  # texts that a complete pair has no use for
    inputs: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        return list(
            dict.fromkeys([*self.numbers, *([self.time] if self.time else []), *self.texts, *self.inputs])
        )


class Problem(NamedTuple):
    """Rows that were rejected for one cause."""

    rows: Ints
    reason: str  # a metric label, so one of a fixed few
    field: str | None
    message: str


@dataclass
class Columns:
    """A row for each record of the input, good or bad. A field that no record has may be left out."""

    count: int
    numbers: dict[str, Floats]
    time: Floats | pa.Array | None  # as written; `times` reads it
    texts: dict[str, pa.Array]
    original: Callable[[int], bytes] = lambda row: b""
    names: list[str] | None = None  # of all columns, where the format has a header
    problems: list[Problem] = field(default_factory=list)
    message: Ints | None = None  # `lines()`, where rows and lines are not one to one
    skipped: dict[str, list[int]] = field(default_factory=dict)  # rows by reason
    constants: dict[str, str] = field(default_factory=dict)  # texts known to have one short value
    inputs: dict[str, InputValues] = field(default_factory=dict)
    rivals: dict[str, Floats] = field(default_factory=dict)  # by model, the predictions on the same row
    own_time: Ints | None = None  # `time` once it is read, before missing ones are filled in
    usable: Bools = field(init=False)  # neither rejected nor passed over
    is_record: Bools = field(init=False)

    def __post_init__(self) -> None:
        self.usable, self.is_record = np.ones(self.count, bool), np.ones(self.count, bool)

    @staticmethod
    def convert(raw: Mapping[str, v.Raw], count: int, wanted: Wanted, checked: bool = False) -> "Columns":
        """`checked` says that the lists of numbers and times hold only floats, text and None."""

        def numbers(path: str) -> Floats:
            values = raw[path]
            return v.json_numbers(values) if isinstance(values, list) and not checked else v.numbers(values)

        time = raw.get(wanted.time or "")
        time = v.json_times(time) if isinstance(time, list) else time
        texts = {path: v.texts(raw[path]) for path in wanted.texts if path in raw}
        inputs = {path: input_values(raw[path]) for path in wanted.inputs if path in raw}
        return Columns(
            count, {path: numbers(path) for path in wanted.numbers if path in raw}, time, texts, inputs=inputs
        )

    @staticmethod
    def rejected(records: list[bytes], reason: str, message: str) -> "Columns":
        columns = Columns(len(records), {}, None, {}, records.__getitem__)
        columns.reject(np.arange(len(records)), reason, None, message)
        return columns

    @staticmethod
    def concat(parts: list["Columns"]) -> "Columns":
        if len(parts) == 1:
            return parts[0]
        counts = [part.count for part in parts]
        starts = [0, *accumulate(counts)]

        def joined(own: list[dict[str, Any]]) -> dict[str, Any]:
            return {path: v.concat([one.get(path) for one in own], counts) for path in set().union(*own)}

        whole = Columns(
            starts[-1],
            joined([part.numbers for part in parts]),
            v.concat([part.time for part in parts], counts),
            joined([part.texts for part in parts]),
            lambda row: parts[(n := bisect(starts, row) - 1)].original(row - starts[n]),
        )
        for path in {path: 0 for part in parts for path in part.inputs}:
            sides = zip(*(part.inputs.get(path, (None, None)) for part in parts), strict=True)
            whole.inputs[path] = InputValues._make(v.concat(list(side), counts) for side in sides)
        if lines := [part.message for part in parts if part.message is not None]:
            whole.message = np.concatenate(lines)
        for part, start in zip(parts, starts, strict=False):
            whole.pass_over(start + np.flatnonzero(~part.is_record))
            for one in part.problems:
                whole.reject(start + one.rows, one.reason, one.field, one.message)
            for reason, skipped in part.skipped.items():
                whole.skipped.setdefault(reason, []).extend(start + row for row in skipped)
        return whole

    def repeated(self, rows: Ints) -> "Columns":
        """`rows` lists every row, in order, and usable ones any number of times."""

        def take(column: Any) -> Any:
            return None if column is None else column.take(rows)

        numbers, texts = (
            {path: take(one) for path, one in own.items()} for own in (self.numbers, self.texts)
        )
        long = Columns(
            len(rows), numbers, take(self.time), texts, lambda row: self.original(int(rows[row])), self.names
        )
        long.inputs = {path: InputValues._make(map(take, one)) for path, one in self.inputs.items()}
        long.message, long.constants = self.lines()[rows], self.constants
        long.usable, long.is_record = self.usable[rows], self.is_record[rows]
        long.problems = [one._replace(rows=rows.searchsorted(one.rows)) for one in self.problems]
        long.skipped = {reason: rows.searchsorted(own).tolist() for reason, own in self.skipped.items()}
        return long

    def lines(self) -> Ints:
        """The line or message that each row is from."""
        return np.arange(self.count) if self.message is None else self.message

    def reject(self, rows: Bools | Ints, reason: str, field: str | None, message: str) -> None:
        """Rejects those of the rows that nothing has rejected yet."""
        found: Ints = rows.nonzero()[0] if rows.dtype == bool else rows.astype(np.int64)
        if len(found) and len(found := found[self.usable[found]]):
            self.usable[found] = False
            self.problems.append(Problem(found, reason, field, v.text(message) or ""))

    def pass_over(self, rows: Bools | Ints | list[int]) -> None:
        """For rows that are no records, such as blank lines."""
        self.usable[rows] = self.is_record[rows] = False

    def skip(self, rows: list[int], reason: str) -> None:
        """For messages that rightly hold no record, such as tombstones. They have a counter of their own."""
        if rows:
            self.pass_over(rows)
            self.skipped[reason] = rows

    def has(self, path: str, is_time: bool) -> bool:
        """Whether any row has a value there."""
        numbers, texts = self.inputs.get(path, (None, None))
        as_input = numbers if texts is None else texts
        values = self.time if is_time else self.numbers.get(path, self.texts.get(path, as_input))
        if isinstance(values, np.ndarray):
            return not np.isnan(values).all()
        return values is not None and values.null_count < self.count

    def by_row(self, values: int | Ints) -> int | Ints:
        """Spreads values that are given by line or message over the rows."""
        return values[self.message] if isinstance(values, np.ndarray) and self.message is not None else values

    def excerpt(self, row: int) -> str:
        text = self.original(row)[: 4 * EXCERPT_LENGTH].decode(errors="replace").strip()
        return text if len(text) <= EXCERPT_LENGTH else text[:EXCERPT_LENGTH] + "…"


Senders = Callable[[Columns], list[int]] | None  # the rows of each request, if a payload merges several


class UnreadableError(Exception):
    """A whole input cannot be read, such as a CSV file without the needed columns."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
