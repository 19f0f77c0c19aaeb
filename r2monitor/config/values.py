"""The kinds of value that a config holds, each with its parser and its JSON Schema."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
)

from r2monitor.config.suggest import did_you_mean
from r2monitor.core.paths import parse_path
from r2monitor.core.timebase import DAY, HOUR, MINUTE, SECOND

MAX_COUNT_WINDOW = 10_000_000
_MAX_DURATION = 36_500 * DAY
_UNITS = {"ms": 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d|w|y)"
_SIZE = r"([0-9]+(?:\.[0-9]+)?) ?([kKMGT]i?)?B"
_FROM_ENVIRONMENT = {"type": "string", "pattern": r"\$\{"}
TRANSFORMS = ("log", "log1p", "exp", "expm1")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )


WHOLE = "all"  # the window that a replay adds


class Window(NamedTuple):
    name: str
    kind: Literal["time", "count"]
    size: int  # microseconds or pairs


class Share(float):
    """A number that was written as a percentage."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_duration(value: object) -> int:
    """
    >>> parse_duration("1h30m") == 90 * MINUTE
    True
    """
    text = str(value).strip()
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART} ?)+", text):
        spelled = re.fullmatch(r"([0-9.]+) ?([smhdwy])[a-z]*", text.lower())
        clear = spelled and "mo" not in text.lower() and "mil" not in text.lower()
        hint = f" Did you mean {spelled[1]}{spelled[2]}?" if spelled and clear else ""
        raise ValueError(f"expected a duration with a unit, such as 30s, 5m, 1h or 7d.{hint}")
    total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if total > _MAX_DURATION:
        raise ValueError("a duration may be at most 100y.")
    return round(total)


def _positive_duration(value: object) -> int:
    if (duration := parse_duration(value)) < _UNITS["ms"]:
        raise ValueError("must be at least 1ms.")
    return duration


def parse_window(value: object) -> Window:
    name = str(value).strip()
    if re.fullmatch(r"-?[0-9]{1,20}", name):
        if not 1 <= int(name) <= MAX_COUNT_WINDOW:
            raise ValueError(f"a count window holds from 1 to {MAX_COUNT_WINDOW:,} pairs.")
        return Window(name, "count", int(name))
    if (size := parse_duration(name)) < SECOND:
        raise ValueError("a time window must be at least 1s.")
    return Window(name, "time", size)


def _size(value: object) -> int:
    if not (match := re.fullmatch(_SIZE, str(value).strip())):
        raise ValueError("expected a size with a unit, such as 500MB or 10GB.")
    prefix = (match[2] or " ").upper()
    base = 1024 if prefix.endswith("I") else 1000
    return round(min(float(match[1]) * float(base) ** " KMGT".index(prefix[0]), 1e18))


def parse_address(value: object) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})", str(value))
    if not match or int(match[3]) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:19722.")
    return Address(match[1] or match[2] or "0.0.0.0", int(match[3]))


def _transform(value: object) -> str | float:
    if value in TRANSFORMS:
        return str(value)
    try:
        if 0 < abs(factor := float(str(value))) < 1e100:
            return factor
    except ValueError:
        pass
    hint = did_you_mean(str(value), TRANSFORMS)
    raise ValueError(f"expected {', '.join(TRANSFORMS)} or a factor other than 0.{hint}")


def _tolerance(value: object) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) <= 1e100:
            return (
                Share(number / 100) if text.endswith("%") else value if isinstance(value, Share) else number
            )
    raise ValueError("expected a number greater than or equal to 0, or a percentage such as 5%.")


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise ValueError(f"expected a time zone such as UTC or Europe/Oslo.{hint}") from None
    return name


def _path(text: str) -> str:
    parse_path(text)
    return text


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else () if value is None else [value]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists the same entry twice.")
    return values


def _schema(*choices: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [*choices, _FROM_ENVIRONMENT]})


_DURATION_SCHEMA = {"type": "string", "pattern": f"^(?:{_DURATION_PART} ?)+$"}
_TEXT_SCHEMA = {"type": "string"}

Duration = Annotated[int, PlainValidator(parse_duration), _schema(_DURATION_SCHEMA, {"const": 0})]
PositiveDuration = Annotated[int, PlainValidator(_positive_duration), _schema(_DURATION_SCHEMA)]
Size = Annotated[int, PlainValidator(_size), _schema({"type": "string", "pattern": f"^{_SIZE}$"})]
Listen = Annotated[Address, PlainValidator(parse_address), WithJsonSchema(_TEXT_SCHEMA)]
Tolerance = Annotated[
    float,
    PlainValidator(_tolerance),
    _schema({"type": "number", "minimum": 0}, {"type": "string", "pattern": "%$"}),
]
Timezone = Annotated[str, AfterValidator(_timezone)]
FieldPath = Annotated[str, AfterValidator(_path)]
Transform = Annotated[
    str | float, PlainValidator(_transform), _schema({"enum": list(TRANSFORMS)}, {"type": "number"})
]
OneOrMore = BeforeValidator(_listed)
FieldPaths = Annotated[
    tuple[FieldPath, ...],
    OneOrMore,
    AfterValidator(_distinct),
    WithJsonSchema({"anyOf": [_TEXT_SCHEMA, {"type": "array", "items": _TEXT_SCHEMA}, {"type": "null"}]}),
]
Windows = Annotated[
    tuple[
        Annotated[
            Window, PlainValidator(parse_window), _schema(_DURATION_SCHEMA, {"type": "integer", "minimum": 1})
        ],
        ...,
    ],
    OneOrMore,
    AfterValidator(_distinct),
]


def _path_or_paths(value: object) -> str | tuple[str, ...]:
    """A list of one is that path alone."""
    paths = TypeAdapter(FieldPaths).validate_python(value)
    if not paths:
        raise ValueError("name at least one field, or use null.")
    return str(paths[0]) if len(paths) == 1 else tuple(paths)


PathOrPaths = Annotated[
    str | tuple[str, ...],
    PlainValidator(_path_or_paths),
    _schema(_TEXT_SCHEMA, {"type": "array", "items": _TEXT_SCHEMA}),
]
