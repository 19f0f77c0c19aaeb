"""Each model's time: where its windows end, and how far its alarms have got."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table, blank_row, dense, group_max, group_sizes, grown
from r2monitor.core.timebase import DAY, FOREVER, MINUTE, NEVER, SECOND
from r2monitor.engine import delays, front, strays
from r2monitor.stats.cadence import RECENT_DAYS, learned_silence
from r2monitor.store.schema import SavedClocks, as_table, from_table

_PATIENCE = 5 * MINUTE
_IN_A_ROW = 3  # arrivals that show a stream to have moved

# Times are the data's, but for those that say when something arrived.
_CLOCKS = blank_row(
    oldest=FOREVER,
    newest=NEVER,
    newest_arrived=NEVER,
    bulk=NEVER,  # the newest time that is no stray
    bulk_arrived=NEVER,
    reached=NEVER,
    front=np.full(front.DEPTH, NEVER),
    recent=0.0,  # pairs, but for the early ones
    recent_early=0.0,
    gained=NEVER,  # when the bulk last gained on the wall clock
    leapt_from=FOREVER,  # what was settled before a leap that the stream may yet take back
    ahead=0,  # arrivals in a row that had only new strays
    # Arrivals in a row that were all behind the bulk's end; when the first came, and its newest time.
    behind=0,
    behind_arrived=NEVER,
    behind_time=NEVER,
    trail=NEVER,  # where those arrivals are now, if they run no faster than a live stream
    longest_wait=0,  # lately, between arrivals at the bulk's end
    arrival_days=np.full(RECENT_DAYS, NEVER),  # an arrival on each of the last days that had one
    delays=np.full(delays.SPELLS, delays.LONGEST),  # the longest in each spell of arrivals, newest first
    spell_began=NEVER,
    spell_pairs=0,
)


class Rewind(NamedTuple):
    """A model's time has gone back."""

    model: int
    time: int  # of the oldest pair that showed it
    settled_before: int
    settled: int


class Clocks:
    def __init__(self) -> None:
        self.table: Table = np.zeros(0, _CLOCKS.dtype)

    def start(self, model: int) -> None:
        self.table = grown(self.table, model + 1, _CLOCKS)
        self.table[model] = _CLOCKS

    def at(self, now: int | None) -> Ints:
        """By model. Given the wall time, the clocks have ticked on since their pairs came.

        Ticking leaves no trace: the next pairs set the clock anew. A stray counts once the bulk's clock
        has ticked up to it, which it has for the first pair after a silence.
        """
        return _clock(self.table, now)

    def is_unset(self, model: int) -> bool:
        return bool(self.table["newest"][model] == NEVER)

    def spans(self) -> Ints:
        """By model, from its oldest pair to its newest."""
        spans: Ints = np.maximum(self.table["newest"], self.table["oldest"]) - self.table["oldest"]
        return spans

    def settled(self) -> Ints:
        """By model, the earliest that its windows can end from now on."""
        return _settled(self.table)

    def patience(self) -> Ints:
        """By model, how long its pairs may usually take to arrive, as when they are loaded weekly."""
        return learned_silence(self.table["arrival_days"])

    def usual_delay(self) -> Ints:
        """By model, how far behind a pair may be and still tell of the present."""
        return delays.usual(self.table)

    def arrive(self, model: Ints, time: Ints, interval: Ints, now: int | None) -> tuple[Ints, list[Rewind]]:
        """Takes pairs in any order. `interval` is each model's block interval. A replay has no `now`.

        Returns the time at which each enters the blocks: its own, unless its model had reached a later one
        before these pairs came. That is before its own time only for a stray.
        """
        table, (owner, active) = self.table, dense(model)
        latest, earliest = group_max(time, owner, len(active)), -group_max(-time, owner, len(active))
        own, pairs = table[active], group_sizes(owner, len(active))
        settled_before = _settled(own)
        if now is None:
            _take(own, owner, time, latest, 0)
        else:
            _follow_back(own, latest, now)
            _take_live(own, owner, time, pairs, earliest, latest, now)
        own["oldest"] = np.minimum(own["oldest"], earliest)
        clock, settled = _clock(own, now), _settled(own)
        delays.note(own, clock - earliest, pairs, now or 0)

        back = (own["reached"] - clock > _PATIENCE) | (settled < settled_before)
        columns = (
            column[back].tolist() for column in (active, np.minimum(earliest, clock), settled_before, settled)
        )
        start = np.where(back | (own["reached"] == NEVER), np.minimum(earliest, clock), own["reached"])
        horizon = (clock // interval[active] + 1) * interval[active]
        if (latest >= horizon).any():
            time = np.where(time < horizon[owner], time, NEVER)
            latest = group_max(time, owner, len(active))
        reached = np.maximum(time, start[owner] if len(active) > 1 else start)
        own["reached"] = np.maximum(latest, start)
        table[active] = own
        return reached, list(map(Rewind, *columns))

    def saved(self) -> SavedClocks:
        return from_table(SavedClocks, self.table)

    def restore(self, saved: SavedClocks) -> None:
        self.table = as_table(saved, _CLOCKS)


def _clock(own: Table, now: int | None) -> Ints:
    newest, bulk = (
        own[name] + (0 if now is None else np.maximum(now - own[f"{name}_arrived"], 0))
        for name in ("newest", "bulk")
    )
    clock = np.where(_has_moved_on(own), newest, np.minimum(newest, bulk))
    return np.where(own["newest"] == NEVER, NEVER, clock)


def _settled(own: Table) -> Ints:
    settled: Ints = np.minimum(front.settled(own["front"]), own["leapt_from"])
    return settled


def _has_moved_on(own: Table) -> Bools:
    """Whether the bulk is overdue, and only strays keep coming. They are then the stream."""
    overdue = own["newest_arrived"] - own["bulk_arrived"] >= _long_wait(own)
    moved: Bools = (own["ahead"] >= _IN_A_ROW) & overdue
    return moved


def _long_wait(own: Table) -> Ints:
    """After this long without an arrival at the bulk's end, the stream may have left it."""
    wait: Ints = own["longest_wait"] * 3 // 2
    return wait


def _take_live(
    own: Table, owner: Ints, time: Ints, pairs: Ints, earliest: Ints, latest: Ints, now: int
) -> None:
    """Like `_take`, where the wall clock can show pairs to be early."""
    bulk, waited, settled = own["bulk"].copy(), now - own["bulk_arrived"], _settled(own)
    quiet, early_pairs = now - own["arrival_days"][:, 0], np.zeros_like(pairs)
    if (early := strays.early(own, owner, time, pairs, earliest, latest, now)) is not None:
        early_pairs = np.bincount(owner[early], minlength=len(own))
        few = strays.are_few(own, pairs, early_pairs, now) & ~_has_moved_on(own)
        time = np.where(early & few[owner], NEVER, time)
    _take(own, owner, time, latest, now)
    moved = own["bulk"] - bulk
    strays.count(own, pairs, early_pairs * (own["bulk"] < latest), np.maximum(np.maximum(moved, quiet), 0))

    # Early pairs that are too many to be strays may still be a burst that ends. So windows keep what they
    # held, for as long as it would take to follow the stream back. A backlog gains all the time, and is none.
    gains = (moved > np.maximum(waited, 0) + MINUTE) | (bulk == NEVER)
    leaps = gains & (early_pairs > 0) & (bulk > NEVER) & (now - own["gained"] >= MINUTE)
    over = gains | (now - own["gained"] > 2 * np.maximum(_PATIENCE, _long_wait(own)))
    own["leapt_from"] = np.where(leaps, settled, np.where(over, FOREVER, own["leapt_from"]))
    own["gained"][gains] = now


def _follow_back(own: Table, latest: Ints, now: int) -> None:
    """Lets go of the newest times if the stream has left them, as when its sender's clock was set back.

    A backfill does not do that: it runs far faster than the wall clock.
    """
    behind = latest < own["bulk"]
    first = behind & (own["behind"] == 0)
    own["behind"] = np.where(behind, own["behind"] + 1, 0)
    own["behind_arrived"][first], own["behind_time"][first] = now, latest[first]
    waited, moved = now - own["behind_arrived"], latest - own["behind_time"]
    long = (own["behind"] >= _IN_A_ROW) & (waited >= np.maximum(_PATIENCE, _long_wait(own)))
    own["behind"][long] = 0
    paced = behind & (moved >= 0) & (moved <= waited * 3 // 2 + MINUTE)
    own["trail"] = np.where(paced, latest, NEVER)
    left = (long & paced & (moved > 0)) | (own["newest"] > now + MINUTE)
    for row in np.flatnonzero(left).tolist():
        times = own["front"][row]
        own["front"][row] = np.sort(np.where(times > latest[row], NEVER, times))
        own["newest"][row] = own["bulk"][row] = NEVER


def _take(own: Table, owner: Ints, time: Ints, latest: Ints, now: int) -> None:
    """Moves the bulk's end. A `time` is NEVER for a known stray, which `latest` still includes."""
    own["front"] = front.with_times(own["front"], owner, time)
    newest = np.maximum(np.maximum(own["newest"], latest), own["front"][:, -1])
    bulk = front.end_of_bulk(own["front"])
    at_bulk = latest == bulk
    if (bulk < newest).any():
        at_bulk[owner[time == bulk[owner]]] = True
    new_stray = ~at_bulk & (latest > own["newest"]) & (now - own["newest_arrived"] >= SECOND)
    own["ahead"] = np.where(at_bulk, 0, own["ahead"] + new_stray)
    wait = np.where(at_bulk & (own["bulk"] > NEVER), np.maximum(now - own["bulk_arrived"], 0), 0)
    own["longest_wait"] = np.maximum(wait, own["longest_wait"] - wait // 4)
    was_stray = np.where(bulk > own["bulk"], own["newest_arrived"], own["bulk_arrived"])
    own["bulk"], own["bulk_arrived"] = bulk, np.where(at_bulk, now, was_stray)
    own["newest"], own["newest_arrived"] = newest, np.where(latest == newest, now, own["newest_arrived"])
    days = own["arrival_days"]
    new_day = days[:, 0] // DAY < now // DAY
    days[new_day] = np.roll(days[new_day], 1, axis=1)
    days[:, 0] = now
