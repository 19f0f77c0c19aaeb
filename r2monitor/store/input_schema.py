"""What a checkpoint holds of the predictions as they were made, and of their inputs."""

from msgspec import Struct
from numpy import ndarray as Array


class SavedTallies(Struct):
    owner: Array
    bin: Array
    time: Array
    sums: Array


class InputEpisode(Struct, kw_only=True, tag="input"):
    """A time in which an input looked broken. Its times are those of the predictions."""

    input: str
    began: int
    start: int = 0  # when it was noticed
    pages: tuple[int, ...] = ()  # when the predictions were seen to have moved with it
    reason: str = ""  # missing, stuck, new or range
    measure: int = 0  # of a block, that the next two are of
    seen: float = 0.0
    usual: float = 0.0
    value: float | None = None  # the number that it is stuck at
    bin: int = 0  # or the category that is stuck or new,
    category: str | None = None  # and its name, if it may be shown
    became_usual: bool = False

    @property
    def severity(self) -> int:
        return 2 if self.pages else 1


class Extremes(Struct):
    """The lowest and highest of each measure over a generation of blocks."""

    since: int = 0
    blocks: int = 0
    low: list[float] = []
    high: list[float] = []


class Suspicion(Struct):
    """Blocks in a row that were unusual. It becomes an episode if they go on."""

    episode: InputEpisode
    extremes: Extremes
    firing: bool = False
    alike: int = 0  # blocks with the episode's reason
    new_bins: list[int] = []
    shifts: list[float] = []  # of the predictions' mean and spread from the usual, summed over the blocks
    calm_blocks: int = 0  # since the last unusual one
    calm_since: int = 0


class SavedInput(Struct):
    """One input of one model."""

    model: int
    input: str
    generations: list[Extremes]  # the one before, and the present one
    generation: int = 0
    since: int = 0  # its first block
    typical: list[float] = []  # a running mean of each measure
    suspicion: Suspicion | None = None
    holds_numbers: bool | None = None
    categories: dict[int, int] = {}  # the bin of each one's code
    names: dict[int, str] = {}  # by bin, of the common ones
    unusual_bins: list[int] = []  # categories that no usual block has had
    counts: list[int] = []  # of all values so far, by bin, up to the last category
    past: list[tuple[InputEpisode, int]] = []  # the latest few, with their ends


class SavedMade(Struct):
    """By model."""

    predictions: Array
    arrived: Array
    downtime: Array
    reached: Array
    block_start: Array
    block_size: Array
    closed: Array
    level: Array
    level_variance: Array
    blocks: Array
    delay: Array


class SavedWatchTable(Struct):
    """By watch."""

    centre: Array
    scale: Array
    open: Array
