"""Finds rows by their keys. An entry is a key's high 32 bits, then a 32-bit address; a run is sorted entries.

An entry is only a hint. Its row may have been removed, or belong to another id.
"""

import mmap
from collections.abc import Callable, Iterator

import numpy as np
from xxhash import xxh3_64

from r2monitor.core.arrays import Bools, Ints, ranges
from r2monitor.join.keys import Keys
from r2monitor.join.storage.folder import Folder
from r2monitor.store.join_schema import SavedIndexRun

ENTRY_BYTES = 8
_LOW = np.uint64(2**32 - 1)
_SLICE = 2**18  # entries; a large run is worked through in slices, to keep little of it in memory
_ALWAYS_MAPPED = 4 * _SLICE
_WORTH_GUESSING, _HALVINGS = 1000, (16, 8, 4, 2, 1)


def name_of(number: int) -> str:
    return f"join-{number}.index"


def entries_for(keys: Keys, addresses: Ints) -> Keys:
    return np.sort(keys & ~_LOW | addresses.astype(np.uint64))


def addresses_of(entries: Keys) -> Ints:
    return (entries & _LOW).view(np.int64)


def prefixes_of(sorted_keys: Keys) -> Keys:
    prefixes = sorted_keys & ~_LOW
    return prefixes[np.concatenate(([True], prefixes[1:] != prefixes[:-1]))]


def search(entries: Keys, prefixes: Keys) -> Ints:
    """The addresses under these ascending prefixes."""
    if not len(entries):
        return np.zeros(0, np.int64)
    first = _places(entries, prefixes)
    found = (entries.take(first, mode="clip") ^ prefixes <= _LOW).nonzero()[0]
    first, prefixes = first.take(found), prefixes.take(found)
    several = (entries.take(first + 1, mode="clip") ^ prefixes <= _LOW).nonzero()[0]
    if len(several):
        ends = entries.searchsorted(prefixes[several] | _LOW, "right")
        first = np.concatenate((first, ranges(first[several] + 1, ends)[1]))
    return addresses_of(entries.take(first))


def _places(entries: Keys, prefixes: Keys) -> Ints:
    """As `searchsorted`. Keys are evenly spread, so their size tells about where they lie.

    Each step reads for all prefixes at once, which lets the processor wait for many cache misses together.
    """
    if len(prefixes) < _WORTH_GUESSING:
        return entries.searchsorted(prefixes)
    wanted = (prefixes >> 32).view(np.int64)
    at = wanted * len(entries) >> 32
    for _ in range(2):
        at += (wanted - (entries.take(at, mode="clip") >> 32).view(np.int64)) * len(entries) >> 32
    at -= _HALVINGS[0]
    for step in _HALVINGS:
        at += (entries.take(at + (step - 1), mode="clip") < prefixes) * step
    missed = (entries.take(at, mode="clip") < prefixes) | (entries.take(at - 1, mode="clip") >= prefixes)
    at[missed] = entries.searchsorted(prefixes[missed])
    return at


class Run:
    """In memory until it is written, and then a mapped file."""

    def __init__(self, entries: Keys, number: int, digest: int = 0, mapped: mmap.mmap | None = None) -> None:
        self.entries, self.digest, self.mapped = entries, digest, mapped
        self.number = number  # above that of every file that it points to

    @staticmethod
    def open(folder: Folder, saved: SavedIndexRun) -> "Run":
        with (folder.path / name_of(saved.number)).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return Run(np.frombuffer(mapped, np.uint64), saved.number, saved.digest, mapped)

    def slices(self, count: int) -> Iterator[Keys]:
        """Cut at even steps of the keys, and so at the same keys as other runs."""
        start = 0
        for step in range(1, count + 1):
            end = len(self.entries) if step == count else int(self.entries.searchsorted(_edge(step, count)))
            yield self.entries[start:end]
            start = end
            self._unmap()

    def _unmap(self) -> None:
        """Its pages stay in the system's cache, but no longer count as this process's memory."""
        if self.mapped and len(self.entries) > _ALWAYS_MAPPED:
            self.mapped.madvise(mmap.MADV_DONTNEED)

    def find(self, prefixes: Keys) -> Iterator[Ints]:
        count = -(-len(self.entries) // _ALWAYS_MAPPED)
        edges = [_edge(step, count) for step in range(1, count)]
        for some in np.split(prefixes, prefixes.searchsorted(edges)) if edges else [prefixes]:
            if len(some):
                yield search(self.entries, some)
                self._unmap()

    def is_intact(self) -> bool:
        digest = xxh3_64()
        for start in range(0, len(self.entries), _SLICE):
            digest.update(self.entries[start : start + _SLICE].data)
            self._unmap()
        return not self.mapped or digest.intdigest() == self.digest


def _edge(step: int, count: int) -> np.uint64:
    return np.uint64(2**32 * step // count << 32)


class Index:
    """A few runs, each several times as long as the next, so that an entry is rewritten only a few times."""

    def __init__(self, folder: Folder, saved: list[SavedIndexRun]) -> None:
        self._folder = folder
        self._runs: list[Run] = []
        self.damaged = False  # it can then be made again from the rows
        for one in saved:
            try:
                self._runs.append(Run.open(folder, one))
            except (FileNotFoundError, ValueError):  # or not a whole number of entries
                folder.retire(name_of(one.number))
                self.damaged = True
        self.damaged |= not all(run.is_intact() for run in self._runs)

    def __len__(self) -> int:
        return sum(len(run.entries) for run in self._runs)

    def add(self, entries: Keys) -> None:
        self._runs.append(Run(entries, self._folder.next_number))

    def find(self, prefixes: Keys) -> Ints:
        return np.concatenate([np.zeros(0, np.int64), *(f for run in self._runs for f in run.find(prefixes))])

    def clear(self) -> None:
        self._replace(0, [])
        self.damaged = False

    def write(self, exists: Callable[[Ints, int], Bools], whole: bool) -> None:
        """Merges the new entries with the shortest runs, or with all, into one file.

        `exists` says which addresses are still in a file that is older than the given number.
        """
        start = sum(bool(run.mapped) for run in self._runs)
        length = sum(len(run.entries) for run in self._runs[start:])
        while start and (whole or len(self._runs[start - 1].entries) <= 3 * length):
            start, length = start - 1, length + len(self._runs[start - 1].entries)
        merging = self._runs[start:]
        if not all(run.is_intact() for run in merging):
            self.damaged = True
        elif merging:
            self._replace(start, self._merged(merging, length // _SLICE + 1, exists))

    def _merged(self, runs: list[Run], slices: int, exists: Callable[[Ints, int], Bools]) -> list[Run]:
        number, digest = self._folder.next_number, xxh3_64()
        self._folder.next_number += 1

        def pieces() -> Iterator[Keys]:
            for parts in zip(*(run.slices(slices) for run in runs), strict=True):
                kept = (
                    part[exists(addresses_of(part), run.number)]
                    for run, part in zip(runs, parts, strict=True)
                )
                entries = np.concatenate(list(kept))
                entries.sort()
                digest.update(entries.data)
                yield entries

        self._folder.create(name_of(number), pieces())
        if self._folder.size_of(name_of(number)):
            return [Run.open(self._folder, SavedIndexRun(number, digest.intdigest()))]
        self._folder.retire(name_of(number))
        return []

    def _replace(self, start: int, runs: list[Run]) -> None:
        for name in (name_of(old.number) for old in self._runs[start:] if old.mapped):
            if self._folder.may_retire([name]):
                self._folder.retire(name)
            else:  # a crash before the next checkpoint then costs only the time to make it again
                self._folder.give_up(name)
        self._runs[start:] = runs

    def saved(self) -> list[SavedIndexRun]:
        return [SavedIndexRun(run.number, run.digest) for run in self._runs]
