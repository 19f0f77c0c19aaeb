"""What histograms say: how far an input is from its usual, and how much of the errors it explains."""

import numpy as np

from r2monitor.core.arrays import Floats, Ints, dense, rank_in_run
from r2monitor.stats.inputs.bins import FIRST_CATEGORY, FIRST_NUMBER, MISSING, OTHER
from r2monitor.stats.tallies import Rows

# The fields of the pairs in one bin. All but the first are weighted.
PAIRS, WEIGHT, RESIDUAL, SQUARES, VALUE = range(5)
_GROUPS, _PRIOR_PAIRS = 10, 10


def in_groups(rows: Rows, mass: Floats) -> Rows:
    """Takes one row for each owner and bin, in order, and merges bins into about a dozen groups.

    Numbers form tenths of the mass, and two more for those beyond it. The ten largest categories keep their
    bins, and so do missing values.
    """
    is_number, size = rows.bin >= FIRST_NUMBER, int(rows.owner.max(initial=0)) + 1
    numbers = mass * is_number
    total = np.bincount(rows.owner, numbers, size)
    below = np.cumsum(numbers) - numbers / 2 - (np.cumsum(total) - total)[rows.owner]
    tenth = np.ceil(_GROUPS * below / np.maximum(total, 1)[rows.owner]) + (below >= total[rows.owner])
    order = np.lexsort((-mass * (~is_number & (rows.bin >= FIRST_CATEGORY)), rows.owner))
    large = np.empty(len(order), bool)
    large[order] = rank_in_run(rows.owner[order]) < _GROUPS
    category = np.where(
        large & (mass > 0) & (rows.bin >= FIRST_CATEGORY) | (rows.bin == MISSING), rows.bin, OTHER
    )
    return rows._replace(bin=np.where(is_number, FIRST_NUMBER + tenth.astype(np.int64), category)).merged()


@np.errstate(all="ignore")
def drift(usual: Rows, present: Rows, size: int) -> Floats:
    """By owner, the Jensen-Shannon distance between two histograms: 0 if alike, and 1 if wholly apart."""
    counts = [np.pad(one.sums, (pad, (0, 0))) for one, pad in ((usual, (0, 1)), (present, (1, 0)))]
    keys = (np.concatenate(pair) for pair in zip(usual[:3], present[:3], strict=True))
    both = Rows._make([*keys, np.hstack(counts)]).merged()
    both = in_groups(both, both.sums[0])
    totals = np.array([np.bincount(both.owner, side, size) for side in both.sums])
    shares = both.sums / totals[:, both.owner]
    bits = np.where(shares > 0, shares * np.log2(shares / shares.mean(axis=0)), 0).mean(axis=0)
    return np.where(totals.all(axis=0), np.sqrt(np.bincount(both.owner, bits, size).clip(0, 1)), np.nan)


@np.errstate(all="ignore")
def parts_in_errors(groups: Rows, size: int) -> tuple[Floats, Floats]:
    """Two shares of the residual's variance for each owner, less what chance would give so many groups.

    The first is ESS/TSS over its groups. The second also credits a group whose errors are larger both ways,
    as where a value is missing: it sets the groups' geometric mean variance against the whole's.
    """

    def total(values: Floats) -> Floats:
        return np.bincount(groups.owner, values, size).astype(float)

    sizes, weight, residual, squares, _ = groups.sums
    spread = np.maximum(squares - residual**2 / weight, 0)
    between = total(weight * (residual / weight - (total(residual) / total(weight))[groups.owner]) ** 2)
    within, count, pairs = total(spread), total(np.ones(len(weight))), total(sizes)
    explained = (between - (count - 1) * within / (pairs - count)) / (between + within)
    # A small group's variance is drawn toward the usual one.
    ratio = (sizes * spread / weight / (within / total(weight))[groups.owner] + _PRIOR_PAIRS) / (
        sizes + _PRIOR_PAIRS
    )
    uneven = np.nan_to_num(-total(weight * np.log(ratio)) / total(weight) - (count - 1) / pairs)
    accounted = 1 - (1 - explained) * np.exp(-np.maximum(uneven, 0))
    # Below this, a constant residual's rounding would pass for a spread.
    known = (pairs >= 2 * count + 3) & (between + within > 1e-12 * total(squares))
    return np.where(known, np.maximum(explained, 0), np.nan), np.where(
        known, np.maximum(accounted, 0), np.nan
    )


def histogram(owner: Ints, bins: Ints, time: Ints, slot: Ints, *fields: Floats | None) -> Rows:
    """Sums records by slot and bin. `owner` and `time` are by slot. A field of None counts the records."""
    width = int(bins.max()) + 1
    cell, cells = slot * width + bins, np.arange(min(len(owner) * width, len(bins) + 1))
    if len(cells) > len(cell):  # most would be empty
        cell, cells = dense(cell)
    counts = np.bincount(cell, minlength=len(cells))
    sums = np.array([counts if one is None else np.bincount(cell, one, len(cells)) for one in fields], float)
    used = cells[counts > 0]
    return Rows(owner[used // width], used % width, time[used // width], sums[:, counts > 0])
