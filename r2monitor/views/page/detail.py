"""One model or segment in full, as the status page and the report both show it."""

import math
from dataclasses import replace
from typing import NamedTuple

from r2monitor.engine.snapshot import Period
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.drops import Drop
from r2monitor.stats.history import Values
from r2monitor.stats.scores import LOSS_CAUSES
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.inputs import at_fault, inputs_of
from r2monitor.views.page.chart import Band, Charts
from r2monitor.views.page.diagnosis import Diagnosis
from r2monitor.views.page.models import SeriesScores, ShownModel
from r2monitor.views.verdicts import verdict, within_segments
from r2monitor.views.words import drift_in_words, episode_in_words

_MOST_ROWS = 100


class LossBar(NamedTuple):
    label: str
    loss: float  # 1 - R²
    parts: list[Band]  # by cause


class Detail:
    """`periods` are those of the model and all its segments. `span` is what the charts cover, if given."""

    def __init__(
        self,
        diagnosis: Diagnosis,
        periods: list[Period],
        drifts: list[DriftEvent],
        window: str | None = None,
        span: tuple[int, int] | None = None,
    ) -> None:
        model, key = self.model, self.key = diagnosis.model, diagnosis.key
        self.windows, self.join = diagnosis.windows, model.snapshot.join.get(model.name)
        asked, window = window, window if window in self.windows else diagnosis.window
        self.scored = self.windows.get(window or "")
        self.sentences = diagnosis.sentences(self.scored)
        self.quantile = model.view.settings.quantile
        self.losses = [] if self.quantile else _loss_bars(self.scored, diagnosis.first_drop)
        # A quantile's tolerance is on its coverage, not on the residual mean that is drawn.
        self.tolerance = (
            math.nan if self.quantile else float(model.snapshot.alarms.tolerance[model.snapshot.row_of(key)])
        )
        # The inputs have a window even before there are labels.
        self.input_window = window if model.view.pairs or asked in self.windows else _longest(model)
        self.inputs = [] if key.dimension else inputs_of(model.snapshot, model.name, self.input_window or "")
        self.input_alarms = {
            one.episode.input: one.episode
            for one in periods
            if isinstance(one.episode, InputEpisode) and one.end is None
        }
        self.remarks = [] if key.dimension else _remarks(model, self.scored)
        # The model's own come first; of each kind, those still firing, then the latest.
        periods = sorted(
            (one for one in periods if one.key == key or not key.dimension),
            key=lambda one: (one.key.dimension is not None, one.end is not None, -one.episode.start),
        )
        self.periods, self.period_count = periods[:_MOST_ROWS], len(periods)
        self.drifts = [(one.time, drift_in_words(one)) for one in drifts[::-1][:_MOST_ROWS]]
        self.drift_count = model.view.drift_events
        self.min_r2 = None if key.dimension else model.view.settings.min_r2
        history = diagnosis.histories.get(window or "")
        self.charts = history and Charts(
            replace(history, span=span or history.span), diagnosis.calendar, self.min_r2, self.tolerance
        )
        self.shades = _shades(self.charts, [one for one in periods if one.key == key]) if self.charts else []


def _longest(model: ShownModel) -> str | None:
    timed = [one for one in model.view.settings.windows if one.kind == "time"]
    return max(timed, key=lambda one: one.size).name if timed else None


def _remarks(model: ShownModel, scored: SeriesScores | None) -> list[str]:
    remarks = [verdict(model.view)]
    if scored:
        snapshot, window = model.snapshot, scored.window.name
        remarks.append(at_fault(snapshot, model.view, window))
        remarks.append(within_segments(snapshot, model.name, window, scored.values["r2"]))
    told = {one.text for one in model.findings}
    return [one for one in remarks if one and one not in told]


def _shades(charts: Charts, periods: list[Period]) -> list[tuple[int, Band]]:
    """The alarm periods that reach into the charts, each with its severity."""
    bands = [
        (one.episode.severity, charts.shade(one.episode.start, one.end, episode_in_words(one.episode)))
        for one in periods
        if not (getattr(one.episode, "from_bias", False) or isinstance(one.episode, InputEpisode))
    ]
    return [(severity, band) for severity, band in bands if band]


def _loss_bars(scored: SeriesScores | None, drop: Drop | None) -> list[LossBar]:
    """Bars on one scale, so that the part that grew is plain to see."""
    shown: dict[str, Values] = {}
    if drop:
        shown = {"Before": drop.before, "Since" if drop.end is None else "During": drop.during}
    elif scored:
        shown = {scored.window.name.capitalize(): scored.values}
    losses = [[values[f"r2_loss_{cause}"] for cause in LOSS_CAUSES] for values in shown.values()]
    largest = max(map(sum, losses), default=0)
    if not 0 < largest < math.inf:
        return []
    return [
        LossBar(
            label,
            sum(loss),
            [
                Band(round(100 * (sum(loss[:n]) / largest), 2), round(100 * (loss[n] / largest), 2), cause)
                for n, cause in enumerate(LOSS_CAUSES)
            ],
        )
        for label, loss in zip(shown, losses, strict=True)
    ]
