"""The command line. Each command imports what it needs, so that --help and `check` start quickly."""

import io
import json
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from r2monitor import __version__
from r2monitor.apps.spark.command import spark
from r2monitor.apps.tuning import tune_process
from r2monitor.core.errors import UserError

if TYPE_CHECKING:
    from r2monitor.config.schema import Config

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, instead of keeping the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise UserError(
                    f"{option.opts[0]} takes one value, but is given {given.count(option)} times."
                )
        return super().parse_args(ctx, args)


def _field(name: str, text: str) -> Any:
    return typer.Option(f"--{name}", metavar="FIELD", help=text)


Listen = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where to serve. [default: 127.0.0.1:19722]")
]
Prediction = Annotated[str | None, _field("prediction", "The field or column that holds the prediction.")]
Predictions = Annotated[
    list[str] | None,
    _field(
        "prediction", "The field or column that holds the prediction. Repeat it for a column for each model."
    ),
]
Label = Annotated[str | None, _field("label", "The one that holds the true value.")]
Model = Annotated[str | None, _field("model", "The one that holds the model's name.")]
Time = Annotated[str | None, _field("time", "The one that holds the time.")]
Ids = Annotated[list[str] | None, _field("id", "One that joins a prediction to its label. Repeatable.")]
Segments = Annotated[list[str] | None, _field("segment", "One to slice by. Repeatable.")]
DistinctBy = Annotated[
    list[str] | None, _field("distinct-by", "One that tells apart several predictions for an id. Repeatable.")
]
Inputs = Annotated[
    list[str] | None, _field("input", "One that the model takes, to watch for breaks. Repeatable.")
]
Baseline = Annotated[str | None, typer.Option(metavar="MODEL", help="The model to compare the others with.")]
Quantile = Annotated[
    float | None, typer.Option(metavar="LEVEL", help="The quantile that is forecast, such as 0.9.")
]
Windows = Annotated[
    list[str] | None,
    typer.Option("--window", metavar="SIZE", help="A duration such as 7d, or a number of pairs. Repeatable."),
]
SourceNames = Annotated[
    list[str] | None, typer.Option("--source", metavar="NAME", help="Read files with this source's settings.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"r2monitor {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Sliding-window R², explained variance and a bias alarm for regression models, for Prometheus."""


@app.command(cls=_Command)
def run(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML config. Without one: HTTP and all defaults.")
    ] = None,
    listen: Listen = None,
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep state. [default: data]")
    ] = None,
    prediction: Predictions = None,
    label: Label = None,
    model: Model = None,
    time: Time = None,
    ids: Ids = None,
    segments: Segments = None,
    distinct_by: DistinctBy = None,
    windows: Windows = None,
    inputs: Inputs = None,
    baseline: Baseline = None,
    quantile: Quantile = None,
) -> None:
    """Run the daemon."""
    from r2monitor.apps.daemon.run import run_daemon

    _log_to_stderr(logging.INFO)
    options: dict[str, Any] = {"prediction": prediction, "label": label, "model": model, "time": time}
    options |= {"id": ids, "segments": segments, "distinct_by": distinct_by, "windows": windows}
    options |= {"inputs": inputs, "baseline": baseline, "quantile": quantile}
    run_daemon(lambda reloading: _config(config, reloading, listen=listen, state_dir=state_dir, **options))
    os._exit(0)  # all is saved and closed; any other way out waits for a bucket's requests, even hung ones


@app.command(cls=_Command)
def demo(listen: Listen = None) -> None:
    """Run the daemon on a built-in model whose input breaks and is repaired. Keeps nothing."""
    from r2monitor.apps.demo import run_demo

    _log_to_stderr(logging.ERROR)
    run_demo(_config(None, listen=listen).listen)


@app.command(cls=_Command)
def replay(
    files: Annotated[
        list[str],
        typer.Argument(help="Files, folders or s3:// paths of JSON, CSV, Parquet or Excel; - for stdin."),
    ],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML config.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write a report with charts, as one HTML file.")
    ] = None,
    prediction: Predictions = None,
    label: Label = None,
    model: Model = None,
    time: Time = None,
    ids: Ids = None,
    segments: Segments = None,
    distinct_by: DistinctBy = None,
    windows: Windows = None,
    inputs: Inputs = None,
    baseline: Baseline = None,
    quantile: Quantile = None,
    sources: SourceNames = None,
) -> None:
    """Score history, and list every alarm that would have fired. Touches no daemon's state."""
    from r2monitor.apps.replay.command import replay_files

    options: dict[str, Any] = {"prediction": prediction, "label": label, "model": model, "time": time}
    options |= {"id": ids, "segments": segments, "distinct_by": distinct_by, "windows": windows}
    options |= {"inputs": inputs, "baseline": baseline, "quantile": quantile}
    replay_files(_config(config, **options), files, sources or [], as_json, html)


@app.command(cls=_Command)
def check(
    config: Annotated[Path, typer.Argument(help="A YAML config.")],
    sample: Annotated[str | None, typer.Option(metavar="FILE", help="Show how its records are read.")] = None,
    sources: SourceNames = None,
    limit: Annotated[int, typer.Option(min=0, help="How many of the sample's records to show.")] = 100,
) -> None:
    """Validate a config."""
    from r2monitor.apps.daemon.access import check_access
    from r2monitor.sources.registry import check_sources

    settings = _config(config)
    check_access(settings)
    check_sources(settings)
    print(f"{config} is valid. Sources: {', '.join(settings.named_sources()) or 'none'}.")
    if sample:
        from r2monitor.apps.replay.inputs import files_for
        from r2monitor.apps.sample import describe_sample

        ((path, source), *_), notes = files_for(settings, [sample], sources or [])
        for note in notes:
            print(note)
        for line in describe_sample(settings, source, path, limit):
            print(line)


@app.command(cls=_Command)
def init(
    sample: Annotated[str, typer.Argument(help="A file of your records, as `replay` takes it.")],
    prediction: Prediction = None,
    label: Label = None,
) -> None:
    """Print a config to start from, with the fields that a sample seems to have."""
    from r2monitor.apps.init.command import print_config

    print_config(sample, {"prediction": prediction, "label": label})


app.command(cls=_Command)(spark)


@app.command(cls=_Command)
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from r2monitor.config.schema import json_schema

    print(json.dumps(json_schema(), indent=2, ensure_ascii=False))


def _config(path: Path | None, reloading: bool = False, **options: Any) -> "Config":
    """The config, with the options that were given in place of its own values."""
    from r2monitor.config.load import load_config
    from r2monitor.config.options import with_options
    from r2monitor.config.schema import Config

    given = {name: value for name, value in options.items() if value is not None}
    return with_options(load_config(path, reloading) if path else Config(), given)


def _log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # "R²" and the user's names may not fit the locale
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="r2monitor")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
