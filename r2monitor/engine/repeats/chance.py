"""How often rows are equal by chance, and whether two files have more in common than that."""

import math

import numpy as np

from r2monitor.core.arrays import Floats
from r2monitor.store.seen_rows import Chance, Hashes

_SAMPLE = 4096  # rows
_UNSEEN = 3  # pairs of equal rows that a sample may have missed by luck
_TYPED_DIGITS, _MOST_STEPS = 6, 100_000
_ONE_IN_A_MILLION = math.log(1e-6)


def chance_of(values: Hashes, prediction: Floats, label: Floats) -> Chance:
    unseen = _UNSEEN / _fineness(prediction[:32], label[:32])
    labels = np.where(np.isnan(label), prediction, label)[:_SAMPLE].view(np.uint64)  # or what else it has
    return Chance(_of_twins(values[:_SAMPLE], unseen), _of_twins(labels, unseen))


def _of_twins(hashes: Hashes, unseen: float) -> float:
    """That two are equal: any two; or neighbours, if they are sorted."""
    counts, rows = np.unique(hashes, return_counts=True)[1], len(hashes)
    any_two = (int(counts @ (counts - 1)) + unseen) / (rows * (rows - 1) + _UNSEEN)
    return max(any_two, (int(np.count_nonzero(np.diff(hashes) == 0)) - _UNSEEN) / rows)


def _fineness(prediction: Floats, label: Floats) -> float:
    """How many values the labels could have had, which a few rows show better than their repeats do.

    It is 1 if all numbers are short, since those may come from a short list, such as prices.
    """
    if np.isnan(prediction + label).any() or all(
        float(f"{x:.{_TYPED_DIGITS}g}") == x for x in (prediction[0], label[0])
    ):
        return 1
    steps = np.unique(label - label.min())
    while 0 < steps[-1] < _MOST_STEPS and np.abs(steps - steps.round()).max() > 0.01 * min(1, steps[1]):
        steps *= 10
    return float(min(max(1, steps[-1]), _MOST_STEPS))


def is_likelier(chance: float, share: float) -> bool:
    """Similar shards agree more often than unrelated ones, so a share needs far better odds than chance."""
    return chance < 1 and share * (1 - chance) > 20 * chance * (1 - share)


def is_beyond(chance: float, agreeing: int, trials: int) -> bool:
    """Whether so many rows would agree less than once in a million times, if each did so with that chance.

    >>> is_beyond(0.05, 6, 6), is_beyond(0.05, 2, 2), is_beyond(0.05, 60, 1000)
    (True, False, False)
    """
    share = agreeing / max(1, trials)
    if not is_likelier(chance, share):
        return False
    surprise = sum(p * math.log(p / q) for p, q in ((share, chance), (1 - share, 1 - chance)) if p)
    return bool(-surprise * trials < _ONE_IN_A_MILLION)  # Chernoff's bound
