"""Finds the times in a history when R² was clearly below what came before."""

import math
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints
from r2monitor.stats import moments as m
from r2monitor.stats.history import ENOUGH_PAIRS, NEGLIGIBLE_LOSS, History, Values, loss_of, pooled
from r2monitor.stats.scores import scores

_LEAST_RISE = math.log(1.5)  # by how much the log of 1 - R² must grow to be worth a mention
# Over n pairs, log(1 - R²) varies by about 2/√n. The bar is high because many stretches are tried.
_LEAST_EVIDENCE = 2 * 4.5
_MOST_DROPS = 4


class Drop(NamedTuple):
    start: int
    end: int | None  # None if it lasts to the end of the history
    precision: int
    before: Values
    during: Values
    blurred: bool  # too brief to tell its pairs from the healthy ones around it
    evidence: float


def find_drops(history: History) -> list[Drop]:
    """The one that still goes on first, then the others, the clearest first."""
    search = _Search(history)
    for _ in range(_MOST_DROPS):
        if not search.take_next(ongoing=False):
            break
    search.take_next(ongoing=True)
    return sorted(search.drops(), key=lambda drop: (drop.end is not None, -drop.evidence))


def inner(rows: Ints, ongoing: bool) -> Ints:
    """A fault seldom starts or ends with a stretch, so those at its edges are partly healthy."""
    inside = rows[1 : None if ongoing else -1]
    return inside if len(inside) else rows


def phases(history: History, drop: Drop) -> tuple[Drop, Drop] | None:
    """The two parts of a drop, if both are drops too, and errors vary clearly less within them."""
    rows = np.flatnonzero(history.overlaps(drop.start, drop.end))
    core = inner(rows, drop.end is None)
    cuts = len(core) - 2  # each leaves out one stretch, in which the fault changes
    if cuts < 1 or not drop.during["residual_variance"]:
        return None
    cut, row = np.nonzero(np.arange(len(core)) != np.arange(1, cuts + 1)[:, None])
    sides = m.merge(history.moments[:, core[row]], 2 * cut + (row > cut), 2 * cuts)
    pairs = sides[m.PAIRS].reshape(cuts, 2)
    spreads = scores(sides)["residual_variance"].reshape(cuts, 2) / drop.during["residual_variance"]
    left = (np.log(np.maximum(spreads, NEGLIGIBLE_LOSS)) * pairs).sum(axis=1) / pairs.sum(axis=1)
    left[np.isnan(left) | (pairs.min(axis=1) < ENOUGH_PAIRS)] = np.inf
    best = int(left.argmin())
    if left[best] > -_LEAST_RISE / 2:
        return None
    time = int(history.starts[core[best + 1]])
    first, second = (pooled(sides[:, [2 * best + side]]) for side in (0, 1))
    if not all(_evidence(drop.before, one) for one in (first, second)):
        return None
    return drop._replace(end=time, during=first), drop._replace(start=time, during=second)


def _evidence(before: Values, during: Values) -> float:
    """0 unless R² is clearly lower."""
    rise = math.log(loss_of(during["r2"]) / loss_of(before["r2"]))
    if not rise >= _LEAST_RISE:
        return 0
    evidence = rise / math.sqrt(1 / before["pairs"] + 1 / during["pairs"])
    return evidence if evidence >= _LEAST_EVIDENCE else 0


class _Search:
    """Takes runs of stretches out of a history one by one, so that one drop cannot hide another."""

    def __init__(self, history: History) -> None:
        self._history, self._size = history, len(history.starts)
        loss = np.log(np.maximum(1 - history.scores["r2"], NEGLIGIBLE_LOSS))
        self._weight, self._loss = np.where(np.isnan(loss), 0, history.pairs), np.nan_to_num(loss)
        self._free = np.ones(self._size, bool)
        self._runs: list[range] = []

    def take_next(self, ongoing: bool) -> bool:
        run = self._highest(self._loss, self._free, ongoing)
        if not run or not _evidence(self._before(run), self._pooled(run)):
            return False
        while gap := self._recovery_within(run):
            run = range(gap.stop, run.stop)
        was = math.log(loss_of(self._before(run)["r2"]))
        if self._goes_on(run, was):
            run = range(run.start, self._size)
        elif ongoing and self._loss[-1] < was + _LEAST_RISE / 2:
            return False
        if not self._is_slope(run):
            self._runs.append(run)
        self._free[run] = False
        return True

    def _goes_on(self, run: range, was: float) -> bool:
        """Whether the stretches after it fail to show a recovery: halfway back, and by more than chance."""
        rest = range(run.stop, self._size)
        if not (rest and self._free[rest].all()):
            return False
        fall = self._level(run) - min(self._level(rest), self._loss[-1])
        return fall < max((self._level(run) - was) / 2, 4 / math.sqrt(max(self._weight[rest].sum(), 1)))

    def _is_slope(self, run: range) -> bool:
        """Whether it only leads into or out of a drop that is known, with errors the same way."""
        if run.stop == self._size and len(run) > 1:
            return False
        beside = [row for row in (run.start - 1, run.stop) if row < self._size and not self._free[row]]
        bias = self._pooled(run)["residual_mean"]
        return any(
            len(run) == 1 or (self._history.scores["residual_mean"][row] > 0) == (bias > 0) for row in beside
        )

    def drops(self) -> list[Drop]:
        history, found = self._history, []
        for run in self._runs:
            before, ongoing = self._before(run), run.stop == self._size
            core = inner(np.array(run), ongoing)
            start, end = int(history.starts[run[0]]), None if ongoing else int(history.ends[run[-1]])
            during = self._pooled(core)
            if not _evidence(before, during):
                core, during = np.array(run), self._pooled(run)
            if evidence := _evidence(before, self._pooled(run)):
                found.append(Drop(start, end, history.step, before, during, len(core) == len(run), evidence))
        return found

    def _recovery_within(self, run: range) -> range | None:
        """A healthy spell that parts the run into two drops."""
        gap = self._highest(-self._loss, np.isin(np.arange(self._size), run), ongoing=False)
        if not gap or gap.stop == run.stop:
            return None
        spell, sides = self._pooled(gap), (range(run.start, gap.start), range(gap.stop, run.stop))
        healthy = math.log(loss_of(spell["r2"]) / loss_of(self._before(run)["r2"])) < _LEAST_RISE
        # A fault that lets up briefly and comes back as it was is still one drop.
        long = 4 * self._weight[gap].sum() >= self._weight[run].sum()
        parted = long or abs(self._level(sides[0]) - self._level(sides[1])) >= _LEAST_RISE
        clear = all(_evidence(spell, self._pooled(side)) for side in sides)
        return gap if healthy and parted and clear else None

    def _highest(self, values: Floats, among: Bools, ongoing: bool) -> range | None:
        """The run that stands out most above the other stretches, with enough pairs in it and before it."""
        weight = self._weight * among
        pairs, totals, barred = (np.append(0, np.cumsum(one)) for one in (weight, weight * values, ~among))
        starts, stops = np.triu_indices(len(pairs), 1)
        inside = pairs[stops] - pairs[starts]
        usable = (np.minimum(pairs[starts], inside) >= ENOUGH_PAIRS) & (barred[starts] == barred[stops])
        usable &= (stops == self._size) | (not ongoing)
        if not usable.any():
            return None
        starts, stops, inside = starts[usable], stops[usable], inside[usable]
        excess = totals[stops] - totals[starts] - inside * totals[-1] / pairs[-1]
        best = np.argmax(excess / np.sqrt(inside * (1 - inside / pairs[-1])))
        return range(starts[best], stops[best])

    def _before(self, run: range) -> Values:
        rows = np.flatnonzero(self._free[: run.start])
        # The last of them may hold the first pairs of the fault.
        return self._pooled(rows[:-1] if self._weight[rows[:-1]].sum() >= ENOUGH_PAIRS else rows)

    def _level(self, run: range) -> float:
        return float(self._loss[run] @ self._weight[run]) / max(int(self._weight[run].sum()), 1)

    def _pooled(self, rows: range | Ints) -> Values:
        return pooled(self._history.moments[:, rows])
