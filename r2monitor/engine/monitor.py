"""Takes pairs and the passing of time, and keeps the models that they belong to."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from r2monitor.config.schema import Config
from r2monitor.config.values import Window
from r2monitor.core.arrays import Bools, Floats, Ints
from r2monitor.core.batch import Batch, Names, Summaries
from r2monitor.core.timebase import SECOND
from r2monitor.engine.comparisons import Comparisons
from r2monitor.engine.inputs.inputs import Inputs
from r2monitor.engine.models import Models
from r2monitor.engine.observe import Observer
from r2monitor.engine.pending import Pending
from r2monitor.engine.scorer import Scorer
from r2monitor.engine.slots import earliest_end
from r2monitor.engine.snapshot import Event, SeriesKey, Timeline
from r2monitor.stats import moments as m
from r2monitor.stats.parts import NO_PARTS
from r2monitor.store.schema import SavedMonitor

_IDLE_STEP = 5 * SECOND  # between looks at what silence has brought about


class Monitor:
    """The part of the engine that scores pairs. Results do not depend on how they are cut into batches."""

    def __init__(self, config: Config, now: int, saved: SavedMonitor | None = None) -> None:
        self._models = Models(config)
        self._scorer = scorer = Scorer(self._models)
        self._inputs = Inputs(self._models, saved.inputs if saved else None)
        self._comparisons = Comparisons(self._models, saved.comparisons if saved else None)
        self._pending, self._predictions, self._rivals = Pending(), Pending(), Pending()
        self._started = now  # a restart is no pause in the stream
        self._looked = 0
        if saved:
            self._models.restore(saved.models)
            scorer.clocks.restore(saved.clocks)
            scorer.series.restore(saved.series)
            scorer.windows.restore(saved.windows)
            scorer.watcher.restore(saved.watcher)
        self.configure(config, now)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending or self._predictions or self._rivals)

    def configure(self, config: Config, now: int) -> None:
        """Applies a config, and keeps all state that still holds under it."""
        self.flush()
        models = self._models
        models.configure(config)
        self._scorer.configure(now)
        self._inputs.configure()
        self._comparisons.configure()
        # Scores under another transform are in other units.
        stale = [m.name for n, m in models.known.items() if m.transform != models.transform_of(n)]
        for name in stale:
            self.delete(name)
        for name in (*stale, *config.models):
            self._number(name, now)

    def resume(self, stopped: int, now: int) -> None:
        """Call it once after a start: the time that the daemon was down is no silence of a stream's."""
        self.flush()
        self._scorer.watcher.resume(stopped, now)
        self._inputs.resume(stopped, now)

    def start_replay(self, whole: Window, foreseen: Mapping[str, int]) -> None:
        """Adds a window over all of a history. Clocks will not tick, and forgotten segments keep scores.

        `foreseen` promises that these models' windows end no earlier than these times, so that they may
        skip what would have left them by then.
        """
        self._models.whole, self._scorer.foreseen = whole, foreseen

    def admit(self, name: str, now: int) -> bool:
        """Notes that a record names this model. False if there is no room for another."""
        while not self._models.has_room_for(name):
            if not (junk := self._models.idlest_junk(self._scorer.clocks.spans(), now)):
                return False
            self._models.evicted += self.delete(junk)
        self._models.note_record(self._number(name, now), now)
        return True

    def delete(self, name: str) -> bool:
        if not self._clear(name, keep_counters=False):
            return False
        self._models.remove(self._models.numbers[name])
        return True

    def reset(self, name: str) -> bool:
        """Starts a model's windows and alarms afresh. Its counters go on."""
        if not self._clear(name, keep_counters=True):
            return False
        self._start(self._models.numbers[name])
        return True

    def _start(self, number: int) -> None:
        self._scorer.add_model(number)
        self._inputs.add_model(number)

    def _clear(self, name: str, keep_counters: bool) -> bool:
        if (number := self._models.numbers.get(name)) is not None:
            self.flush()
            self._scorer.remove_model(number)
            self._inputs.remove_model(number, keep_counters)
            self._comparisons.forget_model(number)
        return number is not None

    def add_predictions(self, records: Batch, now: int) -> None:
        """Takes each prediction once, when it is first seen, and so before its pair."""
        self._flush_if_due(now)
        model = self._numbers(records.model, now)
        self._inputs.count(model, None, now)
        self._predictions.add(records, model, now)

    def add_rivals(self, pairs: Batch, now: int) -> None:
        """Takes pairs that have their baseline's prediction as `rival`, after `add` has had both."""
        self._rivals.add(pairs, self._numbers(pairs.model, now), now)

    def add(self, pairs: Batch, now: int) -> Bools:
        """Takes complete, transformed pairs in order of arrival. Returns which of them were late."""
        self._flush_if_due(now)
        model, late = self._count(pairs.model, pairs.time, None, now)
        self._pending.add(pairs, model, now)
        self._flush_if_due(now)
        return late

    def add_summaries(self, summaries: Summaries, now: int) -> Bools:
        """Like `add`, for moments made elsewhere. They cannot feed count windows."""
        self.flush()
        whole_model = summaries.dimension.where([not value for value in summaries.dimension.values])
        model, late = self._count(
            summaries.model, summaries.time, summaries.moments[m.PAIRS] * whole_model, now
        )
        self._inputs.count(model, summaries.moments[m.PAIRS] * whole_model, now)
        self._scorer.add_summaries(summaries, model, self._wall(now))
        self._end_silent(now)
        return late

    def _count(self, names: Names, time: Ints, sizes: Floats | None, now: int) -> tuple[Ints, Bools]:
        """Each row's model, and whether it is late."""
        model = self._numbers(names, now)
        late = time < self._models.by_row(self._scorer.late_before(), model)
        self._models.count(model, time, sizes, late, now)
        return model, late

    def _numbers(self, names: Names, now: int) -> Ints:
        numbers = np.zeros(len(names.values), np.int64)
        for code in names.used():
            numbers[code] = self._number(str(names.values[code]), now)
        return numbers.take(names.codes)

    def _flush_if_due(self, now: int) -> None:
        waiting = (one for one in (self._pending, self._predictions, self._rivals) if one)
        if not all(one.may_wait(now, len(self._scorer.series)) for one in waiting):
            self.flush()

    def flush(self) -> None:
        """Scores what was waiting for a larger batch."""
        if self._predictions:
            self._inputs.add_predictions(*self._predictions.take(), self._wall(self._predictions.latest))
        if self._pending:
            pairs, model = self._pending.take()
            self._scorer.add_pairs(pairs, model, self._wall(self._pending.latest))
            self._inputs.add_pairs(pairs, model, earliest_end(self._scorer.clocks))
            self._end_silent(self._pending.latest)
        if self._rivals:
            self._comparisons.add(*self._rivals.take(), earliest_end(self._scorer.clocks))

    def advance(self, now: int) -> None:
        """Does what the passing of wall time alone calls for."""
        self._flush_if_due(now)
        if self._pending or not self._models.known:
            return
        models, scorer = self._models, self._scorer
        if not models.pause(self._started, now).any() and 0 <= now - self._looked < _IDLE_STEP:
            return
        self._looked, clocks = now, scorer.clocks.at(now)
        scorer.watcher.add(NO_PARTS, clocks, models.table["paused"])
        self._end_silent(now)
        scorer.forget_segments(np.arange(len(clocks)), clocks)
        for name in models.abandoned(now):
            self.delete(name)
        if scorer.windows.has_expired(now):
            scorer.configure(now)

    def finish(self, now: int) -> None:
        """Judges the blocks and days that are full, since no more pairs will come."""
        self.flush()
        self._models.pause(None, now)
        self._scorer.watcher.add(
            NO_PARTS, self._scorer.clocks.at(self._wall(now)), self._models.table["paused"]
        )

    def take_events(self) -> list[Event]:
        watcher, inputs = self._scorer.watcher, self._inputs
        events, watcher.events, inputs.events = inputs.events + watcher.events, [], []
        return events

    def has_model(self, name: str) -> bool:
        return name in self._models.numbers

    def _number(self, name: str, now: int) -> int:
        if name not in self._models.numbers:
            self._start(self._models.add(name, now))
        return self._models.numbers[name]

    def _wall(self, now: int) -> int | None:
        return None if self._models.whole else now

    def _end_silent(self, now: int) -> None:
        clocks, model = self._scorer.clocks, self._scorer.series.table["model"]
        self._scorer.watcher.end_silent(clocks.at(self._wall(now))[model], clocks.patience()[model])

    def observe(self, now: int) -> Observer:
        parts = self._models, self._scorer, self._inputs, self._comparisons
        return Observer(*parts, self._wall(now), partial(self.timelines, now=now))

    def timelines(self, key: SeriesKey, now: int) -> list[Timeline]:
        """Of its time windows. A replay has only the one over all of its history."""
        scorer, number = self._scorer, self._models.numbers.get(key.model)
        if number is None or scorer.clocks.is_unset(number):
            return []
        if (series := scorer.series.find((number, key.dimension, key.segment))) is None:
            return []
        clock = int(scorer.clocks.at(self._wall(now))[number])
        windows = (self._models.whole,) if self._models.whole else self._models.settings(number).windows
        return [scorer.windows.timeline(window, series, clock) for window in windows if window.kind == "time"]

    def saved(self) -> SavedMonitor:
        self.flush()
        scorer = self._scorer
        return SavedMonitor(
            self._models.saved(),
            scorer.clocks.saved(),
            scorer.series.saved(),
            scorer.windows.saved(),
            scorer.watcher.saved(),
            self._inputs.saved(),
            self._comparisons.saved(),
        )
