"""Runs a replay with a progress bar, and prints its report."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import Progress, TaskID

from r2monitor.apps.replay.backtest import backtest
from r2monitor.apps.replay.inputs import files_for
from r2monitor.apps.replay.kinds import Named, short_name
from r2monitor.apps.replay.output import check_output, write_output
from r2monitor.config.schema import Config
from r2monitor.engine.tally import describe
from r2monitor.views.outcome import Outcome
from r2monitor.views.report import report
from r2monitor.views.terminal import SEGMENTS_SHOWN, print_report


def replay_files(
    config: Config, paths: Sequence[Named], source_names: list[str], as_json: bool, html: Path | None = None
) -> None:
    if html:
        check_output(html)
    files, notes = files_for(config, paths, source_names)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        tasks: dict[str, TaskID] = {}

        def progress(stage: str, amount: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=total or None)
            bar.advance(tasks[stage], amount)

        outcome = backtest(config, files, progress, with_history=html is not None, segment_intervals=as_json)
    result = report(outcome, None if as_json else SEGMENTS_SHOWN)
    if html:
        from r2monitor.views.page.report import report_page  # only now, so that a plain replay starts sooner

        write_output(html, report_page(outcome, result, list(map(short_name, paths))))
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        print_report(result, Console(highlight=False, width=None if sys.stdout.isatty() else 120))
    for line in remarks(outcome, notes):
        print(line, file=sys.stderr)


def remarks(outcome: Outcome, notes: list[str]) -> Iterator[str]:
    """What was assumed, left out or rejected."""
    yield from (*notes, *outcome.notes)
    for reason, count in outcome.rejected.items():
        yield f"Rejected {count:,} as {reason}, such as:"
        yield from (f"  {one.source}: {describe(one)}" for one in outcome.examples if one.reason == reason)
