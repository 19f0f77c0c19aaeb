"""Gathers each model's predictions into blocks, and runs the test for a broken input on those that close."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from r2monitor.config.schema import PREDICTION
from r2monitor.core.arrays import Bools, Floats, Ints, Table
from r2monitor.core.timebase import SECOND
from r2monitor.engine.inputs.watches import Watches
from r2monitor.stats.episode import AlarmEvent
from r2monitor.stats.inputs import bins as b
from r2monitor.stats.inputs.blocks import NO_CODE, Measured, as_rows, block_ends, measured
from r2monitor.stats.inputs.judge import Block, Judge
from r2monitor.stats.tallies import Rows

# An alarm needs a whole block interval. So where blocks fill within seconds, a sample of them is as quick.
_ALL_TESTED, _QUICK, _ONE_IN = 200, 2 * SECOND, 8
_LEVEL_BLOCKS = 100
_MATTERS = 0.25  # of the predictions' standard deviation


class _Closed(NamedTuple):
    """One model's blocks."""

    model: int
    interval: int
    watches: list[int]  # the prediction's first
    times: list[tuple[int, int, bool]]  # the first and the last, and whether it is of a backfill


class BlockTest:
    """For one batch: `add` each model's predictions, and then `run`. `made` has a row for each model."""

    def __init__(self, watches: Watches, made: Table) -> None:
        self._watches, self._made = watches, made
        self._closed: list[_Closed] = []
        # The blocks end to end: by model, then by watch, then in order.
        self._codes: list[b.Codes] = []
        self._sizes: list[int] = []
        self._owners: list[int] = []
        self.events: list[tuple[int, AlarmEvent]] = []  # with their models

    def add(self, model: int, time: Ints, old: Bools, interval: int, codes: Mapping[int, b.Codes]) -> None:
        """`time` is how far the model had got, and `old` marks a backfill. `codes` are by watch."""
        made, opened = self._made[model], self._watches.table["open"]
        held, start = int(made["block_size"]), int(made["block_start"])
        time = np.maximum.accumulate(time)
        done, ends = 0, block_ends(time, held, start)
        blocks, count = [], int(made["closed"])
        for first, done in pairwise([-held, *ends]):
            began, last = (
                start if first < 0 else time.item(first),
                time.item(done - 1) if done else int(made["reached"]),
            )
            count += 1
            if count <= _ALL_TESTED or last - began >= _QUICK or not count % _ONE_IN:
                blocks.append((first, done, (began, last, old.item(max(done - 1, 0)))))
        if blocks:
            self._closed.append(_Closed(model, interval, list(codes), [times for *_, times in blocks]))
            for watch, own in codes.items():
                self._codes.append(opened[watch, : max(-blocks[0][0], 0)].copy())
                self._codes += [own[max(first, 0) : end] for first, end, _ in blocks]
                self._sizes += [end - first for first, end, _ in blocks]
                self._owners += [watch] * len(blocks)
        held, made["closed"] = 0 if ends else held, count
        for watch, own in codes.items():
            opened[watch, held : held + len(own) - done] = own[done:]
        if not held and done < len(time):
            made["block_start"] = time[done]
        made["block_size"], made["reached"] = held + len(time) - done, time[-1]

    def run(self) -> Rows | None:
        """Returns the histograms of the blocks that were usual. Their `time` is their generation."""
        if not self._closed:
            return None
        sizes, owners = np.array(self._sizes), np.array(self._owners)
        rows = as_rows(np.concatenate(self._codes), sizes)
        measures, generation, first = measured(rows, sizes), np.full(len(rows), -1), 0
        self._watches.learn_bins(owners, rows, measures)
        is_prediction = np.array([self._watches.known[one].input == PREDICTION for one in self._owners])
        levels = iter(_mean_and_spread(rows[is_prediction], sizes[is_prediction]).tolist())
        for closed in self._closed:
            own = slice(first, first := first + len(closed.times) * len(closed.watches))
            generation[own] = self._judge(closed, measures[own], rows[own], levels)
        return self._watches.histograms(owners, generation, rows)

    def _judge(
        self, closed: _Closed, measures: list[Measured], rows: b.Codes, levels: Iterator[list[float]]
    ) -> list[int]:
        """Returns the generation that each block joined, or -1."""
        events, made, joined = list[AlarmEvent](), self._made[closed.model], [-1] * len(measures)
        known = [self._watches.known[watch] for watch in closed.watches]
        judges = [Judge(one, events, may_page=one.input != PREDICTION) for one in known]
        level, variance, count = made["level"].tolist(), made["level_variance"].tolist(), int(made["blocks"])
        for number, (times, seen) in enumerate(zip(closed.times, levels, strict=False)):
            shifts, least, calm = [seen[0] - level[0], seen[1] - level[1]], _MATTERS * level[1], True
            block = Block(*times, closed.interval, shifts, [(least, one**0.5) for one in variance])
            for judge, watch, row in zip(
                judges, known, range(number, len(rows), len(closed.times)), strict=True
            ):
                generation = watch.generation
                if judge.step(measures[row], rows[row], block):
                    joined[row] = generation
                else:
                    calm = False
            if calm:
                count += 1
                rate = 1 / min(count, _LEVEL_BLOCKS)
                for which, shift in enumerate(shifts):
                    level[which] += rate * shift
                    variance[which] = (1 - rate) * (variance[which] + rate * shift * shift)
        made["level"], made["level_variance"], made["blocks"] = level, variance, count
        self.events += [(closed.model, event) for event in events]
        return joined


def _mean_and_spread(rows: b.Codes, sizes: Ints) -> Floats:
    present = rows != NO_CODE
    values = b.numbers_of(np.where(present, rows, rows[:, :1])).astype(float)
    first = values[:, 0].copy()
    values -= first[:, None]
    mean = values.sum(axis=1) / sizes
    variance = np.einsum("ij,ij->i", values, values) / sizes - mean**2
    return np.column_stack([first + mean, np.sqrt(np.maximum(variance, 0))])
