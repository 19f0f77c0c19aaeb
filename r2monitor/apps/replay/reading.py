"""Reads a replay's files into the sorter, and notes what the user should know about them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from r2monitor.apps.replay.date_order import DateOrderError
from r2monitor.apps.replay.inputs import payloads
from r2monitor.apps.replay.kinds import Input, size_of
from r2monitor.apps.replay.sorter import Sorter
from r2monitor.config.schema import Config
from r2monitor.config.sources import SourceSettings
from r2monitor.core.arrays import Bools, group_max
from r2monitor.core.batch import NO_TIME, Batch
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import SECOND
from r2monitor.decode.checks import EITHER_WAY
from r2monitor.decode.decoder import needs_join
from r2monitor.decode.ids import shown_id
from r2monitor.engine.engine import Engine
from r2monitor.engine.front import MOST_STRAYS
from r2monitor.engine.repeats.repeats import CORRECTED, REPEATED
from r2monitor.engine.tally import describe

Progress = Callable[[str, int, int], None]  # the stage, how much more is done, and its total
_PLAUSIBLE_FROM = 10**8 * SECOND  # 1973


@dataclass
class InputFacts:
    notes: list[str] = field(default_factory=list)
    foreseen: dict[str, int] = field(default_factory=dict)  # each model's windows will end no earlier
    first_ids: dict[str, str] = field(default_factory=dict)  # of a lone prediction, and of a lone label
    _runs: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: some pairs, and the oldest

    def note(self, records: Batch, complete: Bools) -> None:
        names, pairs = records.model.values, records.where(complete)
        counts, oldest = (
            np.bincount(pairs.model.codes, minlength=len(names)),
            -group_max(-pairs.time, pairs.model.codes, len(names)),
        )
        for name, count, time in zip(names, counts.tolist(), oldest.tolist(), strict=True):
            if name and count:
                before = self._runs.pop(name, (0, time))
                count, time = count + before[0], min(time, before[1])
                if count > MOST_STRAYS:  # too many to be strays, so the windows reach the oldest of them
                    self.foreseen[name] = max(time, self.foreseen.get(name, time))
                else:
                    self._runs[name] = count, time
        for side, other in (("prediction", records.label), ("label", records.prediction)):
            if side not in self.first_ids and records.id is not None and (lone := np.isnan(other)).any():
                row = int(lone.argmax())
                model = records.model.values[records.model.codes[row]]
                self.first_ids[side] = repr(shown_id(records.id[row].as_py())) + (
                    f" in model {model!r}" if model else ""
                )


def read_files(
    config: Config,
    files: list[tuple[Input, SourceSettings]],
    sorter: Sorter,
    engine: Engine,
    now: int,
    progress: Progress,
) -> InputFacts:
    total = sum(size_of(path) for path, _ in files)
    timeless, reading, settings = 0, InputFacts(), config.model_settings()
    intake, tally = engine.intake, engine.tally
    for number, (path, source) in enumerate(files):
        before, file_id = NO_TIME, str(number) if len(files) > 1 else ""
        for payload in payloads(path, lambda size: progress("Reading", size, total), file_id):
            records, columns = intake.records(str(path), source, payload, now, NO_TIME)
            if engine.repeats.store.needs_saving:
                engine.repeats.store.spill()
            if any(problem.reason == "ambiguous" for problem in columns.problems):
                # Scoring only the rows that happen to be clear would mislead.
                example = next(one for one in tally.examples.values() if one.reason == "ambiguous")
                kind = DateOrderError if example.message.startswith(EITHER_WAY) else UserError
                raise kind(f"{path}: {describe(example)}")
            if len(records):
                pairs = (records.time == NO_TIME) & ~np.isnan(records.label + records.prediction)
                timeless += int(pairs.sum())
                records = _with_times_before(records, pairs, before) if pairs.any() else records
                before = int(records.time[-1])
                sorter.add(records)
                reading.note(records, ~needs_join(records, settings))
    strays = sorter.pull_in_strays()
    reading.foreseen = {
        name: time if time == NO_TIME else min(max(time, sorter.first), sorter.last)
        for name, time in reading.foreseen.items()
    }
    reading.notes = [
        *_notes_on_times(sorter, timeless, strays),
        *intake.absent_fields(),
        *intake.repeats.values(),
        *_notes_on_repeats(engine),
    ]
    return reading


def _with_times_before(records: Batch, rows: Bools, before: int) -> Batch:
    last_known = np.maximum.accumulate(np.where(records.time != NO_TIME, np.arange(len(records)), -1))
    borrowed = np.append(records.time, before)[last_known]
    return records.with_columns(time=np.where(rows, borrowed, records.time))


def _notes_on_repeats(engine: Engine) -> list[str]:
    notes = engine.repeats.take_notes()
    for reason, which in ((REPEATED, "repeat"), (CORRECTED, "have the id and time, but not the values, of")):
        if count := sum(n for (_, why), n in engine.tally.skipped.items() if why == reason):
            notes.append(f"Left out {count:,} rows that {which} an earlier file's.")
    return notes


def _notes_on_times(sorter: Sorter, timeless: int, strays: int) -> list[str]:
    if not sorter.has_times:
        return ["No record has a time (see --time), so they were taken in file order, without time windows."]
    notes = [f"{timeless:,} pairs have no time, and took that of the record before them."] if timeless else []
    if strays:
        notes.append(f"Times years from all the rest ({strays:,}) were moved to the nearer end.")
    if sorter.last < _PLAUSIBLE_FROM:
        notes.append(
            "Every time is before 1973: numbers were read as seconds since 1970. Is that their unit?"
        )
    return notes
