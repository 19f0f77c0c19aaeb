"""What a replay can read: a file on a disk, an object in a bucket, or a table in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from r2monitor.config.urls import is_url, split_url
from r2monitor.core.errors import UserError
from r2monitor.decode.files import READ_ERRORS
from r2monitor.sources.bucket.pattern import Pattern


@dataclass(frozen=True)
class Remote:
    url: str
    size: int
    download: Callable[[], IO[bytes]]

    def __str__(self) -> str:
        return self.url


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    table: pa.Table

    def __str__(self) -> str:
        return self.name


Input: TypeAlias = Path | Remote | Frame
Named: TypeAlias = Input | str  # as a user gives it: text may be a folder, a glob or a bucket's URL


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise UserError(f"{name}: cannot read it: {getattr(error, 'strerror', None) or error}") from None


def objects_at(url: str) -> list[Remote]:
    from r2monitor.sources.bucket.store import Downloads, Store

    try:
        pattern = Pattern(url)
    except ValueError as error:
        raise UserError(f"Bad path: {error}") from None
    store = Store(pattern)
    with reading(pattern.url.shown):
        entries = sorted(store.everything().objects, key=lambda entry: entry.key)
    if not entries:
        raise UserError(f"{pattern.url.shown}: there is no file to read there.")
    downloads = Downloads(store, entries)
    return [
        Remote(pattern.url_of(one.key), one.size, partial(downloads.open, n)) for n, one in enumerate(entries)
    ]


def frame_of(data: Any, name: str) -> Frame:
    """From anything that Arrow takes for a table, as it does pandas' and Polars' frames."""
    try:
        table = pa.table(data)
    except (TypeError, ValueError, pa.ArrowException) as error:
        causes = " ".join(map(str, error.args))
        raise UserError(f"{name}: cannot read this {type(data).__name__} as a table: {causes}") from None
    fields = [field.with_type(_without_views(field.type)) for field in table.schema]
    return Frame(name, table.cast(pa.schema(fields)))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars holds text as views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    return pa.large_string() if kind == pa.string_view() else kind


def size_of(one: Input) -> int:
    """0 if it is not known, as for a pipe."""
    if isinstance(one, Path):
        return one.stat().st_size if one.is_file() else 0
    return one.size if isinstance(one, Remote) else one.table.nbytes


def short_name(one: Named) -> str:
    """For a report's title, which may be passed around."""
    return Path(split_url(str(one)).shown if is_url(str(one)) else str(one)).name
