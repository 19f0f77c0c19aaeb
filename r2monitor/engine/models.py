"""The known models: their settings and counters."""

import logging

import msgspec
import numpy as np

from r2monitor.config.schema import Config, ModelSettings, baseline_of
from r2monitor.config.values import Window
from r2monitor.core.arrays import Bools, Floats, Ints, blank_row, group_sizes, grown
from r2monitor.core.timebase import DAY, FOREVER, HOUR, MINUTE, NEVER, iso
from r2monitor.store.schema import SavedModel, SavedModels, as_kind, as_table, from_table

# Times here are wall times.
_COUNTERS = blank_row(
    first_seen=NEVER,
    record_arrived=NEVER,
    pair_arrived=NEVER,
    late_arrived=NEVER,
    paused=True,
    pairs=0,
    late_pairs=0,
)
_FORGETTING_STEPS = 60
LATE_SPELL = 15 * MINUTE  # late pairs that come this close together are told of once
# A name that was used for a moment is junk once it is idle: for a minute if it had few pairs, or else for
# longer than a weekly load would be.
_JUNK_SPAN, _FEW_PAIRS, _IDLE_WITH_FEW, _IDLE_WITH_MANY = HOUR, 100, MINUTE, 8 * DAY

log = logging.getLogger(__name__)


class KnownModel(msgspec.Struct):
    name: str
    transform: str  # under which its statistics were gathered


class Models:
    """A model's number indexes `table` and `profile`. A profile is one set of settings; 0 is the defaults."""

    def __init__(self, config: Config) -> None:
        self.known: dict[int, KnownModel] = {}
        self.numbers: dict[str, int] = {}
        self.table = np.zeros(0, _COUNTERS.dtype)
        self.evicted = 0
        self.whole: Window | None = None  # a replay's window over all of its history
        self.configure(config)

    def configure(self, config: Config) -> None:
        settings = config.model_settings()
        self.profiles = list(settings.values())
        self._profile_of_name = {name: profile for profile, name in enumerate(settings)}
        self._limit, self.max_series = config.max_models, config.series_limit()
        self.profile = np.zeros(len(self.table), np.int64)
        self.profile[list(self.known)] = [self._profile_of_name.get(m.name, 0) for m in self.known.values()]
        self.longest_window = np.array([p.longest_window or 2 * FOREVER for p in self.profiles])
        self._memory = np.array([p.memory for p in self.profiles])
        self.interval = np.array([p.bias.block_interval for p in self.profiles])
        self.max_segments = np.array([p.max_segments for p in self.profiles])
        self.quantile = np.array([p.quantile or np.nan for p in self.profiles])
        self._settings, extra = settings, (self.whole,) if self.whole else ()
        self.time_windows = {  # and which profiles have each
            window: np.array([window in p.windows + extra for p in self.profiles])
            for profile in self.profiles
            for window in profile.windows + extra
            if window.kind == "time"
        }
        self.window_sizes = sorted({window.size for window in self.time_windows if window != self.whole})
        self.longest_kept = np.array(
            [2 * FOREVER if self.whole else p.longest_window or 0 for p in self.profiles]
        )
        self.sliced = {
            path: np.array([path in p.segments for p in self.profiles])
            for profile in self.profiles
            for path in profile.segments
        }

    def has_room_for(self, name: str) -> bool:
        return name in self.numbers or name in self._profile_of_name or len(self.known) < self._limit

    def idlest_junk(self, data_span: Ints, now: int) -> str | None:
        """`data_span` is by model: from its oldest pair's time to its newest."""
        table, last = self.table, self._last_seen()
        junk = np.maximum(last - table["first_seen"], data_span) < _JUNK_SPAN
        junk &= now - last >= np.where(table["pairs"] < _FEW_PAIRS, _IDLE_WITH_FEW, _IDLE_WITH_MANY)
        junk &= (last > NEVER) & (self.profile == 0)
        return self.known[int(np.where(junk, last, FOREVER).argmin())].name if junk.any() else None

    def abandoned(self, now: int) -> list[str]:
        """The unlisted models that no record has named for `forget_after`."""
        seen = self._last_seen()
        old = (seen > NEVER) & (now - seen > self._memory[self.profile]) & (self.profile == 0)
        return [self.known[number].name for number in np.flatnonzero(old).tolist()]

    def _last_seen(self) -> Ints:
        seen: Ints = np.maximum(self.table["record_arrived"], self.table["pair_arrived"])
        return seen

    def add(self, name: str, now: int) -> int:
        number = len(self.known)
        if number in self.known:
            number = min(set(range(number)) - self.known.keys())
        self.table, self.profile = grown(self.table, number + 1, _COUNTERS), grown(self.profile, number + 1)
        self.table["first_seen"][number] = self.table["record_arrived"][number] = now
        self.profile[number] = self._profile_of_name.get(name, 0)
        self.known[number] = KnownModel(name, self.transform_of(number))
        self.numbers[name] = number
        return number

    def note_record(self, number: int, now: int) -> None:
        self.table["record_arrived"][number] = now

    def remove(self, number: int) -> None:
        del self.numbers[self.known.pop(number).name]
        self.table[number] = _COUNTERS

    def settings(self, number: int) -> ModelSettings:
        return self.profiles[int(self.profile[number])]

    def transform_of(self, number: int) -> str:
        """The settings that change what a model's statistics mean."""
        transform, quantile = self.settings(number).transform, self.settings(number).quantile
        return f"{transform.label} {transform.prediction}" + (f" {quantile}" if quantile else "")

    def baseline(self, number: int) -> str | None:
        return baseline_of(self.known[number].name, self._settings)

    def interval_of(self, time: Ints) -> Ints:
        """Numbers times so that two get the same number only if they are in the same block interval."""
        return sum((time // interval for interval in set(self.interval.tolist())), np.zeros_like(time))

    def by_row(self, values: Ints, model: Ints) -> Ints:
        """Each row's model's value, or one value for all."""
        return values[model if len(self.known) > 1 else model[:1]]

    def count(self, model: Ints, time: Ints, sizes: Floats | None, late: Bools, now: int) -> None:
        """Counts rows of one pair, or of `sizes` pairs."""
        table, rows = self.table, group_sizes(model, len(self.table))
        table["pairs"] += rows if sizes is None else np.bincount(model, sizes, len(table)).astype(np.int64)
        table["pair_arrived"][rows > 0], table["paused"][rows > 0] = now, False
        if not late.any():
            return
        model, time = model[late], time[late]
        table["late_pairs"] += np.bincount(model, None if sizes is None else sizes[late], len(table)).astype(
            np.int64
        )
        for number, row in zip(*np.unique(model, return_index=True), strict=True):
            if now - table["late_arrived"][number] > LATE_SPELL:
                log.warning(
                    "model %r: a pair from %s is late: it is older than every window and the alarms' history",
                    *(self.known[number].name, iso(int(time[row]))),
                )
            table["late_arrived"][number] = now

    def pause(self, quiet_since: int | None, now: int) -> Bools:
        """Marks the models that have had no pair for a block interval, or all. Returns those that are new."""
        quiet = (
            quiet_since is None
            or now - np.maximum(self.table["pair_arrived"], quiet_since) >= self.interval[self.profile]
        )
        new: Bools = ~self.table["paused"] & quiet
        self.table["paused"] |= new
        return new

    def forget_before(self, model: Ints | slice, clock: Ints) -> Ints:
        """Segments whose last pair is older than this are forgotten. It moves in steps, to batch the work."""
        memory = self._memory[self.profile[model]]
        step = np.maximum(memory // _FORGETTING_STEPS, 1)
        time: Ints = clock // step * step - memory
        return time

    def saved(self) -> SavedModels:
        known = [(number, as_kind(SavedModel, model)) for number, model in self.known.items()]
        return from_table(SavedModels, self.table, known=known, evicted=self.evicted)

    def restore(self, saved: SavedModels) -> None:
        self.table, self.evicted = as_table(saved, _COUNTERS), saved.evicted
        self.known = {number: as_kind(KnownModel, model) for number, model in saved.known}
        self.numbers = {model.name: number for number, model in self.known.items()}
