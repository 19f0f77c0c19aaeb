"""Runs the user's query from some cursor on, and turns its rows into lines of JSON."""

import re
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from r2monitor.config.sources import SqlSettings
from r2monitor.sources.base import READ_BYTES
from r2monitor.sources.fetching import DownError

_FIRST_ROWS, _MOST_ROWS = 1000, 50_000  # in one fetch; between them, as many as make one read
_ENCODER = msgspec.json.Encoder(enc_hook=str)


class Rows(NamedTuple):
    data: bytes  # a line for each
    cursors: Iterator[Any]  # from the last row to the first


class Query:
    def __init__(self, settings: SqlSettings) -> None:
        # A connection for each poll, so that none goes stale in between.
        self._engine = sa.create_engine(settings.url.get_secret_value(), poolclass=sa.NullPool)
        self._cursor: sa.ColumnClause[Any] = sa.column(settings.cursor)
        # To SQLAlchemy, :name would be a parameter. The newline ends a comment on the last line.
        written = sa.text(re.sub(r";\s*(--.*)?\s*\Z", "", settings.query).replace(":", r"\:") + "\n")
        self._all = sa.select(sa.text("*")).select_from(written.columns().subquery("records"))

    def after(self, value: Any) -> Iterator[Rows]:
        return self._rows(self._all.where(self._cursor > value))

    def since(self, value: Any, inclusive: bool) -> Iterator[Rows]:
        """With the rows that have no cursor, as `updated_at` often has none until the first update."""
        if value is None:
            return self._rows(self._all)
        recent = self._cursor >= value if inclusive else self._cursor > value
        # Apart, since with an OR a database may go through all of the cursor's index.
        return self._rows(self._all.where(self._cursor.is_(None)), self._all.where(recent))

    def _rows(self, *selects: sa.Select[Any]) -> Iterator[Rows]:
        """Nothing is ever committed."""
        try:
            with self._engine.connect().execution_options(stream_results=True) as connection:
                for select in selects:
                    with connection.execute(select.order_by(self._cursor)) as result:
                        yield from self._fetched(result)
        except DBAPIError as error:
            raise DownError(" ".join(str(error.orig).split())) from None

    def _fetched(self, result: sa.CursorResult[Any]) -> Iterator[Rows]:
        names, count = list(result.keys()), _FIRST_ROWS
        record, position = _record_type(names), self._position_in(names)
        while rows := result.fetchmany(count):
            data = _ENCODER.encode_lines(list(starmap(record, rows)))
            yield Rows(data, _backwards(rows, position))
            count = max(1, min(_MOST_ROWS, READ_BYTES * len(rows) // len(data)))

    def _position_in(self, names: list[str]) -> int:
        if self._cursor.name not in names:
            raise DownError(f"cursor: the query's columns are {', '.join(names)}, not {self._cursor.name}")
        return names.index(self._cursor.name)


def _backwards(rows: Sequence[Sequence[Any]], position: int) -> Iterator[Any]:
    return (row[position] for row in reversed(rows))


def _record_type(names: list[str]) -> type[msgspec.Struct]:
    keys = [re.sub(r'["\\\x00-\x1f]', "_", name) for name in names]  # which no field's name can hold
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise DownError(f"the query has two columns named {twice[0]}; rename one with AS")
    fields = {f"column{number}": key for number, key in enumerate(keys)}
    return msgspec.defstruct("Record", list(fields), rename=fields, gc=False)
