"""One series' moments over time, in stretches large enough for their scores to mean something."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from r2monitor.core.arrays import Bools, Ints, first_rows, group_by
from r2monitor.stats import moments as m
from r2monitor.stats.scores import Scores, scores

Values = Mapping[str, float]  # one set of scores, by name

ENOUGH_PAIRS = 30
NEGLIGIBLE_LOSS = 1e-6
_FEWEST_POINTS = 12  # a short history gets smaller stretches instead of no chart


@dataclass(frozen=True)
class History:
    span: tuple[int, int]  # what a chart of it covers
    step: int  # the shortest stretch
    starts: Ints
    ends: Ints
    moments: m.Moments  # a column per stretch, none empty

    @staticmethod
    def of_buckets(span: tuple[int, int], starts: Ints, ends: Ints, moments: m.Moments) -> "History":
        """Merges thin buckets with their neighbours, from the newest back. No bucket may be empty."""
        pairs = moments[m.PAIRS]
        least = min(max(pairs.sum() // _FEWEST_POINTS, 1), ENOUGH_PAIRS)
        backwards, held, current = [], 0.0, 0
        for count in pairs[::-1].tolist():
            backwards.append(current)
            held += count
            if held >= least:
                held, current = 0.0, current + 1
        # What is left over at the old end joins the stretch after it.
        group, last = group_by(-np.minimum(backwards[::-1], max(current - 1, 0)))
        first, step = first_rows(group, len(last)), int(ends[0] - starts[0])
        return History(span, step, starts[first], ends[last], m.merge(moments, group, len(last)))

    @cached_property
    def scores(self) -> Scores:
        return scores(self.moments)

    @property
    def pairs(self) -> Ints:
        return np.asarray(self.moments[m.PAIRS], np.int64)

    def overlaps(self, start: int, end: int | None) -> Bools:
        return overlapping(self.starts, self.ends, start, end)


def overlapping(starts: Ints, ends: Ints, start: int, end: int | None) -> Bools:
    return (ends > start) & (end is None or starts < end)


def pooled(moments: m.Moments) -> Values:
    """The scores of these columns taken together, with their `pairs` and `weight`."""
    moments = moments[:, moments[m.PAIRS] > 0]
    total = m.merge(moments, np.zeros(moments.shape[1], np.int64), 1)
    columns = scores(total) | {"pairs": total[m.PAIRS], "weight": total[m.WEIGHT]}
    return {name: float(values[0]) for name, values in columns.items()}


def loss_of(r2: float) -> float:
    """1 - R², kept above 0 so that losses can be divided. NaN stays."""
    return max(1 - r2, NEGLIGIBLE_LOSS)
