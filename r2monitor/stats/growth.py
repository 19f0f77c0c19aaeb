"""How much larger a series' errors surely are than they were earlier in the same window."""

import numpy as np

from r2monitor.core.arrays import Floats, Ints
from r2monitor.stats import moments as m
from r2monitor.stats.scores import INTERVAL_GROUPS

# Standard errors. Over n pairs, the log of the MAE varies by at most about 1/√n.
# It takes so many because every cut of every segment is tried.
_SURE = 4


@np.errstate(all="ignore")
def sure_growth(parts: m.Moments, owner: Ints, tenth: Ints, size: int) -> Floats:
    """The MAE after a cut over the MAE before it, less what chance could give, at the cut where that is most.

    `tenth` says in which tenth of its owner's data each part lies. The result is at least 1. It is a ratio,
    so a large series does not stand out for its size, and it is discounted, so a small one cannot by luck.
    """
    cell = tenth * size + owner
    sums = np.array(
        [np.bincount(cell, parts[row], INTERVAL_GROUPS * size) for row in (m.ABS_RESIDUAL, m.WEIGHT, m.PAIRS)]
    ).reshape(3, INTERVAL_GROUPS, size)
    old_error, old_weight, old_pairs = sums.cumsum(axis=1)[:, :-1]
    new_error, new_weight, new_pairs = sums[:, ::-1].cumsum(axis=1)[:, -2::-1]
    # As if the past had held one error of the new size: a few perfect predictions prove little.
    ratio = 1 / ((old_error / old_weight) / (new_error / new_weight) + 1 / old_pairs)
    surely = ratio * np.exp(-_SURE * np.sqrt(1 / old_pairs + 1 / new_pairs))
    growth: Floats = np.fmax.reduce(surely, axis=0, initial=1)
    return growth
