"""Brings over the join of format 1, which kept each id's records as MessagePack in the checkpoint."""

import sqlite3
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa

from r2monitor.config.schema import ModelSettings
from r2monitor.core.arrays import Table
from r2monitor.core.batch import Names, field_columns
from r2monitor.core.timebase import NEVER
from r2monitor.join import rows as r
from r2monitor.join.accounts import Accounts
from r2monitor.join.keys import spread
from r2monitor.join.storage.store import Store
from r2monitor.join.variants import variants_of
from r2monitor.store.join_schema import Format1Join, SavedJoin

_AT_ONCE = 20_000


class _Record(msgspec.Struct, array_like=True, gc=False):
    side: int
    model: str | None
    value: float
    time: int
    arrived: int
    fields: dict[str, str] | None = None
    weight: float | None = None
    status: int = r.WAITING
    label: float | None = None
    matched: int | None = None  # a label's latest match, if after its own time


_decode = msgspec.msgpack.Decoder(dict[int, list[_Record]]).decode  # each id's records, by its tag


def bring_over(
    db: sqlite3.Connection,
    saved: SavedJoin,
    store: Store,
    accounts: Accounts,
    settings: Mapping[str | None, ModelSettings],
) -> None:
    """The old tables stay until the first checkpoint, which drops them as it names the new files."""
    assert saved.format1
    _open_accounts(saved.format1, accounts, saved.heard_until)
    for rows, damaged in _old_rows(db, saved.format1, accounts, settings):
        store.put(rows)
        store.damaged += damaged
        if store.recent.size > store.step_bytes:
            store.write()


def _open_accounts(old: Format1Join, accounts: Accounts, now: int) -> None:
    numbers = accounts.of_names(Names(np.arange(len(old.counts)), [name for name, _ in old.counts]))
    accounts.table["last_record"][numbers] = now
    for number, (_, counts) in zip(numbers, old.counts, strict=True):
        for name, value in msgspec.structs.asdict(counts).items():
            accounts.table[name][number] = value or 0


def _old_rows(
    db: sqlite3.Connection, old: Format1Join, accounts: Accounts, settings: Mapping[str | None, ModelSettings]
) -> Iterator[tuple[Table, int]]:
    """The rows in pieces, each with the number of entries that were too damaged to read."""
    deleted: dict[str | None, int] = dict(old.deleted)
    cursor = db.execute("SELECT number, entry FROM join_entries")
    while entries := cursor.fetchmany(_AT_ONCE):
        found, damaged = [], 0
        for number, entry in entries:
            try:
                found += [(number, tag, one) for tag, records in _decode(entry).items() for one in records]
            except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
                damaged += 1
        found = [one for one in found if one[2].arrived > deleted.get(one[2].model, NEVER)]
        yield _as_rows(found, accounts, settings), damaged


def _as_rows(
    found: list[tuple[int, int, _Record]], accounts: Accounts, settings: Mapping[str | None, ModelSettings]
) -> Table:
    records = [record for _, _, record in found]
    fields = {
        path: pa.array([(one.fields or {}).get(path) for one in records], pa.string())
        for path in {path for one in records for path in one.fields or ()}
    }
    rows = r.blank(len(records), field_columns(fields))
    for name in ("side", "value", "time", "arrived", "weight", "status", "label"):
        rows[name] = [getattr(one, name) for one in records]  # None becomes NaN
    rows["later"] = [0 if one.matched is None else one.matched - one.time for one in records]
    rows["tag"] = [tag for _, tag, _ in found]
    rows["key"] = spread(np.array([number for number, _, _ in found], np.int64).view(np.uint64), rows["tag"])
    model = Names.of(pa.array([one.model for one in records], pa.string()))
    account = accounts.of_names(model)
    rows["model"] = accounts.table["code"][account]
    rows["variant"] = variants_of(model, fields, settings) * (rows["side"] == r.PREDICTION)
    np.maximum.at(accounts.table["last_record"], account, rows["arrived"])
    return rows


def drop_old_tables(db: sqlite3.Connection) -> None:
    for table in ("join_entries", "join_timers"):
        db.execute(f"DROP TABLE IF EXISTS {table}")
