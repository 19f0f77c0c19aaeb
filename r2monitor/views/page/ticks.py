"""Round steps, and the marks along a chart's axes."""

import math
from datetime import UTC, datetime, timedelta

from r2monitor.core.timebase import DAY, EPOCH, HOUR, MINUTE, SECOND
from r2monitor.views.formats import utc, with_exponent

_CLOCK_STEPS = [
    *(unit * count for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(HOUR * count for count in (1, 2, 3, 6, 12)),
    *(DAY * count for count in (1, 2, 4, 7, 14)),
]
_MONTH = 30.5 * DAY
_TIME_TICKS, _VALUE_TICKS = 8, 5
_TICK_WIDTH = 6  # characters that fit beside a chart


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20... that is large enough."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def time_step(least: float, has_times: bool) -> int:
    if not has_times or least < SECOND / 2:
        return round(round_step(max(least, 1)))
    return next((step for step in _CLOCK_STEPS if step >= least), math.ceil(least / DAY) * DAY)


def value_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Marks that enclose the range."""
    step = round_step((high - low) / _VALUE_TICKS)
    values = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    places = max(0, -math.floor(math.log10(step) + 1e-9))
    plain = [f"{value:z,.{places}f}" for value in values]
    short = [with_exponent(value, 6) if value else "0" for value in values]
    texts = plain if max(map(len, plain)) <= max(_TICK_WIDTH, *map(len, short)) else short
    return [(value, text.replace("-", "−")) for value, text in zip(values, texts, strict=True)]


def time_ticks(start: int, end: int, has_times: bool) -> list[tuple[int, str]]:
    """Marks within the range."""
    least = (end - start) / _TIME_TICKS
    if has_times and least > _CLOCK_STEPS[-1]:
        return _month_ticks(start, end, least / _MONTH)
    step = time_step(max(least, SECOND) if has_times else least, has_times)
    times = range(-(-start // step) * step, end + 1, step)
    if not has_times:
        return [(time, f"{time:,}") for time in times]
    clock = "%H:%M:%S" if step < MINUTE else "%H:%M"
    return [(time, utc(time, clock if time % DAY else "%b %d")) for time in times]


def _month_ticks(start: int, end: int, least: float) -> list[tuple[int, str]]:
    step = next((n for n in (1, 2, 3, 6) if n >= least), 12 * round(round_step(max(least / 12, 1))))
    first, last = (int(utc(time, "%Y")) for time in (start, end))
    days = [
        datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC)
        for month in range(12 * first, 12 * last + 12)
        if month % step == 0
    ]
    ticks = [
        ((day - EPOCH) // timedelta(microseconds=1), day.strftime("%Y" if day.month == 1 else "%b"))
        for day in days
    ]
    return [tick for tick in ticks if start <= tick[0] <= end]
