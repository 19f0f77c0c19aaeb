"""Every configured window, shared by all the models that use it."""

import numpy as np

from r2monitor.config.values import Window
from r2monitor.core.arrays import Bools, Ints, rank_in_run
from r2monitor.core.batch import Batch
from r2monitor.core.timebase import DAY
from r2monitor.engine.snapshot import Timeline, WindowScores
from r2monitor.stats import moments as m
from r2monitor.stats.count_window import CountWindow
from r2monitor.stats.growth import sure_growth
from r2monitor.stats.parts import Parts
from r2monitor.stats.ring import BUCKETS, Ring, bucket_of
from r2monitor.stats.scores import INTERVAL_GROUPS, ScoreSummary, r2_interval
from r2monitor.store.schema import SavedWindows

_SERIES_AT_ONCE = 512  # keeps a scrape's work in the processor's cache
_SUMMARY = ScoreSummary()
REMOVED_FOR = 7 * DAY  # how long what was taken out of the config is kept


def _expired(settled: Ints, size: int) -> Ints:
    """The last bucket that has left the window."""
    return bucket_of(settled, size) - BUCKETS


def step_of(time: Ints, sizes: list[int], settled: Ints) -> Ints:
    """Numbers times so that pairs with the same number can be summed before they enter these windows.

    Two times get the same number only if each window puts both in one bucket, or has no room for either.
    """
    step, scaled = np.zeros(len(time), np.int64), time * BUCKETS
    for size in sizes:
        bucket = scaled // size
        step += np.maximum(bucket, _expired(settled, size), out=bucket)
    return step


class Windows:
    """A profile is one set of model settings; callers say which one each series has."""

    def __init__(self) -> None:
        self._time: dict[int, Ring] = {}
        self._count: dict[int, CountWindow] = {}
        self._users: dict[tuple[str, int], Bools] = {}  # by profile
        self._names: dict[Window, Bools] = {}
        self._removed: dict[tuple[str, int], Ints] = {}  # the series that a window is still kept for
        self._drop_at: int | None = None

    @property
    def counts_pairs(self) -> bool:
        return bool(self._count)

    def configure(self, profiles: list[tuple[Window, ...]], profile_of_series: Ints, now: int) -> None:
        """A window that is taken away is still kept and fed for a while, in case that was a mistake."""
        self._names = {
            window: np.array([window in p for p in profiles]) for own in profiles for window in own
        }
        users = {key: np.zeros(len(profiles), bool) for key in self._stores()}
        for window, own in self._names.items():
            users[window[1:]] = users.get(window[1:], False) | own
            if window.kind == "time":
                self._time[window.size] = self._time.get(window.size) or Ring(_SUMMARY, window.size)
            else:
                self._count[window.size] = self._count.get(window.size) or CountWindow(window.size)
        before, self._removed, self._users = self._removed, {}, {}
        for (kind, size), own in users.items():
            store = self._store(kind, size)
            removed = np.flatnonzero(store.holds(len(profile_of_series)) & ~own[profile_of_series])
            if self.has_expired(now):
                store.forget(removed)
            elif len(removed):
                self._removed[kind, size] = removed
            if own.any() or (kind, size) in self._removed:
                self._users[kind, size] = own
            else:
                del (self._time if kind == "time" else self._count)[size]
        more = any(len(np.setdiff1d(own, before.get(key, []))) for key, own in self._removed.items())
        if not self._removed:
            self._drop_at = None
        elif self._drop_at is None or (before and more):
            self._drop_at = now + REMOVED_FOR

    def has_expired(self, now: int) -> bool:
        """Whether `configure` would now drop the windows that were removed."""
        return self._drop_at is not None and now >= self._drop_at

    def _takes(self, kind: str, size: int, series: Ints, profile: Ints) -> Bools:
        """Whether a window takes each row, given its series and profile."""
        takes: Bools = self._users[kind, size][profile]
        return takes | np.isin(series, self._removed[kind, size]) if (kind, size) in self._removed else takes

    def _stores(self) -> list[tuple[str, int]]:
        return [("time", size) for size in self._time] + [("count", size) for size in self._count]

    def _store(self, kind: str, size: int) -> Ring | CountWindow:
        return self._time[size] if kind == "time" else self._count[size]

    def sizes(self, step: int) -> tuple[list[int], list[int]]:
        """Of the time windows whose steps are shorter than this, and of the others."""
        fine = [size for size in self._time if size < step * BUCKETS]
        return fine, [size for size in self._time if size not in fine]

    def add_moments(self, sizes: list[int], parts: Parts, profile: Ints, settled: Ints, trail: Ints) -> None:
        """`profile`, `settled` and `trail` are by series."""
        for size in sizes:
            bucket, ends = bucket_of(parts.time, size), (bucket_of(settled, size), bucket_of(trail, size))
            inside = bucket > np.minimum(*ends)[parts.series] - BUCKETS
            rows = np.flatnonzero(inside & self._takes("time", size, parts.series, profile[parts.series]))
            if len(rows) == len(bucket):
                self._time[size].add(parts.series, bucket, parts.moments, *ends)
            elif len(rows):
                self._time[size].add(
                    parts.series[rows], bucket[rows], parts.moments.take(rows, axis=1), *ends
                )

    def rewind(self, series: Ints, settled_before: int, settled: int) -> None:
        for size, ring in self._time.items() if settled < settled_before else ():
            ring.rewind(series, *bucket_of(np.array([settled_before, settled]), size))

    def add_pairs(self, series: Ints, profile: Ints, pairs: Batch) -> None:
        """Pairs whose series is -1 are left out."""
        for size, window in self._count.items():
            rows = np.flatnonzero(self._takes("count", size, series, profile) & (series >= 0))
            if len(rows):
                own = pairs.take(rows)
                window.add(series[rows], own.label, own.prediction, m.weights(own))

    def forget(self, series: Ints, counted_only: bool = False) -> None:
        self._removed = {key: np.setdiff1d(own, series) for key, own in self._removed.items()}
        for kind, size in self._users:
            if kind == "count" or not counted_only:
                self._store(kind, size).forget(series)

    def scores(self, series: Ints, profile: Ints, clock: Ints, with_interval: Bools) -> list[WindowScores]:
        results = []
        for window, users in self._names.items():
            rows = np.flatnonzero(users[profile])
            if not len(rows):
                continue
            store = self._store(window.kind, window.size)
            step = _SERIES_AT_ONCE if window.kind == "time" else len(rows)
            totals, growths, intervals = [], [], []
            for some in np.split(rows, range(step, len(rows), step)):
                parts, owner, group = store.parts(series[some], clock[some])
                if window.kind == "time":  # a count window comes in tenths already
                    group = rank_in_run(owner) * INTERVAL_GROUPS // np.bincount(owner)[owner]
                totals.append(m.merge(parts, owner, len(some)))
                growths.append(sure_growth(parts, owner, group, len(some)))
                wanted = np.flatnonzero(with_interval[some][owner])
                intervals.append(
                    r2_interval(parts.take(wanted, axis=1), owner[wanted], group[wanted], len(some))
                )
            total = np.concatenate(totals, axis=1)
            bounds = {
                name: np.concatenate([interval[name] for interval in intervals]) for name in intervals[0]
            }
            pairs, scores = total[m.PAIRS].astype(np.int64), _SUMMARY.present(total) | bounds
            results.append(WindowScores(window.name, rows, pairs, scores, np.concatenate(growths)))
        return results

    def timeline(self, window: Window, series: int, clock: int) -> Timeline:
        return Timeline(window.name, *self._time[window.size].buckets(series, clock))

    def saved(self) -> SavedWindows:
        rings = {str(size): ring.saved() for size, ring in self._time.items()}
        return SavedWindows(
            rings, {str(size): window.saved() for size, window in self._count.items()}, self._drop_at
        )

    def restore(self, saved: SavedWindows) -> None:
        self._drop_at = saved.drop_at
        for ring in saved.time.values():
            self._time.setdefault(ring.size, Ring(_SUMMARY, ring.size)).restore(ring)
        for window in saved.count.values():
            self._count.setdefault(window.size, CountWindow(window.size)).restore(window)
