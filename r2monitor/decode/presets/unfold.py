"""Reads sources that have a `format`, or fields outside the body. It is slower, as it parses whole messages.

A message is "marked" if the preset recognises it as the platform's; any other is read as a plain record.
A message that holds several predictions or labels is "unfolded" into a record for each.
A payload is parsed a piece at a time, and of each piece only the wanted values are kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow.compute as pc

from r2monitor.config.schema import Config
from r2monitor.config.sources import Fields, SourceSettings
from r2monitor.core.arrays import Bools, Ints
from r2monitor.core.paths import parse_path
from r2monitor.decode import values as v
from r2monitor.decode.checks import MAX_TEXT_BYTES
from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.ids import ID_SEPARATOR, without_row
from r2monitor.decode.payload import Messages, Ndjson
from r2monitor.decode.presets.catalog import PRESETS, Preset
from r2monitor.decode.presets.changes import ChangedRows, from_days, in_halves
from r2monitor.decode.presets.lists import Column, either, has_value, kinds, put, rows_where, take
from r2monitor.decode.presets.message import (
    ENVELOPE,
    FILE,
    HEADERS,
    Failure,
    ParsedMessages,
    RejectedError,
    SkippedError,
    header_name,
)
from r2monitor.decode.presets.records import Records, Several
from r2monitor.decode.presets.requests import request_columns
from r2monitor.decode.presets.split import Split

_ROLES = ("prediction", "label", "model", "time")
_CREDENTIALS = {"authorization", "proxy-authorization", "cookie"}
_PIECE = 500  # messages; few enough to stay in the processor's cache through all the passes over them


@dataclass
class _Found:
    """What is kept of a payload's messages."""

    raw: dict[str, Column] = field(default_factory=dict)  # without the fields that no message has
    texts: list[bytes] = field(default_factory=list)
    owners: list[Ints] = field(default_factory=list)  # by piece, as is `may_repeat`
    may_repeat: list[Bools] = field(default_factory=list)
    requests: Column = field(default_factory=list)
    failures: dict[int, Failure] = field(default_factory=dict)
    several: Several = field(default_factory=Several)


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
        found = _Found()
        pieces = self._lines(payload) if isinstance(payload, Ndjson) else self._messages(payload)
        for first_owner, split, messages in pieces:
            self._read_piece(split, messages, found)
            found.owners.append(first_owner + np.fromiter(split.owners, np.int64, len(split.owners)))
        raw, failures, texts = found.raw, found.failures, found.texts

        counts = np.ones(len(texts), np.int64)
        counts[found.several.rows] = found.several.counts
        message, starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        if found.several.rows:
            raw = self._unfolded(found, message, starts)
        if found.requests:
            raw |= self._with_request_inputs(raw, found.requests, counts.tolist())
        columns = Columns.convert(raw, len(message), self._wanted)
        columns.original = lambda row: texts[message[row]]
        columns.message = np.concatenate(found.owners)[message]
        by_cause = defaultdict(list)
        for row in sorted(failures):
            by_cause[type(failures[row]), failures[row].args].append(row)
        for (kind, (reason, *why)), rows in by_cause.items():
            if kind is SkippedError:
                columns.skip(starts[rows].tolist(), reason)
            else:
                columns.reject(starts[rows], reason, None, *why)
        if found.may_repeat:
            return in_halves(columns, np.concatenate(found.may_repeat)[message], self._fields)
        return columns

    def _lines(self, payload: Ndjson) -> Iterator[tuple[int, Split, ParsedMessages]]:
        """Pieces, each with the number of its first line."""
        named, lines = re.search(self.preset.file, payload.file), payload.data.split(b"\n")
        shared = {FILE: named.groupdict() if named else {}}
        for start in range(0, len(lines), _PIECE):
            split = Split.of_lines(lines[start : start + _PIECE])
            yield start, split, ParsedMessages(split.bodies, shared=shared)

    def _messages(self, payload: Messages) -> Iterator[tuple[int, Split, ParsedMessages]]:
        """Pieces, each with the number of its first message. There is at least one."""
        for start in range(0, len(payload.bodies) or 1, _PIECE):
            yield start, *self._messages_from(start, payload)

    def _messages_from(self, start: int, payload: Messages) -> tuple[Split, ParsedMessages]:
        bodies = payload.bodies[start : start + _PIECE]
        envelopes = cache(lambda: list(map(payload.envelope, range(start, start + len(bodies)))))
        # Headers come first, since a request's body need not be JSON.
        marked, skipped = self._recognise(ParsedMessages([None] * len(bodies), envelopes))
        split = Split.of_bodies(bodies, marked.tolist(), skipped)
        return split, ParsedMessages(split.bodies, lambda: take(envelopes(), split.owners))

    def _read_piece(self, split: Split, messages: ParsedMessages, found: _Found) -> None:
        messages.decode_data(self.preset.encoded)
        marked, skipped = self._recognise(messages)
        failures, start = skipped | split.failures, len(found.texts)
        for row in rows_where(~marked) if messages.kinds != {dict} else ():
            if type(split.bodies[row]) is not dict:
                failures.setdefault(row, RejectedError("bad_json", "not a JSON object"))
        changes = self.preset.changes and ChangedRows(
            messages, self.preset.changes, self._fields, self._digits_are_numbers
        )
        raw, several = self._fields_of(messages, marked, changes, failures)
        for path, values in raw.items():
            if path in found.raw:
                found.raw[path] += values
            elif values is not messages.missing:
                found.raw[path] = [None] * start + values
        found.texts += split.texts
        found.may_repeat += [marked & changes.may_repeat()] if changes else []
        found.failures |= {start + row: failure for row, failure in failures.items()}
        found.several.extend(several, start)
        if self._wanted.inputs and self.preset.request:
            found.requests += messages.first(self.preset.request)

    def _with_request_inputs(
        self, raw: dict[str, Column], requests: Column, counts: list[int]
    ) -> dict[str, Column]:
        """An input that is no field of the message is looked for in its request, row by row."""
        inputs, start = {path: list(raw.get(path) or [None] * sum(counts)) for path in self._wanted.inputs}, 0
        for request, count in zip(requests, counts, strict=True):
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
        self,
        messages: ParsedMessages,
        marked: Bools,
        changes: ChangedRows | None,
        failures: dict[int, Failure],
    ) -> tuple[dict[str, Column], Several]:
        """Each field's value in each message, and the messages with several records. Adds to `failures`."""
        fields, preset = self._fields, self.preset
        raw = {path: self._column(path, messages, marked, changes) for path in self._paths}
        predictions, labels = (
            list(raw[path] if path else messages.missing) for path in (fields.first_prediction, fields.label)
        )
        if preset.feedback and (rows := rows_where(messages.matches(preset.feedback.match))):
            named = self._roles.get(fields.first_prediction or "", ())[: -len(preset.prediction)]
            quoted = messages.first((*named, *preset.feedback.prediction) if fields.first_prediction else ())
            for row in rows:
                predictions[row] = quoted[row]
                if quoted[row] is None and labels[row] is None:
                    failures.setdefault(row, SkippedError("no_truth"))
        if fields.model and not changes and marked.any():
            paths = tuple(path for path in self._roles[fields.model] if path not in preset.model)
            raw[fields.model] = either(
                marked & ~has_value(predictions), messages.first(paths), raw[fields.model]
            )

        records, sound = Records(predictions, labels, failures), np.ones(len(marked), bool)
        sound[list(failures)] = False
        wrapped = marked
        if preset.marks and not marked.all() and list in kinds(predictions) | kinds(labels):
            wrapped = marked | [list in (type(a), type(b)) for a, b in zip(predictions, labels, strict=True)]
        if changes:
            changes.keep_news(records, rows_where(sound & marked))
            wrapped = wrapped & ~marked
        records.unwrap(rows_where(sound & wrapped), self._output)
        scored = zip((fields.first_prediction, fields.label), (predictions, labels), strict=True)
        return raw | {path: values for path, values in scored if path}, records.several

    def _column(
        self, path: str, messages: ParsedMessages, marked: Bools, changes: ChangedRows | None
    ) -> Column:
        if not marked.any():
            return messages.get(path)
        own = changes.column(path) if changes else messages.first(self._roles.get(path, (path,)))
        if changes and path == self._fields.time:
            events = messages.first(self.preset.time)
            own = (
                events
                if own is messages.missing
                else either(has_value(own), list(map(from_days, own)), events)
            )
        return own if marked.all() else either(marked, own, messages.get(path))

    def _unfolded(self, found: _Found, message: Ints, starts: Ints) -> dict[str, Column]:
        """Repeats a message's values for each of its records. From the second on, the id gains its number."""
        raw, several, repeats = found.raw, found.several, message.tolist()
        for path in raw.keys() & self._wanted.texts:
            # Cut before it is repeated, to just over the limit, so that it is still rejected.
            raw[path] = pc.utf8_slice_codeunits(v.texts(raw[path]), 0, MAX_TEXT_BYTES + 1).to_pylist()
        raw = {path: take(values, repeats) for path, values in raw.items()}
        counts = np.array(several.counts)
        numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.repeat(starts[several.rows], counts) + numbers
        scored = (self._fields.first_prediction, several.predictions), (self._fields.label, several.labels)
        for side, values in scored:
            if side:
                put(raw[side], rows.tolist(), values)
        if self._id and (ids := raw.get(self._id[-1])):
            later = numbers > 0
            for row, number in zip(rows[later].tolist(), numbers[later].tolist(), strict=True):
                if key := ids[row - number]:
                    ids[row] = f"{key}{ID_SEPARATOR}{number}"
        return raw
