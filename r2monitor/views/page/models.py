"""A snapshot, rearranged model by model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from r2monitor.config.values import WHOLE
from r2monitor.core.arrays import Floats, Ints
from r2monitor.engine.findings import Level
from r2monitor.engine.snapshot import ModelView, SeriesKey, Snapshot, WindowScores
from r2monitor.views.statements import Statement

_HEADLINE_PAIRS = 100


@dataclass(frozen=True)
class SeriesScores:
    """One series in one window."""

    window: WindowScores
    index: int

    @property
    def pairs(self) -> int:
        return int(self.window.pairs[self.index])

    @cached_property
    def values(self) -> dict[str, float]:
        return {name: float(column[self.index]) for name, column in self.window.scores.items()}


@dataclass
class ShownModel:
    view: ModelView
    snapshot: Snapshot
    segment_rows: slice  # in `snapshot.keys`
    windows: dict[str, SeriesScores]  # by window
    findings: list[Statement] = field(default_factory=list)  # worst first

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.name)

    @cached_property
    def segment_keys(self) -> list[SeriesKey]:
        """Sorted. A segment's place is its index here."""
        return self.snapshot.keys[self.segment_rows]

    @cached_property
    def ranked(self) -> Ints:
        """The places of its segments, worst first."""
        return np.argsort(self.snapshot.ranking.rank[self.segment_rows])

    @cached_property
    def troubled(self) -> list[SeriesKey]:
        """Its segments that are in trouble, worst first."""
        in_trouble = self.snapshot.ranking.in_trouble[self.segment_rows]
        return [self.segment_keys[place] for place in self.ranked[in_trouble[self.ranked]].tolist()]

    def windows_of(self, key: SeriesKey) -> dict[str, SeriesScores]:
        step = self.snapshot.row_of(key) - self.snapshot.row_of(self.key)
        return {name: SeriesScores(one.window, one.index + step) for name, one in self.windows.items()}

    def segment_values(self, whole: SeriesScores, name: str) -> Floats:
        """By place: a score, or the pairs, in the same window as the model's `whole`."""
        column = whole.window.pairs if name == "pairs" else whole.window.scores[name]
        return np.asarray(column[whole.index + 1 :][: len(self.segment_keys)], float)

    @cached_property
    def headline(self) -> SeriesScores | None:
        return headline_of(self.windows)

    @property
    def state(self) -> Statement:
        return next((one for one in self.findings if one.level), Statement(Level.OK, "OK"))


def headline_of(windows: dict[str, SeriesScores]) -> SeriesScores | None:
    """A replay's whole history; else the most recent window with enough pairs to trust, or the fullest."""
    fullest = max(windows.values(), key=lambda scored: scored.pairs, default=None)
    enough = [scored for scored in windows.values() if scored.pairs >= _HEADLINE_PAIRS]
    return windows.get(WHOLE, min(enough, key=lambda scored: scored.pairs, default=fullest))


def models_of(snapshot: Snapshot) -> list[ShownModel]:
    windows = {window.name: window for window in snapshot.windows}
    ends = [*snapshot.rows, len(snapshot.keys)][1:]
    models = []
    for view, row, end in zip(snapshot.models, snapshot.rows, ends, strict=True):
        names = [WHOLE] * (WHOLE in windows) + [window.name for window in view.settings.windows]
        own = {name: SeriesScores(windows[name], int(windows[name].rows.searchsorted(row))) for name in names}
        models.append(ShownModel(view, snapshot, slice(row + 1, end), own))
    return models


def worst_first(models: list[ShownModel]) -> list[ShownModel]:
    """By state, and then by skill. R² cannot rank models, since their labels differ."""

    def badness(model: ShownModel) -> tuple[int, bool, float]:
        skill = model.view.verdict.skill if model.view.verdict else 0
        # A model that is merely new should not stand above those that have scores.
        return -max(model.state.level, Level.NOTICE), not model.view.pairs, 0 if np.isnan(skill) else skill

    return sorted(models, key=badness)
