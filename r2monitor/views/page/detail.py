"""One model in full, as the status page and the report both show it."""

from typing import NamedTuple

from r2monitor.engine.snapshot import Period
from r2monitor.join.accounts import Counts
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.history import History
from r2monitor.stats.scores import LOSS_CAUSES
from r2monitor.views.formats import Calendar
from r2monitor.views.outcome import WHOLE
from r2monitor.views.page.cause import Drop, Values, explain_drop, explain_level
from r2monitor.views.page.chart import Band, Charts
from r2monitor.views.page.models import SeriesScores, ShownModel
from r2monitor.views.page.segments import rank_segments
from r2monitor.views.words import drift_in_words, episode_in_words

_MOST_ROWS = 100


class LossBar(NamedTuple):
    label: str
    r2: float
    parts: list[Band]  # by cause


class Detail:
    """`scored` is the window that `history` covers. `periods` are those of the model and its segments."""

    def __init__(
        self,
        model: ShownModel,
        calendar: Calendar,
        scored: SeriesScores | None,
        history: History | None,
        drop: Drop | None,
        periods: list[Period],
        drifts: list[DriftEvent],
        join: Counts | None,
    ) -> None:
        self.model, self.scored, self.join = model, scored, join
        self.cause = cause_of(model, drop, calendar)
        self.losses = _loss_bars(model, drop)
        self.segments = scored and rank_segments(model, scored, alarms_first=WHOLE not in model.windows)
        # The model's own come first; of each kind, those still firing, then the latest.
        periods = sorted(
            periods, key=lambda one: (one.key.dimension is not None, one.end is not None, -one.episode.start)
        )
        self.periods, self.period_count = periods[:_MOST_ROWS], len(periods)
        self.drifts = [(one.time, drift_in_words(one)) for one in drifts[::-1][:_MOST_ROWS]]
        self.drift_count = model.view.drift_events
        self.charts = history and Charts(history, calendar, model.view.settings.min_r2, model.tolerance)
        self.shades = _shades(self.charts, periods) if self.charts else []


def cause_of(model: ShownModel, drop: Drop | None, calendar: Calendar) -> str:
    if drop:
        return explain_drop(drop, calendar)
    return explain_level(model.headline.values) if model.headline and model.view.pairs else ""


def _shades(charts: Charts, periods: list[Period]) -> list[tuple[int, Band]]:
    """The model's own alarm periods that reach into the charts, each with its severity."""
    own = [one for one in periods if not (one.key.dimension or getattr(one.episode, "from_bias", False))]
    bands = [
        (one.episode.severity, charts.shade(one.episode.start, one.end, episode_in_words(one.episode)))
        for one in own
    ]
    return [(severity, band) for severity, band in bands if band]


def _loss_bars(model: ShownModel, drop: Drop | None) -> list[LossBar]:
    """Bars on one scale, so that the cause that grew is plain to see."""
    shown: dict[str, Values] = {}
    if drop:
        shown = {"Before": drop.before, "Since" if drop.end is None else "During": drop.during}
    elif model.headline and model.headline.values["r2"] < 1:
        shown = {"Overall" if WHOLE in model.windows else "Now": model.headline.values}
    losses = [[values[f"r2_loss_{cause}"] for cause in LOSS_CAUSES] for values in shown.values()]
    largest = max(map(sum, losses), default=0)
    if not largest > 0:
        return []
    return [
        LossBar(
            label,
            values["r2"],
            [
                Band(round(100 * sum(loss[:n]) / largest, 2), round(100 * loss[n] / largest, 2), cause)
                for n, cause in enumerate(LOSS_CAUSES)
            ],
        )
        for (label, values), loss in zip(shown.items(), losses, strict=True)
    ]
