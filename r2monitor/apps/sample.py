"""`r2monitor check --sample`: what each record of a file becomes."""

import math
from collections.abc import Iterator

import numpy as np

from r2monitor.apps.replay.inputs import payloads
from r2monitor.apps.replay.kinds import Input
from r2monitor.config.schema import Config
from r2monitor.config.sources import SourceSettings
from r2monitor.core.batch import NO_TIME, Batch
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import iso, wall_time
from r2monitor.decode import checks
from r2monitor.decode.columns import Columns
from r2monitor.decode.decoder import Decoder, extra_fields
from r2monitor.decode.ids import shown_id
from r2monitor.decode.transform import transformed
from r2monitor.views.words import printable


def describe_sample(config: Config, source: SourceSettings, path: Input, limit: int) -> Iterator[str]:
    """A line for each of the first `limit` records, and then the totals."""
    decoder, seen, skipped, usable = Decoder(config, source), 0, 0, 0
    for payload in payloads(path):
        now = wall_time()
        records, columns = decoder.decode(payload, now, NO_TIME)
        # Without a default time, the decoder reads as for a replay, which takes times in the future.
        future = records.origin[records.time > now + checks.CLOCK_SKEW]
        columns.reject(future, "future_time", decoder.fields.time, checks.AHEAD)
        records = records.where(columns.usable[records.origin])
        records = transformed(records, config.model_settings())
        reasons = {row: reason for reason, rows in columns.skipped.items() for row in rows}
        rows = np.union1d(np.flatnonzero(columns.is_record), np.array(list(reasons), int))
        for number, row in enumerate(rows[: max(0, limit - seen)].tolist(), seen + 1):
            if row in reasons:
                yield printable(f"{number}: skipped as {reasons[row]}. Message: {columns.excerpt(row)}")
            elif columns.usable[row]:
                yield printable(
                    f"{number}: {_accepted(config, records, int(records.origin.searchsorted(row)))}"
                )
            else:
                yield printable(f"{number}: {_rejected(columns, row)}")
        seen, skipped, usable = seen + len(rows), skipped + len(reasons), usable + len(records)
    yield (
        f"{usable:,} of {seen - skipped:,} records are usable."
        + (f" Messages skipped: {skipped:,}." if skipped else "")
        + (f" The first {limit} are shown." if seen > limit else "")
    )
    if not usable:
        raise UserError(f"{path}: no record is usable.")


def _accepted(config: Config, records: Batch, row: int) -> str:
    settings, model = config.model_settings(), records.model.values[records.model.codes[row]]
    values = {"prediction": float(records.prediction[row]), "label": float(records.label[row])}
    shown: dict[str, object] = {name: value for name, value in values.items() if not math.isnan(value)}
    kind = "pair" if len(shown) == 2 else next(iter(shown))
    shown["model"] = model or "(any)"
    shown["time"] = "(none)" if records.time[row] == NO_TIME else iso(int(records.time[row]))
    if records.id is not None and (key := records.id[row].as_py()):
        shown["id"] = shown_id(key)
    if records.weight is not None and not math.isnan(records.weight[row]):
        shown["weight"] = records.weight[row]
    for path in extra_fields(settings.get(model, settings[None])) if model else records.fields:
        shown[path] = (path in records.fields and records.fields[path][row].as_py()) or "(missing)"
    for path in settings.get(model, settings[None]).inputs if kind != "label" else ():
        numbers, texts = records.input(path)
        number = math.nan if numbers is None else float(numbers[row])
        shown[path] = (
            number if number == number else (texts is not None and texts[row].as_py()) or "(missing)"
        )
    return f"{kind}: " + " ".join(f"{name}={value}" for name, value in shown.items())


def _rejected(columns: Columns, row: int) -> str:
    problem = next(problem for problem in columns.problems if row in problem.rows)
    where = f"field '{problem.field}': " if problem.field else ""
    return (
        f"rejected as {problem.reason}: {where}{problem.message.rstrip('.')}. Record: {columns.excerpt(row)}"
    )
