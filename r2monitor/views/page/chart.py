"""Lays out the charts in percentages, so that they fit any width while their text keeps its size."""

import math
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Floats, Ints
from r2monitor.core.timebase import DAY
from r2monitor.stats.history import History
from r2monitor.views.formats import Calendar, counted, score, signed
from r2monitor.views.page.ticks import time_ticks, value_ticks

_GAP = 4  # times the usual distance between points; a longer silence breaks the line


class Tick(NamedTuple):
    at: float
    text: str


class Band(NamedTuple):
    at: float
    size: float
    text: str


class Plot(NamedTuple):
    ticks: list[Tick]
    paths: dict[str, str]  # by score
    rule: float | None  # min_r2, or a residual of 0
    band: Band | None = None  # the tolerance


class Charts:
    def __init__(self, history: History, calendar: Calendar, min_r2: float | None, tolerance: float) -> None:
        self._history, self._calendar = history, calendar
        self.ticks = [Tick(self._x(t), text) for t, text in time_ticks(*history.span, calendar.has_times)]
        self.step = calendar.length(history.step)
        self.fit, self.residual = self._fit(min_r2), self._residual(tolerance)

    def r2_within(self) -> float:
        """R² against each point's own mean, which is what the points show together."""
        rss, tss = (np.nansum(self._history.scores[name]) for name in ("rss", "tss"))
        return float(1 - rss / tss) if tss else math.nan

    def shade(self, start: int, end: int | None, text: str) -> Band | None:
        """None for a period that lies outside the chart."""
        left, right = self._x(start), 100 if end is None else self._x(end)
        return Band(left, round(max(right - left, 0.3), 2), text) if right > 0 else None

    def points(self) -> list[Band]:
        """What a hover or a tap shows."""
        history, scores = self._history, self._history.scores
        columns = history.starts, history.ends, history.pairs, scores["r2"], scores["residual_mean"]
        bands = [
            self.shade(
                start,
                end,
                f"{self._dated(start, end)} · R² {score(r2)} · "
                f"residual mean {signed(bias)} · {counted(pairs, 'pair')}",
            )
            for start, end, pairs, r2, bias in zip(*(column.tolist() for column in columns), strict=True)
        ]
        return [band for band in bands if band]

    def _dated(self, start: int, end: int) -> str:
        step = self._history.step
        first = self._calendar.moment(start, step)
        if end - start <= step + 1 and step <= DAY and self._calendar.has_times:
            return first
        return f"{first} to {self._calendar.moment(end - 1, step)}"

    def _fit(self, min_r2: float | None) -> Plot | None:
        r2 = self._history.scores["r2"]
        if np.isnan(r2).all():
            return None
        # R² has no floor, and one wild stretch would flatten all the others.
        floor = min(-1, 2 * float(np.nanmedian(r2)))
        low = min(max(float(np.nanmin(r2)), floor), 1 - 1e-4, 1 if min_r2 is None else min_r2)
        ticks = value_ticks(low, 1)
        if np.nanmin(r2) < ticks[0][0] - 1e-9:
            ticks[0] = ticks[0][0], f"≤ {ticks[0][1]}"
        if ticks[-1][0] > 1 + 1e-9:
            ticks[-1] = 1, "1"
        return self._plot(ticks, ("explained_variance", "r2"), min_r2)

    def _residual(self, tolerance: float) -> Plot:
        allowed = 0 if math.isnan(tolerance) else tolerance
        means = self._history.scores["residual_mean"]
        low, high = min(means.min(), -allowed), max(means.max(), allowed)
        ticks = value_ticks(low, high) if high - low > 1e-100 else value_ticks(-1, 1)
        top, bottom = _heights(np.array([allowed, -allowed]), ticks)
        band = Band(top, round(bottom - top, 2), "") if allowed else None
        return self._plot(ticks, ("residual_mean",), 0)._replace(band=band)

    def _plot(self, ticks: list[tuple[float, str]], names: tuple[str, ...], rule: float | None) -> Plot:
        heights = _heights(np.array([value for value, _ in ticks]), ticks)
        return Plot(
            [Tick(height, text) for height, (_, text) in zip(heights, ticks, strict=True)],
            {name: self._path(_heights(self._history.scores[name], ticks)) for name in names},
            None if rule is None else _heights(np.array([rule]), ticks)[0],
        )

    def _path(self, heights: list[float]) -> str:
        starts, ends = self._history.starts, self._history.ends
        middles: Ints = (starts + ends) // 2
        usual = np.median(np.diff(middles)) if len(middles) > 1 else 0
        joined = np.append(False, starts[1:] - ends[:-1] <= _GAP * usual) & ~np.isnan(np.roll(heights, 1))
        # A move ends in a stroke of no length, which leaves a dot where a point stands alone.
        return "".join(
            f"L{self._x(time):g} {y:g}" if follows else f"M{self._x(time):g} {y:g}h0"
            for time, y, follows in zip(middles.tolist(), heights, joined.tolist(), strict=True)
            if not math.isnan(y)
        )

    def _x(self, time: int) -> float:
        start, end = self._history.span
        return round(min(max(100 * (time - start) / (end - start), 0), 100), 2)


def _heights(values: Floats, ticks: list[tuple[float, str]]) -> list[float]:
    low, high = ticks[0][0], ticks[-1][0]
    heights: list[float] = np.clip(100 * (high - values) / (high - low), 0, 100).round(2).tolist()
    return heights
