"""One model's inputs in one window, and which of them accounts for its errors."""

from typing import NamedTuple

from r2monitor.config.schema import PREDICTION
from r2monitor.engine.snapshot import ErrorBin, InputScores, ModelView, Snapshot
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.formats import number
from r2monitor.views.words import bias_in_words

_WORTH_NAMING = 0.15  # of the errors' variance


class Input(NamedTuple):
    name: str
    values: dict[str, float]
    window: InputScores
    row: int

    @property
    def explained(self) -> float:
        """0 where it is not known."""
        return self.values["error_share"] if self.values["error_share"] > 0 else 0

    @property
    def bins(self) -> list[ErrorBin]:
        """Numbers in order, or categories by size; then the unnamed, and the missing."""
        return sorted(
            self.window.error_bins(self.row),
            key=lambda one: (one.missing, one.value is None, isinstance(one.value, str) and -one.pairs),
        )


def inputs_of(snapshot: Snapshot, model: str, window: str) -> list[Input]:
    """Those that explain most come first, and the prediction last."""
    found = [
        Input(own.keys[row][1], {name: float(column[row]) for name, column in own.scores.items()}, own, row)
        for own in snapshot.inputs
        if own.window == window
        for row in own.rows_of(model)
    ]
    return sorted(found, key=lambda one: (one.name == PREDICTION, -one.explained))


def bin_name(one: ErrorBin) -> str:
    if one.missing or one.value is None:
        return "missing" if one.missing else "a rarer value"
    return one.value if isinstance(one.value, str) else f"about {number(one.value)}"


def at_fault(snapshot: Snapshot, model: ModelView, window: str) -> str | None:
    first = next(iter(inputs_of(snapshot, model.name, window)), None)
    if not first or first.name == PREDICTION or first.explained < _WORTH_NAMING:
        return None
    firing = (one.episode for one in model.periods if one.end is None)
    broken = {one.input for one in firing if isinstance(one, InputEpisode) and one.pages}
    if broken and first.name not in broken:  # its labels have yet to come, and an old weakness would mislead
        return None
    bins = first.bins
    pairs, squares = sum(one.pairs for one in bins), sum(one.pairs * one.rmse**2 for one in bins)
    worst = max(bins, key=lambda one: one.pairs * (one.rmse**2 - squares / pairs))
    elsewhere = (max(squares - worst.pairs * worst.rmse**2, 0) / max(pairs - worst.pairs, 1)) ** 0.5
    where = f"'{worst.value}'" if isinstance(worst.value, str) else bin_name(worst)
    bias = f", and the model {bias_in_words(worst.residual_mean)}" * (
        abs(worst.residual_mean) > worst.rmse / 2
    )
    return (
        f"Of its inputs, {first.name} tells most about the errors: {first.explained:.0%} of their variance. "
        f"Where it is {where}, RMSE is {number(worst.rmse)} against {number(elsewhere)} elsewhere{bias}."
    )
