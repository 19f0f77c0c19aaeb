"""Keeps pairs that come early, such as today's rows in yesterday's load, from moving a model's clock.

They are strays while they are at most a tenth of the recent pairs, however many that is.
"""

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table, group_max
from r2monitor.core.timebase import MINUTE, NEVER, SECOND
from r2monitor.engine.front import MOST_STRAYS, OUTNUMBERED

_RECENT, _RECENT_WAITS = 15 * MINUTE, 10  # "recent" is the longer of these
_FEWEST_RECENT = 1.5  # pairs; the counts fade, so this is two
_LAST_TIMES = 32


def early(
    clocks: Table, owner: Ints, time: Ints, pairs: Ints, earliest: Ints, latest: Ints, now: int
) -> Bools | None:
    """Marks the pairs that lie beyond a gap, ahead of where the wall clock says that the bulk should be."""
    waited = np.maximum(now - clocks["bulk_arrived"], 0)
    expected = np.where(clocks["bulk"] > NEVER, clocks["bulk"] + waited, earliest)
    last = clocks["front"][:, -_LAST_TIMES:]
    steps = np.diff(last) * ((last[:, :-1] > NEVER) & (last[:, 1:] <= clocks["bulk"][:, None]))
    least_gap = np.maximum(steps.max(axis=1) * 3 // 2, MINUTE)
    # A backlog is early all the time, and its gaps are only its nights. `front` looks for strays there.
    suspect = (latest - expected > least_gap) & (now - clocks["gained"] >= MINUTE)
    if not suspect.any():
        return None
    middle = (expected + latest) // 2
    ahead: Bools = time > (middle[owner] if len(clocks) > 1 else middle)
    before = np.maximum(group_max(np.where(ahead, NEVER, time), owner, len(clocks)), expected)
    after = -group_max(np.where(ahead, -time, NEVER), owner, len(clocks))
    apart = suspect & (after - before > least_gap)
    return ahead & apart[owner] if apart.any() else None


def are_few(clocks: Table, pairs: Ints, early_pairs: Ints, now: int) -> Bools:
    """Whether each model's early pairs are strays. The counts are of one arrival."""
    strays, others = clocks["recent_early"] + early_pairs, clocks["recent"] + pairs - early_pairs
    few = (strays <= np.maximum(others / OUTNUMBERED, 1.5)) & (others >= _FEWEST_RECENT)
    # Within one load, order must not matter, so `front` decides as far as it can see.
    one_load = (clocks["bulk"] == NEVER) | (now - clocks["bulk_arrived"] < SECOND)
    strayed: Bools = few & (early_pairs > 0) & (~one_load | (strays > MOST_STRAYS))
    return strayed


def count(clocks: Table, pairs: Ints, early_pairs: Ints, passed: Ints) -> None:
    """Adds an arrival to the recent pairs. Those before it fade by the time that has passed."""
    kept = np.exp(-passed / np.maximum(_RECENT, _RECENT_WAITS * clocks["longest_wait"]))
    clocks["recent"] = clocks["recent"] * kept + pairs - early_pairs
    clocks["recent_early"] = clocks["recent_early"] * kept + early_pairs
