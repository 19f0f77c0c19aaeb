"""Finds the simplest change to a model's output that would mend it."""

import math
from typing import Literal, NamedTuple

from r2monitor.stats.history import Values, loss_of

UNRELATED = 0.3  # a correlation below this is hardly any
_CLEARLY_LESS = 0.9  # a factor must leave this share of what a shift leaves, or less, to be preferred
_GOOD_ENOUGH = 0.7  # of what two numbers would gain, on a log scale


class Repair(NamedTuple):
    """The mended prediction is `factor` × prediction + `shift`."""

    kind: Literal["shift", "factor", "line"]
    factor: float
    shift: float
    loss: float  # 1 - R² afterwards


def simplest_repair(values: Values) -> Repair:
    """A shift or a factor, unless it takes both. The labels must vary."""
    label, prediction = values["label_mean"], values["prediction_mean"]
    shift = Repair("shift", 1, values["residual_mean"], loss_of(values["explained_variance"]))
    slope, spread = values["calibration_slope"], values["prediction_variance"]
    if math.isnan(slope) or not spread:
        return shift
    line = Repair("line", slope, label - slope * prediction, loss_of(1 - values["r2_loss_noise"]))
    # The least-squares line through the origin, and what it leaves beyond the free line.
    square = spread + prediction * prediction
    extra = line.shift * line.shift * (spread / square) / values["label_variance"]
    factor = Repair("factor", slope + line.shift * (prediction / square), 0, line.loss + extra)
    simple = factor if factor.loss <= _CLEARLY_LESS * shift.loss else shift
    if abs(values["correlation"]) < UNRELATED:  # the line would only flatten them to the mean
        return simple
    loss = loss_of(values["r2"])
    return simple if math.log(loss / simple.loss) >= _GOOD_ENOUGH * math.log(loss / line.loss) else line


def lost_track(before: Values, during: Values) -> bool:
    """Whether most of a drop is predictions that follow the labels less well, which no repair can mend.

    Shrinking such predictions raises R² too, so what a repair gains cannot tell. The correlation can: no
    shift or factor changes it.
    """
    scatter = math.log(_scatter(during) / _scatter(before))
    return scatter > math.log(loss_of(during["r2"]) / loss_of(before["r2"])) / 2


def _scatter(values: Values) -> float:
    """(1 - r²) / r². Noise that is added to the predictions raises it at least as much as it does 1 - R²."""
    noise = values["r2_loss_noise"]
    return loss_of(1 - noise) / loss_of(noise)
