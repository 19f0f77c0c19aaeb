"""Feeds the alarms, and keeps what has happened to each model."""

import msgspec
import numpy as np

from r2monitor.config.schema import ModelSettings
from r2monitor.config.values import Share
from r2monitor.core.arrays import Bools, Ints, Table, group_max
from r2monitor.core.timebase import HOUR
from r2monitor.engine.models import Models
from r2monitor.engine.series import SeriesIndex
from r2monitor.engine.snapshot import Event, Past, Period, SeriesKey
from r2monitor.stats import moments as m
from r2monitor.stats.alarms import Alarms, Over
from r2monitor.stats.blocks import Blocks
from r2monitor.stats.drift import Drift
from r2monitor.stats.episode import AnyEpisode, BiasEpisode, ErrorEpisode
from r2monitor.stats.parts import NO_PARTS, Parts
from r2monitor.stats.rules import RULES
from r2monitor.store import schema as s

LEAST_SILENCE = 36 * HOUR  # where `expect_labels_every` is not set
_PAST_EPISODES, _PAST_SEGMENT_EPISODES = 20, 50  # for each model


class Watcher:
    def __init__(self, models: Models, series: SeriesIndex) -> None:
        self._models, self._series = models, series
        self.alarms = Alarms()
        self.pasts: dict[int, Past] = {}  # by model
        self.events: list[Event] = []  # for the owner to take
        self._drift: dict[int, Drift] = {}
        # Parts that are ahead of their model's clock. In a block now, they would end episodes early.
        self._strays = NO_PARTS

    def configure(self) -> None:
        """Follows a change in the models' settings."""
        self._rules: Table = np.array([_rules(profile) for profile in self._models.profiles])
        self._series.created += [*np.flatnonzero(self._series.table["active"]).tolist(), *self._series.hidden]
        self.start_new_series()

    def start_new_series(self) -> None:
        if self._series.created:
            series = np.array(self._series.created)
            self._series.created.clear()
            rows = self._series.table[series]
            rules = self._rules[self._models.profile[rows["model"]]]
            rules["model"], rules["segment"] = rows["model"], rows["segment"]
            self.alarms.configure(series, rules, len(self._series))
            for model in rows["model"][~rows["segment"]].tolist():
                self.pasts.setdefault(model, Past())

    def add(self, parts: Parts, clocks: Ints, paused: Bools | None = None, delay: Ints | None = None) -> None:
        """All but `parts` are by model. The clock of a paused model closes its days.

        Parts that are further behind than `delay` enter only their days.
        """
        in_order = parts
        if len(self._strays.series) or (parts.time > parts.reached).any():
            every = Parts.concat([self._strays, parts])
            stray = (every.time > every.reached) & (every.time > clocks[every.model])
            self._strays, in_order = every.where(stray), every.where(~stray)
            in_order = in_order._replace(reached=np.maximum(in_order.reached, in_order.time))
        time = group_max(in_order.reached, in_order.model, len(clocks))
        if delay is not None:
            in_order = in_order.where(in_order.reached - in_order.time <= delay[in_order.model])
        paused = np.zeros(len(clocks), bool) if paused is None else paused
        model = self._series.table["model"][: len(self._series)]
        blocks = self.alarms.add(
            parts, in_order, Over(np.where(paused, np.maximum(time, clocks), time)[model], paused[model])
        )
        self._name_events()
        self._find_drift(blocks.take(np.flatnonzero(~self._series.table["segment"][blocks.series])))

    def resume(self, stopped: int, now: int) -> None:
        """The daemon was down from `stopped`, or from a model's last pair if that came later."""
        table = self._models.table
        heard = np.maximum(np.maximum(table["pair_arrived"], table["first_seen"]), stopped)
        series = self._series.table[: len(self._series)]
        self.alarms.add_downtime(np.maximum(now - heard, 0)[series["model"]] * series["active"])

    def end_silent(self, clock: Ints, patience: Ints) -> None:
        """Both arguments are by series."""
        self.alarms.end_silent(clock, patience)
        self._name_events()

    def forget(self, series: Ints, keep_backtest: bool) -> None:
        rows = self._series.table[series]
        for model in rows["model"][~rows["segment"]].tolist():
            self._drift.pop(model, None)
            del self.pasts[model]
        self._strays = self._strays.where(~np.isin(self._strays.series, series))
        self.alarms.forget(series, keep_backtest)

    def key(self, series: int) -> SeriesKey:
        key = self._series.keys[series]
        assert key
        return SeriesKey(self._models.known[key[0]].name, key[1], key[2])

    def firing(self) -> list[Period]:
        errors = {
            int(self._series.own[model]): one.episode for model, one in self.alarms.errors.watches.items()
        }
        episodes = [*self.alarms.bias.episodes.items(), *errors.items()]
        return [
            Period(self.key(series), msgspec.structs.replace(one), None)
            for series, one in episodes
            if one and series not in self._series.hidden
        ]

    def _name_events(self) -> None:
        for series, event in self.alarms.events:
            if series in self._series.hidden:
                continue
            key = self.key(series)
            self.events.append(Event(key, event))
            if event.ends_episode:
                self._remember(key, event.episode, event.time)
        self.alarms.events.clear()

    def _remember(self, key: SeriesKey, episode: AnyEpisode, end: int) -> None:
        """Segments have a list of their own, so that their many alarms cannot push out the model's."""
        assert isinstance(episode, BiasEpisode | ErrorEpisode)
        past = self.pasts[self._models.numbers[key.model]]
        if key.dimension is None:
            past.episodes = [*past.episodes[1 - _PAST_EPISODES :], (episode, end)]
        else:
            assert key.segment is not None and isinstance(episode, BiasEpisode)
            kept = past.segment_episodes[1 - _PAST_SEGMENT_EPISODES :]
            past.segment_episodes = [*kept, (key.dimension, key.segment, episode, end)]

    def _find_drift(self, blocks: Blocks) -> None:
        squares = (
            blocks.moments[m.RESIDUAL_SQUARES] / blocks.moments[m.WEIGHT]
            + blocks.moments[m.RESIDUAL_MEAN] ** 2
        )
        columns = self._series.table["model"][blocks.series], blocks.start, blocks.end, squares
        for model, start, end, square in zip(*(column.tolist() for column in columns), strict=True):
            past = self.pasts[model]
            if model not in self._drift:
                self._drift[model] = Drift(past.drift_inputs, past.drift_starts)
            for event in self._drift[model].update(start, end, square):
                past.drift_events, past.last_drift = past.drift_events + 1, event
                self.events.append(Event(SeriesKey(self._models.known[model].name), event))

    def saved(self) -> s.SavedWatcher:
        strays = s.SavedParts(*self._strays[:4], s.SavedSummaries(m.FIELDS, self._strays.moments.T))
        pasts = [(model, s.as_kind(s.SavedPast, past)) for model, past in self.pasts.items()]
        return s.SavedWatcher(self.alarms.saved(), pasts, strays)

    def restore(self, saved: s.SavedWatcher) -> None:
        self.alarms.restore(saved.alarms)
        self.pasts = {model: s.as_kind(Past, past) for model, past in saved.pasts}
        if one := saved.strays:
            self._strays = Parts(
                one.series, one.model, one.time, one.reached, one.moments.with_fields(m.FIELDS).T
            )


def _rules(settings: ModelSettings) -> Table:
    bias, rules = settings.bias, RULES.copy()
    # In whole intervals, so that a gap is judged alike however the pairs were batched.
    silence = -(-min(settings.expect_labels_every or LEAST_SILENCE, settings.memory) // bias.block_interval)
    values = {
        "tolerance_share" if isinstance(bias.tolerance, Share) else "tolerance": bias.tolerance,
        "block_pairs": bias.block_pairs,
        "interval": bias.block_interval,
        "sustain": bias.sustain,
        "silence": silence * bias.block_interval,
        "learns_silence": settings.expect_labels_every is None,
        "quantile": settings.quantile,
        "min_r2": settings.min_r2,
        "max_mae": settings.max_mae,
        "max_wape": settings.max_wape,
    }
    for name, value in values.items():
        if value is not None:
            rules[name] = value
    return rules
