"""What the engine shows at one moment. Views read nothing else of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from r2monitor.config.schema import ModelSettings
from r2monitor.core.arrays import Floats, Ints
from r2monitor.core.timebase import DAY
from r2monitor.engine.ranking import Ranking
from r2monitor.join.accounts import Counts
from r2monitor.stats.bias.alarms import BiasStatus
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.episode import AlarmEvent, AnyEpisode, BiasEpisode, ErrorEpisode
from r2monitor.stats.history import History
from r2monitor.stats.moments import PAIRS, Moments
from r2monitor.stats.scores import Scores

_FAR_WORSE = -0.25  # a skill
_FIRST = itemgetter(0)


class SeriesKey(NamedTuple):
    """A whole model, or with a dimension and a segment, one slice of it."""

    model: str
    dimension: str | None = None
    segment: str | None = None

    def order(self) -> tuple[str, str, str]:
        """Sorts a model before its segments."""
        return self.model, self.dimension or "", self.segment or ""


class Event(NamedTuple):
    key: SeriesKey
    change: AlarmEvent | DriftEvent


class Period(NamedTuple):
    key: SeriesKey
    episode: AnyEpisode
    end: int | None  # None while firing
    ended_by: Literal["recovery", "silence"] | None = None


@dataclass(frozen=True)
class WindowScores:
    name: str
    rows: Ints  # of the series that have this window, in `Snapshot.keys`
    pairs: Ints
    scores: Scores  # NaN where undefined
    growth: Floats  # see `sure_growth`


@dataclass(frozen=True)
class Timeline:
    """One series' moments in each bucket of a time window, oldest first."""

    window: str
    edges: Ints  # one more than there are buckets
    moments: Moments

    def history(self) -> History | None:
        if not len(held := np.flatnonzero(self.moments[PAIRS])):
            return None
        span = int(self.edges[0]), int(self.edges[-1])
        return History.of_buckets(span, self.edges[held], self.edges[held + 1], self.moments[:, held])


class Past(Struct):
    """What has happened to one model."""

    overflow_pairs: dict[str, int] = {}  # by dimension
    drift_inputs: list[float] = []
    drift_starts: list[int] = []
    drift_events: int = 0
    last_drift: DriftEvent | None = None
    episodes: list[tuple[BiasEpisode | ErrorEpisode, int]] = []  # the latest few of its own, with their ends
    segment_episodes: list[tuple[str, str, BiasEpisode, int]] = []  # the same, after dimension and segment


class AlarmView(NamedTuple):
    """What a model's alarms see. NaN marks what is not known yet."""

    bias_ready: bool
    bias: float
    tolerance: float
    errors_ready: bool
    error_ratio: float
    worse_than_mean: bool
    silent: bool
    days: int  # that have had pairs, as far as they are kept
    segments: int
    segments_not_ready: int


class ErrorBin(NamedTuple):
    """The pairs for some of an input's values."""

    value: float | str | None  # the mean of its numbers, or a category; None for those that are not named
    missing: bool
    pairs: int
    residual_mean: float
    rmse: float


@dataclass(frozen=True)
class InputScores:
    window: str
    keys: list[tuple[str, str]]  # model and input, by model
    scores: Scores  # a row per key; NaN where undefined
    error_bins: Callable[[int], list[ErrorBin]]  # by row

    def rows_of(self, model: str) -> range:
        return range(bisect_left(self.keys, model, key=_FIRST), bisect_right(self.keys, model, key=_FIRST))


class PredictionsView(NamedTuple):
    """A model's predictions as they are made, labelled or not."""

    total: int
    last: int | None  # wall time
    downtime: int  # the daemon's own, since then
    span: tuple[int, int] | None  # of their own times
    label_delay: int  # the mean, of late
    blocks_to_learn: dict[str, int]  # by input, before its alarm can fire
    absent: list[str]  # inputs that have never had a value


class Skill(NamedTuple):
    """Against a baseline, in one window. NaN marks what is not known."""

    window: str
    baseline: str
    pairs: int
    skill: float
    lower: float
    upper: float


class Within(NamedTuple):
    """R² against each segment's own mean."""

    model: str
    dimension: str
    window: str
    r2_within: float


@dataclass(frozen=True)
class ModelView:
    name: str
    settings: ModelSettings
    pairs: int
    late_pairs: int
    last_late: int | None  # wall time
    overflow_pairs: dict[str, int]  # by dimension
    first_seen: int  # wall time
    last_pair: int | None  # wall time
    silence: int  # how long it may go without a pair
    downtime: int  # the daemon's own, since that pair
    oldest: int | None  # the time of its oldest pair
    clock: int | None
    drift_events: int
    last_drift: DriftEvent | None
    alarms: AlarmView
    periods: list[Period]  # with its segments': the latest few that have ended, and all that are firing
    predictions: PredictionsView
    skills: list[Skill]  # shortest window first; none without a baseline
    join: Counts | None = None
    loose_labels: Counts | None = None  # the join's counts of the labels that name no model

    @property
    def span(self) -> tuple[int, int]:
        """The times of its pairs, or else of its predictions."""
        if self.oldest is None or self.clock is None:
            return self.predictions.span or (0, 0)
        return self.oldest, self.clock

    @property
    def verdict(self) -> Skill | None:
        """What views tell of: the longest window's, unless one of a day or more is surely far worse."""
        days = {one.name for one in self.settings.windows if one.kind == "time" and one.size >= DAY}
        worse = [one for one in self.skills[:-1] if one.window in days and one.upper < _FAR_WORSE]
        if worse and not self.skills[-1].upper < 0:
            return worse[-1]
        return self.skills[-1] if self.skills else None


@dataclass(frozen=True)
class Snapshot:
    keys: list[SeriesKey]  # each model, then its segments
    models: list[ModelView]
    rows: list[int]  # of each model's own series, in `keys`
    windows: list[WindowScores]
    alarms: BiasStatus  # a row per key
    ranking: Ranking  # a row per key
    # Read on demand, and so only for what is drawn. They may be a moment newer than the rest.
    timelines: Callable[[SeriesKey], list[Timeline]]
    evicted_models: int
    inputs: list[InputScores]  # by time window
    within: list[Within]
    join: dict[str | None, Counts] = field(default_factory=dict)  # None holds the labels without a model
    join_bytes: int = 0
    join_forgotten: int = 0
    join_damaged: int = 0

    def row_of(self, key: SeriesKey) -> int:
        """The key must be among `keys`."""
        return bisect_left(self.keys, key.order(), key=SeriesKey.order)

    def rank_of(self, key: SeriesKey) -> int:
        return int(self.ranking.rank[self.row_of(key)])
