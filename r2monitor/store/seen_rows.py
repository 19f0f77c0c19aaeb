"""Hashes of the rows that were last read from files. They stay on disk until a comparison needs them."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Hashes: TypeAlias = NDArray[np.uint64]
_MAX_UNSAVED_BYTES = 32 * 2**20
_TABLES = (
    "seen_pieces (number INTEGER PRIMARY KEY, piece BLOB)",
    "seen_rows (number INTEGER PRIMARY KEY, anchors BLOB, numbers BLOB, texts BLOB)",
)


class Chance(NamedTuple):
    """That two rows of a file are equal in..."""

    values: float  # prediction and label
    label: float


class Piece(NamedTuple):
    """Describes some consecutive rows of one file."""

    number: int
    source: str
    file: str  # its id
    follows: str  # the id of the file that these rows repeated, if any
    first: int  # the span of their times
    last: int
    text_fields: tuple[str, ...]  # what `Content.texts` covers
    chance: Chance
    per_time: float  # how many rows share a row's time
    sharded: bool = False  # whether its source's files have had different rows for one period
    rows: int = 0
    alike: bool = False  # whether its rows are equal by chance
    kept: bytes = b""  # a bit for each stored row, unless all are still the piece's


class Content(NamedTuple):
    numbers: Hashes  # by row
    texts: Hashes  # by row, or empty


class SeenRows:
    """Changes wait in memory for the checkpoint, which also holds how far each file was read."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._pieces: dict[int, Piece | None] = {}
        self._hashes: dict[int, tuple[Hashes, ...]] = {}  # empty for a deleted piece
        self._unsaved_bytes = 0

    @property
    def needs_saving(self) -> bool:
        return self._unsaved_bytes > _MAX_UNSAVED_BYTES

    def saved_pieces(self) -> Iterator[tuple[Piece, Hashes]]:
        """With their anchors, oldest first."""
        if self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'seen_rows'").fetchone():
            query = "SELECT piece, anchors FROM seen_pieces JOIN seen_rows USING (number) ORDER BY number"
            for piece, anchors in self._db.execute(query):
                yield msgspec.msgpack.decode(piece, type=Piece), np.frombuffer(anchors, np.uint64)

    def get(self, number: int) -> Content:
        if number in self._hashes:
            return Content(*self._hashes[number][1:])
        row = self._db.execute("SELECT numbers, texts FROM seen_rows WHERE number = ?", (number,)).fetchone()
        return Content(*(np.frombuffer(one, np.uint64) for one in row))

    def put(self, piece: Piece) -> None:
        self._pieces[piece.number] = piece

    def put_hashes(self, number: int, *hashes: Hashes) -> None:
        """The piece's anchors, which are a sample to find it by, and then its content."""
        self._unsaved_bytes -= sum(one.nbytes for one in self._hashes.get(number, ()))
        self._unsaved_bytes += sum(one.nbytes for one in hashes)
        self._hashes[number] = hashes

    def delete(self, number: int) -> None:
        self._pieces[number] = None
        self.put_hashes(number)

    def write(self) -> None:
        db = self._db
        for table in _TABLES:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        db.executemany("DELETE FROM seen_pieces WHERE number = ?", zip(self._pieces))
        db.executemany("DELETE FROM seen_rows WHERE number = ?", zip(self._hashes))
        pieces = ((number, msgspec.msgpack.encode(one)) for number, one in self._pieces.items() if one)
        db.executemany("INSERT INTO seen_pieces VALUES (?, ?)", pieces)
        rows = ((number, *(one.data for one in own)) for number, own in self._hashes.items() if own)
        db.executemany("INSERT INTO seen_rows VALUES (?, ?, ?, ?)", rows)

    def written(self) -> None:
        self._pieces, self._hashes, self._unsaved_bytes = {}, {}, 0

    def spill(self) -> None:
        """Frees its memory, for a replay, which has no checkpoints."""
        with self._db:
            self.write()
        self.written()
