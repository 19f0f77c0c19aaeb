"""Ends rows: those whose time has run out, and those for which there is no room."""

import logging
from pathlib import Path

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table
from r2monitor.core.timebase import NEVER
from r2monitor.join import rows as r
from r2monitor.join.accounts import DELETED, Accounts
from r2monitor.join.expiry import END_OF_TIME, Clocks, Deadlines
from r2monitor.join.storage.row_file import RowFile
from r2monitor.join.storage.store import Store, side_of, status_of
from r2monitor.store.join_schema import SavedJoin, SavedJoinFiles

_LOOKS = 100  # at the same rows within one `wait` or `settle`, at most

log = logging.getLogger(__name__)


class Keeper:
    """Pairs that it releases collect in `released`, for the join to take."""

    def __init__(self, folder: Path, accounts: Accounts, clocks: Clocks, saved: SavedJoin | None) -> None:
        self._accounts, self._clocks = accounts, clocks
        self.store = Store(folder, (saved and saved.files) or SavedJoinFiles(), self._due_of)
        self.released: list[Table] = []
        self.forgotten, self.damaged = (saved.forgotten, saved.damaged) if saved else (0, 0)
        self.unwritten = False  # whether rows should have gone to disk, and could not
        self._looked: dict[int | None, int] = {}  # when, by the number of the file
        if emptied := self.store.emptied():
            for file in emptied:
                self.forgotten += file.live * (status_of(file) == r.MATCHED)
                self.store.give_up(file, at_once=True)
            self._recount(evicted=True)

    def _due_of(self, rows: Table) -> list[int]:
        return Deadlines.of(rows, self._accounts.of_rows(rows), self._accounts).earliest()

    def rules_changed(self) -> None:
        self._looked.clear()
        for due in (self.store.recent.due, *(file.saved.due for file in self.store.files)):
            due[:] = [NEVER - 1] * len(due)

    def deadlines(self, rows: Table, account: Ints, now: int | None) -> Ints:
        return Deadlines.of(rows, account, self._accounts).in_record_time(now, self._clocks.heard_until)

    def age(self, rows: Table, account: Ints, clock: Ints | int, now: int | None) -> tuple[Bools, Bools]:
        """Releases the pairs that have settled, in place. Returns those, and the rows that have run out."""
        due = self.deadlines(rows, account, now) < clock
        settled = due & (rows["status"] == r.SETTLING) & (account != DELETED)
        if settled.any():
            self.released.append(release(rows, settled.nonzero()[0]))
            due = self.deadlines(rows, account, now) < clock
        due |= account == DELETED
        self._count_expired(rows, account, due)
        return settled, due

    def _count_expired(self, rows: Table, account: Ints, gone: Bools, evicted: bool = False) -> None:
        if len(waited := (gone & (rows["status"] == r.WAITING) & (account != DELETED)).nonzero()[0]):
            self._accounts.count("waiting", account[waited], rows["side"][waited], -1)
            self._accounts.count("expired", account[waited], rows["side"][waited])
            self._accounts.count("evicted", account[waited], amount=evicted)

    def sweep(self, now: int | None, final: bool = False) -> bool:
        """Ages the rows of one file, so that a mass expiry holds up nothing else. False if none was due.

        `final` ends all settling.
        """
        record, table = self._clocks.record, self._accounts.table
        walls = (END_OF_TIME,) * 2 if now is None else (self._clocks.heard_until, now)
        moment, settles = record if now is None else now, table["settle"][table["settle"] > 0]
        pauses = [
            0 if final or not len(one) else int(one.min()) // _LOOKS for one in (table["wait"], settles)
        ]
        for file in (*self.store.files, None):
            due, key = (file.saved.due, file.number) if file else (self.store.recent.due, None)
            rested = abs(moment - self._looked.get(key, NEVER))
            expires = due[0] < walls[0] and due[1] < record and rested >= pauses[0]
            settled = due[2] < walls[1] and due[3] < record and rested >= pauses[1]
            if final and due[3] < END_OF_TIME:
                self._release_all(file)
            elif not (expires or settled) or (final and rested == 0 and key in self._looked):
                continue
            self._sweep(file, now)
            self._looked = {
                f.number: self._looked[f.number] for f in self.store.files if f.number in self._looked
            }
            self._looked[key] = moment
            return True
        return False

    def _sweep(self, file: RowFile | None, now: int | None) -> None:
        rows, addresses = self.store.all_of(file)
        settled, gone = self.age(rows, self._accounts.of_rows(rows), self._clocks.record, now)
        due = file.saved.due if file else self.store.recent.due
        due[:] = self._due_of(r.where(rows, ~gone & ~settled))
        self.store.remove(addresses[gone | settled])
        self.store.put(r.where(rows, settled & ~gone))

    def _release_all(self, file: RowFile | None) -> None:
        rows, addresses = self.store.all_of(file)
        chosen = ((rows["status"] == r.SETTLING) & (self._accounts.of_rows(rows) != DELETED)).nonzero()[0]
        self.released.append(release(rows, chosen))
        self.store.remove(addresses[chosen])
        self.store.put(r.take(rows, chosen))

    def keep_within_limits(self) -> None:
        """Of memory and disk. Matched ids go first, then pairs stop settling, and then the rest expire."""
        store = self.store
        if store.recent.size > store.step_bytes or (store.is_full and store.recent.live):
            self._write()
        if store.is_full:
            while store.is_full and self.forget_matched():
                pass
            if store.is_full:
                self._write(dead_share=1 / 8)
            while store.is_full and store.files:
                self._evict(min(store.files, key=lambda file: (-status_of(file), file.saved.oldest)))
        if store.damaged:
            log.error(
                "%d of the join's records in the state folder were damaged, and are lost", store.damaged
            )
            self._recount(evicted=False)

    def _write(self, dead_share: float = 1 / 2) -> None:
        try:
            self.store.write(dead_share)
        except OSError:  # the checkpoint that this calls for will meet it again, and report it
            self.unwritten = True

    def forget_matched(self, disk_is_full: bool = False) -> bool:
        """Gives up the oldest. A label goes before its prediction, or it would match a repeat of that."""
        if files := [file for file in self.store.files if status_of(file) == r.MATCHED]:
            age = (lambda file: file.saved.newest + 1, lambda file: file.saved.oldest)
            self._evict(min(files, key=lambda file: age[side_of(file)](file)), disk_is_full)
        return bool(files)

    def _evict(self, file: RowFile, disk_is_full: bool = False) -> None:
        if status_of(file) == r.SETTLING:
            self._release_all(file)
            self._write()
        elif status_of(file) == r.WAITING:
            rows = self.store.all_of(file).rows
            self._count_expired(rows, self._accounts.of_rows(rows), np.ones(len(rows), bool), evicted=True)
        else:
            self.forgotten += file.live
        if file in self.store.files:
            self.store.give_up(file, at_once=disk_is_full or self.unwritten)

    def _recount(self, evicted: bool) -> None:
        """Rows have been lost unread, so only the others can tell whose they were."""
        table, waiting = self._accounts.table, self._accounts.table["waiting"].copy()
        table["waiting"] = 0
        for file in (*(file for file in self.store.files if status_of(file) == r.WAITING), None):
            rows = self.store.all_of(file).rows
            account = self._accounts.of_rows(rows)
            waits = (rows["status"] == r.WAITING) & (account != DELETED)
            self._accounts.count("waiting", account[waits], rows["side"][waits])
        table["expired"] += waiting - table["waiting"]
        table["evicted"] += (waiting - table["waiting"]).sum(1) * evicted
        self.damaged, self.store.damaged = self.damaged + self.store.damaged, 0


def release(rows: Table, chosen: Ints) -> Table:
    """Returns these predictions as they were, and leaves of them only what recognises a repeat."""
    pairs = r.take(rows, chosen)
    rows["time"][chosen] = pairs["time"] + pairs["later"]
    rows["later"][chosen], rows["weight"][chosen], rows["status"][chosen] = 0, np.nan, r.MATCHED
    for name, kind in r.carried_by(rows.dtype):
        rows[name][chosen] = np.zeros((), kind)
    return pairs
