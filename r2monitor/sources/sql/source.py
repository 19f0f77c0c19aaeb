"""Polls a query. See `progress.py` for how no row is lost or read twice."""

import logging
import time
from collections.abc import Generator
from itertools import compress
from typing import Any

from sqlalchemy.exc import ArgumentError

from r2monitor.config.sources import SqlSettings
from r2monitor.core.timebase import SECOND
from r2monitor.decode.payload import Ndjson
from r2monitor.sources.polled import Piece, PolledSource
from r2monitor.sources.sql.progress import Progress, may_be_top
from r2monitor.sources.sql.query import Query
from r2monitor.sources.sql.seen import Comparison, hashes_of, merged

# Sweeps are so far apart that they average this many rows a second. Polls in between ask only for rows
# above the top, so they cost the same however much has been read.
_SWEPT_PER_SECOND = 5000
_URL_HINT = "It starts with a database and a driver that is installed, as postgresql+psycopg:// does."

log = logging.getLogger(__name__)


class SqlSource(PolledSource[Progress]):
    def __init__(self, settings: SqlSettings, position: Any) -> None:
        super().__init__(settings, f"sql {settings.name or settings.database}")
        try:
            self._query = Query(settings)
        except (ArgumentError, ImportError, ValueError, TypeError) as error:
            raise self._refusal("url", f"{error}. {_URL_HINT}") from None
        self._lookback, self._sweep_due = settings.lookback / SECOND, 0.0
        self._fetched = self._read = self._resumed(settings, position)

    def _resumed(self, settings: SqlSettings, position: Any) -> Progress:
        if not position or position["cursor"] != settings.cursor:
            return Progress(settings.query, settings.cursor)
        progress = Progress.restored(position)
        if progress.query == settings.query:
            return progress
        if progress.top is not None:
            text = "%s: the query has changed, and goes on after %r. A new name would start it afresh."
            log.warning(text, self._title, str(progress.top))
        return progress.for_query(settings.query)

    def _poll(self) -> Generator[Piece[Progress]]:
        before, started, top, returned = self._fetched, time.time(), None, []
        sweeping = before.top is None or time.monotonic() >= self._sweep_due
        batches = (
            self._query.since(before.floor, before.inclusive) if sweeping else self._query.after(before.top)
        )
        comparison = Comparison(merged(before.seen))
        for data, cursors in batches:
            lines = data.split(b"\n")[:-1]
            returned.append(hashes := hashes_of(lines))
            top = next(filter(may_be_top, cursors), top)
            if not (is_new := comparison.new(hashes)).all():
                data, hashes = b"\n".join([*compress(lines, is_new.tolist()), b""]), hashes[is_new]
            self._fetched = self._fetched.with_rows(hashes)
            yield Piece(Ndjson(data) if data else None, len(data), self._fetched)
        self._fetched = self._fetched.after_poll(top, time.time())
        if sweeping:
            self._fetched = self._fetched.after_sweep(returned, started - self._lookback)
            pause = min(sum(map(len, returned)) / _SWEPT_PER_SECOND, self._lookback)
            self._sweep_due = time.monotonic() + pause
        yield Piece(None, 0, self._fetched)

    def _advance(self, step: Progress) -> None:
        self._read = step

    def position(self) -> Any:
        return self._read.saved()
