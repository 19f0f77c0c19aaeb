"""Parsed messages, and the paths into them."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from types import NoneType
from typing import Any

import msgspec
import numpy as np

from r2monitor.core.arrays import Bools
from r2monitor.core.paths import Path, look_up, parse_path
from r2monitor.decode.payload import Envelope
from r2monitor.decode.presets.catalog import Match, Paths
from r2monitor.decode.presets.lists import Column, has_value, kinds
from r2monitor.decode.values import text

BODY, HEADERS, FILE = "$body", "$headers", "$file"
ENVELOPE = ("$key", "$topic", HEADERS)
_decode = msgspec.json.Decoder().decode


class SkippedError(Exception):
    """The message is sound but holds no record. The argument is the reason."""


class RejectedError(Exception):
    """The arguments are the reason and the message."""


Failure = SkippedError | RejectedError


def header_name(name: object) -> str:
    """HTTP's Ce-Id is Kafka's ce_id."""
    return str(name).lower().replace("_", "-")


def envelope(topic: str | None, key: bytes | None, headers: Mapping[str, bytes | None]) -> Envelope:
    def decoded(value: bytes | None) -> str | None:
        return None if value is None else value.decode(errors="backslashreplace")

    named = {header_name(name): decoded(value) for name, value in headers.items()}
    return dict(zip(ENVELOPE, (decoded(key), topic, named), strict=True))


def parsed(text: bytes | str) -> Any:
    """Raises ValueError or RecursionError."""
    try:
        return _decode(text)
    except ValueError:  # the standard parser also takes NaN
        return json.loads(text.decode("utf-8-sig") if isinstance(text, bytes) else text)


def parse_into(values: Column, texts: Iterable[bytes | str]) -> bool:
    """Adds strict JSON in bulk. False if it stopped at a text that `parsed` must look at."""
    try:
        values.extend(map(_decode, texts))  # keeps what it got when it raises
    except (ValueError, RecursionError):
        return False
    return True


def all_opened(texts: list[str]) -> Column:
    if "{" not in (joined := "".join(texts)) and "[" not in joined:
        return texts
    values: Column = []
    return values if parse_into(values, texts) and kinds(values) <= {dict, list} else list(map(opened, texts))


def opened(value: Any) -> Any:
    """The object or array that a text holds as JSON. Any other value stays as it is."""
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        try:
            return parsed(value)
        except ValueError:
            pass
    return value


def _inside(value: Any, step: str | int) -> Any:
    with suppress(RecursionError):
        value = opened(value)
    if isinstance(value, list) and isinstance(step, str):  # a Parquet map comes as a list of pairs
        return next((look_up(pair, (1,)) for pair in value if look_up(pair, (0,)) == step), None)
    return look_up(value, (step,))


def _step(column: Column, step: str | int) -> Column:
    try:
        return [value.get(step) for value in column]
    except AttributeError:  # not all are objects
        return [v.get(step) if type(v) is dict else None if v is None else _inside(v, step) for v in column]


class ParsedMessages:
    """Follows a path into all messages at once. A column has a value for each, or None.

    `envelopes` gives what came with each message, and `shared` is what came with them all.
    """

    def __init__(
        self,
        bodies: Column,
        envelopes: Callable[[], list[Envelope]] | None = None,
        shared: Envelope | None = None,
    ) -> None:
        self.bodies, self._envelopes, self._shared = bodies, envelopes and cache(envelopes), shared or {}
        self.missing: Column = [None] * len(bodies)  # stands for every column that is wholly missing
        self._columns: dict[Path, Column] = {(BODY,): bodies}
        self._firsts: dict[Paths, Column] = {}
        self.kinds = kinds(bodies)

    @cached_property
    def _keys(self) -> set[str]:
        """Of all the objects. Most of a preset's paths start with none of them, and so cost nothing."""
        objects = self.bodies if self.kinds == {dict} else [b for b in self.bodies if type(b) is dict]
        return set().union(*objects)

    def decode_data(self, keys: Paths) -> None:
        """Gives an event the `data` that it holds in base64 under one of the keys. Call it before `get`."""
        for key in [key for key in keys if key in self._keys]:
            self._keys.add("data")
            for body in self.bodies:
                if type(body) is dict and key in body and "data" not in body:
                    try:
                        body["data"] = parsed(base64.b64decode(body[key], validate=True))
                    except (ValueError, TypeError, RecursionError):  # not JSON, but `rows_of` may read it
                        body["data"] = {"encoding": "BASE64", "data": body[key]}

    def _or_missing(self, column: Column) -> Column:
        return self.missing if column is self.missing or column == self.missing else column

    def get(self, path: str) -> Column:
        return self._column(_steps(path))

    def _column(self, steps: Path) -> Column:
        if steps not in self._columns:
            if len(steps) == 1:
                column = self._top(steps[0])
            elif (column := self._column(steps[:-1])) is not self.missing:
                column = _step(column, steps[-1])
            self._columns[steps] = self._or_missing(column)
        return self._columns[steps]

    def _top(self, step: str | int) -> Column:
        if step in self._shared:
            return [self._shared[str(step)]] * len(self.bodies)
        # A text or a list may hold any key.
        absent = step not in self._keys and self.kinds.isdisjoint((str, list))
        column = self.missing if absent else _step(self.bodies, step)
        if self._envelopes and step in (*ENVELOPE, FILE):
            return [own.get(str(step), v) for own, v in zip(self._envelopes(), column, strict=True)]
        return column

    def first(self, paths: Paths) -> Column:
        """Each message's value at the first of the paths that has one."""
        if paths not in self._firsts:
            found = self.missing
            for column in map(self.get, paths):
                if column is self.missing:
                    continue
                if found is self.missing and (all(column) or "" not in column):
                    found = column
                else:
                    found = [b if a is None and b != "" else a for a, b in zip(found, column, strict=True)]
                if all(found):
                    break
            self._firsts[paths] = found
        return self._firsts[paths]

    def matches(self, match: Match) -> Bools:
        values = self.first(match.paths)
        if values is self.missing:
            return np.zeros(len(values), bool)
        if not match.pattern:
            return has_value(values)
        if not kinds(values) <= {str, int, NoneType}:  # in a set, true would pass for 1
            values = list(map(text, values))
        distinct = set(values)
        good = {one for one in distinct if one is not None and re.match(match.pattern, text(one) or "")}
        if not good or good == distinct:
            return np.full(len(values), bool(good))
        return np.frombuffer(bytes(map(good.__contains__, values)), bool)


@cache
def _steps(path: str) -> Path:
    steps = parse_path(path)
    return (HEADERS, *map(header_name, steps[1:2]), *steps[2:]) if steps[0] == HEADERS else steps
