"""What the episodes of all alarms share: an episode runs from an alarm's firing to its clearing."""

from typing import Literal

import msgspec

from r2monitor.store.input_schema import InputEpisode

_SETTLING_UNITS = 3


class Episode(msgspec.Struct, kw_only=True):
    start: int  # when the fault was noticed
    began: int  # when it most likely began
    peak: float = 0.0
    pages: tuple[int, ...] = ()  # when it became worth a page, and each time that it got much worse
    paged_size: float = 0.0  # how bad it was at the latest page
    settling: int = 0  # units until that size is final

    @property
    def severity(self) -> int:
        return 2 if self.pages else 1

    def page(self, time: int, size: float) -> None:
        self.pages, self.paged_size, self.settling = (*self.pages, time), size, _SETTLING_UNITS

    def settle(self, size: float) -> None:
        """A page may come on a unit that the fault only partly filled. The next ones are no news."""
        if self.settling:
            self.paged_size, self.settling = max(self.paged_size, size), self.settling - 1


class BiasEpisode(Episode, kw_only=True, tag="bias"):
    """Its peak is the largest bias that was sure, with its sign."""

    sign: int
    daily: bool  # whether days fired it, not blocks
    tolerance: float  # held from the firing on, so that a worse fault cannot raise it
    sd: float  # of the residuals at the firing
    day_sd: float  # of a day's mean, then; NaN if it was not known
    count: float
    total: float
    counted: int  # the time up to which those two go
    quantile: float | None = None  # if the model forecasts one, its "bias" is this less the coverage

    @property
    def bias(self) -> float:
        return self.total / self.count


class ErrorEpisode(Episode, kw_only=True, tag="r2"):
    """Of the R² alarm. Its peak is the largest RMSE over the usual one, or 0 where that is not known."""

    reason: str  # the test that is told of: "errors", or the name of a limit
    value: float  # that test's RMSE or score, at its worst
    against: float  # the usual RMSE, or the limit
    from_bias: bool = False  # whether a bias accounts for it all


AnyEpisode = BiasEpisode | ErrorEpisode | InputEpisode
Change = Literal["fired", "paged", "cleared", "silent"]


class AlarmEvent(msgspec.Struct, frozen=True):
    what: Change
    time: int
    episode: AnyEpisode  # as it stood then
    # For a bias, the evidence: a mean over so many pairs.
    mean: float = 0.0
    pairs: float = 0.0

    @property
    def ends_episode(self) -> bool:
        return self.what in ("cleared", "silent")
