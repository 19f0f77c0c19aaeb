"""Reads a table's change events, so that a row counts once however often it is updated."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2monitor.config.sources import Fields
from r2monitor.core.arrays import Bools
from r2monitor.core.paths import look_up, parse_path
from r2monitor.decode.columns import Columns
from r2monitor.decode.presets.catalog import ChangeEvent
from r2monitor.decode.presets.lists import Column, has_value, kinds, take
from r2monitor.decode.presets.message import Failure, ParsedMessages, RejectedError, SkippedError
from r2monitor.decode.presets.records import Records
from r2monitor.decode.values import BAD_NUMBER, number

_DECIMAL, _DATE = "org.apache.kafka.connect.data.Decimal", "io.debezium.time.Date"
_NO_SCALE = "a decimal came without its scale; set the connector's decimal.handling.mode to double"
_DIGITS = (
    "could be a number, or a decimal in base64. If the connector's decimal.handling.mode is string, "
    'set decimal_mark: "." here; else set that mode to double'
)
_UNCHANGED = SkippedError("unchanged")
_BASE64 = re.compile(r"(?:[\w+/]{4})*[\w+/]{2}[\w+/=]{2}", re.ASCII)


class ChangedRows:
    def __init__(
        self, messages: ParsedMessages, changes: ChangeEvent, fields: Fields, digits_are_numbers: bool
    ) -> None:
        self._messages, self._digits_are_numbers = messages, digits_are_numbers
        self._after, self._before = (
            ParsedMessages(messages.first(changes.after)),
            ParsedMessages(messages.first(changes.before)),
        )
        self._updates = messages.matches(changes.update)
        described = messages.first(changes.schema)
        self._has_schemas = any(described)
        self._schemas = described
        if self._has_schemas:
            self._schemas = [
                one and _by_field(look_up(_by_field(one), ("after", "fields"))) for one in described
            ]
        self._scored = [path for path in (fields.first_prediction, fields.label) if path]
        self._names = {_column_name(path) for path in self._scored}
        self._failures: dict[int, RejectedError] = {}
        self._old = [
            self._of(self._before, path) if path else messages.missing
            for path in (fields.first_prediction, fields.label)
        ]
        self._ids = {path: self._column(path) for path in fields.id}

    def column(self, path: str) -> Column:
        """The table's column of that name, or else the event's field."""
        return self._ids.get(path) or self._column(path)

    def _column(self, path: str) -> Column:
        own, events = self._of(self._after, path), self._messages.get(path)
        if events is self._messages.missing:
            return own
        if own is self._messages.missing:
            return events
        return [b if a is None else a for a, b in zip(own, events, strict=True)]

    def _of(self, images: ParsedMessages, path: str) -> Column:
        values, name = images.get(path.removeprefix("after.")), _column_name(path)
        if values is images.missing:
            return self._messages.missing
        if not self._has_schemas and dict not in kinds(values):
            return values
        decoded = []
        for row, (value, schemas) in enumerate(zip(values, self._schemas, strict=True)):
            try:
                decoded.append(_decoded(value, schemas.get(name) if schemas else None))
            except RejectedError as error:
                decoded.append(None)
                self._failures[row] = error
        return decoded

    def keep_news(self, records: Records, rows: Sequence[int]) -> None:
        """Keeps what those events change. A row's first label is sent with its prediction, since the topic
        may no longer hold the insert.
        """
        predictions, labels = records.predictions, records.labels
        has_texts = str in kinds(predictions) or str in kinds(labels)
        columns = (take(column, rows) for column in (predictions, labels, *self._old))
        for row, prediction, label, old_prediction, old_label in zip(rows, *columns, strict=True):
            new_prediction = None if prediction == old_prediction else prediction
            new_label = None if label == old_label else label
            if new_prediction is None and new_label is None:
                records.failures[row] = self._why_no_news(self._after.bodies[row])
            elif has_texts and (doubt := self._doubt(row, new_prediction) or self._doubt(row, new_label)):
                records.failures[row] = doubt
            elif old_label is not None:
                predictions[row], labels[row] = new_prediction, new_label
        if self._failures:
            records.failures |= {row: self._failures[row] for row in self._failures.keys() & rows}

    def _why_no_news(self, image: Any) -> Failure:
        if type(image) is dict and not image.keys().isdisjoint(self._names):
            return _UNCHANGED
        wanted, found = " or ".join(map(repr, self._scored)), ", ".join(_keys(image)[:40]) or "nothing"
        return RejectedError("missing_field", f"the row has no {wanted}. Found: {found}")

    def may_repeat(self) -> Bools:
        """The events with an id, and the updates that do not show the row to have had no label before."""
        has_id = np.all([has_value(ids) for ids in self._ids.values()], axis=0) if self._ids else False
        may: Bools = has_id | has_value(self._old[1]) | (self._updates & ~has_value(self._before.bodies))
        return may

    def _doubt(self, row: int, value: Any) -> RejectedError | None:
        """Without a schema, a text may be a decimal in base64."""
        if type(value) is str and not self._schemas[row] and _BASE64.fullmatch(value):
            if number(value) == BAD_NUMBER:
                return RejectedError("bad_number", _NO_SCALE)
            if not self._digits_are_numbers:
                return RejectedError("ambiguous", _DIGITS)
        return None


def in_halves(columns: Columns, may_repeat: Bools, fields: Fields) -> Columns:
    """Splits those pairs into a prediction and a label, so that the join drops repeats."""
    sides = fields.first_prediction or "", fields.label or ""
    if not columns.numbers.keys() >= set(sides):
        return columns
    split = may_repeat & columns.usable & ~np.isnan([columns.numbers[side] for side in sides]).any(axis=0)
    if not split.any():
        return columns
    halves, first = columns.repeated(np.repeat(np.arange(len(split)), 1 + split)), split.nonzero()[0]
    first += np.arange(len(first))
    halves.numbers[sides[1]][first] = halves.numbers[sides[0]][first + 1] = np.nan
    return halves


def from_days(time: Any) -> Any:
    """A DATE column counts days. As seconds, so small a number would be in the first two days of 1970."""
    return time * 86_400 if type(time) is int and abs(time) < 86_400 else time


def _column_name(path: str) -> str | int:
    return parse_path(path.removeprefix("after."))[0]


def _keys(image: Any) -> list[str]:
    return list(image) if isinstance(image, dict) else []


def _by_field(schemas: Any) -> dict[Any, Any]:
    return {str(look_up(one, ("field",))): one for one in schemas} if isinstance(schemas, list) else {}


def _decoded(value: Any, schema: Any) -> Any:
    kind = schema and look_up(schema, ("name",))
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        return _decimal(value["value"], value["scale"])
    if kind == _DECIMAL and isinstance(value, str):
        return _decimal(value, look_up(schema, ("parameters", "scale")))
    return value * 86_400 if kind == _DATE and isinstance(value, int) else value


def _decimal(digits: Any, scale: Any) -> float:
    """
    >>> _decimal("BZE=", "2")
    14.25
    """
    try:
        return float(f"{int.from_bytes(base64.b64decode(digits, validate=True), signed=True)}e{-int(scale)}")
    except (ValueError, TypeError, OverflowError):
        raise RejectedError("bad_number", "a decimal is not base64 with a scale") from None
