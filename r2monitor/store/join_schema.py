"""What a checkpoint holds of the join. Its rows are in files beside the checkpoint, which names them."""

from msgspec import Struct
from numpy import ndarray as Array


class SavedRowFile(Struct):
    number: int
    shelf: int
    count: int
    columns: list[tuple[str, str]]  # the name and NumPy type of each
    template: bytes  # one row, which gives the bytes that all have in common
    varying: bytes  # 1 for each of a row's bytes that the file holds
    oldest: int  # when its rows arrived
    newest: int
    due: list[int]
    removed: Array  # a bit for each row


class SavedIndexRun(Struct):
    number: int
    digest: int


class SavedJoinFiles(Struct):
    next_number: int = 1
    rows: dict[str, SavedRowFile] = {}  # by name; on each shelf, oldest first
    index: list[SavedIndexRun] = []


class SavedAccounts(Struct):
    """By model. The first is for labels that name none."""

    code: Array
    wait: Array
    settle: Array
    last_record: Array
    waiting: Array
    expired: Array
    duplicates: Array
    unmatched_run: Array
    conflicts: Array
    predictions: Array
    matched: Array
    evicted: Array
    delay_counts: Array
    delay_seconds: Array
    suspect: Array
    suspect_share: Array
    compared: Array
    compared_again: Array
    ids_repeat: Array
    names: list[str | None]
    next_code: int


class Format1Counts(Struct):
    waiting: list[int]
    expired: list[int]
    duplicates: list[int]
    conflicts: int
    predictions: int
    matched: int
    evicted: int
    delay_counts: list[int]
    delay_seconds: float


class Format1Join(Struct):
    """Its rows are in the checkpoint's own tables."""

    deleted: list[tuple[str, int]]  # models, and when
    counts: list[tuple[str | None, Format1Counts]]


class SavedJoin(Struct):
    clock: int
    heard_until: int
    accounts: SavedAccounts | None = None
    files: SavedJoinFiles | None = None
    forgotten: int = 0
    damaged: int = 0
    format1: Format1Join | None = None
