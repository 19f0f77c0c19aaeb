"""Takes batches of lone predictions and labels, and gives back the pairs that they complete."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from r2monitor.config.schema import Config, ModelSettings
from r2monitor.core.arrays import group_by
from r2monitor.core.batch import Batch, Names, field_columns
from r2monitor.core.timebase import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND
from r2monitor.join.entry import LABEL, MATCHED, NOTHING, PAIR_VALUES, PREDICTION, Counts, Half, Matcher
from r2monitor.join.keys import keys_of
from r2monitor.join.store import JoinStore, Queue
from r2monitor.store.join_schema import SavedJoin, SavedJoinCounts
from r2monitor.store.schema import as_kind

DELAY_BOUNDS = np.array([SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR])
DELAY_BOUNDS = np.append(DELAY_BOUNDS, DAY * np.array([1, 3, 7, 30, 90, 180]))
_TIMERS_AT_ONCE = 64  # so that a mass expiry does not hold up everything else
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(dict[int, list[Half]]).decode  # a row: each id's entry, by its tag


class Join:
    """`now` is the wall time. A replay passes None, and goes by record time alone."""

    def __init__(self, config: Config, db: sqlite3.Connection, saved: SavedJoin | None = None) -> None:
        self.store = JoinStore(db, saved)
        self._matcher = Matcher()
        self._clock: int = NEVER  # record time
        self._ticked: int | None = None
        if saved:
            self._clock, self._matcher.deleted = saved.clock, dict(saved.deleted)
            self._matcher.counts.update((model, as_kind(Counts, counts)) for model, counts in saved.counts)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._settings: Mapping[str | None, ModelSettings] = config.model_settings()
        self._max_size = config.join_max_size
        self._matcher.configure(self._settings)

    def add(self, records: Batch, now: int | None) -> Batch | None:
        """The completed pairs. Each one's `origin` is that of the record that completed it."""
        assert records.id is not None
        keys, tags = keys_of(records.id)
        with self.store.editing(keys) as entries:
            self._apply(records, keys, tags, entries, now)
        self._schedule(self._clock if now is None else now)
        self._count_delays()
        return self._take_pairs()

    def _apply(
        self,
        records: Batch,
        keys: list[int],
        tags: list[int],
        entries: dict[int, bytes | None],
        now: int | None,
    ) -> None:
        clocks = np.maximum(np.maximum.accumulate(records.time), self._clock)
        matcher, self._clock = self._matcher, int(clocks[-1])
        weights = (
            repeat(None) if records.weight is None else pa.array(records.weight, from_pandas=True).to_pylist()
        )
        columns = (records.origin, records.prediction, records.label, records.time, clocks)
        for key, tag, model, weight, fields, origin, prediction, label, time, clock in zip(
            keys,
            tags,
            records.model.to_list(),
            weights,
            _fields_by_row(records),
            *(c.tolist() for c in columns),
            strict=False,
        ):
            # Each entry is encoded again at once, while it is still in the processor's cache.
            before, arrived = entries[key], now or clock
            row = _decode(before) if before else {}
            entry = row[tag] = matcher.alive(row[tag], clock, now or FOREVER) if tag in row else []
            if prediction != prediction:
                matcher.add_label(
                    key, entry, Half(LABEL, model, label, time, arrived, fields, weight), origin
                )
            else:
                own = Half(LABEL, model, label, time, arrived, status=MATCHED) if label == label else None
                new = Half(PREDICTION, model, prediction, time, arrived, fields, weight)
                matcher.add_prediction(key, entry, new, origin, own)
            if (after := _encode(row)) != before:
                entries[key] = after

    def tick(self, now: int, caught_up: bool) -> None:
        """Record time runs on in a silent stream, but not while records may be waiting to be read."""
        if caught_up and self._ticked is not None and self._clock > NEVER:
            self._clock = max(self._clock, min(self._clock + now - self._ticked, now))
        self._ticked = now

    def run_timers(self, now: int | None, final: bool = False) -> tuple[bool, Batch | None]:
        """One step of expiry. Returns whether anything was due, and the pairs that have settled.

        `final` ends all settling.
        """
        wall = FOREVER if now is None else now
        due = [
            (queue, keys) for queue in list(self.store.queues) if (keys := self._pop_due(queue, wall, final))
        ]
        for (model, settling), keys in due:
            self._revisit(
                keys, wall, settled=(model, 2 * FOREVER if final else self._clock) if settling else None
            )
        worked = bool(due) or self._evict(wall)
        pairs = self._take_pairs()
        return worked, pairs and pairs.in_time_order()

    def _pop_due(self, queue: Queue, now: int, final: bool) -> list[int]:
        model, settling = queue
        rules = self._matcher.rules[model]
        duration = rules.settle if settling else rules.wait
        keys: list[int] = []
        for _ in range(_TIMERS_AT_ONCE):
            if queue not in self.store.queues:
                break
            timer = self.store.queues[queue][0]
            if not (final and settling) and (
                timer.since + duration >= self._clock or timer.arrived + duration >= now
            ):
                break
            keys += self.store.pop(queue)
        return keys

    def _evict(self, now: int) -> bool:
        """Expires the oldest timer's records early, if the join is too large."""
        if self.store.size <= self._max_size:
            return False
        queues = {queue: timers[0].arrived for queue, timers in self.store.queues.items() if not queue[1]}
        if queues:
            oldest = min(queues, key=queues.__getitem__)
            self._revisit(self.store.pop(oldest), now, evict_to=queues[oldest])
        return bool(queues)

    def _revisit(
        self,
        keys: list[int],
        now: int,
        settled: tuple[str | None, int] | None = None,
        evict_to: int = NOTHING,
    ) -> None:
        def remaining(entry: list[Half]) -> list[Half]:
            entry = self._matcher.alive(entry, self._clock, now, evict_to)
            if settled:
                self._matcher.release_settled(entry, *settled, now)
            return self._matcher.alive(entry, self._clock, now) if settled else entry

        with self.store.editing(keys) as entries:
            for key in dict.fromkeys(keys):
                if before := entries[key]:
                    row = {tag: left for tag, entry in _decode(before).items() if (left := remaining(entry))}
                    if (after := _encode(row) if row else b"") != before:
                        entries[key] = after

    def _schedule(self, arrived: int) -> None:
        for queue, timers in self._matcher.timers.items():
            rules = self._matcher.rules[queue[0]]
            keys, since = timers[::2], timers[1::2]
            if NEVER in since:  # in a replay, a record without a time waits to the end
                keys, since = (
                    [key for key, time in zip(keys, since, strict=True) if time > NEVER],
                    [t for t in since if t > NEVER],
                )
            self.store.schedule(
                queue, keys, since, arrived, (rules.settle if queue[1] else rules.wait) // 100
            )
        self._matcher.timers.clear()

    def _count_delays(self) -> None:
        for model, delays in self._matcher.delays.items():
            counts, lengths = self._matcher.counts[model], np.maximum(delays, 0)
            added = np.bincount(np.searchsorted(DELAY_BOUNDS, lengths), minlength=len(DELAY_BOUNDS) + 1)
            counts.delay_counts = (added + (counts.delay_counts or 0)).tolist()
            counts.delay_seconds += float((lengths / SECOND).sum())
        self._matcher.delays.clear()

    def _take_pairs(self) -> Batch | None:
        pairs, self._matcher.pairs = self._matcher.pairs, []
        return _as_records(pairs) if pairs else None

    def take_overflow(self) -> int:
        """How many records were turned away because their id has too many."""
        count, self._matcher.overflowed = self._matcher.overflowed, 0
        return count

    def delete(self, model: str, now: int) -> bool:
        if model not in self._matcher.counts:
            return False
        del self._matcher.counts[model]
        self._matcher.deleted[model] = now
        return True

    def drop_idle_counts(self, is_known: Callable[[str], bool]) -> None:
        """Lets a forgotten model's counters go, once nothing of it waits."""
        for model, counts in list(self._matcher.counts.items()):
            if model is not None and not is_known(model) and not any(counts.waiting):
                del self._matcher.counts[model]

    def counts(self) -> dict[str | None, Counts]:
        return deepcopy(dict(self._matcher.counts))

    def saved(self) -> SavedJoin:
        counts = [(model, as_kind(SavedJoinCounts, counts)) for model, counts in self._matcher.counts.items()]
        return SavedJoin(self._clock, list(self._matcher.deleted.items()), counts, *self.store.saved())


def _fields_by_row(records: Batch) -> Iterable[dict[str, str] | None]:
    """Rows with the same values share one dict."""
    if not records.fields:
        return repeat(None)
    columns = [Names.of(column) for column in records.fields.values()]
    group, member = group_by(*(column.codes for column in columns))
    values = [column.take(member).to_list() for column in columns]
    distinct = [
        {name: value for name, value in zip(records.fields, row, strict=True) if value} or None
        for row in zip(*values, strict=True)
    ]
    return map(distinct.__getitem__, group.tolist())


def _as_records(pairs: list[Any]) -> Batch:
    origin, model, time, prediction, label, weight, fields = (
        pairs[n::PAIR_VALUES] for n in range(PAIR_VALUES)
    )
    texts = {
        name: pa.array([own.get(name) if own else None for own in fields], pa.string())
        for name in set(chain.from_iterable(filter(None, fields)))
    }
    return Batch(
        time=np.array(time),
        prediction=np.array(prediction),
        label=np.array(label),
        model=Names.of(pa.array(model, pa.string())),
        origin=np.array(origin),
        weight=None if weight.count(None) == len(weight) else np.array(weight, float),
        **field_columns(texts),
    )
