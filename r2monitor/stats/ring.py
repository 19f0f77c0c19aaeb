"""A sliding time window over any summary. Each series has a ring of slots, and a slot holds one bucket."""

from typing import Any

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints, dense, group_by, grown, with_slack
from r2monitor.stats.summary import Summary
from r2monitor.store.schema import SavedRing, SavedSummaries

BUCKETS = 60


def bucket_of(time: Ints, size: int) -> Ints:
    return time * BUCKETS // size


def _stamp(bucket: Ints) -> Ints:
    """Tells apart the buckets that share a slot. It is odd, so that 0 marks an empty slot."""
    return (bucket // BUCKETS * 2 + 1) & 0xFFFFFFFF


class Ring:
    """Each bucket is stamped with its number and judged when read, so passing time costs nothing."""

    def __init__(self, summary: Summary, size: int) -> None:
        self.summary, self.size, self._width = summary, size, len(summary.fields)
        # Slot comes first so that one step's writes lie together, and checkpoints can skip the rest.
        self._slots = np.zeros((BUCKETS, 0, self._width))
        self._stamps = np.zeros((BUCKETS, 0), np.uint32)
        # Only series that use this window get a ring.
        self._ring_of = np.zeros(0, np.int64)
        self._free: list[int] = []
        # Series, buckets and their summaries.
        self._apart: tuple[Any, ...] = (
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros((self._width, 0)),
        )

    def add(self, series: Ints, bucket: Ints, summaries: Floats, settled: Ints, trail: Ints) -> None:
        """`settled` is by series: the bucket in which its window ends at the earliest, unless it is rewound.

        Buckets that are newer wait apart, since in a slot they would evict one that may still be needed.
        So do old ones near `trail`, the bucket to which it may soon be rewound.
        """
        summaries = summaries[: self._width]
        if len(self._apart[0]):
            series, bucket, summaries = self._with_apart(series, bucket, summaries)
        age = settled[series] - bucket
        trailing = (age >= BUCKETS) & (np.abs(trail[series] - bucket) < BUCKETS)
        apart, inside = np.flatnonzero((age < 0) | trailing), np.flatnonzero((age >= 0) & (age < BUCKETS))
        group, member = group_by(series[apart], bucket[apart])
        merged = self.summary.merge(summaries.take(apart, axis=1), group, len(member))
        self._apart = series[apart[member]], bucket[apart[member]], merged
        if len(inside) == len(age):
            self._store(series, bucket, summaries)
        elif len(inside):
            self._store(series[inside], bucket[inside], summaries.take(inside, axis=1))

    def rewind(self, series: Ints, old: int, new: int) -> None:
        """The settled bucket of these series goes back, so those after the new one make room."""
        parts, owner, bucket = self._stored(series, np.full(len(series), old))
        rows = np.flatnonzero(bucket > new)
        self._stamps[bucket[rows] % BUCKETS, self._ring_of[series[owner[rows]]]] = 0
        self._apart = self._with_apart(series[owner[rows]], bucket[rows], parts[:, rows])

    def _with_apart(self, *columns: Any) -> tuple[Any, ...]:
        return tuple(np.concatenate(pair, axis=-1) for pair in zip(self._apart, columns, strict=True))

    def _store(self, series: Ints, bucket: Ints, summaries: Floats) -> None:
        ring = self._assign_rings(series)
        place, stamp = bucket % BUCKETS * self._stamps.shape[1] + ring, _stamp(bucket)
        stamps, stored = self._stamps.reshape(-1), self._slots.reshape(-1, self._width)
        group, last = group_by(place)
        continued = stamps[place[last]] == stamp[last]
        shared = continued | (np.bincount(group) > 1)
        rows, number = np.flatnonzero(shared[group]), np.cumsum(shared) - 1
        parts = [summaries.take(rows, axis=1), stored.take(place[last[continued]], axis=0).T]
        groups = np.concatenate([number[group[rows]], number[continued]])
        merged = self.summary.merge(np.concatenate(parts, axis=1), groups, int(shared.sum()))
        if len(rows) < len(place):
            stored[place] = summaries.T
        stored[place[last[shared]]], stamps[place] = merged.T, stamp

    def buckets(self, series: int, clock: int) -> tuple[Ints, Floats]:
        """The edges of one series' buckets, and the summary of each, empty or not."""
        parts, _, place = self.parts(np.array([series]), np.array([clock]))
        numbers = bucket_of(np.array([clock]), self.size) + np.arange(1 - BUCKETS, 2)
        return -(-numbers * self.size // BUCKETS), self.summary.merge(parts, place, BUCKETS)

    def parts(self, series: Ints, clock: Ints) -> tuple[Floats, Ints, Ints]:
        """The buckets in each series' window, with their index in `series` and their place, oldest first.

        A stray that is ahead of the clock by less than the window's size counts in its newest place.
        """
        end = bucket_of(clock, self.size)
        parts, owner, bucket = self._stored(series, end)
        if len(self._apart[0]):
            index = np.full(max(self._apart[0].max(), series.max()) + 1, -1)
            index[series] = np.arange(len(series))
            own = index[self._apart[0]]
            rows = np.flatnonzero((own >= 0) & (np.abs(self._apart[1] - end[own]) < BUCKETS))
            owner, bucket = np.append(owner, own[rows]), np.append(bucket, self._apart[1][rows])
            order = np.lexsort((bucket, owner))
            parts, owner, bucket = (
                np.hstack([parts, self._apart[2][:, rows]])[:, order],
                owner[order],
                bucket[order],
            )
        return parts, owner, np.minimum(bucket - end[owner], 0) + BUCKETS - 1

    def _stored(self, series: Ints, end: Ints) -> tuple[Floats, Ints, Ints]:
        """What the slots hold up to these buckets, with its index in `series` and its bucket."""
        known = np.flatnonzero(series < len(self._ring_of))
        known = known[self._ring_of[series[known]] >= 0]
        # A model's series all end alike, so the slow divisions are done once for each end.
        which, ends = dense(end[known])
        bucket = ends[:, None] + np.arange(1 - BUCKETS, 1)
        place = (bucket % BUCKETS * self._stamps.shape[1])[which] + self._ring_of[series[known], None]
        held = np.flatnonzero(self._stamps.reshape(-1).take(place) == _stamp(bucket)[which])
        parts = self._slots.reshape(-1, self._width).take(place.take(held), axis=0)
        return np.ascontiguousarray(parts.T), known[held // BUCKETS], bucket[which].take(held)

    def holds(self, count: int) -> Bools:
        """Which of the first so many series have had something here."""
        return (grown(self._ring_of, count, -1)[:count] >= 0) | np.isin(np.arange(count), self._apart[0])

    def forget(self, series: Ints) -> None:
        self._apart = tuple(one[..., ~np.isin(self._apart[0], series)] for one in self._apart)
        series = series[series < len(self._ring_of)]
        rings = self._ring_of[series]
        rings = rings[rings >= 0]
        self._stamps[:, rings] = 0
        self._free += rings.tolist()
        self._ring_of[series] = -1

    def _assign_rings(self, series: Ints) -> Ints:
        self._ring_of = grown(self._ring_of, int(series.max()) + 1, -1)
        ring = self._ring_of[series]
        if ring.min() >= 0:
            return ring
        new, held = dense(series[ring < 0])[1], self._stamps.shape[1]
        if len(new) > len(self._free):
            self._grow(with_slack(held + len(new) - len(self._free)))
        self._ring_of[new] = self._free[: len(new)]
        del self._free[: len(new)]
        return self._ring_of[series]

    def _grow(self, rings: int) -> None:
        """Unused slots are not copied, so they cost no memory yet."""
        held, used = self._stamps.shape[1], np.flatnonzero(self._stamps.any(axis=1))
        summaries, stamps = np.zeros((BUCKETS, rings, self._width)), np.zeros((BUCKETS, rings), np.uint32)
        for slot in used.tolist():
            summaries[slot, :held], stamps[slot, :held] = self._slots[slot], self._stamps[slot]
        self._slots, self._stamps = summaries, stamps
        self._free += range(held, rings)

    def saved(self) -> SavedRing:
        fields, (series, bucket, apart) = self.summary.fields, self._apart
        return SavedRing(
            self.size,
            SavedSummaries(fields, self._slots),
            self._stamps,
            self._ring_of,
            series,
            bucket,
            SavedSummaries(fields, apart.T),
        )

    def restore(self, saved: SavedRing) -> None:
        self._slots = saved.summaries.with_fields(self.summary.fields)
        self._stamps, self._ring_of = saved.stamps, saved.ring_of
        self._apart = saved.apart_series, saved.apart_bucket, saved.apart.with_fields(self.summary.fields).T
        self._free = np.setdiff1d(np.arange(saved.stamps.shape[1]), saved.ring_of).tolist()
