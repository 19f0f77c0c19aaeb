"""Hashes of decoded rows, so that a row is known again in any format and beside any other columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from r2monitor.core.arrays import Floats, Ints, is_sorted, run_starts
from r2monitor.core.batch import Batch
from r2monitor.engine.repeats.chance import chance_of
from r2monitor.store.seen_rows import Chance, Hashes

ID, PREDICTION = "", "."  # stand for these among the text fields, since no field has such a name
RUN = 32  # rows
NO_HASHES: Hashes = np.zeros(0, np.uint64)
_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_UNLABELLED = np.uint64(2**64 - 2**40)  # the bits of `numbers` that a corrected label leaves as they are
_BYTE_MASKS = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)
_TEXT_BYTES = 1024
_SAMPLE = 256  # rows


@dataclass(frozen=True)
class Rows:
    time: Ints  # as the file gives it
    values: Hashes  # of the prediction and the label
    numbers: Hashes  # of those, the time and the model
    texts: Hashes  # of the id, or else the prediction, with the segments, the time and the model; or empty
    text_fields: tuple[str, ...]
    prediction: Floats
    label: Floats
    ids: pa.Array | None

    @cached_property
    def chance(self) -> Chance:
        return chance_of(self.values, self.prediction, self.label)

    @cached_property
    def per_time(self) -> float:
        """How many rows share a row's time, on average."""
        starts = run_starts(self.time if is_sorted(self.time) else np.sort(self.time))
        counts = np.diff(starts.nonzero()[0], append=len(starts))
        return int(counts @ counts) / len(self.time)

    @cached_property
    def sorted_by_value(self) -> bool:
        """Then neither their order nor their row numbers say anything about them."""
        steps = (np.diff(one)[np.diff(self.time) == 0] for one in (self.prediction, self.label))
        return any(bool((one > 0).any() != (one < 0).any()) for one in steps)

    @property
    def has_names(self) -> bool:
        """Whether its ids are more than numbers, which could be row numbers."""
        return self.ids is not None and not pc.any(pc.utf8_is_digit(self.ids)).as_py()


def hash_rows(records: Batch, time: Ints, texts: dict[str, pa.Array] | None) -> Rows:
    """`texts` are the id and the segments, if they are to be compared."""
    of_prediction = _mixed(records.prediction.view(np.uint64) + _ODD)
    values = _mixed(of_prediction + records.label.view(np.uint64))
    models = np.array([xxh3_64_intdigest((name or "").encode()) for name in records.model.values], np.uint64)
    slot = time.view(np.uint64) + (models[0] if len(models) == 1 else models[records.model.codes])
    numbers = values + slot
    if records.id is not None and (lone := np.isnan(records.prediction + records.label)).any():
        numbers[lone] += _of_texts(records.id)[lone]  # half a pair is nothing without its id
        # A row that has gained its label is not a correction of the row without one.
        slot = slot + (np.isnan(records.prediction) + 2 * np.isnan(records.label)).astype(np.uint64) * _ODD
    numbers = _mixed(numbers) & ~_UNLABELLED | (of_prediction + slot) * _ODD & _UNLABELLED
    given = {name: column for name, column in (texts or {}).items() if column.null_count < len(column)}
    fields = tuple(sorted(given))
    for name in fields:
        slot = _mixed(slot) + _of_texts(given[name])
    if texts is not None and ID not in given:
        slot, fields = _mixed(slot) + records.prediction.view(np.uint64), (*fields, PREDICTION)
    hashes = values, numbers, slot if fields else NO_HASHES
    return Rows(time, *hashes, fields, records.prediction, records.label, given.get(ID))


def without_label(numbers: Hashes) -> Hashes:
    """A short hash of the time, the model and the prediction: enough to compare two rows, not to find one."""
    return numbers & _UNLABELLED


def _mixed(hashes: Hashes) -> Hashes:
    """Works in place. No two inputs give the same result."""
    hashes ^= hashes >> _HALF
    hashes *= _ODD
    hashes ^= hashes >> _HALF
    return hashes


def _of_texts(texts: pa.Array) -> Hashes:
    """Takes eight bytes of every text at a time, straight from Arrow's buffer."""
    texts = texts.fill_null("") if texts.null_count else texts
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
    data = bytes(texts.buffers()[2] or b"") + bytes(8)
    word_at = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    hashes = lengths.astype(np.uint64) * _ODD
    for done in range(0, min(lengths.max(), _TEXT_BYTES), 8):
        rows = slice(None) if lengths.min() > done else np.flatnonzero(lengths > done)
        word = word_at[starts[rows] + done] & _BYTE_MASKS[np.minimum(lengths[rows] - done, 8)]
        hashes[rows] = _mixed(hashes[rows] + word)
    return hashes


def of_runs(hashes: Hashes) -> Hashes:
    """A hash for each RUN consecutive rows, by the first of them."""
    length = 1
    while length < RUN:
        hashes = _mixed(hashes[:-length] * _ODD + hashes[length:])
        length *= 2
    return hashes


def look_alike(numbers: Hashes) -> bool:
    """Whether rows are equal by chance, as they are with one date and few distinct values."""
    sample = np.sort(numbers[:_SAMPLE])
    return bool((sample[1:] == sample[:-1]).any())


def landmarks(numbers: Hashes, texts: Hashes) -> list[Hashes]:
    """What a piece can be found by: its rows and, if those say little, their runs and their ids."""
    if not look_alike(numbers):
        return [numbers]
    return [numbers, of_runs(numbers), numbers + texts if len(texts) else NO_HASHES]
