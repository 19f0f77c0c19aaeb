"""`r2monitor.backtest`: a replay, called from Python."""

import html
import io
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from r2monitor.apps.replay.backtest import backtest as run_backtest
from r2monitor.apps.replay.command import remarks
from r2monitor.apps.replay.inputs import files_for
from r2monitor.apps.replay.kinds import Named, frame_of, short_name
from r2monitor.config.load import load_config
from r2monitor.config.options import with_options
from r2monitor.config.schema import Config
from r2monitor.views.outcome import Outcome
from r2monitor.views.page.report import report_page
from r2monitor.views.report import report
from r2monitor.views.terminal import SEGMENTS_SHOWN, print_report


class Report:
    """Printed, it is `replay`'s tables. In a notebook, it draws its charts."""

    def __init__(self, outcome: Outcome, names: list[str], notes: list[str]) -> None:
        self._outcome, self._names, self._notes = outcome, names, notes

    def to_dict(self) -> dict[str, Any]:
        """What `replay --json` prints."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(report(self._outcome)))
        return plain

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The page that `replay --html` writes. With a path, it is written there too."""
        if path is not None:
            Path(path).write_bytes(self._page)
        return self._page.decode()

    @cached_property
    def _page(self) -> bytes:
        return report_page(self._outcome, report(self._outcome, SEGMENTS_SHOWN), self._names)

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 50rem; border: 0; resize: vertical"
        page = html.escape(self.to_html())
        return f'<iframe sandbox title="Backtest" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        text = io.StringIO()
        console = Console(file=text, highlight=False, width=120, force_jupyter=False, color_system=None)
        print_report(report(self._outcome, SEGMENTS_SHOWN), console)
        return text.getvalue() + "\n".join(remarks(self._outcome, self._notes))


def backtest(
    *data: Any,
    config: str | os.PathLike[str] | None = None,
    source: str | list[str] | None = None,
    **settings: Any,
) -> Report:
    """Scores history, and lists every alarm that would have fired.

    Each of `data` is a pandas, Polars or Arrow table, a dict of columns, or a path as `replay` takes it.
    Predictions and labels may be in different ones. `config` is a YAML file, and `source` names the source
    in it whose settings read them. Other keywords override the config: any field, model setting or
    top-level key, written as it would be there. Raises UserError for a bad setting or unusable data.

    >>> sales = {"forecast": [11, 19, 32, 38], "sold": [10, 20, 30, 40]}
    >>> round(backtest(sales, prediction="forecast", label="sold").to_dict()["scores"][0]["r2"], 9)
    0.98
    """
    given = [one for item in data for one in (item if isinstance(item, list | tuple) else [item])]
    if not given:
        raise TypeError("backtest() needs a table or a path")
    chosen = with_options(load_config(Path(config)) if config else Config(), settings)
    inputs: list[Named] = [
        os.fspath(one) if isinstance(one, str | os.PathLike) else frame_of(one, f"table {number}")
        for number, one in enumerate(given, 1)
    ]
    files, notes = files_for(chosen, inputs, [source] if isinstance(source, str) else source or [])
    outcome = run_backtest(chosen, files, with_history=True, segment_intervals=True)
    return Report(outcome, list(map(short_name, inputs)), notes)
