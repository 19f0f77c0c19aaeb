"""Finds an input's value for each row in what a model server was asked."""

import csv
from typing import Any

from r2monitor.decode.presets.message import RejectedError, opened
from r2monitor.decode.presets.outputs import MAX_ROWS, from_base64

# What clients wrap their rows in, from the outside in.
_WRAPPERS = ("dataframe_split", "dataframe_records", "instances", "inputs", "data", "ndarray", "features")


def request_columns(request: Any) -> dict[str, list[Any]]:
    """By name, and by position from "0". A request that cannot be read has none: its inputs are missing."""
    try:
        rows, names = _rows(request)
    except (RejectedError, RecursionError, csv.Error):
        return {}
    records = [_named(row, names) for row in rows[:MAX_ROWS]]
    return {name: [one.get(name) for one in records] for name in (records[0] if records else ())}


def _rows(request: Any) -> tuple[list[Any], list[Any]]:
    names: Any = []
    while isinstance(request := opened(request), dict):
        names = request.get("columns") or request.get("names") or names
        if request.get("encoding") == "BASE64":
            request = from_base64(request.get("data"))
        elif key := next((key for key in _WRAPPERS if key in request), None):
            request = request[key]
        elif request and all(type(column) is list for column in request.values()):
            return list(map(list, zip(*request.values(), strict=False))), list(request)
        else:
            return [request], []
    if isinstance(request, str):
        request = list(csv.reader(request.strip().splitlines()))
    if not isinstance(request, list):
        return [], []
    one_row = request and type(request[0]) not in (list, dict)
    return [request] if one_row else request, names if isinstance(names, list) else []


def _named(row: Any, names: list[Any]) -> dict[str, Any]:
    if type(row) is dict:
        return _named(row["features"], names) if type(row.get("features")) is list else row
    values = row if type(row) is list else [row]
    return {str(n): value for n, value in enumerate(values)} | dict(
        zip(map(str, names), values, strict=False)
    )
