"""The one summary that every score derives from.

Moments are the columns of an array whose rows are named below. They merge and are never
subtracted, so an outlier leaves no trace once its bucket has gone.

>>> both = of_pairs(np.array([1.0, 3.0]), np.array([1.0, 2.0]), None, np.array([0, 0]), 1)
>>> float(both[LABEL_MEAN, 0]), float(both[LABEL_SQUARES, 0])
(2.0, 2.0)
"""

from collections.abc import Iterator, Sequence

import numpy as np

from r2monitor.core.arrays import Floats, Groups, Ints
from r2monitor.core.batch import Batch

Moments = Floats

LABEL_MEAN, PREDICTION_MEAN, RESIDUAL_MEAN = range(3)
# Weighted sums of products about the means. The residual has its own: deriving it would subtract.
LABEL_SQUARES, PREDICTION_SQUARES, RESIDUAL_SQUARES, CO_MOMENT = range(3, 7)
# Plain sums. COVERED is the weight of the labels at or below their prediction. Only the alarm needs the last,
# so windows leave it off.
WEIGHT, PAIRS, ABS_RESIDUAL, ABS_LABEL, COVERED, WEIGHT_SQUARES = range(7, 13)
FIELDS = (
    *("label_mean", "prediction_mean", "residual_mean"),
    *("label_squares", "prediction_squares", "residual_squares", "co_moment"),
    *("weight", "pairs", "abs_residual", "abs_label", "covered", "weight_squares"),
)
ROWS = len(FIELDS)


def weights(pairs: Batch) -> Floats | None:
    """A pair without a weight counts as 1."""
    return None if pairs.weight is None else np.nan_to_num(pairs.weight, nan=1)


def of_batch(pairs: Batch, group: Ints, size: int) -> Moments:
    return of_pairs(pairs.label, pairs.prediction, weights(pairs), group, size)


def of_pairs(label: Floats, prediction: Floats, weight: Floats | None, group: Ints, size: int) -> Moments:
    """The moments of each of `size` groups. Weights must be positive; None means all 1."""
    groups, residual = Groups(group, size), label - prediction
    result = np.empty((ROWS, size))
    result[PAIRS] = groups.counts
    if weight is None:
        result[WEIGHT] = result[WEIGHT_SQUARES] = result[PAIRS]
    else:
        result[WEIGHT], result[WEIGHT_SQUARES] = groups.sum(weight), groups.sum(weight * weight)
    result[ABS_RESIDUAL] = groups.sum(_weighted(np.abs(residual), weight))
    result[ABS_LABEL] = groups.sum(_weighted(np.abs(label), weight))
    result[COVERED] = groups.sum(_weighted((residual <= 0).astype(float), weight))
    for row, products in enumerate(_centre((label, prediction, residual), weight, groups, result)):
        result[LABEL_SQUARES + row] = groups.sum(products)
    return result


def merge(parts: Moments, group: Ints, size: int) -> Moments:
    """Merges the columns of `parts` by group. No part may be empty; a group may be, and is then all 0."""
    groups, result = Groups(group, size), np.empty((len(parts), size))
    for row in range(WEIGHT, len(parts)):
        result[row] = groups.sum(parts[row])
    for row, products in enumerate(_centre(list(parts[:LABEL_SQUARES]), parts[WEIGHT], groups, result)):
        products += parts[LABEL_SQUARES + row]
        result[LABEL_SQUARES + row] = groups.sum(products)
    return result


def as_coverage(moments: Moments, quantile: Floats) -> Moments:
    """What the bias alarm watches. `quantile` is by column, and NaN for a model of the mean.

    A quantile's "residual" is its level, less 1 if the label is at or below the prediction. That has a mean
    of 0 for a sound forecast, and a positive one for a forecast that is too low.
    """
    if np.isnan(quantile).all():
        return moments
    moments, own = moments.copy(), ~np.isnan(quantile)
    weight, level = moments[WEIGHT, own], quantile[own]
    moments[RESIDUAL_MEAN, own] = level - moments[COVERED, own] / weight
    # A sound forecast's spread, since a short run without a miss would show none.
    moments[RESIDUAL_SQUARES, own] = moments[LABEL_SQUARES, own] = weight * level * (1 - level)
    moments[ABS_LABEL, own] = weight
    return moments


def _centre(
    values: Sequence[Floats], weight: Floats | None, groups: Groups, result: Moments
) -> Iterator[Floats]:
    """Writes the three means into `result`, and yields each row's four products about them."""
    deviations = []
    for row, value in enumerate(values):
        result[row], deviation = centred(value, weight, result[WEIGHT], groups)
        deviations.append(deviation)
    label, prediction, residual = deviations
    for left, right in (label, label), (prediction, prediction), (residual, residual), (label, prediction):
        yield _weighted(left, weight) * right


def centred(values: Floats, weight: Floats | None, total: Floats, groups: Groups) -> tuple[Floats, Floats]:
    """Each group's mean, and each value less its group's mean. `total` is each group's weight."""
    filled = groups.counts > 0
    # Centring on one of the group's own values first makes a constant's variance exactly 0.
    anchor = np.where(filled, values.take(groups.member) if len(values) else 0.0, 0)
    deviation = values - groups.spread(anchor)
    shift = groups.sum(_weighted(deviation, weight)) / np.where(filled, total, 1)
    deviation -= groups.spread(shift)
    return anchor + shift, deviation


def _weighted(values: Floats, weight: Floats | None) -> Floats:
    return values if weight is None else values * weight
