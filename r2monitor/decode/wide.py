"""Reads a table with a column of predictions for each model as a record for each row and model."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from r2monitor.config.schema import ModelSettings, baseline_of
from r2monitor.core.arrays import Floats
from r2monitor.core.batch import Batch, Names
from r2monitor.decode import values as v
from r2monitor.decode.columns import Columns
from r2monitor.decode.transform import transformed

MODEL = "__model__"  # the field that is made to hold each record's model, which is the name of its column


def one_model_a_row(wide: Columns, models: tuple[str, ...]) -> Columns:
    """The predictions come under the first column's name. A row that has none stays, without a model."""
    absent = np.full(wide.count, np.nan)
    cells = np.column_stack([wide.numbers.get(path, absent) for path in models])
    has_value = ~np.isnan(cells) & (cells != v.WRITTEN_NAN) & wide.usable[:, None]
    kept = has_value.copy()
    kept[:, 0] |= ~has_value.any(axis=1)
    row, model = kept.nonzero()
    long = wide.repeated(row)
    # All columns are kept by row too, since one may be another's baseline.
    long.rivals = {path: np.where(has_value[row, n], cells[row, n], np.nan) for n, path in enumerate(models)}
    long.numbers[models[0]] = np.where(has_value[row, model], cells[row, model], np.nan)
    long.texts[MODEL] = pa.array(models, pa.string()).take(pa.array(model, mask=~has_value[row, model]))
    return long


def rivals_of(records: Batch, columns: Columns, settings: Mapping[str | None, ModelSettings]) -> Floats:
    """Each record's baseline's prediction on the same row, as it will be scored; else NaN."""
    rival = np.full(len(records), np.nan)
    for name, predictions in columns.rivals.items():
        rows = records.model.where([baseline_of(one, settings) == name for one in records.model.values])
        if rows.any():
            theirs = records.with_columns(
                prediction=predictions, model=Names(0 * records.model.codes, [name])
            )
            rival[rows] = transformed(theirs, settings).prediction[rows]
    return np.where(rival == v.BAD_NUMBER, np.nan, rival)
