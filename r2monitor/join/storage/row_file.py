"""One file of rows. It never changes: a row that is removed only gets a mark, which the checkpoint keeps."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from r2monitor.core.arrays import Bools, Ints, Table
from r2monitor.join.rows import carried_by, raw, row_type
from r2monitor.join.storage.folder import Folder
from r2monitor.store.join_schema import SavedRowFile

_CHECKSUM_BYTES = 4
_WORTH_SKIPPING = 3000  # bytes; reading a smaller gap costs less than another call to the system


def name_of(number: int) -> str:
    return f"join-{number}.rows"


class RowFile:
    """It holds only those bytes of a row that differ between its rows, and then the row's checksum.

    So unused columns, padding and the high bytes of times take no space.
    """

    def __init__(self, folder: Folder, saved: SavedRowFile) -> None:
        self._folder, self.saved = folder, saved
        self.name, self.number, self.count = name_of(saved.number), saved.number, saved.count
        self.live = saved.count - int(np.bitwise_count(saved.removed).sum())
        self.live_when_saved = self.live
        self.width = sum(saved.varying) + _CHECKSUM_BYTES

    @staticmethod
    def write(folder: Folder, number: int, shelf: int, rows: Table, due: list[int]) -> "RowFile":
        words = _words(rows)
        differing = np.array([np.bitwise_or.reduce(column ^ column[0]) for column in words.T])
        saved = SavedRowFile(
            number,
            shelf,
            len(rows),
            list(carried_by(rows.dtype)),
            template=words[0].tobytes(),
            varying=(differing.view(np.uint8) > 0).tobytes(),
            oldest=int(rows["arrived"].min()),
            newest=int(rows["arrived"].max()),
            due=due,
            removed=np.zeros(-(-len(rows) // 8), np.uint8),
        )
        file = RowFile(folder, saved)
        in_row, on_disk = file._layouts
        packed = np.empty(len(rows), on_disk)
        packed["bytes"], packed["checksum"] = rows.view(in_row), file._checksums(rows, np.arange(len(rows)))
        folder.create(file.name, [raw(packed).view(np.uint8)])
        return file

    def is_live(self, numbers: Ints) -> Bools:
        live: Bools = self.saved.removed.take(numbers >> 3, mode="clip") >> (numbers & 7) & 1 == 0
        return live & (numbers < self.count)

    def live_numbers(self) -> Ints:
        return np.flatnonzero(np.unpackbits(self.saved.removed, count=self.count, bitorder="little") == 0)

    def remove(self, numbers: Ints) -> None:
        np.bitwise_or.at(self.saved.removed, numbers >> 3, (1 << (numbers & 7)).astype(np.uint8))
        self.live -= len(numbers)

    def read(self, numbers: Ints) -> tuple[Table, Bools]:
        """The rows with these ascending numbers, and which of them are undamaged."""
        begins = np.ones(len(numbers), bool)
        begins[1:] = (numbers[1:] - numbers[:-1]) * self.width > _WORTH_SKIPPING
        firsts = numbers[begins]
        counts = numbers[np.concatenate((begins[1:], begins[:1]))] + 1 - firsts
        data = self._folder.read(self.name, (firsts * self.width).tolist(), (counts * self.width).tolist())
        places = numbers + (counts.cumsum() - counts - firsts).take(begins.cumsum() - 1)
        in_row, on_disk = self._layouts
        packed = np.frombuffer(data, f"V{self.width}").take(places).view(on_disk)
        rows = np.frombuffer(bytearray(self.saved.template) * len(numbers), self._row_type)
        rows.view(in_row)[:] = packed["bytes"]
        return rows, packed["checksum"] == self._checksums(rows, numbers)

    @cached_property
    def _row_type(self) -> np.dtype[Any]:
        return row_type(tuple(self.saved.columns))

    @cached_property
    def _layouts(self) -> tuple[np.dtype[Any], np.dtype[Any]]:
        """Each stretch of varying bytes as a field: where it lies in a row, and where on disk."""
        edges = np.flatnonzero(np.diff(np.frombuffer(b"\0" + self.saved.varying + b"\0", np.uint8)))
        starts, formats = edges[::2].tolist(), [f"V{size}" for size in edges[1::2] - edges[::2]]
        stretches: Any = {"names": list(map(str, starts)), "formats": formats}
        in_row = np.dtype(stretches | {"offsets": starts, "itemsize": len(self.saved.varying)})
        return in_row, np.dtype([("bytes", np.dtype(stretches)), ("checksum", "<u4")])

    def _checksums(self, rows: Table, numbers: Ints) -> NDArray[np.uint32]:
        """A multiply-add hash of the row and its place, so that a misplaced row fails too."""
        factors = _factors(rows.itemsize // 8 + 1)
        sums = _words(rows) @ factors[1:] + (numbers.astype(np.uint64) + (self.number << 24)) * factors[0]
        checksums: NDArray[np.uint32] = (sums >> 32).astype(np.uint32)
        return checksums


def _words(rows: Table) -> NDArray[np.uint64]:
    return raw(rows).view(np.uint64).reshape(len(rows), rows.itemsize // 8)


@lru_cache(64)
def _factors(count: int) -> NDArray[np.uint64]:
    return np.array([xxh3_64_intdigest(b"%d" % n) | 1 for n in range(count)], np.uint64)
