"""Takes records and the passing of time, and gives snapshots. Every way of running goes through this."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from r2monitor.config.schema import Config
from r2monitor.config.values import Window
from r2monitor.core.arrays import Ints
from r2monitor.core.batch import Batch, Summaries
from r2monitor.core.timebase import NEVER
from r2monitor.decode.decoder import needs_join
from r2monitor.decode.transform import transformed
from r2monitor.engine.inputs.inputs import with_codes
from r2monitor.engine.intake import Intake, transformed_pairs
from r2monitor.engine.monitor import Monitor
from r2monitor.engine.repeats.repeats import Repeats
from r2monitor.engine.snapshot import ModelView, Snapshot
from r2monitor.engine.tally import Tally
from r2monitor.join.accounts import Counts
from r2monitor.join.join import Join
from r2monitor.join.match import MAX_PREDICTIONS, Fate
from r2monitor.store.checkpoint import Checkpoint, Unsaved
from r2monitor.store.schema import SavedEngine


class Added(NamedTuple):
    """What became of some records, which are given by their `origin`."""

    late: Ints  # those whose pair was late
    joining: Ints = np.zeros(0, np.int64)  # those that went to the join
    fates: NDArray[np.int8] = np.zeros(0, np.int8)  # of each of those


class Engine:
    """Records come from `intake`, pass through the join if they must, and are scored by the monitor.

    `now` is always the wall time. `snapshot` and `timelines` only read: call `flush` first for them to
    show the last half second's pairs.
    """

    def __init__(
        self, config: Config, now: int, checkpoint: Checkpoint, saved: SavedEngine | None = None
    ) -> None:
        self.tally = Tally(saved.tally if saved else None)
        self._monitor = monitor = Monitor(config, now, saved.monitor if saved else None)
        self._join = Join(config, checkpoint, saved.join if saved else None)
        self.repeats = Repeats(checkpoint.db)
        self.unsaved: list[Unsaved] = [self._join, self.repeats.store]  # a checkpoint writes these too
        self._replay_start: int | None = None
        self.interrupt, self.forget_matched = self._join.clocks.interrupt, self._join.keeper.forget_matched
        self.write_files, self.close = self._join.write_files, self._join.store.close
        self.on_pairs: Callable[[Batch], None] = lambda pairs: None  # sees every pair that is scored
        self.flush, self.timelines, self.take_events = monitor.flush, monitor.timelines, monitor.take_events
        self.reset, self.resume = monitor.reset, monitor.resume
        self.configure(config, now)

    def configure(self, config: Config, now: int) -> None:
        """Keeps all state that still holds under the new config."""
        self._settings = config.model_settings()
        self._inputs = sorted({path for one in self._settings.values() for path in one.inputs})
        self.intake = Intake(config, self.tally, self._monitor.admit, self.repeats)
        self._monitor.configure(config, now)
        self._join.configure(config)

    def start_replay(
        self, config: Config, now: int, start: int, whole: Window, foreseen: Mapping[str, int]
    ) -> None:
        """From here on it goes by the records' time alone, and pairs without one fall at `start`."""
        self._replay_start = start
        self._monitor.start_replay(whole, foreseen)
        self.configure(config, now)

    @property
    def needs_flush(self) -> bool:
        return self._monitor.has_pending

    @property
    def needs_saving(self) -> bool:
        """Whether a checkpoint is needed now, to free memory or the disk."""
        return self._join.needs_saving or self.repeats.store.needs_saving

    def add(self, records: Batch | Summaries, now: int) -> Added:
        if not len(records):
            return Added(records.origin)
        if isinstance(records, Summaries):
            return Added(records.origin[self._monitor.add_summaries(records, now)])
        records, joining = with_codes(records, self._inputs), needs_join(records, self._settings)
        if not joining.any():
            self._add_predictions(records, now)
            return Added(self._add_pairs(self._join.identified(records), now))
        # Rows stand in for origins meanwhile, to put joined and complete pairs back in order of arrival.
        numbered = records.without_inputs().with_columns(origin=np.arange(len(records)))
        pairs, is_new = self._join.identified(numbered.where(~joining)), ~np.isnan(records.prediction)
        # A prediction without an id is only watched.
        joining &= False if records.id is None else records.id.is_valid().to_numpy(False)
        joined, fates = self._join.add(numbered.where(joining), self._join_time(now))
        refused, limit = int((fates == Fate.refused).sum()), f"an id may have {MAX_PREDICTIONS} predictions."
        self.tally.reject_joined("too_many_for_id", refused, limit, now)
        is_new[joining] &= fates <= Fate.matched
        self._add_predictions(records.where(is_new), now)
        if joined and len(pairs):
            pairs = Batch.concat([pairs, joined])
            pairs = pairs.take(np.argsort(pairs.origin, kind="stable"))
        elif joined:
            pairs = joined
        self._add_settled(now)
        return Added(records.origin[self._add_pairs(pairs, now)], records.origin[joining], fates)

    def advance(self, now: int, caught_up: bool = False, paused: bool = False) -> bool:
        """Does one step of what the passing of time calls for. Returns whether there is more to do at once.

        Until the sources are `caught_up`, a label may be waiting to be read, so nothing expires. Call
        `interrupt` while one is down. While input is `paused`, everything stands still.
        """
        self._join.clocks.tick(now, caught_up and not paused)
        more = not paused and self._join.keeper.sweep(self._join_time(now))
        self._join.keeper.keep_within_limits()
        self._add_settled(now)
        if self._replay_start is None and not paused:
            self._monitor.advance(now)
            self._join.close_unused(self._monitor.has_model)
        return more

    def finish(self, now: int) -> None:
        """No more records will come: releases the pairs that are settling, and judges the last evidence."""
        while self._join.keeper.sweep(self._join_time(now), final=True):
            self._join.keeper.keep_within_limits()
            self._add_settled(now)
        self._monitor.finish(now)

    def delete(self, model: str) -> bool:
        return self._monitor.delete(model) | self._join.delete(model)

    def snapshot(self, now: int, segment_intervals: bool = False) -> Snapshot:
        scored, counts = self._monitor.observe(now).snapshot(segment_intervals), self._join_counts()
        return replace(
            scored,
            models=_with_join(scored.models, counts),
            join=counts,
            join_bytes=self._join.store.size,
            join_forgotten=self._join.keeper.forgotten,
            join_damaged=self._join.keeper.damaged,
        )

    def models(self, now: int) -> list[ModelView]:
        """The part of a snapshot that findings need, which costs far less."""
        return _with_join(self._monitor.observe(now).models(), self._join.counts())

    def _join_counts(self) -> dict[str | None, Counts]:
        """A forgotten model's go out of sight once nothing of it waits."""
        return {
            name: counts
            for name, counts in self._join.counts().items()
            if name is None or self._monitor.has_model(name) or any(counts.waiting)
        }

    def saved(self) -> SavedEngine:
        """Call `write_files` first."""
        return SavedEngine(self._monitor.saved(), self._join.saved(), self.tally.saved())

    def _add_settled(self, now: int) -> None:
        if pairs := self._join.take_settled():
            self._add_pairs(pairs, now)

    def _join_time(self, now: int) -> int | None:
        return now if self._replay_start is None else None

    def _add_predictions(self, records: Batch, now: int) -> None:
        if len(records):
            self._monitor.add_predictions(self._timed(transformed(records, self._settings)), now)

    def _add_pairs(self, pairs: Batch, now: int) -> Ints:
        pairs = self._timed(transformed_pairs(pairs.without_inputs(), self._settings, self.tally, now))
        if not len(pairs):
            return pairs.origin
        self.on_pairs(pairs)
        late = self._monitor.add(pairs, now)
        if self._join.compares:
            on_one_row = pairs.where(~np.isnan(pairs.columns["rival"])) if "rival" in pairs.columns else None
            for met in filter(None, (on_one_row, self._join.meet_rivals(pairs, self._join_time(now)))):
                self._monitor.add_rivals(met, now)
        return pairs.origin[late]

    def _timed(self, records: Batch) -> Batch:
        if self._replay_start is not None and records.time.min(initial=0) == NEVER:
            return records.with_columns(time=np.maximum(records.time, self._replay_start))
        return records


def _with_join(models: list[ModelView], counts: dict[str | None, Counts]) -> list[ModelView]:
    return [
        replace(one, join=counts[one.name], loose_labels=counts.get(None)) if one.name in counts else one
        for one in models
    ]
