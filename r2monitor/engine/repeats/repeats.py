"""Finds the rows that each read of a file repeats, and says what it has found."""

import sqlite3

import numpy as np
import pyarrow as pa

from r2monitor.core.arrays import Bools
from r2monitor.core.batch import Batch
from r2monitor.core.timebase import MINUTE
from r2monitor.decode.columns import Columns
from r2monitor.decode.ids import joined_ids
from r2monitor.decode.payload import FileMemory
from r2monitor.engine.repeats import memory
from r2monitor.engine.repeats.comparison import Comparison
from r2monitor.engine.repeats.hashes import ID, RUN, hash_rows, look_alike
from r2monitor.store.seen_rows import SeenRows

REPEATED, CORRECTED = "repeated_row", "corrected_row"  # the reasons that they are counted under
# Ids and segments are dear to read. Past this many rows of a file, they are compared only if rows look alike.
_ROWS_WITH_TEXTS = 200_000
_NOTE_INTERVAL = 60 * MINUTE
_UNSURE = (
    "Cannot tell whether {path} repeats rows of an earlier file or only looks alike, so they all count. "
    "If rows repeat, give each an id that stays the same, and set join.dedupe_pairs."
)
_UNSURE_OF_CORRECTIONS = (
    "Cannot tell whether some rows of {path} are new or correct an earlier file's, so they count as new. "
    "Give each row an id that stays the same."
)
_TOO_LARGE = (
    "{path} has more rows than are remembered ({kept:,}), so its first ones count again if another file "
    "repeats them. If so, give each an id, and set join.dedupe_pairs."
)


class Repeats:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.store = SeenRows(db)
        self._memory = memory.Memory(self.store)
        self._notes: list[str] = []
        self._noted: dict[tuple[str, str], int] = {}  # when, by source and text

    def without_repeats(
        self,
        source: str,
        file: FileMemory,
        records: Batch,
        columns: Columns,
        id_fields: tuple[str, ...],
        joining: Bools,
        now: int,
    ) -> Batch:
        """Marks those it leaves out in `columns`. Corrections of `joining` rows are left to the join."""
        assert columns.own_time is not None
        texts = _texts(records, columns, id_fields) if file.compare_texts else None
        rows = hash_rows(records, columns.own_time[records.origin], texts)
        file.rows += len(records)
        file.compare_texts = file.rows < _ROWS_WITH_TEXTS or look_alike(rows.numbers)

        last = self._memory.last_of(file.id)
        follows, left_out = last.follows if last else file.replaces, np.zeros(len(records), bool)
        taken, sharded = {}, self._memory.is_sharded(source)
        if near := self._memory.near(rows, file.id, follows, file.rows - len(records)):
            found = Comparison(rows, near, self._memory, file.id, follows, None if sharded else source)
            found.run(~joining)
            for reason, which in ((REPEATED, found.repeated), (CORRECTED, found.corrected)):
                if which.any():  # they were read, so they still count as records
                    columns.skipped[reason] = np.sort(records.origin[which]).tolist()
            left_out, taken = found.repeated | found.corrected, found.taken
            if found.unsure and not joining.all():
                self._note(source, _UNSURE, now, path=file.path)
            if found.unsure_of_corrections:
                self._note(source, _UNSURE_OF_CORRECTIONS, now, path=file.path)
        sharded = sharded or self._memory.shares_a_period(rows.time[~left_out], source, file.id)
        for piece, old_rows in taken.items():
            self._memory.take(piece, old_rows)
        file.new_rows = 0 if left_out.any() else file.new_rows + len(records)
        if left_out.any():
            follows = max(taken, key=lambda piece: taken[piece].sum()).file
        elif file.new_rows >= RUN or any(piece.alike and ID not in piece.text_fields for piece in near):
            follows = ""  # a few new rows may come among the old, but among look-alikes they are the end
        if not self._memory.add(rows, source, file.id, follows, sharded):
            self._note(source, _TOO_LARGE, now, path=file.path, kept=memory.KEPT_ROWS)
        return records.where(~left_out)

    def _note(self, source: str, text: str, now: int, **values: object) -> None:
        if now - self._noted.get((source, text), -_NOTE_INTERVAL) >= _NOTE_INTERVAL:
            self._noted[source, text] = now
            self._notes.append(text.format(**values))

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes


def _texts(records: Batch, columns: Columns, id_fields: tuple[str, ...]) -> dict[str, pa.Array]:
    ids = joined_ids(columns.texts, id_fields)
    return records.fields | ({} if ids is None else {ID: ids.take(records.origin)})
