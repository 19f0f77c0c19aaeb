"""Writes numbers, durations and times for people."""

import math
from datetime import timedelta

from r2monitor.core.timebase import DAY, EPOCH, HOUR, MINUTE, SECOND
from r2monitor.views.words import amount

UNDEFINED = "–"


def number(value: float) -> str:
    """Short enough for a phone's columns.

    >>> number(-12345.6), number(1234567890), number(0.00000123)
    ('−12,346', '1.23e9', '1.23e−6')
    """
    if math.isnan(value):
        return UNDEFINED
    plain = not value or 1e-3 <= abs(value) < 1e6
    return (amount(value + 0.0) if plain else with_exponent(value, 3)).replace("-", "−")


def with_exponent(value: float, digits: int) -> str:
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    return f"{float(mantissa):g}e{int(exponent)}" if exponent else mantissa


def signed(value: float) -> str:
    return "+" * (value > 0) + number(value)


def score(value: float) -> str:
    """An R², with more places near 1, where the last ones are all that changes.

    >>> score(0.97281), score(0.99987), score(-149)
    ('0.973', '0.99987', '−149')
    """
    if not value > -10:
        return number(value)
    places = min(max(3, 1 - math.floor(math.log10(1 - value))), 6) if value < 1 else 3
    return f"{value:z.{places}f}".replace("-", "−")


def percent(share: float) -> str:
    if math.isnan(share):
        return UNDEFINED
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def duration(length: float) -> str:
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if length >= 2 * unit or length == unit:
            return f"{length / unit:,.0f} {name}"
    return f"{max(length, 0) / SECOND:.{0 if length >= SECOND else 2}f}".removesuffix(".00") + " s"


def size(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{amount(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def utc(time: int, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return (EPOCH + timedelta(microseconds=time)).strftime(pattern)


class Calendar:
    """Names moments. A replay without times has record numbers in their place."""

    def __init__(self, has_times: bool = True, now: int | None = None) -> None:
        self.has_times, self._now, self.is_live = has_times, now, now is not None

    def moment(self, time: int, precision: int = MINUTE) -> str:
        if not self.has_times:
            return f"record {time:,}"
        if precision >= DAY:
            return utc(time, "%Y-%m-%d")
        today = self._now is not None and time // DAY == self._now // DAY
        return utc(time, "%Y-%m-%d " * (not today) + "%H:%M" + ":%S" * (today or precision < MINUTE))

    def length(self, length: int) -> str:
        return duration(length) if self.has_times else counted(length, "record")
