"""Turns one source's payloads into checked records."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pyarrow as pa

from r2monitor.config.schema import Config, ModelSettings, overridden
from r2monitor.config.sources import Fields, SourceSettings
from r2monitor.core.arrays import Bools, Ints, group_by, run_starts
from r2monitor.core.batch import NO_TIME, Batch, Names, field_columns, input_columns
from r2monitor.core.timebase import DAY, FOREVER
from r2monitor.decode import checks
from r2monitor.decode.barrier import guarded
from r2monitor.decode.columns import Columns, Senders, Wanted
from r2monitor.decode.formats.table import FIELDS_HINT, found_fields
from r2monitor.decode.ids import is_rounded, joined_ids, without_row
from r2monitor.decode.inputs import as_meant
from r2monitor.decode.partitions import add_partitions
from r2monitor.decode.payload import Messages, Payload
from r2monitor.decode.presets.unfold import Unfolder
from r2monitor.decode.reader import PresetReader, Reader
from r2monitor.decode.repeats import repeats_note
from r2monitor.decode.times import Inputs
from r2monitor.decode.transform import transformed
from r2monitor.decode.values import BAD_NUMBER, WRITTEN_NAN
from r2monitor.decode.wide import MODEL, one_model_a_row, rivals_of

_LAST_TIME = FOREVER - 3650 * DAY  # leaves room to add a window's length
_ONCE = "once"  # a column that is 1 for records that count once per id, whatever their model's settings
_ROUNDED = "a spreadsheet has rounded it, so it cannot be joined; export the ids again, formatted as text"


def extra_fields(settings: ModelSettings) -> tuple[str, ...]:
    return (*settings.segments, *settings.join.distinct_by)


def needs_join(records: Batch, settings: Mapping[str | None, ModelSettings]) -> Bools:
    """Lone predictions and labels, and pairs that count once per id."""
    needed = np.isnan(records.prediction) | np.isnan(records.label)
    dedupes = [settings.get(name, settings[None]).join.dedupe_pairs for name in records.model.values]
    if records.id is not None and any(dedupes):
        needed |= records.model.where(dedupes) & records.id.is_valid().to_numpy(False)
    if _ONCE in records.columns:
        needed |= records.columns[_ONCE] == 1
    return needed


class Decoder:
    """It keeps nothing from one payload to the next, so the journal gives the same records again."""

    def __init__(self, config: Config, source: SourceSettings) -> None:
        fields = overridden(config.fields, source.fields)
        self._columns_of_models = fields.predictions if fields.predictions[1:] else ()
        self.fields = fields = (
            fields.model_copy(update={"model": MODEL}) if self._columns_of_models else fields
        )
        self._model = source.model
        self._settings = config.model_settings()
        self._extra = list(
            {path: 0 for settings in self._settings.values() for path in extra_fields(settings)}
        )
        asked_to_dedupe = any(settings.join.dedupe_pairs for settings in self._settings.values())
        self._dedupes, self._repeats_pairs = asked_to_dedupe or source.repeats_pairs, source.repeats_pairs
        numbers = tuple(
            filter(None, (fields.first_prediction, fields.label, fields.weight, *fields.predictions[1:]))
        )
        inputs = tuple({path: 0 for settings in self._settings.values() for path in settings.inputs})
        self._compares = any(settings.baseline for settings in self._settings.values())
        texts = tuple(dict.fromkeys(filter(None, (fields.model, *fields.id, *self._extra))))
        pairs_need_no_id = fields.first_prediction and fields.label and not (self._dedupes or self._compares)
        only_to_join = (
            set(fields.id) - {*numbers, fields.time, fields.model, *self._extra} if pairs_need_no_id else ()
        )
        self._wanted = wanted = Wanted(
            numbers or ("prediction",), fields.time, texts, tuple(only_to_join), inputs
        )
        unfolder = Unfolder(source, fields, wanted, config)
        self._reader = PresetReader(wanted, config, unfolder) if unfolder.needed else Reader(wanted, config)
        self.headers = unfolder.headers  # the HTTP headers that it needs, spelt by `header_name`
        # Fields that a record may lack, each with the end of the warning to give if every record does.
        self.optional = dict.fromkeys(inputs, "so that input is always missing")
        self.optional |= dict.fromkeys(fields.predictions[1:], "so that model has no predictions")
        self.optional |= dict.fromkeys(self._extra, "so it splits nothing")
        self.optional |= {fields.weight: "so the scores are unweighted"} if fields.weight else {}
        if fields.time and fields.time != Fields().time:
            self.optional[fields.time] = "so no record has a time of its own"
        if asked_to_dedupe:
            self.optional |= dict.fromkeys(without_row(fields.id), "so dedupe_pairs does nothing")

    def decode(
        self, payload: Payload, now: int | Ints, default_time: int | Ints, senders: Senders = None
    ) -> tuple[Batch, Columns]:
        """The good records, and the columns, which know what was rejected and why.

        `now` is the wall time of arrival. It and `default_time` may be given by line. If the payload is
        several requests, `senders` gives the number of rows of each.
        """
        check = partial(self._checked, payload, now, default_time, senders)
        return guarded(payload, self._read, check, senders)

    def _read(self, payload: Payload) -> Columns:
        columns = self._reader.read(payload)
        return one_model_a_row(columns, self._columns_of_models) if self._columns_of_models else columns

    def _checked(
        self, payload: Payload, now: int | Ints, default_time: int | Ints, senders: Senders, columns: Columns
    ) -> Batch:
        @cache
        def requests() -> Ints:
            sizes = senders(columns) if senders else [columns.count]
            return np.repeat(np.arange(len(sizes)), sizes)

        fields, file = self.fields, getattr(payload, "memory", None)
        if file and "=" in file.path:
            add_partitions(columns, file.path, self._wanted)
        time = columns.own_time = self._reader.times(payload, columns, int(np.max(now, initial=0)), requests)
        some_timeless = NO_TIME in time
        if some_timeless and isinstance(payload, Messages) and payload.times:
            sent = payload.times()
            default_time = np.where(sent == NO_TIME, default_time, sent)
        now, default_time = columns.by_row(now), columns.by_row(default_time)
        checks.tidy_names(columns, (fields.model, *self._extra))
        self._await_labels(columns)
        prediction = checks.number_column(columns, fields.first_prediction)
        label = checks.number_column(columns, fields.label)
        no_prediction, no_label = np.isnan(prediction), np.isnan(label)
        alone = (no_prediction | no_label) & columns.usable
        ids = self._ids(columns, alone) if self._dedupes or self._compares or alone.any() else None
        model = checks.model_column(
            columns, fields.model, self._model, no_prediction if alone.any() else None
        )
        if alone.any():
            no_id = np.True_ if ids is None else ids.is_null().to_numpy(False)
            # With inputs to watch, a prediction is of use even if it can never get a label.
            watched = model.where(
                [bool(self._settings.get(name, self._settings[None]).inputs) for name in model.values]
            )
            stranded = alone & no_id & (no_prediction | ~watched)
            self._reject_incomplete(columns, no_prediction, no_label, stranded, requests)
        weight = checks.weight_column(columns, fields.weight)
        # A replay gives no default time: it fills in missing times, sorts over whole files and has no clock.
        live = isinstance(default_time, np.ndarray) or default_time != NO_TIME
        if some_timeless and live and columns.time is not None:
            kind = group_by(requests(), model.codes, no_prediction * 2 + no_label)[0]
            default_time = checks.neighbours_time(columns, time, kind, now, default_time)
        records = Batch(
            weight=weight,
            time=checks.time_column(columns, fields.time, time, now if live else _LAST_TIME, default_time),
            prediction=prediction,
            label=label,
            model=model,
            origin=np.arange(columns.count),
            id=ids,
            **field_columns({path: columns.texts[path] for path in self._extra if path in columns.texts}),
        )
        columns.inputs = {path: as_meant(values) for path, values in columns.inputs.items()}
        for name, (numbers, texts) in columns.inputs.items():
            records = records.with_columns(**input_columns(name, numbers, texts))
        if self._compares and columns.rivals:
            records = records.with_columns(rival=rivals_of(records, columns, self._settings))
        if self._repeats_pairs and ids is not None:
            records = records.with_columns(**{_ONCE: ids.is_valid().to_numpy(False).astype(float)})
        self._reject_long_fields(columns, records.model)
        # Transforms apply after the join, but only here can a failure be traced to its record.
        if (trial := transformed(records, self._settings)) is not records:
            for path, values in ((fields.first_prediction, trial.prediction), (fields.label, trial.label)):
                columns.reject(
                    values == BAD_NUMBER, "bad_transform", path, "the transform gives no usable number"
                )
        return records.where(columns.usable)

    def repeats(self, records: Batch, columns: Columns) -> str | None:
        """A note for the user, if these results of `decode` have several predictions for an id."""
        with suppress(Exception):  # no advice is worth stopping for
            if type(self._reader) is Reader:
                return repeats_note(records, columns, self.fields, self._settings)
        return None

    def _await_labels(self, columns: Columns) -> None:
        """In a record with an id, a label of NaN is pandas' way to say that it is still to come."""
        path = self.fields.label or ""
        if path in columns.numbers and (pending := columns.numbers[path] == WRITTEN_NAN).any():
            ids = joined_ids(columns.texts, self.fields.id)
            pending &= ids is not None and ids.is_valid().to_numpy(False)
            columns.numbers[path] = np.where(pending, np.nan, columns.numbers[path])

    def _ids(self, columns: Columns, alone: Bools) -> pa.Array | None:
        for path in filter(columns.texts.__contains__, self.fields.id):
            checks.reject_long_text(columns, path, self._dedupes or alone)
            columns.reject(
                is_rounded(columns.texts[path]) & (self._dedupes or alone), "ambiguous", path, _ROUNDED
            )
        return joined_ids(columns.texts, self.fields.id)

    def _reject_incomplete(
        self, columns: Columns, no_prediction: Bools, no_label: Bools, stranded: Bools, requests: Inputs
    ) -> None:
        fields = self.fields
        id_fields = " and ".join(map(repr, fields.id)) or "an id"
        no_id = f"missing, and without {id_fields} (see --id) the record cannot be joined."
        cases = (
            (no_prediction & no_label, fields.first_prediction, f"missing, and so is '{fields.label}'."),
            (stranded & no_prediction, fields.first_prediction, no_id),
            (stranded & no_label, fields.label, no_id),
        )
        for rows, path, message in cases:
            found, by_names = np.flatnonzero(rows & columns.usable), defaultdict(list)
            # Each request is told the fields of its own first such record.
            for own in np.split(found, run_starts(requests()[found]).nonzero()[0])[1:] if len(found) else ():
                by_names[found_fields(columns.names or _keys(columns.original(int(own[0]))))].append(own)
            for names, parts in by_names.items():
                columns.reject(
                    np.concatenate(parts), "missing_field", path, f"{message} {names} {FIELDS_HINT}"
                )

    def _reject_long_fields(self, columns: Columns, model: Names) -> None:
        used = [extra_fields(self._settings.get(name, self._settings[None])) for name in model.values]
        for path in self._extra:
            matters = [name is None or path in paths for name, paths in zip(model.values, used, strict=True)]
            checks.reject_long_text(columns, path, all(matters) or model.where(matters))


def _keys(record: bytes) -> list[str]:
    try:
        return list(json.loads(record).keys())
    except (ValueError, AttributeError, RecursionError):
        return []
