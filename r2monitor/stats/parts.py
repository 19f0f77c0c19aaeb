"""Sums pairs into parts, which are what windows and alarms take."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Ints, first_rows, group_by, group_max, is_sorted
from r2monitor.core.batch import Batch
from r2monitor.stats import moments as m


class Parts(NamedTuple):
    """Moments that each lie within one series, one day, one block interval and one bucket of every window."""

    series: Ints
    model: Ints
    time: Ints  # of its newest pair
    reached: Ints  # when it enters the blocks; before `time` for a stray
    moments: m.Moments

    def take(self, rows: Ints) -> "Parts":
        return Parts._make(column.take(rows, axis=-1) for column in self)

    def where(self, keep: Bools) -> "Parts":
        return self if keep.all() else self.take(keep.nonzero()[0])

    @staticmethod
    def concat(parts: Iterable["Parts"]) -> "Parts":
        return Parts._make(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))

    def merged(self, period: Ints) -> "Parts":
        """One part for each series and period."""
        group, member = group_by(period, self.series)
        if len(member) == len(group):
            return self
        time, reached = (group_max(one, group, len(member)) for one in (self.time, self.reached))
        moments = m.merge(self.moments, group, len(member))
        return Parts(self.series[member], self.model[member], time, reached, moments)


NO_PARTS = Parts._make([*np.zeros((4, 0), np.int64), np.zeros((m.ROWS, 0))])


class Grouped:
    """Pairs summed by period, model and the values of all segment fields together.

    Pairs are summed only this once. Each series' parts are then merged from these far fewer groups.
    """

    def __init__(
        self, pairs: Batch, model: Ints, reached: Ints, period: Ints, segments: Iterable[Ints]
    ) -> None:
        self.of_pair, self.last = group_by(period, model, *segments)
        self.first = first_rows(self.of_pair, len(self.last))
        self.moments = m.of_batch(pairs, self.of_pair, len(self.last))
        self.model = model[self.last]
        self._period, self._reached = period[self.last], reached[self.last]
        self._time = (
            pairs.time[self.last]
            if is_sorted(pairs.time)
            else group_max(pairs.time, self.of_pair, len(self.last))
        )

    def parts(self, slicings: list[Ints]) -> Parts:
        """Each slicing says which series each group feeds, or -1: the model's own, then one per dimension."""
        # With one dimension, the groups are its parts already.
        parts = [self._sliced(series, merge=n == 0 or len(slicings) > 2) for n, series in enumerate(slicings)]
        return Parts.concat(parts)

    def _sliced(self, series: Ints, merge: bool) -> Parts:
        parts, period = Parts(series, self.model, self._time, self._reached, self.moments), self._period
        if series.min() < 0:
            parts, period = parts.where(series >= 0), period[series >= 0]
        return parts.merged(period) if merge else parts
