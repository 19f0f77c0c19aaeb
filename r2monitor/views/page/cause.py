"""Puts a drop into words: when it was, and the simplest thing that would mend it."""

import math
from collections.abc import Callable

from r2monitor.stats.drops import Drop
from r2monitor.stats.history import ENOUGH_PAIRS, NEGLIGIBLE_LOSS, Values, loss_of
from r2monitor.stats.repairs import UNRELATED, Repair, lost_track, simplest_repair
from r2monitor.views.formats import Calendar, number, score

_CLOSE = 0.9  # a correlation
_WORTH_MENDING = 1.25  # times less loss, for a repair to be told of where nothing dropped


def when(drop: Drop, calendar: Calendar) -> str:
    start = calendar.moment(drop.start, drop.precision)
    change = f"from {score(drop.before['r2'])} to {score(drop.during['r2'])}"
    if drop.end is None:
        return f"Since {start}, R² has fallen {change}"
    return f"Between {start} and {calendar.moment(drop.end, drop.precision)}, R² fell {change}"


def why(drop: Drop) -> tuple[str, str]:
    """A name for the kind of cause, and its sentence."""
    return next(found for cause in _CAUSES if (found := cause(drop)))


def _tense(drop: Drop, present: str, past: str) -> str:
    return present if drop.end is None else past


def _errors(drop: Drop) -> str:
    return f"RMSE went from {number(drop.before['rmse'])} to {number(drop.during['rmse'])}"


def _narrower_labels(drop: Drop) -> tuple[str, str] | None:
    """1 - R² is the squared error over the labels' variance, so either may be what moved."""
    was, became = (math.sqrt(one["label_variance"]) for one in (drop.before, drop.during))
    if not became:
        return "labels", f"Every label {_tense(drop, 'is', 'was')} {number(drop.during['label_mean'])}."
    if was * drop.before["rmse"] <= became * drop.during["rmse"]:
        return None
    return "labels", (
        f"The labels {_tense(drop, 'vary', 'varied')} less, which accounts for most of it: their standard "
        f"deviation went from {number(was)} to {number(became)}, while {_errors(drop)}."
    )


def _constant_predictions(drop: Drop) -> tuple[str, str] | None:
    if drop.during["prediction_variance"] or not drop.before["prediction_variance"]:
        return None
    return (
        "constant",
        f"Every prediction {_tense(drop, 'is', 'was')} {number(drop.during['prediction_mean'])}.",
    )


def _lost_track(drop: Drop) -> tuple[str, str] | None:
    # Where most of the error is a bias, the repair comes first, though it cannot restore everything.
    mostly_bias = drop.during["r2_loss_bias"] > loss_of(drop.during["r2"]) / 2
    if not lost_track(drop.before, drop.during) or (mostly_bias and drop.during["correlation"] > _CLOSE):
        return None
    if drop.blurred:  # a shift or a factor in some of the pairs would look just the same
        return "brief", f"{_errors(drop)}, over too short a time to tell why."
    was, became = (one["correlation"] for one in (drop.before, drop.during))
    how = "" if abs(became) < UNRELATED else " as closely"
    bias, also = drop.during["residual_mean"], "No shift or factor would mend that."
    if abs(bias) > drop.during["rmse"] / 2:
        also = f"They {_tense(drop, 'are', 'were')} also {_off_by(bias)}."
    return "unrelated", (
        f"The predictions no longer {_tense(drop, 'follow', 'followed')} the labels{how}: their correlation "
        f"went from {score(was)} to {score(became)}, and {_errors(drop)}. {also}"
    )


def _mendable(drop: Drop) -> tuple[str, str]:
    repair = simplest_repair(drop.during)
    # With a repair that leaves a drop of its own, R² is raised but not restored.
    verb = "restore" if repair.loss < 1.5 * loss_of(drop.before["r2"]) else "raise"
    kind = "too low" if drop.during["residual_mean"] > 0 else "too high"
    return kind, _repair_in_words(repair, _tense(drop, "are", "were"), verb)


# The first that applies is told. The last always does.
_CAUSES: tuple[Callable[[Drop], tuple[str, str] | None], ...] = (
    _narrower_labels,
    _constant_predictions,
    _lost_track,
    _mendable,
)


def _off_by(bias: float) -> str:
    return f"{number(abs(bias))} too {'low' if bias > 0 else 'high'}"


def _repair_in_words(repair: Repair, are: str, verb: str) -> str:
    factor, shift = number(repair.factor), number(abs(repair.shift))
    shifting = f"{'adding' if repair.shift > 0 else 'subtracting'} {shift}"
    if repair.kind == "shift":
        fault, action = _off_by(repair.shift), shifting
    elif repair.factor <= 0:
        fault, action = "the wrong way round", f"multiplying them by {factor}"
    elif repair.factor < 1:
        times = number(1 / repair.factor)
        fault = f"{times} times too large" if repair.kind == "factor" else f"spread {times} times too widely"
        action = f"dividing them by {times}"
    else:
        fault = (
            f"{factor} times too small" if repair.kind == "factor" else f"spread {factor} times too narrowly"
        )
        action = f"multiplying them by {factor}"
    action += f" and {shifting}" * (repair.kind == "line")
    return f"The predictions {are} {fault}: {action} would {verb} R² to {score(1 - repair.loss)}."


def explain_level(values: Values, pairs: int) -> str:
    """For when there is no drop to explain."""
    if math.isnan(values["rmse"]):
        return "The window is empty, so there are no scores."
    if math.isnan(values["r2"]):
        return "R² is undefined until the labels vary."
    if 1 - values["r2"] < NEGLIGIBLE_LOSS:
        return "The predictions match the labels."
    level = f"R² is {score(values['r2'])}"
    if pairs < ENOUGH_PAIRS:
        return f"{level}, on too few pairs to say what would raise it."
    if not values["prediction_variance"]:
        return f"{level}. Every prediction is {number(values['prediction_mean'])}."
    if abs(values["correlation"]) < UNRELATED and values["r2_loss_bias"] < loss_of(values["r2"]) / 2:
        return f"{level}. The predictions hardly follow the labels, which no shift or factor would mend."
    repair = simplest_repair(values)
    if loss_of(values["r2"]) < _WORTH_MENDING * repair.loss:
        return f"{level}, and no shift or factor would raise it much."
    return f"{level}. {_repair_in_words(repair, 'are', 'raise')}"


def explain_quantile(values: Values, quantile: float) -> str:
    if math.isnan(values["rmse"]):
        return explain_level(values, 0)
    return (
        f"As a forecast of the {100 * quantile:g}% quantile, it has {values['quantile_coverage']:.1%} of the "
        f"labels at or below it, and a pinball loss of {number(values['pinball_loss'])}. It does not aim at "
        "a high R² or a residual mean of 0."
    )
