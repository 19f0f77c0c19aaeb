"""Says when an input looks broken: when blocks in a row lie far outside the extremes of its past blocks.

Real inputs drift with the seasons, so a distance from a reference would always be in alarm. Extremes follow a
slow drift, and not a sudden break.
"""

from operator import le
from typing import NamedTuple

import numpy as np

from r2monitor.core.timebase import DAY, HOUR
from r2monitor.stats.episode import AlarmEvent
from r2monitor.stats.inputs.bins import BINS, FIRST_CATEGORY, Codes, numbers_of
from r2monitor.stats.inputs.blocks import (
    LEVELS,
    LOWER_QUARTILE,
    MISSING_SHARE,
    NEW_SHARE,
    SIZE,
    TOP_SHARE,
    UPPER_QUARTILE,
    Measured,
)
from r2monitor.store.input_schema import Extremes, InputEpisode, SavedInput, Suspicion

READY_BLOCKS = 20
# The usual is the last two generations of blocks. A generation has at least so many, over at least so long.
_GENERATION_BLOCKS, _GENERATION_TIME = 200, 35 * DAY
_SHARE_MARGINS = {MISSING_SHARE: 0.1, TOP_SHARE: 0.15, NEW_SHARE: 0.2}
_RANGE_MARGIN, _SPREAD_MARGIN = 0.5, 0.25
_BECOMES_USUAL = {1: 7 * DAY, 2: 60 * DAY}  # by severity
_FEWEST_TO_BECOME_USUAL = 5  # blocks
_CLEAR_FACTOR = 1.3
_FIRST_WEEK, _MOSTLY = 8 * DAY, 0.9
_PAST_EPISODES = 10
_TYPICAL_BLOCKS = 50
_REASONS = {MISSING_SHARE: "missing", TOP_SHARE: "stuck", NEW_SHARE: "new"}


class Block(NamedTuple):
    """One block of a model's predictions."""

    first: int  # times
    last: int
    backfill: bool  # it tells what was usual once, and nothing of the present
    interval: int  # the model's block interval
    shifts: list[float]  # of the predictions' mean and spread from the usual
    limits: list[tuple[float, float]]  # for each: the least shift that matters, and the blocks' usual scatter


def is_other_size(seen: float, usual: float) -> bool:
    """Whether a factor is a good way to tell them apart."""
    return seen * usual > 0 and not 1 / _CLEAR_FACTOR < seen / usual < _CLEAR_FACTOR


def usual_blocks(watch: SavedInput) -> int:
    return sum(one.blocks for one in watch.generations)


class Judge:
    """Takes one watch through its blocks."""

    def __init__(self, watch: SavedInput, events: list[AlarmEvent], may_page: bool) -> None:
        self._watch, self._events, self._may_page = watch, events, may_page

    def step(self, own: Measured, codes: Codes, block: Block) -> bool:
        """Returns whether the block joins the usual."""
        watch, (measures, new_bins) = self._watch, self._measures(own, codes)
        if block.backfill and watch.suspicion:
            return False
        now, tested = watch.generations[-1], not block.backfill and usual_blocks(watch) >= READY_BLOCKS
        familiar = all(map(le, now.low, measures)) and all(map(le, measures, now.high))
        if not (familiar and len(measures) <= len(now.low)):
            if tested and (odd := self._odd_measure(measures, block)) is not None:
                self._suspect(odd, measures, new_bins, own.top, block)
                return False
            _widen(now, measures, measures)
        if watch.suspicion and not self._calm_down(watch.suspicion, block):
            return False
        self._learn(measures, new_bins, block)
        return True

    def _measures(self, own: Measured, codes: Codes) -> tuple[list[float], list[int]]:
        """With the categories that are new, commonest first."""
        watch, (size, missing, new, numbers, _, top_count, levels), new_bins = self._watch, own, []
        if watch.holds_numbers is None and missing < size:
            watch.holds_numbers = size - numbers >= numbers - missing
        if watch.holds_numbers:  # text is then a bad value
            missing, new = numbers, 0
        else:
            new += size - numbers
            if watch.unusual_bins and missing < numbers:
                counts = np.bincount(codes[missing:numbers], minlength=BINS)[watch.unusual_bins]
                found = counts.nonzero()[0]
                new_bins = [watch.unusual_bins[n] for n in found[np.argsort(-counts[found], kind="stable")]]
                new += int(counts.sum())
        if new and usual_blocks(watch) < READY_BLOCKS // 2:  # at first everything is
            new = 0
        if 4 * (size - missing) < size:  # so few values say little of what is commonest, or of their size
            return [missing / size, 0, new / size], new_bins
        shares = [missing / size, min(top_count / (size - missing), 1), new / size]
        return shares + levels if watch.holds_numbers else shares, new_bins

    def _usual(self) -> Extremes:
        usual = Extremes()
        for one in self._watch.generations:
            _widen(usual, one.low, one.high)
        return usual

    def _odd_measure(self, measures: list[float], block: Block) -> int | None:
        usual, typical = self._usual(), self._watch.typical
        # An input that keeps one value for whole blocks may follow the clock, as the weekday does.
        may_be_a_clock = typical[TOP_SHARE] > _MOSTLY and self._in_first_week(block.last)
        for which, margin in _SHARE_MARGINS.items():
            if may_be_a_clock and which != MISSING_SHARE:
                return None
            highest, share = usual.high[which], measures[which]
            if share > highest + max(margin, highest / 2) or share == 1 > highest + 0.02:
                return which
        if min(len(measures), len(usual.low), len(typical)) > LEVELS:
            spread = usual.high[UPPER_QUARTILE] - usual.low[LOWER_QUARTILE]
            # Where most values are the same, as zeros are, the tails come and go by chance.
            for which in range(LEVELS, len(measures)) if spread else (LOWER_QUARTILE, UPPER_QUARTILE):
                low, high = usual.low[which], usual.high[which]
                margin = max(_RANGE_MARGIN * (high - low), _SPREAD_MARGIN * spread)
                if not low - margin <= measures[which] <= high + margin:
                    return which
        return None

    def _suspect(self, odd: int, measures: list[float], new_bins: list[int], top: int, block: Block) -> None:
        watch = self._watch
        if not (run := watch.suspicion):
            episode = InputEpisode(input=watch.input, began=block.first)
            run = watch.suspicion = Suspicion(
                episode, Extremes(block.first), shifts=[0.0] * len(block.shifts)
            )
        _widen(run.extremes, measures, measures)
        run.extremes.blocks, run.calm_blocks = run.extremes.blocks + 1, 0
        run.new_bins = sorted({*run.new_bins, *new_bins})
        run.shifts = [total + shift for total, shift in zip(run.shifts, block.shifts, strict=True)]
        self._describe(run, odd, measures, new_bins, top)
        episode, count = run.episode, run.extremes.blocks
        if not run.firing and self._has_lasted(count, episode.began, block):
            run.firing, episode.start = True, block.last
            self._events.append(AlarmEvent("fired", block.last, episode))
        if run.firing and self._may_page and not episode.pages and _have_moved(run.shifts, count, block):
            episode.pages = (block.last,)
            self._events.append(AlarmEvent("paged", block.last, episode))
        if (
            count >= _FEWEST_TO_BECOME_USUAL
            and block.last - episode.began >= _BECOMES_USUAL[episode.severity]
        ):
            episode.became_usual = True
            _widen(watch.generations[-1], run.extremes.low, run.extremes.high)
            watch.typical = measures + watch.typical[len(measures) :]
            self._learn(measures, run.new_bins, block)
            self._end(run, block)

    def _describe(
        self, run: Suspicion, odd: int, measures: list[float], new_bins: list[int], top: int
    ) -> None:
        """The reason is the one that it fired for, and `seen` is a mean over the blocks that had it."""
        episode, reason, typical = run.episode, _REASONS.get(odd, "range"), self._watch.typical
        if not run.firing:
            measure = SIZE if reason == "range" and is_other_size(measures[SIZE], typical[SIZE]) else odd
            run.alike *= measure == episode.measure
            episode.reason, episode.measure = reason, measure
        elif reason != episode.reason:
            return
        seen, episode.usual = measures[episode.measure], typical[episode.measure]
        run.alike += 1
        episode.seen += (seen - episode.seen) / run.alike
        if not run.firing:
            code = top if reason == "stuck" else next(iter(new_bins), 0) * (reason == "new")
            episode.value = float(numbers_of(np.array([code]))[0]) if code >= BINS else None
            episode.bin = code if FIRST_CATEGORY <= code < BINS else 0

    def _has_lasted(self, blocks: int, since: int, block: Block) -> bool:
        """At high volume, two blocks may be one client's burst."""
        return blocks >= 2 and (
            block.last - since >= block.interval or 20 * blocks >= usual_blocks(self._watch)
        )

    def _calm_down(self, run: Suspicion, block: Block) -> bool:
        """Returns whether the suspicion is over."""
        run.calm_blocks, run.calm_since = (
            run.calm_blocks + 1,
            run.calm_since if run.calm_blocks else block.first,
        )
        if not run.firing:
            # It passed, so it was part of the usual. But it counts for little, or one glitch would deafen.
            usual = self._usual()
            if len(usual.low) == len(run.extremes.low):
                _widen(self._watch.generations[-1], *_a_little_beyond(usual, run.extremes))
            self._watch.suspicion = None
        elif self._has_lasted(run.calm_blocks - 2, run.calm_since, block):
            if self._is_part_of_life(run.episode, block):
                _widen(self._watch.generations[-1], run.extremes.low, run.extremes.high)
                self._watch.unusual_bins = sorted({*self._watch.unusual_bins} - {*run.new_bins})
            self._end(run, block)
        return not self._watch.suspicion

    def _in_first_week(self, time: int) -> bool:
        return time - self._watch.since < _FIRST_WEEK

    def _is_part_of_life(self, episode: InputEpisode, block: Block) -> bool:
        """Whether an episode that has passed need not be told of next time: a fog, or the first weekend."""
        sizes = abs(episode.seen), abs(episode.usual)
        if episode.reason == "missing" or (episode.reason == "range" and max(sizes) >= 10 * min(sizes) > 0):
            return False
        first_time = self._in_first_week(episode.began) and block.last - episode.began >= HOUR
        return first_time or (episode.reason == "range" and not episode.pages)

    def _end(self, run: Suspicion, block: Block) -> None:
        watch = self._watch
        if run.firing:
            watch.past = [*watch.past[1 - _PAST_EPISODES :], (run.episode, block.last)]
            self._events.append(AlarmEvent("cleared", block.last, run.episode))
        watch.suspicion = None

    def _learn(self, measures: list[float], new_bins: list[int], block: Block) -> None:
        watch, now = self._watch, self._watch.generations[-1]
        watch.since = watch.since if usual_blocks(watch) else block.first
        now.since, now.blocks = now.since if now.blocks else block.first, now.blocks + 1
        if new_bins:
            watch.unusual_bins = sorted({*watch.unusual_bins} - {*new_bins})
        rate, typical = 1 / min(usual_blocks(watch), _TYPICAL_BLOCKS), watch.typical
        learned = [old + rate * (new - old) for old, new in zip(typical, measures, strict=False)]
        watch.typical = learned + (typical[len(learned) :] or measures[len(learned) :])
        if now.blocks >= _GENERATION_BLOCKS and block.last - now.since >= _GENERATION_TIME:
            watch.generations, watch.generation = [now, Extremes()], watch.generation + 1


def _widen(extremes: Extremes, low: list[float], high: list[float]) -> None:
    """The lists differ in length where one had no numbers."""
    both = min(len(low), len(extremes.low))
    extremes.low = [*map(min, extremes.low, low), *extremes.low[both:], *low[both:]]
    extremes.high = [*map(max, extremes.high, high), *extremes.high[both:], *high[both:]]


def _a_little_beyond(usual: Extremes, seen: Extremes) -> tuple[list[float], list[float]]:
    steps = [(high - low) / 4 for low, high in zip(usual.low, usual.high, strict=True)]
    return (
        [max(one, limit - step) for one, limit, step in zip(seen.low, usual.low, steps, strict=True)],
        [min(one, limit + step) for one, limit, step in zip(seen.high, usual.high, steps, strict=True)],
    )


def _have_moved(shifts: list[float], blocks: int, block: Block) -> bool:
    """Neighbouring blocks are alike, so no more than four count as independent."""
    return any(
        abs(total) / blocks > max(least, 3 * scatter / min(blocks, 4) ** 0.5)
        for total, (least, scatter) in zip(shifts, block.limits, strict=True)
    )
