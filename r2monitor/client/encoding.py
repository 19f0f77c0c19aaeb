"""Turns a caller's values into JSON. It knows NumPy's and pandas' by their shape, and imports neither."""

import json.encoder
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from enum import Enum
from typing import Any

_ROWS_AT_ONCE = 10_000


def _plain(value: Any) -> Any:
    """For what `json` does not know. It is called again for whatever it returns."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):
        if getattr(getattr(value, "dtype", None), "kind", "") == "M":
            value = value.astype("datetime64[us]")  # in nanoseconds, it would become a bare number
        value = value.tolist()
        while type(value) is list and len(value) == 1:  # what `predict` returns for one row
            value = value[0]
        return float(value) if hasattr(value, "tolist") else value  # a long double stays one
    if isinstance(value, Enum):
        return value.value
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


# What `json.dumps` makes anew for each call, which is a third of its time. It gives the text in pieces.
json_pieces = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _plain, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def rows_of(records: Any) -> Iterator[Mapping[str, Any]]:
    """The rows of a data frame, of a mapping of columns, or of any iterable of mappings."""
    if hasattr(records, "__arrow_c_stream__"):
        import pyarrow as pa

        for batch in pa.table(records).to_batches(_ROWS_AT_ONCE):
            yield from batch.to_pylist()
    elif isinstance(records, Mapping):
        columns = [_column(name, values) for name, values in records.items()]
        if len(set(map(len, columns))) > 1:
            raise ValueError("the columns differ in length")
        yield from (dict(zip(records, row, strict=True)) for row in zip(*columns, strict=True))
    else:
        yield from records


def _column(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name!r} is one value, not a column")
    return list(values)
