"""One SQLite file that holds all state, changed in one transaction per checkpoint."""

import errno
import fcntl
import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from xxhash import xxh3_64_digest

from r2monitor.core.errors import StateError
from r2monitor.store import format1
from r2monitor.store.schema import FORMAT_VERSION, SavedState

STORAGE_ERRORS = (OSError, sqlite3.OperationalError)  # as a full disk gives
_APPLICATION_ID = 0x52324D4E  # "R2MN"
_CHUNK_BYTES = 256 * 1024
_ZEROS = bytes(_CHUNK_BYTES)  # a chunk of unused buckets, which is stored as NULL
_ZEROS_DIGEST = xxh3_64_digest(_ZEROS)
_TREE, _ARRAY = "", "$array"
_SCHEMA = f"""
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE chunks (name TEXT, number INTEGER, digest BLOB, data BLOB, PRIMARY KEY (name, number));
    CREATE TABLE replies (number INTEGER PRIMARY KEY, key BLOB UNIQUE, reply BLOB);
"""


class Unsaved(Protocol):
    """Rows that wait in memory for the next checkpoint, so that a failed one loses nothing."""

    def write(self) -> None: ...

    def written(self) -> None: ...


def damaged(folder: Path, cause: object) -> StateError:
    return StateError(
        f"The state in {folder} is damaged ({cause}). Nothing was overwritten. Restore the folder from a "
        "backup, or move it away to start afresh, in which case sources are read from their start."
    )


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def is_state_file(path: str) -> bool:
    """A glob may match these. A daemon that read its own rejects would reject them again, without end."""
    own = r"lock|state\.(db|db-wal|new)|journal-\d+|join-\d+\.(rows|index)|rejected(\.1)?\.ndjson"
    return bool(re.fullmatch(own, Path(path).name)) and Path(path).with_name("state.db").exists()


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[tuple[str, int], bytes] = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (folder / "lock").open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.db = _open(folder / "state.db")
        except BlockingIOError:
            raise StateError(f"Another r2monitor is using {folder}. Give each its own state_dir.") from None
        except STORAGE_ERRORS as error:
            raise StateError(
                f"Cannot use {folder} for state: {error}. Set state_dir or --state-dir."
            ) from None
        except sqlite3.DatabaseError as error:
            raise damaged(folder, error) from None

    def load(self) -> SavedState | None:
        """None for a new folder."""
        try:
            if not self.db.execute("SELECT 1 FROM chunks LIMIT 1").fetchone():
                return None
            tree = self._with_arrays(msgspec.msgpack.decode(b"".join(self._chunks(_TREE))), "")
            if self.db.execute("PRAGMA user_version").fetchone()[0] == 1:
                tree = format1.migrated(tree)
            return msgspec.convert(tree, SavedState)
        except (sqlite3.DatabaseError, ValueError, TypeError, KeyError) as error:
            raise damaged(self.folder, error) from None

    def _chunks(self, name: str) -> Iterable[bytes]:
        query = "SELECT number, digest, data FROM chunks WHERE name = ? ORDER BY number"
        for number, digest, stored in self.db.execute(query, (name,)):
            data = _ZEROS if stored is None else stored
            if xxh3_64_digest(data) != digest:
                raise ValueError(f"{name or 'the index'} fails its checksum")
            self._digests[name, number] = digest
            yield data

    def _with_arrays(self, node: Any, name: str) -> Any:
        if not isinstance(node, dict):
            return node
        if node.keys() != {_ARRAY} or not isinstance(node[_ARRAY], list):
            return {key: self._with_arrays(value, f"{name}/{key}") for key, value in node.items()}
        description, shape = node[_ARRAY]
        fields: Any = description if isinstance(description, str) else [tuple(field) for field in description]
        array = np.zeros(shape, descr_to_dtype(fields))
        content, filled = array.reshape(-1).view(np.uint8), 0
        for data in self._chunks(name):
            if data is not _ZEROS:  # untouched, they take no memory
                content[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
            filled += len(data)
        if filled != len(content):
            raise ValueError(f"{name} is cut short")
        return array

    def save(self, state: SavedState | None, rows: Iterable[Unsaved] = (), durable: bool = True) -> None:
        """Writes all of it or nothing. Chunks that have not changed since the last time are left alone."""
        blobs: dict[str, Any] = {}
        blobs[_TREE] = np.frombuffer(msgspec.msgpack.encode(_without_arrays(state, "", blobs)), np.uint8)
        digests = {}
        self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        with self.db:
            self.db.execute("BEGIN")
            self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for name, array in blobs.items():
                blob = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
                for number, start in enumerate(range(0, len(blob), _CHUNK_BYTES)):
                    data = blob.data[start : start + _CHUNK_BYTES]
                    digest = digests[name, number] = xxh3_64_digest(data)
                    if digest != self._digests.get((name, number)):
                        self.db.execute(
                            "INSERT INTO chunks VALUES (?, ?, ?, ?) "
                            "ON CONFLICT DO UPDATE SET digest = excluded.digest, data = excluded.data",
                            (name, number, digest, None if digest == _ZEROS_DIGEST else data),
                        )
            gone = self._digests.keys() - digests.keys()
            self.db.executemany("DELETE FROM chunks WHERE name = ? AND number = ?", gone)
            for unsaved in rows:
                unsaved.write()
        self._digests = digests
        for unsaved in rows:
            unsaved.written()
        self.fold_log()

    def fold_log(self) -> None:
        """Moves SQLite's log into the database, and frees its space, also that of a save that failed."""
        with suppress(sqlite3.OperationalError):  # without room for it, the commits stand in the log
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def size(self) -> int:
        total = 0
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def close(self) -> None:
        self.db.close()
        self._lock.close()


def _without_arrays(node: Any, name: str, blobs: dict[str, Any]) -> Any:
    if isinstance(node, msgspec.Struct):
        node = msgspec.structs.asdict(node)
    if isinstance(node, dict):
        return {key: _without_arrays(value, f"{name}/{key}", blobs) for key, value in node.items()}
    if isinstance(node, np.ndarray):
        blobs[name] = node
        return {_ARRAY: [dtype_to_descr(node.dtype), node.shape]}
    return node


def _open(path: Path) -> sqlite3.Connection:
    if not path.exists():
        if any(path.parent.glob("journal-*")):
            raise damaged(path.parent, f"{path.name} is missing")
        # Made aside and renamed, so that an empty file can only mean damage.
        new = path.with_suffix(".new")
        new.unlink(missing_ok=True)
        with closing(sqlite3.connect(new)) as db:
            db.executescript("PRAGMA journal_mode = OFF;" + _SCHEMA)
        new.rename(path)
        sync_folder(path.parent)
    db = sqlite3.connect(path, check_same_thread=False)
    # This mode needs no shared-memory file, which a full disk would refuse.
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    application, version = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != _APPLICATION_ID:
        raise damaged(path.parent, f"{path.name} is not r2monitor's state")
    if version > FORMAT_VERSION:
        raise StateError(
            f"The state in {path.parent} has format {version}, from a newer r2monitor; this one reads up to "
            f"{FORMAT_VERSION}. Nothing was overwritten. Upgrade r2monitor, or use another state_dir."
        )
    for pragma in (
        "journal_mode = WAL",
        "wal_autocheckpoint = 0",
        "cache_size = -8192",
        "secure_delete = FAST",
    ):
        db.execute(f"PRAGMA {pragma}")
    return db


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
