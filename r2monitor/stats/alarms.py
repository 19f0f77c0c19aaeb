"""Cuts each series' pairs into blocks and days, and gives those to the alarms as they close."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table, blank_row, dense, group_by, grown, run_starts
from r2monitor.core.timebase import DAY, FOREVER, NEVER
from r2monitor.stats import moments as m
from r2monitor.stats.bias.alarms import BiasAlarms, BiasStatus
from r2monitor.stats.bias.day_evidence import FROM_MOMENTS, WEIGHT, ResidualSummary
from r2monitor.stats.blocks import OPEN_BLOCK, Blocks, Gaps, gather
from r2monitor.stats.cadence import RECENT_DAYS, episode_silence, learned_silence
from r2monitor.stats.episode import AlarmEvent
from r2monitor.stats.errors.alarms import ErrorAlarms
from r2monitor.stats.errors.evidence import LIMITS
from r2monitor.stats.parts import Parts
from r2monitor.stats.periods import KEPT_DAYS, PeriodLog, Periods
from r2monitor.stats.rules import RULES
from r2monitor.stats.spans import quantile
from r2monitor.stats.units import Units
from r2monitor.store import schema as s

_DAYS_AT_ONCE = 200_000  # of all series together; bounds the memory
_LIMITS = ("tolerance", "tolerance_share", *LIMITS)

_PROGRESS = blank_row(
    judged=NEVER,  # the days up to this time have been judged
    due=FOREVER,  # when the oldest day that has not been judged ends
    revised=False,  # whether a day that was judged has had more pairs since, or has other limits
    limits=np.full(len(_LIMITS), np.nan),
    unweighed=False,  # whether pairs have come since the last pause
    usual_weight=0.0,  # of a day
    downtime=0,  # the daemon's own, since the series' last pair
)


class Over(NamedTuple):
    """By series: how far its model's time has come."""

    time: Ints
    paused: Bools  # the pairs have stopped for now, so what is as full as usual need not wait for its end


class Alarms:
    def __init__(self) -> None:
        self.rules: Table = np.zeros(0, RULES.dtype)
        self._opened, self._progress = np.zeros(0, OPEN_BLOCK.dtype), np.zeros(0, _PROGRESS.dtype)
        self._sustain = np.zeros(0, np.int64)  # under which each series' evidence was gathered
        self.days = PeriodLog(ResidualSummary(), DAY, KEPT_DAYS)
        self.bias, self.errors = BiasAlarms(), ErrorAlarms()
        self._own = np.zeros(0, np.int64)  # each model's series
        self.events: list[tuple[int, AlarmEvent]] = []  # with their series, for the owner to take

    def configure(self, series: Ints, rules: Table, size: int) -> None:
        """Sets the rules of new or known series, of which there are now `size` in all."""
        whole = ~rules["segment"]
        self.rules, self._sustain = grown(self.rules, size, RULES), grown(self._sustain, size)
        self._opened, self._progress = (
            grown(self._opened, size, OPEN_BLOCK),
            grown(self._progress, size, _PROGRESS),
        )
        self.days.make_room(size)
        self.bias.make_room(size)
        self.bias.restart_sustain(
            series[(self._sustain[series] != rules["sustain"]) & (self._sustain[series] > 0)]
        )
        self.rules[series], self._sustain[series] = rules, rules["sustain"]
        limits = np.column_stack([rules[name] for name in _LIMITS])
        changed = ~np.isclose(limits, self._progress["limits"][series], 0, 0, equal_nan=True).all(axis=1)
        self._progress["revised"][series[changed & (self.days.used[series] > 0)]] = True
        self._progress["limits"][series] = limits
        self._own = grown(self._own, int(rules["model"].max(initial=-1)) + 1)
        self._own[rules["model"][whole]] = series[whole]
        self.errors.add_models(rules["model"][whole].tolist())

    def add(self, parts: Parts, in_order: Parts, over: Over) -> Blocks:
        """Takes parts into their days, and judges the blocks and days that are over. Returns those blocks.

        Blocks take the parts `in_order`: the same ones less any backfill, and strays only once they are due.
        """
        size = len(over.time)
        closing = np.where(over.paused, FOREVER, over.time)
        blocks, gaps = gather(
            self._opened[:size],
            self.rules[:size],
            in_order.series,
            in_order.reached,
            in_order.moments,
            closing,
        )

        progress, old = self._progress[:size], parts.time <= self._progress["judged"][parts.series]
        progress["revised"][parts.series[old]] = progress["unweighed"][parts.series] = True
        np.minimum.at(progress["due"], parts.series[~old], (parts.time[~old] // DAY + 1) * DAY)
        whole = (progress["due"] <= over.time) | (over.paused & progress["revised"])
        paused = np.flatnonzero(over.paused & progress["unweighed"] & (self.days.used[:size] > 0))
        whole[paused] |= self.days.newest_summaries(paused)[WEIGHT] >= progress["usual_weight"][paused]
        progress["unweighed"][paused], whole[gaps.series] = False, True

        owners = dense(np.concatenate([parts.series, blocks.series, np.flatnonzero(whole)]))[1]
        pieces = np.cumsum(self.days.used[owners] + 1) // _DAYS_AT_ONCE
        for some in np.split(owners, np.flatnonzero(run_starts(pieces))[1:]) if len(owners) else ():

            def among(series: Ints, low: int = some[0], high: int = some[-1]) -> Bools:
                return (series >= low) & (series <= high)

            own_gaps = Gaps._make(column[among(gaps.series)] for column in gaps)
            self._judge(
                some,
                whole,
                parts.where(among(parts.series)),
                blocks.take(among(blocks.series).nonzero()[0]),
                own_gaps,
                over,
            )
        progress["downtime"][parts.series] = 0
        return blocks

    def _judge(
        self, owners: Ints, whole: Bools, parts: Parts, blocks: Blocks, gaps: Gaps, over: Over
    ) -> None:
        watched, watched_blocks = (
            m.as_coverage(one.moments, self.rules["quantile"][one.series]) for one in (parts, blocks)
        )
        days = self.days.add(owners, whole[owners], parts.series, parts.time, watched[FROM_MOMENTS])
        due = self._due(days, whole, over)
        silences, rules = self._silences(days, gaps), self.rules
        was_paging = {series for series, episode in self.bias.episodes.items() if episode.pages}
        events = [
            event
            for units in Units(blocks._replace(moments=watched_blocks), days, due, silences).pieces()
            for event in self.bias.judge(units, rules)
        ]
        self.events += events

        # The R² alarm is for whole models, and numbers its rows by model.
        def models_rows(series: Ints) -> Ints:
            rows = np.flatnonzero(~rules["segment"][series])
            return rows[np.argsort(rules["model"][series[rows]], kind="stable")]

        if not len(own := owners[models_rows(owners)]):
            return
        model, parts, blocks = (
            rules["model"],
            parts.take(models_rows(parts.series)),
            blocks.take(models_rows(blocks.series)),
        )
        model_days = self.errors.days.add(
            model[own], whole[own], model[parts.series], parts.time, parts.moments[: m.WEIGHT_SQUARES]
        )
        is_due = np.zeros(len(days.series), bool)
        is_due[due] = True
        silences = Gaps._make(column[models_rows(silences.series)] for column in silences)
        changes: dict[int, list[tuple[int, bool]]] = {}
        for series, event in events:
            changes.setdefault(series, []).append((event.time, event.what == "paged"))

        def bias_pages(number: int, time: int) -> bool:
            series = int(self._own[number])
            past = bisect_right(changes.get(series, []), time, key=lambda change: change[0])
            return changes[series][past - 1][1] if past else series in was_paging

        every = Units(
            blocks._replace(series=model[blocks.series]),
            model_days,
            np.flatnonzero(is_due[models_rows(days.series)]),
            silences._replace(series=model[silences.series]),
        )
        for units in every.pieces():
            judged = self.errors.judge(units, rules[self._own], bias_pages)
            self.events += [(int(self._own[number]), event) for number, event in judged]

    def _due(self, days: Periods, whole: Bools, over: Over) -> Ints:
        """The rows of the days to judge now. Notes them as judged."""
        progress, series, end = self._progress, days.series, (days.last // DAY + 1) * DAY
        judged, paused, weight = progress["judged"][series], over.paused[series], days.summaries[WEIGHT]
        newest = np.roll(run_starts(series), -1)
        closed = (end <= over.time[series]) | (
            paused & (days.last <= over.time[series]) & (weight >= progress["usual_weight"][series])
        )
        due = closed & (days.last > judged) & whole[series]
        # After a backfill, the latest day is judged again on what is now known of those before it.
        settled = due | (days.last <= judged)
        due |= (
            paused & progress["revised"][series] & settled & (newest | ~np.roll(settled, -1)) & whole[series]
        )
        rows = np.flatnonzero(due)
        latest = rows[np.roll(run_starts(series[rows]), -1)]
        progress["judged"][series[latest]], progress["revised"][series[latest]] = days.last[latest], False
        progress["usual_weight"][series[latest]] = quantile(days.back_from(latest, 8, weight, np.nan), 0.5)
        waiting = whole[series] & ~settled
        progress["due"][series[whole[series]]] = FOREVER
        np.minimum.at(progress["due"], series[waiting], end[waiting])
        return rows

    def _silences(self, days: Periods, gaps: Gaps) -> Gaps:
        """The gaps that are long enough to end an episode, cut off where they do."""
        if not len(gaps.series):
            return gaps
        group = group_by(
            np.append(days.series, gaps.series), np.append(days.last // DAY, (gaps.start - 1) // DAY)
        )[0]
        day_before = np.maximum(
            group[: len(days.series)].searchsorted(group[len(days.series) :], "right") - 1, 0
        )
        learned = episode_silence(days.back_from(day_before, RECENT_DAYS, days.last, NEVER))
        downtime = self.downtime(gaps.series) * run_starts(gaps.series)
        end = gaps.start + downtime + self._silence(gaps.series, learned)
        return Gaps._make(column[end < gaps.end] for column in (gaps.series, gaps.start, end))

    def _silence(self, series: Ints, learned: Ints) -> Ints:
        silence: Ints = np.maximum(
            self.rules["silence"][series], learned * self.rules["learns_silence"][series]
        )
        return silence

    def silence(self, series: Ints) -> Ints:
        """How long each series may go without a pair, in the data's time."""
        return self._silence(series, learned_silence(self.days.recent(series, RECENT_DAYS)))

    def add_downtime(self, downtime: Ints) -> None:
        """By series, how long nobody listened for its pairs. That is no silence of the stream's."""
        self._progress["downtime"][: len(downtime)] += downtime

    def downtime(self, series: Ints) -> Ints:
        return self._progress["downtime"][series]

    def end_silent(self, clock: Ints, patience: Ints) -> None:
        """Ends the episodes of series whose pairs have stopped. Both arguments are by series."""
        models = [model for model, watch in self.errors.watches.items() if watch.episode]
        firing = np.union1d(np.fromiter(self.bias.episodes, np.int64), self._own[models])
        learned = np.maximum(episode_silence(self.days.recent(firing, RECENT_DAYS)), patience[firing])
        last = self._opened["end"][firing]
        end = last + self.downtime(firing) + self._silence(firing, learned)
        over = end <= clock[firing]
        for series, last_pair, time in zip(*(one[over].tolist() for one in (firing, last, end)), strict=True):
            ended = self.bias.end_by_silence(series, last_pair, time)
            if not self.rules["segment"][series]:
                ended += self.errors.end_by_silence(int(self.rules["model"][series]), last_pair, time)
            self.events += [(series, event) for event in ended]

    def live(self, series: Ints, clock: Ints, patience: Ints) -> Bools:
        allowed = np.maximum(self.silence(series), patience * self.rules["learns_silence"][series])
        live: Bools = np.maximum(self._opened["end"][series], self.days.newest(series)) + allowed > clock
        return live

    def bias_status(self, series: Ints, live: Bools) -> BiasStatus:
        return self.bias.status(series, self.rules[series], live)

    def rewind(self, series: Ints, time: int) -> None:
        """These series are all of one model, whose time has gone back to this."""
        for table, name in ((self._opened, "end"), (self._opened, "start"), (self._progress, "judged")):
            table[name][series] = np.minimum(table[name][series], time - 1)
        self.bias.rewind(series, time)
        self.errors.rewind(int(self.rules["model"][series[0]]), time)

    def forget(self, series: Ints, keep_backtest: bool) -> None:
        self._opened[series], self._progress[series] = OPEN_BLOCK, _PROGRESS
        self.days.forget(series)
        self.bias.forget(series, keep_backtest)
        self.errors.forget(self.rules["model"][series[~self.rules["segment"][series]]])

    def saved(self) -> s.SavedAlarms:
        return s.SavedAlarms(
            s.from_table(
                s.SavedBlocks, self._opened, moments=s.SavedSummaries(m.FIELDS, self._opened["moments"])
            ),
            self._sustain,
            self.bias.saved(),
            s.from_table(s.SavedProgress, self._progress),
            self.days.saved(),
            self.errors.saved(),
        )

    def restore(self, saved: s.SavedAlarms) -> None:
        self._opened, self._sustain = s.as_table(saved.opened, OPEN_BLOCK), saved.sustain
        self._opened["moments"] = saved.opened.moments.with_fields(m.FIELDS)
        self.bias.restore(saved.bias)
        if saved.progress and saved.days and saved.errors:
            self._progress = s.as_table(saved.progress, _PROGRESS)
            self.days.restore(saved.days)
            self.errors.restore(saved.errors)
