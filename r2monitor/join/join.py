"""Takes batches of lone predictions and labels, and gives back the pairs that they complete."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from r2monitor.config.schema import Config
from r2monitor.core.arrays import Ints, Table, is_sorted, rank_in_run, run_starts
from r2monitor.core.batch import Batch, Names
from r2monitor.core.errors import StateError
from r2monitor.core.timebase import NEVER
from r2monitor.join import rows as r
from r2monitor.join import upgrade
from r2monitor.join.accounts import Accounts, Counts
from r2monitor.join.expiry import END_OF_TIME, Clocks
from r2monitor.join.keeper import Keeper, release
from r2monitor.join.keys import by_id, keys_of
from r2monitor.join.match import Meeting
from r2monitor.join.rivals import meet_rivals, takes_part
from r2monitor.join.variants import variants_of
from r2monitor.store.checkpoint import Checkpoint, damaged
from r2monitor.store.join_schema import SavedJoin

_AT_ONCE, _FEWEST_AT_ONCE = 65_536, 64  # records
_FOR_ONE_ID = 256  # records in one round; each repeated label is held against each of its id's predictions


class Joined(NamedTuple):
    pairs: Batch | None  # each one's `origin` is that of the record that completed it
    fates: NDArray[np.int8]  # by record


class Join:
    """`now` is the wall time. A replay passes None, and goes by record time alone."""

    def __init__(self, config: Config, checkpoint: Checkpoint, saved: SavedJoin | None = None) -> None:
        self._db = checkpoint.db
        self._accounts, self.clocks = Accounts(saved.accounts if saved else None), Clocks(saved)
        self.keeper = Keeper(checkpoint.folder, self._accounts, self.clocks, saved)
        self.store = self.keeper.store
        self.configure(config)
        if saved and saved.format1:
            try:
                upgrade.bring_over(self._db, saved, self.store, self._accounts, self._settings)
            except sqlite3.DatabaseError as error:
                raise damaged(checkpoint.folder, error) from None
            except OSError as error:
                raise StateError(
                    f"Cannot convert the join in {checkpoint.folder}: {error}. That takes free space of "
                    "half the state's size. Nothing was overwritten."
                ) from None

    def configure(self, config: Config) -> None:
        self._settings = config.model_settings()
        self.store.set_limit(config.join_max_size)
        self.compares = any(one.baseline for one in self._settings.values())
        if self._accounts.configure(self._settings):
            self.keeper.rules_changed()

    def add(self, records: Batch, now: int | None) -> Joined:
        pairs, fates = [], [np.zeros(0, np.int8)]
        for some in self._pieces(records):
            made, own = self._add(some, now)
            pairs.append(made)
            fates.append(own)
            self.keeper.keep_within_limits()
        return Joined(_together(pairs), np.concatenate(fates))

    def _pieces(self, records: Batch) -> Iterator[Batch]:
        """Even ones, and small enough for the store to keep within its limits in between."""
        at_once = min(max(self.store.step_bytes // 128, _FEWEST_AT_ONCE), _AT_ONCE)
        count = -(-len(records) // at_once)
        for n in range(count):
            yield records.take(slice(n * len(records) // count, (n + 1) * len(records) // count))

    def _add(self, records: Batch, now: int | None) -> tuple[Batch, NDArray[np.int8]]:
        """Most batches take one round. An id needs more if one of its rows runs out between its records."""
        clock = np.maximum(np.maximum.accumulate(records.time), self.clocks.record)
        self.clocks.record = int(clock[-1])
        new = self._as_rows(records, clock if now is None else now)
        fates, made = np.full(len(new), -1, np.int8), []
        left, ids = by_id(new["key"], new["tag"])
        while len(left):
            chosen = left[self._may_share_a_round(ids, clock.take(left), now)]
            made.append(self._round(r.take(new, chosen), chosen, clock, now, fates))
            undone = fates.take(left) < 0
            left, ids = left[undone], ids[undone]
        rows, by = r.concat([one[0] for one in made]), np.concatenate([one[1] for one in made])
        order = _in_order(rows, by)
        return self._as_pairs(r.take(rows, order), records.origin.take(by.take(order))), fates

    def _as_rows(self, records: Batch, arrived: Ints | int) -> Table:
        assert records.id is not None
        rows, account = r.of_records(records), self._accounts.of_names(records.model)
        rows["key"], rows["tag"] = keys_of(records.id)
        rows["model"], rows["arrived"] = self._accounts.table["code"].take(account), arrived
        if (variants := variants_of(records.model, records.fields, self._settings)).any():
            rows["variant"] = variants * (rows["side"] == r.PREDICTION)
        self._accounts.table["last_record"][account] = np.maximum(arrived, NEVER + 1)
        return rows

    def _may_share_a_round(self, ids: Ints, clock: Ints, now: int | None) -> NDArray[np.bool_]:
        rank = rank_in_run(ids)
        if now is not None:  # what arrives now cannot run out now
            return rank < _FOR_ONE_ID
        since_first = clock - clock.take(np.arange(len(ids)) - rank)
        shares: NDArray[np.bool_] = since_first <= self._accounts.table["wait"].min()
        return shares & (rank < _FOR_ONE_ID)

    def _round(
        self, new: Table, places: Ints, clock: Ints, now: int | None, fates: NDArray[np.int8]
    ) -> tuple[Table, Ints]:
        """Returns the pairs to release, and the place in the batch of the record that completed each."""
        stored, addresses = self.store.find(new["key"])
        rows = r.concat([stored, new])
        order, ids = by_id(rows["key"], rows["tag"])
        # One column says where each row is from: a record's place in the batch, or a stored row's address.
        rows, is_new = r.take(rows, order), order >= len(stored)
        source, account = np.concatenate((addresses, places)).take(order), self._accounts.of_rows(rows)
        rewritten = np.zeros(len(rows), bool)
        if len(stored):
            rewritten, present = self._age(rows, ids, is_new, account, clock.take(source, mode="clip"), now)
            if not present.all():
                self.store.remove(source[~present & ~is_new])
                rows, ids = r.where(rows, present), run_starts(ids[present]).cumsum() - 1
                is_new, rewritten = is_new[present], rewritten[present]
                source, account = source[present], account[present]
        meeting = Meeting(rows, ids, is_new, account, self._accounts)
        fates[source[is_new]] = meeting.fate[is_new]
        ready = rows["status"][meeting.pairs] == r.MATCHED
        pairs = release(rows, meeting.pairs[ready])
        rewritten |= meeting.changed
        self.store.remove(source[rewritten & ~is_new])
        self.store.put(r.where(rows, rewritten | is_new & meeting.kept))
        return pairs, source.take(meeting.completed_by[ready])

    def _age(
        self, rows: Table, ids: Ints, is_new: NDArray[np.bool_], account: Ints, clock: Ints, now: int | None
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Ages stored rows up to their id's first record. Returns those that settled, and the rows that stay.

        A record that comes after one more of its id's rows has run out is left for the next round.
        """
        settled, deadline = np.zeros(len(rows), bool), self.keeper.deadlines(rows, account, now)
        if deadline.min(initial=END_OF_TIME, where=~is_new) >= self.clocks.record and account.min() >= 0:
            return settled, ~settled
        first, old = np.full(ids[-1] + 1, NEVER), (~is_new).nonzero()[0]
        first[ids[is_new][::-1]] = clock[is_new][::-1]
        stored = r.take(rows, old)
        settled[old], gone = self.keeper.age(stored, account[old], first[ids[old]], now)
        r.raw(rows)[old] = r.raw(stored)
        next_end = np.full(len(first), END_OF_TIME)
        np.minimum.at(next_end, ids[old[~gone]], self.keeper.deadlines(stored, account[old], now)[~gone])
        present = ~is_new | (clock <= next_end[ids])
        present[old[gone]] = False
        return settled, present

    def _as_pairs(self, rows: Table, origin: Ints) -> Batch:
        return r.as_pairs(
            rows, Names(self._accounts.of_rows(rows), self._accounts.names), origin, self.compares
        )

    def take_settled(self) -> Batch | None:
        """The pairs that were held for corrections and have been released, in order of time."""
        rows, self.keeper.released = r.concat(self.keeper.released), []
        if not len(rows):
            return None
        order = np.lexsort((rows["variant"], rows["key"], rows["time"] + rows["later"]))
        return self._as_pairs(r.take(rows, order), np.zeros(len(rows), np.int64))

    def identified(self, pairs: Batch) -> Batch:
        """Gives complete pairs the columns that `meet_rivals` needs. A key of 0 stands for no id."""
        if not self.compares or pairs.id is None or not len(pairs):
            return pairs
        key, tag = keys_of(pairs.id.fill_null(""))
        variant = variants_of(pairs.model, pairs.fields, self._settings)
        return pairs.with_columns(key=key * pairs.id.is_valid().to_numpy(False), tag=tag, variant=variant)

    def meet_rivals(self, pairs: Batch, now: int | None) -> Batch | None:
        """The pairs that these make comparable, each with its baseline's prediction as `rival`."""
        if "key" not in pairs.columns:
            return None
        has_rival = ~np.isnan(pairs.columns.get("rival", np.nan))  # from its own row
        pairs = pairs.where((pairs.columns["key"] != 0) & takes_part(pairs.model, self._settings, has_rival))
        self.clocks.record = int(pairs.time.max(initial=self.clocks.record))
        met = []
        for some in self._pieces(pairs):
            arrived = self.clocks.record if now is None else now
            met.append(meet_rivals(some, arrived, self.store, self._accounts, self._settings))
            self.keeper.keep_within_limits()
        return _together(met)

    def delete(self, model: str) -> bool:
        return self._accounts.close(model)

    def close_unused(self, is_known: Callable[[str], bool]) -> None:
        self._accounts.close_unused(is_known, self.clocks.heard_until)

    def counts(self) -> dict[str | None, Counts]:
        return self._accounts.counts()

    @property
    def needs_saving(self) -> bool:
        return self.keeper.unwritten or self.store.needs_saving

    def write_files(self) -> None:
        """Must come before `saved`. It raises OSError if the disk is full."""
        self.store.write()
        self.keeper.unwritten = False

    def saved(self) -> SavedJoin:
        clocks, keeper = self.clocks, self.keeper
        return SavedJoin(
            clocks.record,
            clocks.heard_until,
            self._accounts.saved(),
            self.store.saved(),
            keeper.forgotten,
            keeper.damaged,
        )

    def write(self) -> None:
        """Its part in a checkpoint's transaction."""
        self.store.sync()
        upgrade.drop_old_tables(self._db)

    def written(self) -> None:
        self.store.checkpointed()


def _together(parts: Sequence[Batch | None]) -> Batch | None:
    filled = [one for one in parts if one]
    return Batch.concat(filled) if filled else None


def _in_order(pairs: Table, completed_by: Ints) -> Ints:
    """By the record that completed them. Ties are broken in a way that no batching changes."""
    order = (np.sort(completed_by << 32 | np.arange(len(pairs))) & 2**32 - 1).astype(np.int64)
    if is_sorted(completed_by.take(order) - np.arange(len(pairs))):  # no ties
        return order
    return np.lexsort((pairs["variant"], pairs["time"], pairs["model"], completed_by))
