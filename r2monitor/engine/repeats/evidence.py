"""Ways to match new rows with old ones.

Rows are given as hashes, and a match is the index of the old row that each new one repeats, or -1.
"""

import numpy as np

from r2monitor.core.arrays import Floats, Ints, rank_in_run
from r2monitor.engine.repeats.hashes import RUN, Rows, of_runs
from r2monitor.store.seen_rows import Hashes

_BRIDGE = 8  # equal rows after one that differs, for a run to go on past that correction
_LABEL_CHANGES = 8
_ENOUGH_IN_ORDER = 4  # steps from one shared row to the next
_FEW_TWINS = 0.01
_SIEVE = 16  # slots for each wanted hash, in a table that rules out most others without a search


def match_runs(new: Hashes, old: Hashes, read: Rows) -> Ints:
    """Matches long runs that come in the same order, which even rows of few values do not do by chance.

    A run counts by how often its values change, since constant or sorted data agree for long stretches.
    Some changes must be in the label, since shards may share their predictions.
    """
    match, taken = np.full(len(new), -1), np.zeros(len(old), bool)
    new_runs, new_at = _singles(of_runs(new))
    old_runs, old_at = _singles(of_runs(old))
    _, here, there = np.intersect1d(new_runs, old_runs, assume_unique=True, return_indices=True)
    order = np.argsort(new_at[here])
    here, there, seed = new_at[here][order], old_at[there][order], 0
    while seed < len(here):
        at, shift = int(here[seed]), int(there[seed] - here[seed])
        start = at - _agree_for(new[:at][::-1], old[: at + shift][::-1])
        end = at + _agree_for(new[at:], old[at + shift :])
        rows = np.arange(start, end)
        rows = rows[(new[rows] == old[rows + shift]) & (match[rows] < 0) & ~taken[rows + shift]]
        changes, of_label = (np.count_nonzero(np.diff(one[rows])) for one in (read.values, read.label))
        if changes >= RUN and of_label >= _LABEL_CHANGES:
            match[rows], taken[rows + shift] = rows + shift, True
        seed = max(seed + 1, int(here.searchsorted(end - RUN + 1)))
    return match


def _singles(hashes: Hashes) -> tuple[Hashes, Ints]:
    """Those that occur once, and where."""
    order = np.argsort(hashes)
    differs = np.ones(len(hashes) + 1, bool)
    differs[1:-1] = np.diff(hashes[order]) != 0
    once = order[differs[1:] & differs[:-1]]
    return hashes[once], once


def _agree_for(one: Hashes, other: Hashes) -> int:
    """How many leading rows are equal, but for single corrections."""
    length, window = min(len(one), len(other)), 8 * _BRIDGE
    while True:
        window = min(window, length)
        differ = np.flatnonzero(one[:window] != other[:window])
        if len(close := differ[:-1][np.diff(differ) <= _BRIDGE]):
            return int(close[0])
        if window == length:
            return length
        window *= 4


def match_start(new: Hashes, old: Hashes) -> Ints:
    """For a file that is known to be going over another's rows: matches if it goes on with the next ones."""
    same = new[: len(old)] == old[: len(new)]
    match = np.full(len(new), -1)
    if np.count_nonzero(~same) <= (len(same) > _BRIDGE):
        match[same.nonzero()] = same.nonzero()[0]
    return match


def match_anywhere(new: Hashes, old: Hashes) -> Ints:
    """Each old row serves one new row, so a row that comes more often than before still counts."""
    match = np.full(len(new), -1)
    if len(old) and len(new):
        new_order, old_order = np.argsort(new), np.argsort(old)
        wanted, offered = new[new_order], old[old_order]
        at = offered.searchsorted(wanted) + rank_in_run(wanted.view(np.int64))
        found = (at < len(old)) & (offered[np.minimum(at, len(old) - 1)] == wanted)
        match[new_order[found]] = old_order[at[found]]
    return match


class Sieve:
    """Finds some hashes among very many, most of which a table rules out without a search."""

    def __init__(self, wanted: Hashes) -> None:
        self._mask = 2 ** (_SIEVE * len(wanted)).bit_length() - 1
        self._wanted, self._table = np.sort(wanted), np.zeros(self._mask + 1, bool)
        self._table[wanted.view(np.int64) & self._mask] = True

    def find(self, hashes: Hashes) -> Ints:
        maybe = np.flatnonzero(self._table[hashes.view(np.int64) & self._mask])
        at = np.minimum(self._wanted.searchsorted(hashes[maybe]), len(self._wanted) - 1)
        found: Ints = maybe[self._wanted[at] == hashes[maybe]]
        return found


def share_of_twins(hashes: Hashes) -> float:
    return float(np.count_nonzero(np.diff(np.sort(hashes)) == 0) / len(hashes))


def only_in_order(match: Ints, label: Floats) -> Ints:
    """Keeps the rows that have the same neighbour as before, if there are enough of them."""
    steps = (match[:-1] >= 0) & (np.diff(match) == 1)
    enough = np.count_nonzero(steps & (np.diff(label) != 0)) >= _ENOUGH_IN_ORDER
    return np.where(enough & (np.append(steps, False) | np.append(False, steps)), match, -1)


def places(match: Ints, old_count: int) -> Ints:
    """For each row that `match` left, the old row that stood between the same neighbours, or -1."""
    rows, known = np.arange(len(match)), np.flatnonzero(match >= 0)
    if not len(known):
        return match.copy()
    following = known.searchsorted(rows)
    before, after = known.take(following - 1, mode="clip"), known.take(following, mode="clip")
    place = rows + match[before] - before
    closed = np.where(rows < after, place == rows + match[after] - after, place < old_count)
    return np.where(
        (match < 0) & closed & (place >= 0) & ((rows < after) | (place[-1] >= old_count - 1)), place, -1
    )


def match_in_place(new: Hashes, old: Hashes, match: Ints) -> Ints:
    """Matches each row that `match` left, if an equal one stood between the same neighbours.

    Where rows are often equal, as with one date and one prediction, only a single row counts as in place.
    """
    place, known = places(match, len(old)), np.pad(match >= 0, 1, constant_values=True)
    telling = (known[:-2] & known[2:]) | (share_of_twins(new) <= _FEW_TWINS)
    return np.where(telling & (old[place] == new), place, -1)
