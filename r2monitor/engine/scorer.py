"""Routes pairs to their series' windows and alarms, and forgets the segments that stop."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from r2monitor.core.arrays import Ints, group_by, group_max, grown, is_sorted, running_max
from r2monitor.core.batch import Batch, Names, Summaries
from r2monitor.core.timebase import DAY, FOREVER, NEVER
from r2monitor.engine.clocks import Clocks
from r2monitor.engine.models import Models
from r2monitor.engine.series import SeriesIndex
from r2monitor.engine.watcher import Watcher
from r2monitor.engine.windows import REMOVED_FOR, Windows, step_of
from r2monitor.stats import moments as m
from r2monitor.stats.parts import Grouped, Parts


class Scorer:
    """`model` is always each row's model's number. In a replay, `now` is None."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self.clocks, self.series, self.windows = Clocks(), SeriesIndex(), Windows()
        self.watcher = Watcher(models, self.series)
        self.foreseen: Mapping[str, int] = {}  # in a replay: each model's windows will end no earlier
        self._oldest_segment = np.zeros(0, np.int64)  # by model: no segment's last pair is older

    def configure(self, now: int) -> None:
        """Follows a change in the models' settings."""
        models, extra = self._models, (self._models.whole,) if self._models.whole else ()
        profile = models.profile[self.series.table["model"][: len(self.series)]]
        self.windows.configure([p.windows + extra for p in models.profiles], profile, now)
        self._window_sizes = self.windows.sizes(int(models.interval.min()))
        self._follow_segment_fields(now)
        self.watcher.configure()

    def _follow_segment_fields(self, now: int) -> None:
        """The segments of a field that is taken away are kept for a while, in case that was a mistake."""
        index, settings = self.series, self._models.settings
        self._drop_hidden(now)
        for series, key in enumerate(index.keys):
            if key and key[1] is not None and key[1] not in settings(key[0]).segments:
                index.hide(series, now + REMOVED_FOR)
            elif series in index.hidden:
                model, field, _ = index.hidden[series][0]
                if field in settings(model).segments:
                    index.show(series)
        self._oldest_segment[:] = NEVER

    def _drop_hidden(self, now: int) -> None:
        if due := [series for series, (_, until) in self.series.hidden.items() if until <= now]:
            self._forget(np.array(due))

    def add_model(self, number: int) -> None:
        self.clocks.start(number)
        self.series.add_model(number)
        self.watcher.start_new_series()

    def remove_model(self, number: int) -> None:
        self._forget(self._series_of(number))
        self.clocks.start(number)

    def _series_of(self, model: int) -> Ints:
        kept = self.series.table["active"].copy()
        kept[list(self.series.hidden)] = True
        return np.flatnonzero(kept & (self.series.table["model"] == model))

    def late_before(self) -> Ints:
        """By model, the time before which neither a window nor the model's days have room for a pair."""
        models = self._models
        own = grown(self.series.own, len(models.table))[: len(models.table)]
        if (no_room := self.watcher.alarms.days.full_from(own)).max() == NEVER:
            return no_room
        before: Ints = np.minimum(no_room, self.clocks.settled() - models.longest_window[models.profile])
        return before

    def _arrive(self, model: Ints, time: Ints, now: int | None) -> Ints:
        """Moves the clocks, and returns how far each row's model had got."""
        self._drop_hidden(now or 0)
        reached, rewinds = self.clocks.arrive(model, time, self._models.interval[self._models.profile], now)
        for one in rewinds:
            series = self._series_of(one.model)
            self.windows.rewind(series, one.settled_before, one.settled)
            self.watcher.alarms.rewind(series, one.time)
        self._clocks, self._settled = self.clocks.at(now), self.clocks.settled().copy()
        for name in self.foreseen.keys() & self._models.numbers.keys():
            number = self._models.numbers[name]
            self._settled[number] = max(self._settled[number], self.foreseen[name])
        trail = self.clocks.table["trail"]
        self._earliest_end = np.where(trail > NEVER, np.minimum(trail, self._settled), self._settled)
        return reached

    def add_pairs(self, pairs: Batch, model: Ints, now: int | None) -> None:
        reached = self._arrive(model, pairs.time, now)
        if pairs.weight is not None and not (counts := pairs.weight != 0).all():
            pairs, model, reached = pairs.where(counts), model[counts], reached[counts]
        for rows in self._stretches(model, reached):
            self._feed(self._parts_of(pairs.take(rows), model[rows], reached[rows]))

    def add_summaries(self, summaries: Summaries, model: Ints, now: int | None) -> None:
        reached = self._arrive(model, summaries.time, now)
        dimension, segment = summaries.dimension, summaries.segment
        for some in self._stretches(model, reached):
            rows = np.arange(len(model))[some]
            series = self.series.own[model[rows]]
            for code, path in enumerate(dimension.values):
                here = dimension.codes[rows] == code
                if path and here.any():
                    own = rows[here]
                    names, pairs = Names(segment.codes[own], segment.values), summaries.moments[m.PAIRS, own]
                    series[here] = self._segment_series(model[own], path, names, own, pairs)
            self._feed(
                Parts(series, model[rows], summaries.time[rows], reached[rows], summaries.moments[:, rows])
            )

    def _stretches(self, model: Ints, reached: Ints) -> Iterator[Ints | slice]:
        """Yields the rows in stretches between which segments are forgotten.

        A batch may span months, and a segment that returns within it must start afresh all the same.
        """
        models, table = self._models, self.clocks.table
        rows: Ints | slice = slice(None)
        while len(own := model[rows]):
            if not models.sliced:
                yield rows
                return
            start = -group_max(-reached[rows], own, len(table))
            present = np.flatnonzero(start < FOREVER)
            self.forget_segments(present, start[present])
            oldest = self._oldest_segment = np.minimum(self._oldest_segment, start)
            if (models.forget_before(present, table["reached"][present]) <= oldest[present]).all():
                yield rows
                return
            before = models.forget_before(own, reached[rows]) <= oldest[own]
            rows = np.arange(len(model))[rows]
            yield rows[before]
            rows = rows[~before]

    def _parts_of(self, pairs: Batch, model: Ints, reached: Ints) -> Parts:
        """Count windows, which cannot use parts, take the pairs on the way."""
        models = self._models
        absent = Names(np.zeros(len(pairs), np.int64), [None])
        segments = {
            path: Names.of(pairs.fields[path]) if path in pairs.fields else absent for path in models.sliced
        }
        period = self._period([*chain(*self._window_sizes)], model, pairs.time, reached)
        groups = Grouped(pairs, model, reached, period, (names.codes for names in segments.values()))
        slicings = [self.series.own[groups.model]]
        for path, names in segments.items():
            slicings.append(np.full(len(groups.last), -1))
            own = np.flatnonzero(models.sliced[path][models.profile[groups.model]])
            if len(own):
                names = Names(names.codes[groups.last[own]], names.values)
                sizes = groups.moments[m.PAIRS, own]
                slicings[-1][own] = self._segment_series(
                    groups.model[own], path, names, groups.first[own], sizes
                )
        for series in slicings if self.windows.counts_pairs else ():
            # A backfill must not push the present out of the last N pairs.
            profile = models.profile[model]
            recent = running_max(reached, model) - pairs.time <= models.longest_window[profile]
            self.windows.add_pairs(np.where(recent, series[groups.of_pair], -1), profile, pairs)
        return groups.parts(slicings)

    def _segment_series(self, model: Ints, path: str, names: Names, arrival: Ints, pairs: m.Moments) -> Ints:
        caps = self._models.max_segments[self._models.profile]
        series = self.series.segments(model, path, names, arrival, caps, self._models.max_series)
        self.watcher.start_new_series()
        if self.series.hidden and self.series.in_use() > self._models.max_series:
            self._drop_hidden(FOREVER)  # the cap bounds the memory, and live segments come first
        overflowed = self.series.table["other"][series]
        if overflowed.any():
            counts = np.bincount(model[overflowed], pairs[overflowed])
            for number in np.flatnonzero(counts).tolist():
                totals = self.watcher.pasts[number].overflow_pairs
                totals[path] = totals.get(path, 0) + int(counts[number])
        return series

    def _period(self, sizes: list[int], model: Ints, time: Ints, reached: Ints) -> Ints:
        """Numbers rows so that those that may be summed together get the same number.

        They must be in the same block interval, the same day, and the same bucket of each of these windows.
        """
        models = self._models
        step = step_of(time, sizes, models.by_row(self._earliest_end, model)) + time // DAY
        if is_sorted(time) and is_sorted(reached):
            return models.interval_of(np.maximum(reached, time)) + step
        return group_by(models.interval_of(np.maximum(reached, time)), step)[0]

    def _feed(self, parts: Parts) -> None:
        (fine, coarse), model = self._window_sizes, self.series.table["model"]
        profile, ends = self._models.profile[model], (self._settled[model], self._earliest_end[model])
        self.windows.add_moments(fine, parts, profile, *ends)
        if fine:  # the rest can do with fewer parts
            parts = parts.merged(self._period(coarse, parts.model, parts.time, parts.reached))
        self.windows.add_moments(coarse, parts, profile, *ends)
        last_pair = self.series.table["last_pair"]
        last_pair[parts.series] = NEVER
        np.maximum.at(last_pair, parts.series, np.maximum(parts.reached, parts.time))
        self.watcher.add(parts, self._clocks, delay=self.clocks.usual_delay())

    def forget_segments(self, model: Ints, clock: Ints) -> None:
        cutoff = np.full(len(self._models.table), NEVER)
        if len(cutoff) != len(self._oldest_segment):
            self._oldest_segment = np.full(len(cutoff), NEVER)  # not known, so it is looked up below
        cutoff[model] = self._models.forget_before(model, clock)
        if (cutoff <= self._oldest_segment).all():
            return
        series = self.series.table
        segments = series["active"] & series["segment"]
        old = segments & (series["last_pair"] < cutoff[series["model"]])
        self.watcher.end_silent(np.where(old, FOREVER, NEVER), np.zeros(len(old), np.int64))
        self._forget(np.flatnonzero(old), keep_scores=self._models.whole is not None)
        left = series[segments & ~old]
        self._oldest_segment[:] = FOREVER
        np.minimum.at(self._oldest_segment, left["model"], left["last_pair"])

    def _forget(self, series: Ints, keep_scores: bool = False) -> None:
        self.series.remove(series, keep_numbers=keep_scores)
        self.windows.forget(series, counted_only=keep_scores)
        self.watcher.forget(series, keep_backtest=keep_scores)
