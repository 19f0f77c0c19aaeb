"""Notices an input with several predictions for each id, such as one for each quantile or horizon."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from r2monitor.config.schema import ModelSettings
from r2monitor.config.sources import Fields
from r2monitor.core.batch import Batch
from r2monitor.decode.columns import Columns
from r2monitor.decode.formats.documents import without_prefix
from r2monitor.decode.ids import shown_id

_COMPARED = 50  # rows


def repeats_note(
    records: Batch, columns: Columns, fields: Fields, settings: Mapping[str | None, ModelSettings]
) -> str | None:
    """It looks at one id only, since such input repeats every id."""
    if records.id is None or len(records) < 2 or not (lone := np.isnan(records.label)).any():
        return None
    first = int(lone.argmax())
    same = lone & (records.model.codes == records.model.codes[first])
    same &= pc.equal(records.id, records.id[first]).fill_null(False).to_numpy(False)
    model = records.model.values[records.model.codes[first]]
    for path in records.fields.keys() & settings.get(model, settings[None]).join.distinct_by:
        values = records.fields[path].fill_null("")
        same &= pc.equal(values, values[first]).to_numpy(False)
    rows = np.flatnonzero(same)
    if len(set(records.prediction[rows])) < 2:
        return None
    written = [json.loads(without_prefix(columns.original(n))) for n in records.origin[rows[:_COMPARED]]]
    names = [name for name in written[0] if any(one.get(name) != written[0][name] for one in written)]
    # Rows that differ only in their time or value are corrections, or were sent twice.
    names = [name[:40] for name in names if name not in (*fields.predictions, fields.time)]
    names = [name for name in names if not isinstance(written[0].get(name), dict | list)][:5]
    if not names:
        return None
    return (
        f"The id {shown_id(records.id[first].as_py())!r} has {len(rows):,} predictions that differ in "
        f"{', '.join(map(repr, names))}, and only the first counts. To score them all, name that field with "
        "--distinct-by (join.distinct_by in a config), and with --segment to see each on its own."
    )
