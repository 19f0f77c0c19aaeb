"""Prints a replay's report for people."""

from collections import defaultdict
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from r2monitor.config.values import WHOLE
from r2monitor.views.alarm_rows import Row
from r2monitor.views.report import tuning_advice
from r2monitor.views.words import amount, printable

SEGMENTS_SHOWN = 15


def print_report(report: Row, console: Console) -> None:
    scores: dict[str, list[Row]] = defaultdict(list)
    alarms: dict[str, list[Row]] = defaultdict(list)
    inputs: dict[str, list[Row]] = defaultdict(list)
    for rows, by_model in (
        (report["scores"], scores),
        (report["alarms"], alarms),
        (report["inputs"], inputs),
    ):
        for row in rows:
            by_model[row["model"]].append(row)
    for model in report["models"]:
        name = model["model"]
        span = f", from {_moment(model['start'])} to {_moment(model['end'])}" if model["start"] else ""
        count = f"{model['pairs']:,} pairs" if model["pairs"] else f"{model['predictions']:,} predictions"
        console.print(Text(f"Model {printable(name)}: {count}{span}", "bold"))
        if model["pairs"]:
            _print_scores(scores[name], model["segments"], console)
        _print_inputs([row for row in inputs[name] if row["window"] == WHOLE], console)
        _print_alarms(alarms[name], console)
        console.print(Text(_verdict(model)), end="\n\n")
    for what in ("unmatched", "duplicates"):
        if any(report[what].values()):
            counts = report[what]
            console.print(
                Text(f"{what.capitalize()}: {counts['prediction']:,} predictions, {counts['label']:,} labels")
            )


def _table(left: list[str], right: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in left + right:
        table.add_column(title, justify="right" if title in right else "left", overflow="fold")
    return table


def _segment(row: Row) -> str:
    return printable(f"{row['dimension']}={row['segment']}")


def _print_scores(rows: list[Row], all_segments: int, console: Console) -> None:
    segments = [row for row in rows if row["dimension"]]
    segments.sort(key=lambda row: row["rank"])
    is_quantile = rows[0]["pinball_loss"] is not None
    last = ["Coverage", "Pinball"] if is_quantile else ["Main loss"]
    table = _table(["Window"], ["Pairs", "R²", "Expl. var.", "Res. mean", "RMSE", "MAE", *last])
    for row in [row for row in rows if not row["dimension"]] + segments:
        ratios = [row[name] for name in ("r2", "explained_variance")]
        amounts = [row[name] for name in ("residual_mean", "rmse", "mae")]
        loss = row["r2_loss"]
        table.add_row(
            Text(f"all, {_segment(row)}" if row["dimension"] else row["window"]),
            f"{row['pairs']:,}",
            *(
                "-" if value is None else f"{value:.4f}" if value > -1000 else f"{value:.3g}"
                for value in ratios
            ),
            *("-" if value is None else amount(value, 4) for value in amounts),
            *(
                [_shown(row["quantile_coverage"], "{:.1%}".format), _shown(row["pinball_loss"], amount)]
                if is_quantile
                else [max(loss, key=loss.get) if loss else "-"]
            ),
        )
    console.print(table)
    if all_segments > SEGMENTS_SHOWN:
        console.print(
            f"These are the {SEGMENTS_SHOWN} worst of {all_segments:,} segments; --json has them all."
        )


def _shown(value: float | None, written: Callable[[float], str]) -> str:
    return "-" if value is None else written(value)


def _print_inputs(rows: list[Row], console: Console) -> None:
    """Only where there are more than the prediction."""
    table = _table(["Input"], ["Mean", "Missing", "Explains bias", "Explains errors"])
    for row in sorted(rows, key=lambda row: -(row["error_share"] or 0)):
        shares = (
            _shown(row[name], "{:.1%}".format) for name in ("missing_ratio", "explained_error", "error_share")
        )
        table.add_row(Text(printable(row["input"])), _shown(row["mean"], amount), *shares)
    if rows[1:]:
        console.print(table)


def _print_alarms(rows: list[Row], console: Console) -> None:
    if not rows:
        return
    table = _table(["Noticed", "End", "Alarm", "Began", "Pages"], [])
    for row in sorted(rows, key=lambda row: row["dimension"] is not None):
        end = "" if row["kind"] == "drift" else "still firing" if row["end"] is None else _moment(row["end"])
        where = f"{_segment(row)}: " if row["dimension"] else ""
        silence = ", until pairs stopped" if row.get("ended_by") == "silence" else ""
        table.add_row(
            _moment(row["start"]),
            end,
            Text(where + row["summary"] + silence),
            _moment(row["began"]),
            "yes" if row["paged"] else "no",
        )
    console.print(table)


def _moment(time: str | int) -> str:
    return f"record {time:,}" if isinstance(time, int) else time[:16].replace("T", " ") + "Z"


def _verdict(model: Row) -> str:
    lines = [printable(f"{one['title']}: {one['text']}") for one in model["findings"]]
    if all(one["level"] == "ok" for one in model["findings"]):
        lines.insert(0, "The alarms stayed quiet.")
    told = {one["text"] for one in model["findings"]}
    remarks = (model[name] for name in ("verdict", "input_at_fault", "within_segments"))
    lines += [printable(one) for one in remarks if one and one not in told]
    return "\n".join(filter(None, [*lines, tuning_advice(model)]))
