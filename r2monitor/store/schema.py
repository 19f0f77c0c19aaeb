"""What a checkpoint holds in the current format. docs/state.md says how it lies on disk.

This is apart from the layout in memory. Columns are stored by name, so a table in memory may gain or
reorder columns, and older state still opens: what it lacks takes its starting value.
"""

from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, convert, to_builtins
from numpy import ndarray as Array  # a row for each model, series or pair, as each class says

from r2monitor.core.arrays import Table
from r2monitor.store.input_schema import SavedInput, SavedMade, SavedTallies, SavedWatchTable
from r2monitor.store.join_schema import SavedJoin

FORMAT_VERSION = 2
S = TypeVar("S", bound=Struct)


class SavedSummaries(Struct):
    fields: tuple[str, ...]  # names the last axis
    values: Array

    def with_fields(self, fields: tuple[str, ...]) -> Array:
        if fields == self.fields:
            return self.values
        values = np.zeros((*self.values.shape[:-1], len(fields)))
        for name in set(fields) & set(self.fields):
            values[..., fields.index(name)] = self.values[..., self.fields.index(name)]
        return values


class SavedRing(Struct):
    size: int
    summaries: SavedSummaries  # by slot and ring
    stamps: Array  # by slot and ring
    ring_of: Array  # by series
    apart_series: Array  # by bucket that has no slot yet
    apart_bucket: Array
    apart: SavedSummaries


class SavedCountWindow(Struct):
    series: Array  # by pair
    ordinal: Array
    label: Array
    prediction: Array
    weight: Array
    size: int
    seen: Array  # by series


class SavedWindows(Struct):
    time: dict[str, SavedRing]
    count: dict[str, SavedCountWindow]
    drop_at: int | None = None  # when those that were removed from the config go


class SavedPeriods(Struct):
    used: Array  # by series
    last: Array  # by slot and series
    summaries: SavedSummaries


class SavedEpisode(Struct):
    start: int
    began: int
    peak: float
    pages: tuple[int, ...]
    paged_size: float
    settling: int


class SavedBiasEpisode(SavedEpisode, tag="bias"):
    sign: int
    daily: bool
    tolerance: float
    sd: float
    day_sd: float
    count: float
    total: float
    counted: int
    quantile: float | None = None


class SavedErrorEpisode(SavedEpisode, tag="r2"):
    reason: str
    value: float
    against: float
    from_bias: bool


class SavedBlocks(Struct):
    """By series: its open block."""

    end: Array
    start: Array
    moments: SavedSummaries


class SavedBlockHistory(Struct):
    """By series: its latest closed blocks, and the dependence that they have shown."""

    blocks: Array
    start: Array
    count: Array
    mean: Array
    variance: Array
    raw_variance: Array
    end: Array
    inflation: Array
    short_inflation: Array
    inflation_by_level: Array


class SavedSustained(Struct):
    """By series: its residuals in slices of `bias.sustain`."""

    stamp: Array
    count: Array
    sum: Array


class SavedBiasStatus(Struct):
    """By series."""

    spent: Array
    cleared: Array
    sustained_since: Array
    quiet_tolerance: Array
    estimate: Array
    tolerance: Array
    detectable: Array
    slow_blocks: Array
    day_sd: Array
    label_size: Array


class SavedBiasAlarms(Struct):
    history: SavedBlockHistory
    sustained: SavedSustained
    status: SavedBiasStatus
    episodes: list[tuple[int, SavedBiasEpisode]]  # with their series


class SavedTest(Struct):
    firing_since: int | None
    spent: int


class SavedWatch(Struct):
    """One model's R² alarm."""

    episode: SavedErrorEpisode | None
    tests: list[dict[str, SavedTest]]
    usual: list[list[float]]
    usual_for: list[int]
    patience: int
    hourly_peaks: dict[int, float]
    ready: list[bool]
    ratio: list[float]
    worse_than_mean: list[bool | None]


class SavedErrorAlarms(Struct):
    days: SavedPeriods  # by model
    blocks: SavedPeriods
    watches: list[tuple[int, SavedWatch]]


class SavedProgress(Struct):
    """By series: which of its days have been judged."""

    judged: Array
    due: Array
    revised: Array
    unweighed: Array
    usual_weight: Array
    limits: Array
    downtime: Array | None = None


class SavedAlarms(Struct):
    opened: SavedBlocks
    sustain: Array  # by series: the setting under which its evidence was gathered
    bias: SavedBiasAlarms
    # None in state from before there were such.
    progress: SavedProgress | None = None
    days: SavedPeriods | None = None
    errors: SavedErrorAlarms | None = None


class SavedPast(Struct):
    """What has happened to one model."""

    overflow_pairs: dict[str, int]
    drift_inputs: list[float]
    drift_starts: list[int]
    drift_events: int
    last_drift: tuple[int, float, float, int] | None
    episodes: list[tuple[SavedBiasEpisode | SavedErrorEpisode, int]]  # with their ends
    segment_episodes: list[tuple[str, str, SavedBiasEpisode, int]] = []  # after dimension and segment


class SavedParts(Struct):
    series: Array
    model: Array
    time: Array
    reached: Array
    moments: SavedSummaries


class SavedWatcher(Struct):
    alarms: SavedAlarms
    pasts: list[tuple[int, SavedPast]]  # by model
    strays: SavedParts | None = None


class SavedSeries(Struct):
    last_pair: Array  # by series
    keys: list[tuple[int, str | None, str | None] | None]  # model, dimension and segment; None if unused
    # Series of a removed segment field, each with its key and the time at which it goes.
    hidden: list[tuple[int, tuple[tuple[int, str | None, str | None], int]]] = []


class SavedClocks(Struct):
    """By model."""

    oldest: Array
    newest: Array
    newest_arrived: Array
    bulk: Array
    bulk_arrived: Array
    reached: Array
    front: Array
    ahead: Array | None = None
    behind: Array | None = None
    behind_arrived: Array | None = None
    behind_time: Array | None = None
    trail: Array | None = None
    longest_wait: Array | None = None
    arrival_days: Array | None = None
    recent: Array | None = None
    recent_early: Array | None = None
    gained: Array | None = None
    leapt_from: Array | None = None
    delays: Array | None = None
    spell_began: Array | None = None
    spell_pairs: Array | None = None


class SavedModel(Struct):
    name: str
    transform: str


class SavedModels(Struct):
    first_seen: Array  # by model
    record_arrived: Array
    pair_arrived: Array
    late_arrived: Array
    paused: Array
    pairs: Array
    late_pairs: Array
    known: list[tuple[int, SavedModel]]
    evicted: int = 0


class SavedInputs(Struct):
    made: SavedMade
    clocks: SavedClocks
    table: SavedWatchTable
    watches: list[tuple[int, SavedInput]]
    totals: SavedTallies
    counts: SavedTallies
    usual: SavedTallies
    errors: SavedTallies


class SavedComparisons(Struct):
    tallies: SavedTallies
    baselines: list[tuple[int, str]]  # by model: whom its tallies are against


class SavedMonitor(Struct):
    models: SavedModels
    clocks: SavedClocks
    series: SavedSeries
    windows: SavedWindows
    watcher: SavedWatcher
    inputs: SavedInputs | None = None
    comparisons: SavedComparisons | None = None


class SavedTally(Struct):
    records: list[tuple[str, int]] = []
    rejected: list[tuple[str, str, int]] = []
    skipped: list[tuple[str, str, int]] = []


class SavedEngine(Struct):
    monitor: SavedMonitor
    join: SavedJoin
    tally: SavedTally


class SavedState(Struct):
    time: int
    journal: int  # the generation that continues it
    engine: SavedEngine
    backlog: list[tuple[str, str, int, bytes]]  # source, lane, its time, and a batch of held records
    sources: list[tuple[str, str, str, Any]]  # name, type, location, and the position that the source gave


def from_table(kind: type[S], table: Table, **others: Any) -> S:
    """The columns that `kind` names, with its other fields."""
    columns = set(kind.__struct_fields__).intersection(table.dtype.names or ())
    return kind(**{name: table[name] for name in columns} | others)


def as_table(saved: Struct, blank: Table) -> Table:
    """A table of rows like `blank`, with the columns that were saved."""
    table = np.full(len(getattr(saved, saved.__struct_fields__[0])), blank)
    for name in blank.dtype.names or ():
        if isinstance(column := getattr(saved, name, None), np.ndarray):
            table[name] = column
    return table


def as_kind(kind: type[S], other: Struct) -> S:
    """Copies a struct in memory to its saved twin, or back."""
    return convert(to_builtins(other), kind)
