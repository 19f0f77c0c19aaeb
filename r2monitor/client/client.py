"""What a service calls."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import partial
from time import time_ns
from typing import Any, Self
from urllib.parse import quote

from r2monitor.client.counts import Counts
from r2monitor.client.courier import Courier
from r2monitor.client.encoding import json_pieces, rows_of
from r2monitor.client.outbox import FullError, Memory, Outbox
from r2monitor.client.sender import Sender
from r2monitor.client.spool import Spool

_MAX_RECORD_BYTES = 2**20
_MEMORY_BYTES, _SPOOL_BYTES = 64 * 2**20, 2**30


class Client:
    """Sends predictions and labels to a daemon, in the background.

        client = Client("http://monitor:19722", model="eta", spool="/var/spool/eta")
        client.log(id="t1", prediction=12.5, city="Oslo")
        client.log(id="t1", label=14)

    `model` is for records that name none, `token` is the daemon's `http.token`, and `source` the name of
    its http source, if that has one. Records wait in the folder `spool`, where they outlive this process,
    or else in memory. Past `max_bytes` of them (1 GiB or 64 MiB), new ones are dropped.

    Make one for the program's life. Threads, coroutines and forked workers may all use it.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:19722",
        *,
        model: str | None = None,
        token: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        source: str | None = None,
        max_bytes: int | None = None,
    ) -> None:
        self._sender, self._model = Sender(url, token), model
        self._path = f"/v1/records/{quote(source, safe='')}" if source else "/v1/records"
        self._new_outbox: Callable[[], Outbox] = partial(Memory, max_bytes or _MEMORY_BYTES)
        if spool is not None:
            os.makedirs(spool, exist_ok=True)
            if not os.access(spool, os.R_OK | os.W_OK | os.X_OK):
                raise PermissionError(f"cannot write to the spool {os.fspath(spool)!r}")
            self._new_outbox = partial(Spool, os.path.abspath(spool), max_bytes or _SPOOL_BYTES)
        self._couriers: dict[int, Courier] = {}  # by process id, since a fork copies no thread
        self._closed = False
        if spool is not None:
            self._courier()  # now, to send what an earlier process left there
        atexit.register(self.close)

    def log(self, /, **fields: Any) -> None:
        """Takes one record, and stamps its `time` if it has none. It never raises, or waits for a reply."""
        self._add(fields, time_ns() // 1000)

    def log_many(self, records: Any) -> None:
        """`log` for each row of a pandas, Polars or Arrow table, a dict of columns, or a list of dicts."""
        now = time_ns() // 1000
        try:
            for row in rows_of(records):
                self._add({**row}, now)
        except Exception as error:
            self._courier().tally.drop("not_a_table", 1, error)

    def _add(self, record: dict[str, Any], now: int) -> None:
        courier = self._couriers.get(os.getpid()) or self._courier()
        if self._model is not None:
            record.setdefault("model", self._model)
        record.setdefault("time", now)
        try:
            line = "".join(json_pieces(record, 0)).encode() + b"\n"
            if self._closed:
                courier.tally.drop("closed", 1, "they were logged after close()")
            elif len(line) > _MAX_RECORD_BYTES:
                courier.tally.drop("too_long", 1, f"a record may be at most {_MAX_RECORD_BYTES >> 20} MiB")
            else:
                courier.outbox.add(line)
        except FullError:
            courier.tally.drop("full", 1, "max_bytes of them are waiting for the daemon")
        except OSError as error:
            courier.tally.drop("spool_error", 1, error)
        except Exception as error:
            courier.tally.drop("not_json", 1, error)

    def _courier(self) -> Courier:
        """This process's."""
        pid, new = os.getpid(), Courier(self._sender, self._path, self._new_outbox())
        if (courier := self._couriers.setdefault(pid, new)) is new:  # else it is there, maybe only just
            for parent in self._couriers.keys() - {pid}:
                self._couriers.pop(parent).outbox.disown()
            if multiprocessing := sys.modules.get("multiprocessing.util"):  # its workers skip atexit
                multiprocessing.Finalize(None, self.close, exitpriority=0)
            try:
                courier.start()
            except RuntimeError as error:
                courier.tally.warn("stuck", "cannot send records from this process: %s", error)
        return courier

    @property
    def counts(self) -> Counts:
        """What has become of this process's records so far."""
        return self._courier().tally.counts()

    def flush(self, timeout: float = 10) -> bool:
        """Waits until the daemon has answered for all that was logged. False if the seconds ran out."""
        return self._courier().flush(timeout)

    def close(self, timeout: float = 5) -> bool:
        """Flushes and stops. It is also called when the program ends."""
        if self._closed:
            return True
        self._closed = True
        atexit.unregister(self.close)
        courier = self._couriers.get(os.getpid())
        return courier is None or courier.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
