"""A batch of decoded records, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from r2monitor.core.arrays import Bools, Floats, Ints, is_sorted
from r2monitor.core.timebase import NEVER

NO_TIME = NEVER
# Prefixes keep the names of the user's columns from clashing with ours.
_FIELD, _NUMBER, _TEXT, CODE = "field:", "number:", "text:", "code:"


@dataclass(frozen=True)
class Names:
    """A column with few distinct values, as a code per row. Some values may be unused."""

    codes: Ints
    values: list[str | None]

    @staticmethod
    def of(texts: pa.Array) -> "Names":
        encoded = texts.dictionary_encode(null_encoding="encode")
        return Names(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())

    @staticmethod
    def concat(parts: Sequence["Names"]) -> "Names":
        if all(part.values == parts[0].values for part in parts):
            return Names(np.concatenate([part.codes for part in parts]), parts[0].values)
        codes: dict[str | None, int] = {}
        renumbered = [
            np.array([codes.setdefault(value, len(codes)) for value in part.values], np.int64)[part.codes]
            for part in parts
        ]
        return Names(np.concatenate(renumbered), list(codes))

    def take(self, rows: Ints | slice) -> "Names":
        return Names(self.codes[rows], self.values)

    __getitem__ = take

    def to_arrow(self) -> pa.Array:
        return pa.DictionaryArray.from_arrays(self.codes.astype(np.int32), pa.array(self.values, pa.string()))

    def used(self) -> list[int]:
        return (
            [0]
            if len(self.values) == 1 and len(self.codes)
            else np.flatnonzero(np.bincount(self.codes)).tolist()
        )

    def where(self, wanted: Sequence[bool]) -> Bools:
        """Spreads one answer per value over the rows."""
        return np.array(wanted, bool)[self.codes]

    def to_list(self) -> list[str | None]:
        values: list[str | None] = np.array(self.values, object)[self.codes].tolist()
        return values


Column: TypeAlias = NDArray[Any] | Names | pa.Array


class Batch:
    """Records as named columns of one length: pairs, and predictions or labels on their own.

    NaN and null mark what a record lacks, and a column that no record has is left out. Rows are taken,
    joined and stored whatever the columns are, so a new column needs no change here.
    """

    def __init__(self, **columns: Column | None) -> None:
        self.columns: dict[str, Any] = {name: one for name, one in columns.items() if one is not None}
        self.time: Ints = self.columns["time"]
        self.prediction: Floats = self.columns["prediction"]
        self.label: Floats = self.columns["label"]
        self.model: Names = self.columns["model"]
        self.origin: Ints = self.columns["origin"]  # each record's row in the input that it came from
        self.weight: Floats | None = self.columns.get("weight")
        self.id: pa.Array | None = self.columns.get("id")

    @property
    def fields(self) -> dict[str, pa.Array]:
        """The user's own fields, such as segments, by path."""
        own = self.columns.items()
        return {name.removeprefix(_FIELD): column for name, column in own if name.startswith(_FIELD)}

    @property
    def further(self) -> dict[str, Any]:
        """The columns that mean nothing to the join, which passes them on to the pair."""
        return {name: column for name, column in self.columns.items() if name.startswith((_FIELD, CODE))}

    @property
    def inputs(self) -> list[str]:
        """The paths of the watched inputs that some record has."""
        return list({name.partition(":")[2]: 0 for name in self.columns if name.startswith((_NUMBER, _TEXT))})

    def input(self, path: str) -> tuple[Floats | None, pa.Array | None]:
        """Its numbers, and its categories."""
        return self.columns.get(_NUMBER + path), self.columns.get(_TEXT + path)

    def without_inputs(self) -> "Batch":
        """Their codes stay."""
        return self.with_columns(**{kind + path: None for path in self.inputs for kind in (_NUMBER, _TEXT)})

    @property
    def predicted(self) -> Ints:
        """When each pair's prediction was made. Only a joined pair's can differ from its `time`."""
        predicted: Ints = self.columns.get("predicted", self.time)
        return predicted

    def __len__(self) -> int:
        return len(self.time)

    def with_columns(self, **columns: Column | None) -> "Batch":
        """None removes a column."""
        return Batch(**self.columns | columns)

    def take(self, rows: Ints | slice) -> "Batch":
        whole = isinstance(rows, slice)
        return Batch(**{name: one[rows] if whole else one.take(rows) for name, one in self.columns.items()})

    def where(self, keep: Bools) -> "Batch":
        return self if keep.all() else self.take(keep.nonzero()[0] if keep.any() else slice(0))

    def in_time_order(self) -> "Batch":
        return self if is_sorted(self.time) else self.take(np.argsort(self.time, kind="stable"))

    @staticmethod
    def concat(parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]

        def joined(name: str, like: Column) -> Column:
            own = [
                part.columns[name] if name in part.columns else part._missing(name, like) for part in parts
            ]
            if isinstance(like, Names):
                return Names.concat(own)
            return np.concatenate(own) if isinstance(like, np.ndarray) else pa.concat_arrays(own)

        examples = {name: column for part in parts for name, column in part.columns.items()}
        return Batch(**{name: joined(name, like) for name, like in examples.items()})

    def _missing(self, name: str, like: Column) -> Any:
        if not isinstance(like, np.ndarray):
            return pa.nulls(len(self), pa.string())
        if name == "predicted":
            return self.time
        return np.full(len(self), np.nan if like.dtype.kind == "f" else 0, like.dtype)

    def to_bytes(self) -> pa.Buffer:
        """An Arrow IPC stream. `origin` is left out, since it means nothing without the input."""
        own = {name: column for name, column in self.columns.items() if name != "origin"}
        table = pa.record_batch(
            {n: one.to_arrow() if isinstance(one, Names) else one for n, one in own.items()}
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(table)
        return sink.getvalue()

    @staticmethod
    def from_bytes(data: bytes | pa.Buffer) -> "Batch":
        """Shares the memory of `data`, which may be a mapped file."""
        table = pa.ipc.open_stream(data).read_next_batch()
        columns = dict(zip(table.schema.names, map(_from_arrow, table.columns), strict=True))
        return Batch(**columns, origin=np.broadcast_to(np.int64(0), len(table)))


def field_columns(fields: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    return {_FIELD + path: column for path, column in fields.items()}


def input_columns(path: str, numbers: Floats | None, texts: pa.Array | None) -> dict[str, Column | None]:
    return {_NUMBER + path: numbers, _TEXT + path: texts}


def _from_arrow(column: pa.Array) -> Column:
    if pa.types.is_dictionary(column.type):
        return Names(column.indices.to_numpy(), column.dictionary.to_pylist())
    return column if pa.types.is_string(column.type) else column.to_numpy()


@dataclass(frozen=True)
class Summaries:
    """Moments made elsewhere. A row with a dimension feeds that segment alone."""

    time: Ints
    model: Names
    origin: Ints
    dimension: Names
    segment: Names
    moments: Floats

    def __len__(self) -> int:
        return len(self.time)

    def where(self, keep: Bools) -> "Summaries":
        rows = np.flatnonzero(keep)
        columns: list[Any] = [self.time, self.model, self.origin, self.dimension, self.segment]
        return Summaries(*[column.take(rows) for column in columns] + [self.moments[:, rows]])
