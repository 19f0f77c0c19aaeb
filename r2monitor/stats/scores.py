"""Scores from moments. NaN marks an undefined score, which exporters leave out.

No formula assumes TSS = RSS + ESS: that holds only on a least-squares fit's own training data.
"""

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints
from r2monitor.stats import moments as m

Scores = dict[str, Floats]

LOSS_CAUSES = ("bias", "scale", "noise")
INTERVAL_GROUPS = 10
INTERVAL_MIN_PAIRS = 5  # with fewer, an interval is too wide to say anything
_INTERVAL_MIN_GROUPS = 3  # two often agree by chance, which would look like certainty
_STUDENT_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)  # on 1 to 9 degrees
_NORMAL_RMSE_OVER_MAE = (np.pi / 2) ** 0.5


@np.errstate(all="ignore")
def scores(moments: m.Moments, /) -> Scores:
    weight = np.where(moments[m.WEIGHT] > 0, moments[m.WEIGHT], np.nan)
    label_mean, prediction_mean, bias = moments[: m.LABEL_SQUARES] + 0 * weight
    label_variance, prediction_variance, residual_variance, covariance = (
        moments[m.LABEL_SQUARES : m.WEIGHT] / weight
    )
    squared_error = residual_variance + bias**2
    label_sd, prediction_sd = np.sqrt(label_variance), np.sqrt(prediction_variance)
    correlation = np.clip(_ratio(covariance, label_sd * prediction_sd), -1, 1)
    fit = np.where((prediction_variance == 0) & (label_variance > 0), 0, correlation)
    result = {
        "r2": 1 - squared_error / label_variance,
        "explained_variance": 1 - residual_variance / label_variance,
        "residual_mean": bias,
        "rmse": np.sqrt(squared_error),
        "mae": moments[m.ABS_RESIDUAL] / weight,
        "wape": moments[m.ABS_RESIDUAL] / moments[m.ABS_LABEL],
        "tss": label_variance * weight,
        "rss": squared_error * weight,
        "ess": (prediction_variance + bias**2) * weight,
        "correlation": correlation,
        "calibration_slope": covariance / prediction_variance,
        "label_mean": label_mean,
        "label_variance": label_variance,
        "prediction_mean": prediction_mean,
        "prediction_variance": prediction_variance,
        "residual_variance": residual_variance,
        "prediction_residual_covariance": covariance - prediction_variance,
        "quantile_coverage": moments[m.COVERED] / weight,
        "r2_loss_bias": bias**2 / label_variance,
        "r2_loss_scale": (fit - prediction_sd / label_sd) ** 2,
        "r2_loss_noise": 1 - fit**2,
    }
    return {name: _finite(values) for name, values in result.items()}


def for_quantile(scores: Scores, quantile: Floats) -> Scores:
    """The scores that only a quantile forecast has. `quantile` is NaN for a forecast of the mean."""
    return {
        "quantile_coverage": scores["quantile_coverage"] + 0 * quantile,
        "pinball_loss": scores["mae"] / 2 + (quantile - 0.5) * scores["residual_mean"],
    }


class ScoreSummary:
    """The moments that scores need, as a `Summary`."""

    fields = m.FIELDS[: m.WEIGHT_SQUARES]
    of_rows, merge, present = staticmethod(m.of_batch), staticmethod(m.merge), staticmethod(scores)


@np.errstate(all="ignore")
def r2_interval(parts: m.Moments, owner: Ints, group: Ints, size: int) -> Scores:
    """A 95% interval on each owner's R², from its data in up to ten contiguous groups.

    It jackknifes log(1 - R²). Leaving out whole groups keeps the coverage when neighbouring errors are
    correlated, as those of one day are. So the pairs of a single day have no interval, however many.
    """
    if not len(owner):
        return dict.fromkeys(("r2_lower", "r2_upper"), np.full(size, np.nan))
    count = INTERVAL_GROUPS
    groups = m.merge(parts, owner * count + group, size * count).reshape(len(parts), size, count)
    usable = enough_for_interval(groups[m.PAIRS])
    groups = groups[:, usable]
    filled = groups[m.PAIRS] > 0
    # Sample 0 is the whole; sample k leaves out group k - 1.
    row, sample, member = np.nonzero(filled[:, None] & ~np.eye(count + 1, count, -1, dtype=bool))
    samples = m.merge(groups[:, row, member], row * (count + 1) + sample, len(filled) * (count + 1))
    samples = samples.reshape(len(parts), len(filled), count + 1)
    rss = samples[m.RESIDUAL_SQUARES] + samples[m.WEIGHT] * samples[m.RESIDUAL_MEAN] ** 2
    log_loss = np.log(rss / samples[m.LABEL_SQUARES])
    error = np.sqrt((filled.sum(axis=1) - 1) * log_loss[:, 1:].var(axis=1, where=filled))
    margin = student_975(groups[m.WEIGHT]) * error
    whole = samples[:, :, 0]
    rmse_over_mae = np.sqrt(rss[:, 0]) * np.sqrt(whole[m.WEIGHT]) / whole[m.ABS_RESIDUAL]
    margins = np.array([margin * _allowance_for_unseen_errors(rmse_over_mae), -margin])
    margins[:, log_loss[:, 0] == -np.inf] = 0  # a perfect model
    bounds = np.full((2, size), np.nan)
    bounds[:, usable] = _finite(1 - np.exp(log_loss[:, 0] + margins))
    bounds[:, np.isnan(bounds).any(axis=0)] = np.nan
    return {"r2_lower": bounds[0], "r2_upper": bounds[1]}


def enough_for_interval(pairs: Floats) -> Bools:
    """For each row of groups."""
    enough: Bools = ((pairs > 0).sum(axis=1) >= _INTERVAL_MIN_GROUPS) & (
        pairs.sum(axis=1) >= INTERVAL_MIN_PAIRS
    )
    return enough


def student_975(weights: Floats) -> Floats:
    """Student's quantile for each row of groups. Unequal groups count as fewer: (Σw)²/Σw²."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    degrees = 1 / (shares**2).sum(axis=1) - 1
    return np.asarray(np.interp(degrees, np.arange(1, INTERVAL_GROUPS), _STUDENT_975))


def _allowance_for_unseen_errors(rmse_over_mae: Floats) -> Floats:
    """How many times further the interval reaches below R² than the jackknife says.

    A window that happens to lack the rare large errors looks both better and steadier than the model is.
    The heavier the tail, the more RMSE exceeds MAE. The numbers were fitted to simulated errors.
    """
    heaviness: Floats = np.clip(rmse_over_mae - _NORMAL_RMSE_OVER_MAE, 0, 0.4)
    return 1.3 + 3 * heaviness


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return _finite(numerator / denominator)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
