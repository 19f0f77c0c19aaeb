"""A model's squared error against its baseline's, on the labels that both predicted."""

import numpy as np

from r2monitor.core.arrays import Floats, Ints, rank_in_run
from r2monitor.stats.scores import Scores, enough_for_interval, student_975
from r2monitor.stats.tallies import Rows

PAIRS, WEIGHT, OWN_LOSS, RIVAL_LOSS = range(4)
_STRETCHES = (10, 5, 3)
_MOST_BORROWED = 1.5  # of `least_margin`, so that a gross fault shows in a short window
_ALLOWANCE = 1.15  # for heavy tails; fitted to real residuals


def losses(label: Floats, own: Floats, rival: Floats, quantile: Floats) -> list[Floats]:
    """Squared errors; or pinball losses, where `quantile` is not NaN."""
    errors = label - own, label - rival
    if np.isnan(quantile).all():
        return [error * error for error in errors]
    return [np.where(np.isnan(quantile), error * error, error * (quantile - (error < 0))) for error in errors]


@np.errstate(all="ignore")
def skill(buckets: Rows, size: int, least_margin: Floats | float = 0) -> tuple[Scores, Floats]:
    """By owner: the scores, and the standard error of the log of the ratio of the losses.

    `buckets` has a row for each owner and bucket, in order. The interval comes from leaving out one stretch
    of time after another. Both models lose the same stretch, so what is hard for both cancels. Errors may
    be correlated for long, so the stretches are cut in three ways, and the one that shows most counts.
    """
    pairs, _, own, rival = (np.bincount(buckets.owner, field, size).astype(float) for field in buckets.sums)
    cuts = [_in_stretches(buckets, size, count) for count in _STRETCHES]
    ratio, error = own / rival, np.max([_jackknife(*sums[WEIGHT:]) for sums in cuts], axis=0)
    # One bad stretch widens the jackknife both ways. But the truth lies within the range of many stretches.
    ratios, many = cuts[0][OWN_LOSS] / cuts[0][RIVAL_LOSS], (cuts[0][WEIGHT] > 0).all(axis=1)
    reach = np.abs(np.log([np.max(ratios, axis=1) / ratio, np.min(ratios, axis=1) / ratio]))
    margins = np.fmin(student_975(cuts[1][WEIGHT]) * error, np.where(many, reach, np.inf))
    margins = _ALLOWANCE * np.fmax(margins, np.minimum(least_margin, _MOST_BORROWED))
    margins = np.where(
        enough_for_interval(cuts[0][PAIRS]), np.where(ratio == 0, 0, margins + 0 * error), np.nan
    )
    lower, upper = 1 - ratio * np.exp(margins[0]), 1 - ratio / np.exp(margins[1])
    scores = {"skill": 1 - ratio, "skill_lower": lower, "skill_upper": upper + 0 * lower}
    return {name: np.where(np.isfinite(one), one, np.nan) for name, one in scores.items()} | {
        "skill_pairs": pairs
    }, error


def _in_stretches(buckets: Rows, size: int, count: int) -> Floats:
    """By field, owner and stretch."""
    owner: Ints = buckets.owner
    group = owner * count + rank_in_run(owner) * count // np.bincount(owner)[owner]
    sums = np.array([np.bincount(group, field, size * count) for field in buckets.sums], float)
    return sums.reshape(len(sums), size, count)


def _jackknife(weight: Floats, own: Floats, rival: Floats) -> Floats:
    others, filled = 1 - np.eye(weight.shape[1]), weight > 0
    left_out, count = np.log((own @ others) / (rival @ others)), filled.sum(axis=1)
    centre = np.where(filled, left_out, 0).sum(axis=1, keepdims=True) / count[:, None]
    error: Floats = np.sqrt((count - 1) / count * np.where(filled, (left_out - centre) ** 2, 0).sum(axis=1))
    return error
