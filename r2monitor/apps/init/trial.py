"""Reads a sample with a guessed config, to see what else the config needs."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from r2monitor.apps.init.survey import json_records
from r2monitor.config.schema import Config
from r2monitor.core.batch import NO_TIME
from r2monitor.core.paths import look_up, parse_path
from r2monitor.core.timebase import wall_time
from r2monitor.decode.checks import EITHER_WAY
from r2monitor.decode.decoder import Decoder
from r2monitor.decode.payload import Payload
from r2monitor.decode.presets.catalog import PRESETS
from r2monitor.decode.times import AMBIGUOUS_TIME


@dataclass
class Trial:
    pairs: int = 0
    predictions: int = 0  # without a label
    labels: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by message
    open_settings: set[str] = field(default_factory=set)  # those that only the user can tell
    date_order: int = 0  # that the sample shows
    repeats: str | None = None

    @property
    def usable(self) -> int:
        return self.pairs + self.predictions + self.labels


def try_reading(payloads: list[Payload], fields: dict[str, str | None], preset: str | None) -> Trial:
    config = Config.model_validate({"fields": fields, "sources": {"type": "http", "format": preset}})
    decoder, trial = Decoder(config, config.sources[0]), Trial()
    for payload in payloads:
        records, columns = decoder.decode(payload, wall_time(), NO_TIME)
        trial.predictions += int(np.isnan(records.label).sum())
        trial.labels += int(np.isnan(records.prediction).sum())
        trial.pairs += int(np.isfinite(records.label + records.prediction).sum())
        trial.repeats = trial.repeats or decoder.repeats(records, columns)
        if memory := getattr(payload, "memory", None):
            trial.date_order = trial.date_order or memory.date_order
        # Seen here even in a row that was rejected for something else.
        if columns.own_time is not None and AMBIGUOUS_TIME in columns.own_time:
            trial.open_settings.add("date_order")
        for problem in columns.problems:
            if "decimal_mark" in problem.message:
                trial.open_settings.add("decimal_mark")
            elif problem.message != EITHER_WAY:
                where = f"{problem.field!r}: " if problem.field else ""
                trial.rejected[f"{problem.reason}: {where}{problem.message}"] += len(problem.rows)
    return trial


def marked_presets(payload: Payload, paths: list[str]) -> list[str]:
    """The formats whose marks some record has, or whose column is among the paths."""
    records = json_records(payload)

    def is_marked(record: Any, path: str, pattern: str) -> bool:
        value = look_up(record, parse_path(path))
        return value is not None and bool(re.match(pattern, str(value)))

    return [
        name
        for name, preset in PRESETS.items()
        if preset.column in paths
        or any(
            is_marked(one, path, mark.pattern)
            for mark in preset.marks
            for path in mark.paths
            for one in records
        )
    ]
