"""Reads sources that have a `format`, or fields outside the body. It is slower, as it parses whole messages.

A message is "marked" if the preset recognises it as the platform's; any other is read as a plain record.
A message that holds several predictions or labels is "unfolded" into a record for each.
"""

import re
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from r2monitor.config.schema import Config
from r2monitor.config.sources import Fields, SourceSettings
from r2monitor.core.arrays import Bools
from r2monitor.core.paths import parse_path
from r2monitor.decode import values as v
from r2monitor.decode.checks import MAX_TEXT_BYTES
from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.ids import ID_SEPARATOR, without_row
from r2monitor.decode.payload import Messages, Ndjson
from r2monitor.decode.presets.catalog import PRESETS, Preset
from r2monitor.decode.presets.changes import ChangedRows, from_days
from r2monitor.decode.presets.message import (
    ENVELOPE,
    FILE,
    HEADERS,
    Column,
    Failure,
    ParsedMessages,
    RejectedError,
    SkippedError,
    header_name,
)
from r2monitor.decode.presets.outputs import rows_of
from r2monitor.decode.presets.requests import request_columns
from r2monitor.decode.presets.split import Split

_ROLES = ("prediction", "label", "model", "time")
_CREDENTIALS = {"authorization", "proxy-authorization", "cookie"}

Several = dict[int, tuple[Column, Column]]  # the predictions and labels of the messages with several records


class Unfolder:
    def __init__(self, source: SourceSettings, fields: Fields, wanted: Wanted, config: Config) -> None:
        self.preset = preset = PRESETS.get(source.format or "", Preset())
        self._fields, self._wanted, self._paths, self._output = fields, wanted, wanted.paths, source.output
        # Avro's decimals arrive with their scale applied.
        self._digits_are_numbers = config.decimal_mark == "." or bool(
            getattr(source, "schema_registry", None)
        )
        self._id = without_row(fields.id)
        steps = [parse_path(path) for path in (*self._paths, *preset.paths)]
        self.needed = bool(preset.marks) or any(path[0] in ENVELOPE for path in steps)
        self.headers = {header_name(path[1]) for path in steps if path[0] == HEADERS and path[1:]}
        self.headers -= _CREDENTIALS
        # The paths to try for each field: the user's, then the preset's. A default name such as `id` is
        # not tried, because a platform's message may use it for something else.
        self._roles: dict[str, tuple[str, ...]] = {}
        for role in _ROLES:
            if path := getattr(fields, role):
                own = () if path == getattr(Fields(), role) else (path,)
                self._roles[path] = own + (() if role == "model" and source.model else getattr(preset, role))
        if self._id:
            self._roles[self._id[-1]] = (() if self._id == Fields().id else self._id[-1:]) + preset.id

    def read(self, payload: Ndjson | Messages) -> Columns:
        if isinstance(payload, Ndjson):
            named = re.search(self.preset.file, payload.file)
            shared = {FILE: named.groupdict() if named else {}}
            split = Split.of_lines(payload.data)
            messages = ParsedMessages(split.bodies, lambda row: shared)
        else:
            # Headers come first, since a request's body need not be JSON.
            envelope = cache(payload.envelope)
            marked, skipped = self._recognise(ParsedMessages([None] * len(payload.bodies), envelope))
            split = Split.of_bodies(payload.bodies, marked.tolist(), skipped)
            messages = ParsedMessages(split.bodies, lambda row: envelope(split.owners[row]))
        split.decode_data(self.preset.encoded)
        marked, skipped = self._recognise(messages)
        failures = skipped | split.failures
        for row in np.flatnonzero(~marked).tolist():
            if type(split.bodies[row]) is not dict:
                failures.setdefault(row, RejectedError("bad_json", "not a JSON object"))
        raw, several = self._fields_of(messages, marked, failures)

        counts = np.ones(len(marked), np.int64)
        counts[list(several)] = [len(predictions) for predictions, _ in several.values()]
        message, starts = np.repeat(np.arange(len(counts)), counts), (np.cumsum(counts) - counts).tolist()
        if several:
            numbered = ~marked if self.preset.changes else np.ones(len(marked), bool)
            raw = self._unfolded(raw, several, message.tolist(), starts, numbered)
        if self._wanted.inputs and self.preset.request:
            raw |= self._with_request_inputs(raw, messages, counts.tolist())
        present = {path: values for path, values in raw.items() if values is not messages.missing}
        columns = Columns.convert(present, len(message), self._wanted)
        columns.original = lambda row: split.texts[message[row]]
        columns.message = np.array(split.owners, np.int64)[message]
        by_cause = defaultdict(list)
        for row in sorted(failures):
            by_cause[type(failures[row]), failures[row].args].append(starts[row])
        for (kind, (reason, *why)), rows in by_cause.items():
            if kind is SkippedError:
                columns.skip(rows, reason)
            else:
                columns.reject(np.array(rows), reason, None, *why)
        return columns

    def _with_request_inputs(
        self, raw: dict[str, Column], messages: ParsedMessages, counts: list[int]
    ) -> dict[str, Column]:
        """An input that is no field of the message is looked for in its request, row by row."""
        inputs, start = {path: list(raw[path]) for path in self._wanted.inputs}, 0
        for request, count in zip(messages.first(self.preset.request), counts, strict=True):
            asked = {} if request is None else request_columns(request)
            for path in asked.keys() & inputs.keys():
                if inputs[path][start] is None and len(asked[path]) == count:
                    inputs[path][start : start + count] = asked[path]
            start += count
        return inputs

    def _recognise(self, messages: ParsedMessages) -> tuple[Bools, dict[int, Failure]]:
        """Which messages are the platform's, and which of those to skip."""
        marked, skipped = np.zeros(len(messages.bodies), bool), dict[int, Failure]()
        for match in self.preset.marks:
            marked |= messages.matches(match)
        for reason, match in reversed(self.preset.skips):
            rows = np.flatnonzero(marked & messages.matches(match)).tolist()
            skipped |= dict.fromkeys(rows, SkippedError(reason))
        return marked, skipped

    def _fields_of(
        self, messages: ParsedMessages, marked: Bools, failures: dict[int, Failure]
    ) -> tuple[dict[str, Column], Several]:
        """Each field's value in each message, and the messages with several records. Adds to `failures`."""
        fields, is_marked = self._fields, marked.tolist()
        changes = self.preset.changes and ChangedRows(
            messages, self.preset.changes, fields, self._digits_are_numbers
        )
        raw = {}
        for path in self._paths:
            own = changes.column(path) if changes else messages.first(self._roles.get(path, (path,)))
            if changes and path == fields.time:
                own = _either(
                    [value is not None for value in own],
                    list(map(from_days, own)),
                    messages.first(self.preset.time),
                )
            raw[path] = _either(is_marked, own, messages.get(path))
        predictions, labels = (
            list(raw[path] if path else messages.missing) for path in (fields.first_prediction, fields.label)
        )
        if feedback := self.preset.feedback:
            named = self._roles.get(fields.first_prediction or "", ())[: -len(self.preset.prediction)]
            quoted = messages.first((*named, *feedback.prediction) if fields.first_prediction else ())
            for row in np.flatnonzero(messages.matches(feedback.match)).tolist():
                predictions[row] = quoted[row]
                if quoted[row] is None and labels[row] is None:
                    failures.setdefault(row, SkippedError("no_truth"))
        if fields.model and not changes:
            paths = [path for path in self._roles[fields.model] if path not in self.preset.model]
            only_label = [own and value is None for own, value in zip(is_marked, predictions, strict=True)]
            raw[fields.model] = _either(only_label, messages.first(paths), raw[fields.model])

        several: Several = {}
        for row, (own, prediction, label) in enumerate(zip(is_marked, predictions, labels, strict=True)):
            listed = type(prediction) is list or type(label) is list
            if (own or (listed and self.preset.marks)) and row not in failures:
                try:
                    found = (
                        changes.records(row, prediction, label)
                        if own and changes
                        else self._rows(prediction, label)
                    )
                except (SkippedError, RejectedError) as error:
                    failures[row] = error.with_traceback(None)
                    continue
                predictions[row], labels[row] = found[0][0], found[1][0]
                if len(found[0]) > 1:
                    several[row] = found
        scored = zip((fields.first_prediction, fields.label), (predictions, labels), strict=True)
        return raw | {path: values for path, values in scored if path}, several

    def _rows(self, prediction: Any, label: Any) -> tuple[Column, Column]:
        try:
            predictions = None if prediction is None else rows_of(prediction, self._output)
            labels = None if label is None else rows_of(label, self._output)
        except RecursionError:
            raise RejectedError("too_deep", "nested too deeply") from None
        if predictions is not None and labels is not None and len(predictions) != len(labels):
            raise RejectedError("bad_rows", f"it has {len(predictions)} predictions and {len(labels)} labels")
        missing = [None] * (len(predictions or labels or ()) or 1)
        return predictions or missing, labels or missing

    def _unfolded(
        self, raw: dict[str, Column], several: Several, message: list[int], starts: list[int], numbered: Bools
    ) -> dict[str, Column]:
        """Repeats a message's values for each of its records. From the second on, the id gains its number."""
        for path in self._wanted.texts:
            # Cut before it is repeated, to just over the limit, so that it is still rejected.
            raw[path] = pc.utf8_slice_codeunits(v.texts(raw[path]), 0, MAX_TEXT_BYTES + 1).to_pylist()
        raw = {path: list(map(values.__getitem__, message)) for path, values in raw.items()}
        scored = [raw[path] if path else None for path in (self._fields.first_prediction, self._fields.label)]
        ids = raw[self._id[-1]] if self._id else None
        for row, found in several.items():
            start, end = starts[row], starts[row] + len(found[0])
            for column, values in zip(scored, found, strict=True):
                if column:
                    column[start:end] = values
            if ids and numbered[row] and (key := ids[start]):
                ids[start + 1 : end] = [f"{key}{ID_SEPARATOR}{number}" for number in range(1, end - start)]
        return raw


def _either(chosen: list[bool], these: Column, others: Column) -> Column:
    if these is others or all(chosen):
        return these
    return [this if own else other for own, this, other in zip(chosen, these, others, strict=True)]
