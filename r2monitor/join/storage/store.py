"""All of the join's rows, found by key, within a limit on disk."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table, run_starts
from r2monitor.join import rows as r
from r2monitor.join.keys import Keys
from r2monitor.join.storage import index
from r2monitor.join.storage.folder import Folder
from r2monitor.join.storage.recent import Recent
from r2monitor.join.storage.row_file import RowFile
from r2monitor.store.join_schema import SavedJoinFiles

# A row's address is its file's slot, then its number in that file. Recent rows come after all of those.
_ROW_BITS, _SLOTS = 18, 2**14
_RECENT = _SLOTS << _ROW_BITS
_MOST_RECENT_BYTES = 16 * 2**20
_STALE_ENTRIES = 1.25  # the index may have this many entries for each row
_INDEX_BYTES = round(index.ENTRY_BYTES * _STALE_ENTRIES)
# Shares of the limit. The rest is room for the copies that tidying makes.
_FULL, _RETIRED = 0.7, 1 / 16


class Found(NamedTuple):
    rows: Table
    addresses: Ints


def shelf_of(status: Ints, side: Ints, long_text: Bools) -> Ints:
    """Only rows of one shelf share a file: they pack well, and can be given up together."""
    return status * 4 + side * 2 + long_text


def status_of(file: RowFile) -> int:
    return file.saved.shelf // 4


def side_of(file: RowFile) -> int:
    return file.saved.shelf // 2 % 2


class Store:
    """To change a row, remove it and put a new one. `due_of` says when some rows must next be looked at."""

    def __init__(self, path: Path, saved: SavedJoinFiles, due_of: Callable[[Table], list[int]]) -> None:
        names = [*saved.rows, *(index.name_of(run.number) for run in saved.index)]
        self._folder = Folder(path, saved.next_number, names)
        self._index, self._due_of = index.Index(self._folder, saved.index), due_of
        self.recent = Recent()
        self.files = [RowFile(self._folder, one) for one in saved.rows.values()]
        self._by_slot = {file.number % _SLOTS: file for file in self.files}
        self._limit = self._overdraft = 0
        self.damaged = 0  # rows, for the owner to take
        self._cramped = False  # whether tidying has been put off for want of room
        self.sync, self.close = self._folder.sync, self._folder.close
        for file in self.files[:]:
            if self._folder.size_of(file.name) is None:
                self.damaged += file.live
                self._forget(file)
        self._mend_index()

    def set_limit(self, limit: int) -> None:
        self._limit, self._folder.allowance = limit, int(_RETIRED * limit)

    def emptied(self) -> list[RowFile]:
        """Files that were given up after the last checkpoint, before a crash."""
        return [file for file in self.files if self._folder.size_of(file.name) == 0]

    @property
    def size(self) -> int:
        """An upper estimate of the bytes on disk, once everything is written and tidied."""
        in_files = sum(file.count * (file.width + _INDEX_BYTES) for file in self.files)
        return in_files + self.recent.live * (self.recent.row_bytes + _INDEX_BYTES)

    @property
    def is_full(self) -> bool:
        excess = max(self._folder.retired_size - self._folder.allowance - self._overdraft, 0)
        return self.size + excess > _FULL * self._limit or len(self.files) > _SLOTS // 2

    @property
    def step_bytes(self) -> int:
        """The most that should be put between two looks at the size."""
        return min(self._limit // 32, _MOST_RECENT_BYTES)

    @property
    def needs_saving(self) -> bool:
        return self._folder.retired_size > (0 if self._cramped else self._folder.allowance // 2)

    def find(self, sorted_keys: Keys) -> Found:
        prefixes = index.prefixes_of(sorted_keys)
        numbers = self.recent.find(prefixes)
        parts = [Found(self.recent.read(numbers), numbers + _RECENT)]
        for file, numbers in self._by_file(self._index.find(prefixes)):
            if len(numbers := numbers[file.is_live(numbers)]):
                parts.append(self._read(file, numbers))
        return Found(r.concat([one.rows for one in parts]), np.concatenate([one.addresses for one in parts]))

    def all_of(self, file: RowFile | None) -> Found:
        """None stands for the recent rows."""
        if file:
            return self._read(file, file.live_numbers())
        numbers = self.recent.live_numbers()
        return Found(self.recent.read(numbers), numbers + _RECENT)

    def _read(self, file: RowFile, numbers: Ints) -> Found:
        rows, intact = file.read(numbers)
        if not intact.all():
            file.remove(numbers[~intact])
            self.damaged += int((~intact).sum())
            rows, numbers = r.where(rows, intact), numbers[intact]
        return Found(rows, numbers + (file.number % _SLOTS << _ROW_BITS))

    def _by_file(self, addresses: Ints) -> Iterator[tuple[RowFile, Ints]]:
        if not len(addresses):
            return
        addresses = np.sort(addresses)
        addresses = addresses[run_starts(addresses)]
        slots, numbers = addresses >> _ROW_BITS, addresses & (1 << _ROW_BITS) - 1
        starts = run_starts(slots).nonzero()[0].tolist()
        for start, end in zip(starts, [*starts[1:], len(slots)], strict=True):
            if file := self._by_slot.get(int(slots[start])):
                yield file, numbers[start:end]

    def put(self, rows: Table) -> None:
        if len(rows):
            self.recent.add(rows, self._due_of(rows))

    def remove(self, addresses: Ints) -> None:
        recent = addresses >= _RECENT
        self.recent.remove(addresses[recent] - _RECENT)
        for file, numbers in self._by_file(addresses[~recent]):
            file.remove(numbers)
            if not file.live:
                self._forget(file)

    def give_up(self, file: RowFile, at_once: bool) -> None:
        """Its space is freed at the next checkpoint if that can wait, since a crash would need its rows."""
        can_wait = self._folder.may_retire([file.name])
        if at_once or not (can_wait or file.live < file.live_when_saved):
            self._folder.give_up(file.name)
        elif not can_wait:  # the pairs that it has given since would be lost
            self._overdraft += file.count * file.width
        self._forget(file)

    def _forget(self, file: RowFile) -> None:
        self.files.remove(file)
        del self._by_slot[file.number % _SLOTS]
        self._folder.retire(file.name)

    def write(self, dead_share: float = 1 / 2) -> None:
        """Moves the recent rows to files, and rewrites those that are small or have this share removed.

        If the disk is full it raises OSError, and every row can still be found.
        """
        rows, live = self.recent.rows, self.recent.live_numbers()
        shelves = shelf_of(rows["status"], rows["side"], r.has_long_text(rows)).take(live)
        for shelf in np.flatnonzero(np.bincount(shelves)).tolist():
            own = live.compress(shelves == shelf)
            for some in np.array_split(own, -(-len(own) // self._most_rows(rows.itemsize // 2))):
                self.files.append(self._new_file(shelf, r.take(rows, some)))
                self.recent.remove(some)
        self.recent.clear()
        self._cramped = False
        for group in self._untidy(dead_share):
            if not self._folder.retired_size or self._folder.may_retire(file.name for file in group):
                self._rewrite(group)
            else:
                self._cramped = True
        self._write_index()
        self._mend_index()

    def _most_rows(self, width: int) -> int:
        return min(max(self.step_bytes // width, 16), 1 << _ROW_BITS)

    def _new_file(self, shelf: int, rows: Table) -> RowFile:
        while self._folder.next_number % _SLOTS in self._by_slot:
            self._folder.next_number += 1
        number = self._folder.next_number
        self._folder.next_number += 1
        file = RowFile.write(self._folder, number, shelf, rows, self._due_of(rows))
        self._by_slot[number % _SLOTS] = file
        self._index.add(index.entries_for(rows["key"], np.arange(len(rows)) + (number % _SLOTS << _ROW_BITS)))
        return file

    def _untidy(self, dead_share: float) -> list[list[RowFile]]:
        """Neighbours in age that should become one file. A file joins one of at least half its size."""
        shelves: dict[int, list[tuple[list[RowFile], int]]] = {}
        for file in self.files:
            groups, files, live = shelves.setdefault(file.saved.shelf, []), [file], file.live
            most = self._most_rows(file.width) // 2
            while groups and groups[-1][1] <= min(2 * live, most - live):
                older, count = groups.pop()
                files, live = older + files, count + live
            groups.append((files, live))
        return [
            files
            for groups in shelves.values()
            for files, live in groups
            if len(files) > 1 or live < (1 - dead_share) * files[0].count
        ]

    def _rewrite(self, group: list[RowFile]) -> None:
        if len(rows := r.concat([self.all_of(file).rows for file in group])):
            self.files.insert(self.files.index(group[0]), self._new_file(group[0].saved.shelf, rows))
        for file in group:
            self._forget(file)

    def _write_index(self) -> None:
        numbers = np.full(_SLOTS, 2**62)
        numbers[list(self._by_slot)] = [file.number for file in self._by_slot.values()]
        stale = len(self._index) > _STALE_ENTRIES * sum(file.count for file in self.files)
        self._index.write(lambda addresses, older: numbers.take(addresses >> _ROW_BITS) < older, stale)

    def _mend_index(self) -> None:
        if self._index.damaged:
            self._index.clear()
            for file in self.files:
                if self._folder.size_of(file.name):
                    rows, addresses = self.all_of(file)
                    self._index.add(index.entries_for(rows["key"], addresses))

    def saved(self) -> SavedJoinFiles:
        """Valid straight after `write`."""
        rows = {file.name: file.saved for file in self.files}
        return SavedJoinFiles(self._folder.next_number, rows, self._index.saved())

    def checkpointed(self) -> None:
        self._folder.saved()
        self._overdraft = 0
        for file in self.files:
            file.live_when_saved = file.live
