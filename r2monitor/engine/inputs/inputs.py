"""Keeps all that is known of each model's predictions as they are made, and of their inputs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from r2monitor.config.schema import PREDICTION
from r2monitor.core.arrays import Floats, Ints, Table, blank_row, group_sizes, grown, run_starts, stable_order
from r2monitor.core.batch import CODE, Batch, field_columns
from r2monitor.core.timebase import DAY, NEVER
from r2monitor.engine.clocks import Clocks
from r2monitor.engine.inputs.alarm import BlockTest
from r2monitor.engine.inputs.watches import Watches
from r2monitor.engine.models import Models
from r2monitor.engine.slots import Slots, aged, earliest_end
from r2monitor.engine.snapshot import Event, SeriesKey
from r2monitor.stats import moments as m
from r2monitor.stats.inputs import bins as b
from r2monitor.stats.inputs.scores import histogram
from r2monitor.stats.ring import BUCKETS
from r2monitor.stats.tallies import Rows, Tallies
from r2monitor.store import schema as s
from r2monitor.store.input_schema import SavedMade, SavedWatchTable

HISTOGRAM_BUCKETS = 12  # in a window; each has many bins, so there are fewer than for scores
_BACKFILL = 3 * DAY  # behind the newest predictions
_RECENT_DELAYS = 2000  # pairs
VALUES, NUMBERS, TEXTS, SUM = range(4)  # the fields of `totals`

_MADE = blank_row(
    predictions=0,
    arrived=NEVER,  # the wall time of the latest
    downtime=0,  # the daemon's own, since then
    reached=NEVER,  # the time that the latest had got to
    block_start=NEVER,
    block_size=0,
    closed=0,  # blocks
    level=[0.0, 0.0],  # the usual mean and spread of a block of predictions
    level_variance=[0.0, 0.0],
    blocks=0,  # that those two are learned from
    delay=[0.0, 0.0],  # from a prediction to its label: a fading sum, and the number of pairs in it
)


class _Column(NamedTuple):
    """One input, in the rows whose models watch it."""

    name: str
    rows: Ints | slice
    watch: Ints  # by model


def with_codes(records: Batch, inputs: Iterable[str]) -> Batch:
    """Gives predictions the codes of these inputs, which is all that the join keeps of them.

    There, 0 means that an input was not watched when the prediction came. So a missing value gets a 1.
    """
    count, is_prediction = len(records), ~np.isnan(records.prediction)
    codes = {
        CODE + name: np.maximum(b.codes_of(*records.input(name), count), 1) * is_prediction for name in inputs
    }
    return records.with_columns(**codes) if codes else records


class Inputs:
    """`model` is always each row's model's number, and `now` is None in a replay."""

    def __init__(self, models: Models, saved: s.SavedInputs | None) -> None:
        self._models, self.clocks = models, Clocks()
        self.made: Table = s.as_table(saved.made, _MADE) if saved else np.zeros(0, _MADE.dtype)
        self.watches = Watches(saved.table, saved.watches) if saved else Watches(None, [])
        # By watch. `errors` goes by the pairs' time, `usual` by generation, and the rest by the predictions'.
        self.totals, self.counts = (
            Tallies(4, saved.totals if saved else None),
            Tallies(1, saved.counts if saved else None),
        )
        self.usual, self.errors = (
            Tallies(1, saved.usual if saved else None),
            Tallies(5, saved.errors if saved else None),
        )
        self.events: list[Event] = []  # for the owner to take
        if saved:
            self.clocks.restore(saved.clocks)

    def configure(self) -> None:
        """Follows a change in the models or their settings."""
        self._remove(
            [number for number, one in self.watches.known.items() if one.input not in self._names(one.model)]
        )
        for model in self._models.known:
            self.add_model(model)

    def _names(self, model: int) -> tuple[str, ...]:
        return PREDICTION, *self._models.settings(model).inputs

    def add_model(self, model: int) -> None:
        self.made = grown(self.made, len(self._models.table), _MADE)
        if len(self.clocks.table) < len(self._models.table):
            self.clocks.start(model)
        for name in self._names(model):
            if name not in self.watches.of_model.get(model, {}):
                self.watches.add(model, name)
                self.made["block_size"][model] = 0  # or it would seem to be missing from the open block

    def remove_model(self, model: int, keep_counters: bool) -> None:
        counters = self.made[["predictions", "arrived", "downtime"]][model].item()
        self._remove(list(self.watches.of_model[model].values()))
        self.clocks.start(model)
        self.made[model] = _MADE
        if keep_counters:
            self.made[["predictions", "arrived", "downtime"]][model] = counters

    def _remove(self, watches: list[int]) -> None:
        for watch in watches:
            self.watches.remove(watch)
        for tallies in (self.totals, self.counts, self.usual, self.errors) if watches else ():
            tallies.forget(watches)

    def count(self, model: Ints, sizes: Floats | None, now: int) -> None:
        size = len(self.made)
        counts = (
            group_sizes(model, size) if sizes is None else np.bincount(model, sizes, size).astype(np.int64)
        )
        self.made["predictions"] += counts
        self.made["arrived"][counts > 0], self.made["downtime"][counts > 0] = now, 0

    def resume(self, stopped: int, now: int) -> None:
        """The daemon was down from `stopped`, or from a model's last prediction if that came later."""
        known = list(self._models.known)
        heard = np.maximum(self.made["arrived"][known], self._models.table["first_seen"][known])
        self.made["downtime"][known] += np.maximum(now - np.maximum(heard, stopped), 0)

    def _columns(self, model: Ints) -> Iterator[_Column]:
        watches: dict[str, Ints] = {}
        present = np.flatnonzero(group_sizes(model, len(self.made)))
        for number in present.tolist():
            for name, watch in self.watches.of_model[number].items():
                if name not in watches:
                    watches[name] = np.full(len(self.made), -1)
                watches[name][number] = watch
        for name, own in watches.items():
            yield _Column(
                name, slice(None) if own[present].min() >= 0 else (own[model] >= 0).nonzero()[0], own
            )

    def _codes(self, records: Batch, name: str, model: Ints, column: _Column, learn: bool) -> b.Codes:
        """Categories get their bins. Rows that have codes must be in order of model."""
        if name == PREDICTION:
            return b.codes_of(records.prediction, None, len(records))
        codes: b.Codes = records.columns.get(CODE + name, np.zeros(len(records), np.uint32))
        codes = codes * (codes > 1)
        if codes.max() >= b.CATEGORY:
            for number, rows in _runs(model):
                if (watch := column.watch[number]) >= 0:
                    codes[rows] = self.watches.with_category_bins(watch, codes[rows], learn)
        return codes

    def add_predictions(self, records: Batch, model: Ints, now: int | None) -> None:
        """They come in order of arrival."""
        models = self._models
        records, model = _by_model(records, model)
        reached, _ = self.clocks.arrive(model, records.time, models.interval[models.profile], now)
        old = reached - records.time > _BACKFILL
        columns, test = list(self._columns(model)), BlockTest(self.watches, self.made)
        codes = {one.name: self._codes(records, one.name, model, one, learn=True) for one in columns}
        for number, rows in _runs(model):
            own = {watch: codes[name][rows] for name, watch in self.watches.of_model[number].items()}
            test.add(number, reached[rows], old[rows], models.settings(number).bias.block_interval, own)
        if usual := test.run():
            self.usual.add(usual)
        self.events += [Event(SeriesKey(models.known[number].name), event) for number, event in test.events]
        end = earliest_end(self.clocks)
        fine = Slots(model, records.time, end, models.window_sizes, BUCKETS)
        coarse = fine.coarser(HISTOGRAM_BUCKETS)
        for one in columns:
            numbers, texts = (records.prediction, None) if one.name == PREDICTION else records.input(one.name)
            self._add_totals(one, fine, numbers, codes[one.name])
            self.counts.add(self._histogram(one, coarse, model, codes[one.name], None))
            if texts is not None and texts.null_count < len(texts):
                for number, rows in _runs(model):
                    if (watch := one.watch[number]) >= 0:
                        self.watches.name_common(watch, codes[one.name][rows], texts[rows])
        self.totals.tidy(self._tidier(end, BUCKETS))
        self.counts.tidy(self._tidier(end, HISTOGRAM_BUCKETS))
        self.usual.tidy(lambda rows: (own := self.recent_generations(rows)).merged(own.time))

    def _add_totals(self, column: _Column, slots: Slots, numbers: Floats | None, codes: b.Codes) -> None:
        sums, is_number = np.zeros((4, len(slots.model))), codes >= b.BINS
        sums[VALUES] = slots.groups.counts
        if numbers is not None and is_number.all():
            sums[NUMBERS], sums[SUM] = sums[VALUES], slots.groups.sum(numbers)
        else:
            sums[NUMBERS] = slots.groups.sum(is_number.astype(float))
            sums[TEXTS] = slots.groups.sum((codes != b.MISSING).astype(float)) - sums[NUMBERS]
            sums[SUM] = 0 if numbers is None else slots.groups.sum(np.where(is_number, numbers, 0))
        watch = column.watch[slots.model]
        self.totals.add(Rows(watch, np.zeros_like(watch), slots.time, sums).where(watch >= 0))

    def _histogram(
        self, column: _Column, slots: Slots, model: Ints, codes: b.Codes, *fields: Floats | None
    ) -> Rows:
        rows = column.rows
        watch = column.watch[model[rows] if slots.model[0] != slots.model[-1] else model[:1]]
        own = (None if one is None else one[rows] for one in fields)
        bins = self.watches.bins(watch, codes[rows])
        return histogram(column.watch[slots.model], bins, slots.time, slots.of_row[rows], *own)

    def add_pairs(self, pairs: Batch, model: Ints, end: Ints) -> None:
        """`end` is by model: the earliest that its windows of pairs can end."""
        if any(name.startswith(CODE) for name in pairs.columns):
            pairs, model = _by_model(pairs, model)
        self._note_delays(pairs, model)
        weight, residual = m.weights(pairs), pairs.label - pairs.prediction
        weighted = residual if weight is None else weight * residual
        slots = Slots(model, pairs.time, end, self._models.window_sizes, HISTOGRAM_BUCKETS)
        fields = None, weight, weighted, weighted * residual
        for one in self._columns(model):
            if (
                one.name != PREDICTION
                and not (watched := pairs.columns.get(CODE + one.name, 0 * model) > 0).all()
            ):
                if not len(recorded := np.flatnonzero(watched & (one.watch[model] >= 0))):
                    continue
                one = one._replace(rows=recorded)
            codes = self._codes(pairs, one.name, model, one, learn=False)
            value = (
                pairs.prediction
                if one.name == PREDICTION
                else np.where(codes >= b.BINS, b.numbers_of(codes), 0)
            )
            rows = self._histogram(
                one, slots, model, codes, *fields, value if weight is None else weight * value
            )
            self.errors.add(rows.where(rows.sums[1] > 0))
        self.errors.tidy(self._tidier(end, HISTOGRAM_BUCKETS))

    def _note_delays(self, pairs: Batch, model: Ints) -> None:
        delay = self.made["delay"]
        if pairs.predicted is not pairs.time or delay.any():
            delays = np.where(pairs.predicted > NEVER, pairs.time - pairs.predicted, 0)
            new = np.column_stack([np.bincount(model, one, len(delay)) for one in (delays, None)])
            delay[:] = delay * np.exp(-new[:, 1:] / _RECENT_DELAYS) + new

    def binned(self, rows: Rows) -> Rows:
        """Numbers that came before their watch had learned its bins now take theirs."""
        if rows.bin.max(initial=0) < b.BINS:
            return rows
        return rows._replace(bin=self.watches.bins(rows.owner, rows.bin))

    def recent_generations(self, rows: Rows) -> Rows:
        generation = np.zeros(len(self.watches.table), np.int64)
        generation[list(self.watches.known)] = [one.generation for one in self.watches.known.values()]
        return rows.where(rows.time >= generation[rows.owner] - 1)

    def _tidier(self, end: Ints, buckets: int) -> Callable[[Rows], Rows]:
        tidy = partial(aged, models=self._models, end=end, sizes=self._models.window_sizes, buckets=buckets)
        return lambda rows: tidy(self.binned(rows), self.watches.models()[rows.owner])

    def saved(self) -> s.SavedInputs:
        return s.SavedInputs(
            s.from_table(SavedMade, self.made),
            self.clocks.saved(),
            s.from_table(SavedWatchTable, self.watches.table),
            list(self.watches.known.items()),
            *(one.saved() for one in (self.totals, self.counts, self.usual, self.errors)),
        )


def _by_model(records: Batch, model: Ints) -> tuple[Batch, Ints]:
    if model.min() == model.max():
        return records, model
    order = stable_order(model)
    return records.with_columns(**field_columns(dict.fromkeys(records.fields))).take(order), model.take(order)


def _runs(model: Ints) -> Iterator[tuple[int, slice]]:
    starts = [0] if model[0] == model[-1] else run_starts(model).nonzero()[0].tolist()
    return zip(model[starts].tolist(), map(slice, starts, [*starts[1:], len(model)]), strict=True)
