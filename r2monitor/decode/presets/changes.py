"""Reads a table's change events, so that a row counts once however often it is updated."""

import base64
import re
from typing import Any

from r2monitor.config.sources import Fields
from r2monitor.core.paths import look_up, parse_path
from r2monitor.decode.presets.catalog import ChangeEvent
from r2monitor.decode.presets.message import Column, ParsedMessages, RejectedError, SkippedError
from r2monitor.decode.values import BAD_NUMBER, number

_DECIMAL, _DATE = "org.apache.kafka.connect.data.Decimal", "io.debezium.time.Date"
_NO_SCALE = "a decimal came without its scale; set the connector's decimal.handling.mode to double"
_DIGITS = (
    "could be a number, or a decimal in base64. If the connector's decimal.handling.mode is string, "
    'set decimal_mark: "." here; else set that mode to double'
)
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
        self._updates = messages.matches(changes.update).tolist()
        described = messages.first(changes.schema)
        self._schemas = [one and _by_field(look_up(_by_field(one), ("after", "fields"))) for one in described]
        self._scored = [path for path in (fields.first_prediction, fields.label) if path]
        self._names = {_column_name(path) for path in self._scored}
        self._failures: dict[int, RejectedError] = {}
        self._old = [
            self._of(self._before, path) if path else messages.missing
            for path in (fields.first_prediction, fields.label)
        ]
        self._ids = [self.column(path) for path in fields.id]

    def column(self, path: str) -> Column:
        """The table's column of that name, or else the event's field."""
        own, events = self._of(self._after, path), self._messages.get(path)
        if events is self._messages.missing:
            return own
        return [b if a is None else a for a, b in zip(own, events, strict=True)]

    def _of(self, images: ParsedMessages, path: str) -> Column:
        values, name = images.get(path.removeprefix("after.")), _column_name(path)
        if dict not in map(type, values) and not any(self._schemas):
            return values
        decoded = []
        for row, (value, schemas) in enumerate(zip(values, self._schemas, strict=True)):
            try:
                decoded.append(_decoded(value, schemas.get(name) if schemas else None))
            except RejectedError as error:
                decoded.append(None)
                self._failures[row] = error
        return decoded

    def records(self, row: int, prediction: Any, label: Any) -> tuple[Column, Column]:
        """The predictions and labels of one event. A pair is split in two, so that the join drops repeats."""
        if row in self._failures:
            raise self._failures[row]
        if self._names.isdisjoint(names := _keys(self._after.bodies[row])):
            wanted, found = " or ".join(map(repr, self._scored)), ", ".join(names[:40]) or "nothing"
            raise RejectedError("missing_field", f"the row has no {wanted}. Found: {found}")
        old_label = self._old[1][row]
        new_prediction = None if prediction == self._old[0][row] else prediction
        new_label = None if label == old_label else label
        if new_prediction is None and new_label is None:
            raise SkippedError("unchanged")
        for value in (new_prediction, new_label):
            if type(value) is str and not self._schemas[row] and _BASE64.fullmatch(value):
                if number(value) == BAD_NUMBER:
                    raise RejectedError("bad_number", _NO_SCALE)
                if not self._digits_are_numbers:
                    raise RejectedError("ambiguous", _DIGITS)
        # A row's first label is sent with its prediction, since the topic may no longer hold the insert.
        if old_label is not None:
            prediction, label = new_prediction, new_label
        if prediction is None or label is None:
            return [prediction], [label]
        has_id = self._ids and None not in [ids[row] for ids in self._ids]
        if (
            not has_id
            and old_label is None
            and (self._before.bodies[row] is not None or not self._updates[row])
        ):
            return [prediction], [label]
        return [prediction, None], [None, label]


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
