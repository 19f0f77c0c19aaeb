"""What a model's blocks or days say about the size of its errors. Arrays are laid out as in `spans`."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints, Table
from r2monitor.core.timebase import DAY, MINUTE, NEVER
from r2monitor.stats import moments as m
from r2monitor.stats.periods import Periods
from r2monitor.stats.spans import (
    SPANS,
    UNITS,
    budget_quantiles,
    long_run_variance,
    over_spans,
    quantile,
    span_means,
    student_quantiles,
    usual_square,
)

GREW = "errors"  # the test against the usual; the others are named after their limits
LIMITS = ("min_r2", "max_mae", "max_wape")
FEWEST_BLOCKS, FEWEST_DAYS = 20, 12  # from which the usual is learned
_YEARS = 400  # between false alarms, if the log of a day's error were normal
_GROWN, _RECOVERED = 1.7, 1.4  # times the usual squared error
_EXTRA = 5  # to its log, over a span: a few bad days are common, and must be far worse to count
# By span, times the standard error from its own days. A holiday can fill a short span, but not a long one.
_CAUTION = 1.6 * np.minimum(np.sqrt(8 / SPANS), 1)
_IN_A_ROW = 3  # blocks
_FLOOR = 0.5  # of the usual squared error, for a day of one pair
_LIMIT_TAIL = 2e-4
_FEW_PAIRS, _MANY_PAIRS = 30, 1000

# The columns of what is usual. An episode holds on to a row of it, so a fault cannot become the usual.
MEAN_SQUARE, LEVEL, NOISE, FLOOR, LEARNED, CADENCE, DAMPING = range(7)


class Verdict(NamedTuple):
    """One test's, by row and span."""

    fires: Bools
    clears: Bools
    value: Floats  # the RMSE or the score
    against: Floats  # by row: the usual RMSE, or the limit
    excess: Floats  # how many times too large the squared error is


class ErrorEvidence:
    @np.errstate(all="ignore")
    def __init__(self, periods: Periods, rows: Ints, rules: Table, daily: bool) -> None:
        """`periods` are the models' days or blocks, and `rules` are by model."""
        self.daily, self.model, self._rules = daily, periods.series[rows], rules[periods.series[rows]]
        self._periods, self._rows, moments = periods, rows, periods.summaries
        last, interval = periods.last, self._rules["interval"]
        self.time = (last[rows] // interval + 1) * interval if daily else last[rows]
        starts = last // DAY * DAY if daily else np.where(periods.earlier, np.roll(last, 1), last - 1)
        self.starts = periods.back_from(rows, UNITS, starts, NEVER)[:, SPANS - 1]
        self._square = moments[m.RESIDUAL_SQUARES] / moments[m.WEIGHT] + moments[m.RESIDUAL_MEAN] ** 2
        self._weights, self.squares = self._back(moments[m.WEIGHT]), self._back(self._square, np.nan)
        self._weight, self.pairs = over_spans(self._weights), over_spans(self._back(moments[m.PAIRS]))
        self._mean_square = span_means(self._weights, self.squares)
        self.rmse = np.sqrt(self._mean_square.mean)
        means = self._back(moments[m.RESIDUAL_MEAN])
        # A unit with enough pairs shows its own bias, so a span may hold several that differ.
        each = over_spans(self._weights * means**2 * (self._back(moments[m.PAIRS]) >= _FEW_PAIRS // 3))
        squared_bias = np.maximum(
            (over_spans(self._weights * means) / self._weight) ** 2, each / self._weight
        )
        self.bias_share = squared_bias / self._mean_square.mean
        labels = span_means(self._weights, self._back(moments[m.LABEL_MEAN]))
        within = over_spans(self._back(moments[m.LABEL_SQUARES])) / self._weight
        self.label_variance = within + labels.error**2 * np.maximum(labels.units - 1, 0)
        self.usual = self._usual_of_days() if daily else self._usual_of_blocks()
        self.limits = {
            name: self._past_limit(name, self._rules[name])
            for name in LIMITS
            if not np.isnan(self._rules[name]).all()
        }

    def _back(self, values: Floats, absent: float = 0) -> Floats:
        return self._periods.back_from(self._rows, UNITS, values, absent)

    def _usual_of_days(self) -> Floats:
        days = self._periods.references(self._rows)
        squares = days.days(self._square)
        mean_square = usual_square(squares)
        # A day of few pairs may have next to no error, and the log of that would drown all else.
        pairs = quantile(days.days(self._periods.summaries[m.PAIRS]), 0.5)
        floor = _FLOOR * mean_square / np.sqrt(pairs) + 1e-300
        logs = np.log(squares + floor[:, None])
        noise = np.sqrt(long_run_variance(logs))
        # The floor damps a rise in the logs to this share, most of all on days of small errors.
        damping = np.nanmean(squares / (squares + floor[:, None]), axis=1)
        usual = [mean_square, np.nanmean(logs, axis=1), noise, floor, days.learned(), days.cadence(), damping]
        return np.array(usual, float).T[days.of_row]

    def _usual_of_blocks(self) -> Floats:
        before = self.squares[:, _IN_A_ROW:]
        typical, high = quantile(before, 0.5), quantile(before, 0.97)
        # The more a model's blocks differ anyway, the further above them a fault must stand.
        factor = np.fmax(2, np.where(typical > 0, high / typical, np.nan))
        unused = np.zeros(len(high))
        return np.column_stack(
            [usual_square(before), high, factor, unused, (before >= 0).sum(axis=1), unused, unused]
        )

    @np.errstate(all="ignore")
    def grew(self, rows: slice, usual: Floats) -> Verdict:
        """Whether the errors of these rows are surely far above the usual, which has a row for each."""
        squares, exists = self.squares[rows], self.starts[rows] > NEVER
        mean_square, level, noise, floor, learned, cadence, damping = usual.T[:, :, None]
        # A model that was perfect up to rounding has not broken when its rounding changes.
        matters = self.rmse[rows] ** 2 > 1e-6 * self.label_variance[rows]
        if self.daily:
            logs = span_means(~np.isnan(squares) * 1.0, np.log(squares + floor))
            rise = logs.mean - level
            error = np.maximum(noise * np.sqrt(1 / SPANS + 1 / learned), _CAUTION * logs.error)
            chance = budget_quantiles(
                learned[:, 0].astype(np.int64), cadence[:, 0], np.full(len(usual), _YEARS)
            )
            grown, recovered = (np.log1p((factor - 1) * damping) for factor in (_GROWN, _RECOVERED))
            fires = (
                (rise > chance * error)
                & (rise > grown + _EXTRA / SPANS)
                & (learned >= FEWEST_DAYS)
                & (SPANS > 1)
            )
            clears = (rise + np.where(SPANS < 32, error, 0) < recovered) & (SPANS > 2)
            excess = np.exp(rise - error)
        else:
            least, most = (pick(squares[:, :_IN_A_ROW], axis=1, keepdims=True) for pick in (np.min, np.max))
            quick = self.time[rows, None] - self.starts[rows] <= DAY
            fires = (least > noise * level) & (learned >= FEWEST_BLOCKS) & quick & (SPANS == _IN_A_ROW)
            clears = (most <= np.sqrt(noise) * level) & (SPANS == _IN_A_ROW)
            excess = np.broadcast_to(least / mean_square, fires.shape)
        return Verdict(
            fires & matters & exists,
            (clears | ~matters) & exists,
            self.rmse[rows],
            np.sqrt(mean_square[:, 0]),
            excess,
        )

    def learned(self, usual: Floats) -> Bools:
        """Whether each row's test against this usual can fire."""
        if self.daily:
            return usual[:, LEARNED] >= FEWEST_DAYS
        enough: Bools = (usual[:, LEARNED] >= FEWEST_BLOCKS) & (
            self.time - self.starts[:, SPANS.searchsorted(_IN_A_ROW)] <= DAY
        )
        return enough

    @np.errstate(all="ignore")
    def worse_than_mean(self) -> Bools:
        """Over the longest span that each row has."""
        longest = (self.starts > NEVER).sum(axis=1) - 1
        worse: Bools = self._past_limit("min_r2", np.zeros(len(longest))).fires[
            np.arange(len(longest)), longest
        ]
        return worse

    def _past_limit(self, name: str, limit: Floats) -> Verdict:
        moments, pairs, given = self._periods.summaries, self.pairs, limit[:, None]
        absolute = span_means(self._weights, self._back(moments[m.ABS_RESIDUAL] / moments[m.WEIGHT]))
        if name == "min_r2":
            loss, value = self._mean_square, 1 - self._mean_square.mean / self.label_variance
            # A few labels may be alike by chance, and R² is then low through no fault of the model.
            variance = np.where(
                pairs < _FEW_PAIRS, self.label_variance.max(axis=1, keepdims=True), self.label_variance
            )
            allowed, leeway = (
                np.where(variance > 0, (1 - given) * variance, np.nan),
                1 + 3 * np.sqrt(2 / pairs),
            )
        else:
            size = over_spans(self._back(moments[m.ABS_LABEL])) / self._weight if name == "max_wape" else 1
            loss, value, allowed, leeway = absolute, absolute.mean / size, given * size, np.ones(1)
        degrees = np.maximum(np.rint(np.nan_to_num(loss.units)).astype(np.int64) - 1, 0)
        margin = student_quantiles(_LIMIT_TAIL)[degrees, np.arange(len(SPANS))] * loss.error
        fires = loss.mean - margin > allowed * leeway
        lasted = self.time[:, None] - self.starts
        if self.daily:
            # One large load is enough where it is far past the limit, unless a few freak values did that.
            spread_out = absolute.mean > 0.5 * self.rmse
            fires |= (SPANS < 3) & (pairs >= _MANY_PAIRS) & spread_out & (loss.mean > 1.5 * allowed)
        else:
            fires &= ((lasted >= 15 * MINUTE) | (SPANS >= 16)) & (lasted <= DAY)
        clears = loss.mean + np.where(SPANS < 32, margin, 0) < allowed
        excess, exists = loss.mean / allowed, self.starts > NEVER
        return Verdict(
            fires & exists, clears & exists, value, limit, excess if name == "min_r2" else excess**2
        )
