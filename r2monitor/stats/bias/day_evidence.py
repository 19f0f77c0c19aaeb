"""Evidence of bias from whole days. It works at any volume, and its budget of false alarms is in time."""

import numpy as np

from r2monitor.core.arrays import Floats, Groups, Ints, Table
from r2monitor.core.batch import Batch
from r2monitor.core.timebase import DAY, NEVER
from r2monitor.stats import moments as m
from r2monitor.stats.bias.evidence import FEWEST_DAYS, Evidence, Limits, tolerance_of
from r2monitor.stats.periods import Periods
from r2monitor.stats.spans import (
    SPANS,
    UNITS,
    budget_quantiles,
    long_run_variance,
    over_spans,
    span_means,
    usual_square,
)

MEAN, SQUARES, WEIGHT, WEIGHT_SQUARES, ABS_LABEL = range(5)
FROM_MOMENTS = [m.RESIDUAL_MEAN, m.RESIDUAL_SQUARES, m.WEIGHT, m.WEIGHT_SQUARES, m.ABS_LABEL]
FEWEST_LEARNED = 8
# Years between false alarms, if days were normal: for any bias, and for a large one.
_YEARS, _YEARS_LARGE = 2000, 8
# By span, the standard deviations from which a bias is large. Weeks of it make up for a smaller size.
_LARGE = np.where(SPANS < 6, np.inf, np.clip(4 / np.sqrt(SPANS), 0.6, 1))
_SEGMENT_LARGE = np.where(SPANS < 6, np.inf, 1.5)
_SEGMENT_FACTOR = 10  # because segments are many
_SPREAD_DAYS = 120
_SURE = 2  # standard errors


class ResidualSummary:
    """The part of the moments that the bias test needs. Every segment keeps a year of these."""

    fields = tuple(m.FIELDS[row] for row in FROM_MOMENTS)

    def of_rows(self, batch: Batch, group: Ints, size: int, /) -> Floats:
        return m.of_batch(batch, group, size)[FROM_MOMENTS]

    def merge(self, parts: Floats, group: Ints, size: int, /) -> Floats:
        groups = Groups(group, size)
        merged = np.array([groups.sum(row) for row in parts[WEIGHT:]])
        mean, deviation = m.centred(parts[MEAN], parts[WEIGHT], merged[0], groups)
        return np.vstack([mean, groups.sum(parts[SQUARES] + parts[WEIGHT] * deviation**2), merged])

    def present(self, summaries: Floats, /) -> dict[str, Floats]:
        return {"residual_mean": summaries[MEAN]}


class DayEvidence(Evidence):
    daily = True

    @np.errstate(all="ignore")
    def __init__(self, days: Periods, rows: Ints, rules: Table) -> None:
        """Weighs these rows of the days."""
        self.series, self.rules = days.series[rows], rules[days.series[rows]]
        self.time = (days.last[rows] // self.rules["interval"] + 1) * self.rules["interval"]
        self.steady = np.ones(len(rows), bool)
        mean, squares, weight, weight_squares, abs_label = days.summaries
        count = weight * (weight / weight_squares)
        self.starts = days.back_from(rows, UNITS, days.last // DAY * DAY, NEVER)
        weights, means = (days.back_from(rows, UNITS, one, 0) for one in (weight, mean))
        self.counts = weights * (count / weight)[rows, None]  # in pairs of the newest day's weight
        self.sums = self.counts * means
        self.count = over_spans(self.counts)
        self.mean, own_error, equal_days = span_means(weights, means)
        within = over_spans(days.back_from(rows, UNITS, squares, 0)) / over_spans(weights)
        own_sd = np.sqrt(within + own_error**2 * np.maximum(equal_days - 1, 0))

        usual = days.references(rows)
        learned, sizes = usual.learned()[usual.of_row], usual.days(abs_label / weight, _SPREAD_DAYS)
        daily = usual.days(mean)
        long_run = long_run_variance(daily)
        # Days that are some way apart differ by as much as days vary at all, and a step moves few of them.
        between = np.fmax(*(usual_square((daily[:, n:] - daily[:, :-n]) ** 2 / 2) for n in (1, 10)))
        within_days = usual_square(usual.days(squares / weight))
        self.usual_sd = np.sqrt(within_days + between)[usual.of_row]
        self.sd = np.fmax(own_sd, self.usual_sd[:, None])
        self.day_sd = np.sqrt(long_run)[usual.of_row]  # NaN until there are a few days
        self.label_size = usual_square(sizes)[usual.of_row]
        label_sd = np.sqrt(usual_square(np.diff(sizes) ** 2 / 2))[usual.of_row]
        tolerance = tolerance_of(self.rules, self.usual_sd, label_sd, self.label_size)

        self._tolerance = np.broadcast_to(np.nan_to_num(tolerance)[:, None], self.mean.shape)
        # A quantile's misses are rare, so a run without one looks steadier than chance allows.
        level = self.rules["quantile"][:, None]
        own_error = np.maximum(own_error, np.nan_to_num(np.sqrt(level * (1 - level) / self.count)))
        self._equal_days, self._own_error = equal_days, own_error
        self._usable = (learned >= FEWEST_LEARNED)[:, None] & (SPANS >= FEWEST_DAYS) & np.isfinite(own_error)
        cadence, segment = usual.cadence()[usual.of_row], self.rules["segment"]

        def once_in(years: int) -> Floats:
            return budget_quantiles(learned, cadence, np.where(segment, _SEGMENT_FACTOR * years, years))

        self._quantiles, self._large_quantiles = once_in(_YEARS), once_in(_YEARS_LARGE)
        large = np.where(segment[:, None], _SEGMENT_LARGE, _LARGE)
        self._large = np.where((level > 0) | np.isinf(large), np.inf, large * self.usual_sd[:, None])
        self.limits = self._limits(slice(None), self.day_sd[:, None])

    def limits_during(self, row: int, cleared: int, day_sd: float) -> Limits:
        return self._limits(row, np.fmin(day_sd, self.day_sd[row]))

    @np.errstate(all="ignore")
    def _limits(self, rows: slice | int, day_sd: Floats) -> Limits:
        own_error, usable = self._own_error[rows], self._usable[rows]
        # A span's own spread keeps one odd day from firing.
        error = np.where(usable, np.fmax(day_sd / np.sqrt(self._equal_days[rows]), own_error), np.inf)
        # A large bias costs more for each day that it is missed, so less certainty will do if its days agree.
        large = np.maximum(self._large[rows], self._large_quantiles[rows] * np.maximum(error, 2 * own_error))
        chance = np.where(usable, np.fmin(self._quantiles[rows] * error, large), np.inf)
        return Limits(self._tolerance[rows], error, _SURE * error, chance)
