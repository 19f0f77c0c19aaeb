"""What a checkpoint holds of the join."""

from msgspec import Struct


class SavedJoinCounts(Struct):
    waiting: list[int]
    expired: list[int]
    duplicates: list[int]
    conflicts: int
    predictions: int
    matched: int
    evicted: int
    delay_counts: list[int]
    delay_seconds: float


class Timer(Struct, array_like=True):
    """Rows of the join that fall due together: when their latest does."""

    opened: int
    since: int
    arrived: int
    keys: list[int]  # empty once they are stored, under `number`
    number: int | None = None


class SavedJoin(Struct):
    """All but its rows, which have tables of their own."""

    clock: int
    deleted: list[tuple[str, int]]
    counts: list[tuple[str | None, SavedJoinCounts]]
    queues: list[tuple[tuple[str | None, bool], list[Timer]]]
    next_timer: int
    content_bytes: int
