"""Runs the sorted records of some files through the engine."""

import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from r2monitor.apps.replay.date_order import DateOrderError
from r2monitor.apps.replay.kinds import Input
from r2monitor.apps.replay.reading import Progress, read_files
from r2monitor.apps.replay.sorter import Sorter
from r2monitor.config.schema import Config, ModelSettings
from r2monitor.config.sources import SourceSettings
from r2monitor.config.suggest import did_you_mean
from r2monitor.config.values import WHOLE, Window
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import FOREVER, wall_time
from r2monitor.engine.engine import Engine
from r2monitor.engine.tally import describe
from r2monitor.stats.ring import BUCKETS
from r2monitor.store.checkpoint import Checkpoint
from r2monitor.views.outcome import Outcome
from r2monitor.views.page.recorder import Recorder


def backtest(
    config: Config,
    files: list[tuple[Input, SourceSettings]],
    progress: Progress = lambda *_: None,
    with_history: bool = False,
    segment_intervals: bool = False,
) -> Outcome:
    now = wall_time()
    with (
        tempfile.TemporaryDirectory(prefix="r2monitor-") as folder,
        closing(Checkpoint(Path(folder))) as scratch,
    ):
        sorter, engine = Sorter(Path(folder)), Engine(config, now, scratch)
        try:
            reading = read_files(config, files, sorter, engine, now, progress)
        except DateOrderError as error:
            config, note = error.settled(config, files)
            outcome = backtest(config, files, progress, with_history, segment_intervals)
            outcome.notes.append(note)
            return outcome
        first, last = (sorter.first, sorter.last) if sorter.has_times else (0, sorter.count)
        config = config if sorter.has_times else _without_time(config)
        whole = _whole_window(last - first + 1, config.defaults.bias.block_interval)
        engine.start_replay(config, now, first, whole, reading.foreseen)
        recorder = Recorder(first, last, sorter.has_times)
        if with_history:
            engine.on_pairs = recorder.add
        for records in sorter.batches() if sorter.count else ():
            engine.add(records, now)
            while engine.advance(now):
                pass
            if engine.needs_saving:
                engine.write_files()
            progress("Scoring", len(records), sorter.count)
        engine.finish(now)
        engine.close()
    rejected: Counter[str] = Counter()
    for (_, reason), count in engine.tally.rejected.items():
        rejected[reason] += count
    examples = list(engine.tally.examples.values())
    outcome = Outcome(
        engine.snapshot(now, segment_intervals),
        engine.take_events(),
        dict(rejected),
        examples,
        sorter.has_times,
        reading.notes,
        recorder,
    )
    if not outcome.models:
        raise UserError(_why_no_pairs(outcome, reading.first_ids))
    names = {model.name for model in outcome.snapshot.models if model.pairs}
    absent = {model.verdict.baseline for model in outcome.models if model.verdict} - names
    outcome.notes.extend(
        f"The baseline {name!r} has no pairs.{did_you_mean(name, names)}" for name in sorted(absent)
    )
    return outcome


def _whole_window(span: int, block_interval: int) -> Window:
    """Long enough to hold everything, wherever its buckets' edges fall."""
    step = span // (BUCKETS - 2) + 1
    if 3 * step >= block_interval:  # edges that are there anyway cost nothing
        step = -(-step // block_interval) * block_interval
    return Window(WHOLE, "time", step * BUCKETS)


def _without_time(config: Config) -> Config:
    """Each record is one tick, so that blocks close by count alone and nothing expires."""

    def timeless(settings: ModelSettings) -> ModelSettings:
        return settings.model_copy(
            update={
                "windows": tuple(window for window in settings.windows if window.kind == "count"),
                "forget_after": FOREVER,
                "expect_labels_every": FOREVER,
                "bias": settings.bias.model_copy(update={"block_interval": 1, "sustain": FOREVER}),
                "join": settings.join.model_copy(
                    update={"wait": FOREVER, "settle": settings.join.settle and FOREVER}
                ),
            }
        )

    settings = {name: timeless(own) for name, own in config.model_settings().items()}
    return config.model_copy(update={"defaults": settings.pop(None), "models": settings})


def _why_no_pairs(outcome: Outcome, first_ids: dict[str, str]) -> str:
    lines = ["The input holds no usable pair."]
    lines += [f"  {one.source}: {one.reason}: {describe(one)}" for one in outcome.examples]
    predictions, labels = (
        sum(c.waiting[side] + c.expired[side] for c in outcome.snapshot.join.values()) for side in (0, 1)
    )
    unmatched = f"  {predictions:,} predictions and {labels:,} labels found no partner with the same id."
    if predictions and labels:
        ids = " and ".join(f"the first {side}'s is {text}" for side, text in sorted(first_ids.items())[::-1])
        lines.append(f"{unmatched} Ids and models must be spelt alike, within join.wait: {ids}.")
    elif predictions or labels:
        lines.append(
            f"{unmatched} Give both files, and name their fields with --prediction, --label and --id."
        )
    return "\n".join(lines)
