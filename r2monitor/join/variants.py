"""Tells apart a model's several predictions for one id."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from r2monitor.config.schema import ModelSettings
from r2monitor.core.batch import Names
from r2monitor.join.keys import Keys


def variants_of(
    model: Names, fields: Mapping[str, pa.Array], settings: Mapping[str | None, ModelSettings]
) -> Keys:
    """A hash of each record's `distinct_by` fields. It is 0 if the record has none of them."""
    variants = np.zeros(len(model.codes), np.uint64)
    rules = [settings.get(name, settings[None]).join.distinct_by for name in model.values]
    for path in fields.keys() & {path for own in rules for path in own}:
        column, seed = Names.of(fields[path]), xxh3_64_intdigest(path.encode())
        hashes = [xxh3_64_intdigest(value.encode(), seed) if value else 0 for value in column.values]
        variants += np.array(hashes, np.uint64).take(column.codes) * model.where(
            [path in own for own in rules]
        )
    return variants
