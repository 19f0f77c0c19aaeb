"""Reads the engine's parts into a snapshot. Nothing here changes them."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from r2monitor.core.arrays import Bools
from r2monitor.core.timebase import NEVER
from r2monitor.engine.comparisons import Comparisons
from r2monitor.engine.inputs.inputs import Inputs
from r2monitor.engine.inputs.views import input_periods, input_scores, predictions_view
from r2monitor.engine.models import Models
from r2monitor.engine.ranking import Ranking, ranked
from r2monitor.engine.scorer import Scorer
from r2monitor.engine.snapshot import (
    AlarmView,
    ModelView,
    Period,
    SeriesKey,
    Snapshot,
    Timeline,
    WindowScores,
    Within,
)
from r2monitor.stats.bias.alarms import BiasStatus
from r2monitor.stats.scores import for_quantile


class Observer:
    def __init__(
        self,
        models: Models,
        scorer: Scorer,
        inputs: Inputs,
        comparisons: Comparisons,
        now: int | None,
        timelines: Callable[[SeriesKey], list[Timeline]],
    ) -> None:
        self._models, self._scorer, self._inputs, self._now, self._timelines = (
            models,
            scorer,
            inputs,
            now,
            timelines,
        )
        self._clocks = clocks = scorer.clocks.at(now)
        self._skills = comparisons.skills(clocks)
        table = scorer.series.table[: len(scorer.series)]
        alarms, self._patience = scorer.watcher.alarms, scorer.clocks.patience()
        every = np.arange(len(table) if models.known else 0)
        self._table = table = table[every]
        self._live = alarms.live(every, clocks[table["model"]], self._patience[table["model"]])
        self._bias = alarms.bias_status(every, self._live)

    def snapshot(self, segment_intervals: bool) -> Snapshot:
        scorer = self._scorer
        keyed = {scorer.watcher.key(series): series for series, key in enumerate(scorer.series.keys) if key}
        keys = sorted(keyed, key=SeriesKey.order)
        series = np.array([keyed[key] for key in keys], np.int64)
        model, segment = self._table["model"][series], self._table["segment"][series]
        windows = scorer.windows.scores(
            series, self._models.profile[model], self._clocks[model], ~segment | segment_intervals
        )
        quantile = self._models.quantile[self._models.profile[model]]
        for window in windows:
            window.scores.update(for_quantile(window.scores, quantile[window.rows]))
        alarms = BiasStatus._make(column[series] for column in self._bias)
        return Snapshot(
            keys,
            self.models(),
            np.flatnonzero(~segment).tolist(),
            windows,
            alarms,
            _ranking(windows, ~segment, alarms.severity > 0),
            self._timelines,
            self._models.evicted,
            list(input_scores(self._inputs, self._models, self._now, self._clocks)),
            _within(keys, windows),
        )

    def models(self) -> list[ModelView]:
        """By name."""
        watcher, table, size = self._scorer.watcher, self._table, len(self._clocks)
        firing: dict[str, list[Period]] = defaultdict(list)
        for period in watcher.firing():
            firing[period.key.model].append(period)
        segments = table["active"] & table["segment"]
        counts = [
            np.bincount(table["model"], rows, size) for rows in (segments, segments & ~self._bias.ready)
        ]
        silence = watcher.alarms.silence(np.arange(len(table)))
        return [
            self._view(
                number,
                firing[name],
                int(silence[self._scorer.series.own[number]]),
                *(int(count[number]) for count in counts),
            )
            for name, number in sorted(self._models.numbers.items())
        ]

    def _view(
        self, number: int, firing: list[Period], silence: int, segments: int, not_ready: int
    ) -> ModelView:
        watcher, series, bias = self._scorer.watcher, int(self._scorer.series.own[number]), self._bias
        name, counters, settings = (
            self._models.known[number].name,
            self._models.table[number],
            self._models.settings(number),
        )
        past, watch, has_clock = (
            watcher.pasts[number],
            watcher.alarms.errors.watches[number],
            self._clocks[number] > NEVER,
        )
        errors_ready = bool(watch.episode or (any(watch.ready) and self._live[series]))
        by_blocks, by_days = watch.worse_than_mean
        return ModelView(
            name=name,
            settings=settings,
            pairs=int(counters["pairs"]),
            late_pairs=int(counters["late_pairs"]),
            last_late=int(counters["late_arrived"]) if counters["late_arrived"] > NEVER else None,
            overflow_pairs={path: past.overflow_pairs.get(path, 0) for path in settings.segments},
            first_seen=int(counters["first_seen"]),
            last_pair=int(counters["pair_arrived"]) if counters["pair_arrived"] > NEVER else None,
            silence=settings.expect_labels_every or max(silence, int(self._patience[number])),
            downtime=int(watcher.alarms.downtime(np.array([series]))[0]),
            oldest=int(self._scorer.clocks.table["oldest"][number]) if has_clock else None,
            clock=int(self._clocks[number]) if has_clock else None,
            drift_events=past.drift_events,
            last_drift=past.last_drift,
            alarms=AlarmView(
                bias_ready=bool(bias.ready[series]),
                bias=float(bias.estimate[series]),
                tolerance=float(bias.tolerance[series]),
                errors_ready=errors_ready,
                error_ratio=watch.ratio[not watch.ready[0]] if errors_ready else np.nan,
                worse_than_mean=bool(by_blocks if by_days is None else by_days),
                silent=not self._live[series],
                days=int(watcher.alarms.days.used[series]),
                segments=segments,
                segments_not_ready=not_ready,
            ),
            periods=[
                *(Period(SeriesKey(name), *one) for one in past.episodes),
                *(Period(SeriesKey(name, *one[:2]), *one[2:]) for one in past.segment_episodes),
                *firing,
                *input_periods(self._inputs, number, SeriesKey(name)),
            ],
            predictions=predictions_view(self._inputs, number),
            skills=self._skills.get(number, []),
        )


def _within(keys: list[SeriesKey], windows: list[WindowScores]) -> list[Within]:
    numbers: dict[tuple[str, str | None], int] = {}
    slicing = np.array([numbers.setdefault(key[:2], len(numbers)) for key in keys], np.int64)
    found = []
    for window in windows:
        rss, tss = (
            np.bincount(slicing[window.rows], np.nan_to_num(window.scores[name]), len(numbers)).tolist()
            for name in ("rss", "tss")
        )
        used = set(slicing[window.rows].tolist())
        found += [
            Within(model, dimension, window.name, 1 - rss[n] / tss[n] if tss[n] else np.nan)
            for (model, dimension), n in numbers.items()
            if dimension and n in used
        ]
    return found


def _ranking(windows: list[WindowScores], is_model: Bools, in_alarm: Bools) -> Ranking:
    """Takes each series' growth from the window where it is most, and its R² from the fullest."""
    growth, pairs, r2 = (
        np.ones(len(is_model)),
        np.zeros(len(is_model), np.int64),
        np.full(len(is_model), np.nan),
    )
    for window in windows:
        growth[window.rows] = np.maximum(growth[window.rows], window.growth)
        fuller = window.pairs > pairs[window.rows]
        pairs[window.rows[fuller]], r2[window.rows[fuller]] = (
            window.pairs[fuller],
            window.scores["r2"][fuller],
        )
    return ranked(is_model, growth, in_alarm, pairs, r2)
