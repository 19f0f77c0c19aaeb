"""What a page may say about rejected records.

Pages need no token and reports get passed around, so neither shows a record. Nor its message, which can
quote a record's keys, the first row of a CSV file, a path or a broker's error.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from r2monitor.core.timebase import SECOND
from r2monitor.store.rejects import Reject

MEANINGS = {
    "ambiguous": "A date, number or column could be read in two ways, or an id was rounded.",
    "bad_avro": "The message does not fit its Avro schema.",
    "bad_csv": "The row has the wrong number of cells.",
    "bad_encoding": "The text cannot be decoded. Save it as UTF-8.",
    "bad_file": "A file cannot be read.",
    "bad_json": "The line is not a JSON object.",
    "bad_model": "The model's name is an object or a list.",
    "bad_moments": "The summary's numbers contradict each other.",
    "bad_number": "The value is not a usable number.",
    "bad_rows": "The message has unequal numbers of predictions and labels.",
    "bad_schema": "The schema registry has no usable schema for the message.",
    "bad_time": "The value is not a date or a time since the epoch.",
    "bad_transform": "The transform gives no usable number.",
    "bad_weight": "The weight is out of range.",
    "future_time": "The time is ahead of the clock. Check timezone in the config.",
    "internal_error": "r2monitor failed on this input. Please report it, with the line from the log.",
    "missing_field": "It needs a prediction and a label, or one of them and an id. See fields in the config.",
    "several_outputs": "A row has several values. Set output on the source.",
    "too_deep": "The JSON is nested too deeply.",
    "too_long": "A line or a value is too long.",
    "too_many_for_id": "Too many records share one id.",
    "too_many_models": "There is no room for another model. See max_models.",
    "unknown_dimension": "The dimension is not among the model's segments.",
}


class Rejection(NamedTuple):
    source: str | None
    reason: str
    records: int
    fields: list[str]  # as the config names them
    meaning: str
    latest: int | None


def rejected_at(reject: Reject) -> int:
    return round(datetime.fromisoformat(reject.time).timestamp() * SECOND)


def rejections(
    counts: Mapping[tuple[str, str], int] | Mapping[tuple[None, str], int], examples: list[Reject]
) -> list[Rejection]:
    """The latest first. Counts are by source, or None for all sources, and by reason."""
    rows = []
    for (source, reason), count in counts.items():
        own = [one for one in examples if one.reason == reason and source in (None, one.source)]
        # Which field is missing is a guess: a prediction alone may lack its label, or its id.
        fields = sorted({one.field for one in own if one.field and reason != "missing_field"})
        latest = max(map(rejected_at, own), default=None)
        rows.append(Rejection(source, reason, count, fields, MEANINGS.get(reason, ""), latest))
    return sorted(rows, key=lambda row: (-(row.latest or 0), -row.records))
