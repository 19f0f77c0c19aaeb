"""The Python client, against the real daemon and against a server that misbehaves."""

import asyncio
import enum
import json
import random
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from sklearn.metrics import r2_score

from r2monitor import Client
from r2monitor.client import courier
from r2monitor.client.sender import Sender, StoppedError
from tests.support.live import eventually, free_port


class Stand(ThreadingHTTPServer):
    """Takes each key once, as the daemon does. `answer` may give a status and headers to refuse with."""

    def __init__(self):
        self.bodies, self.keys, self.answer = {}, [], lambda key, body: None
        stand = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                key, body = (
                    self.headers["Idempotency-Key"],
                    self.rfile.read(int(self.headers["Content-Length"])),
                )
                stand.keys.append(key)
                status, headers = stand.answer(key, body) or (200, {})
                if status in (200, None):
                    assert stand.bodies.setdefault(key, body) == body
                if status:  # else the reply is lost
                    self.send_response(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    reply = {
                        "accepted": body.count(b"\n"),
                        "rejected": {},
                        "late": 0,
                        "errors": [],
                        "new": {},
                    }
                    self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def records(self):
        return [json.loads(line) for body in list(self.bodies.values()) for line in body.splitlines()]

    def numbers(self):
        return sorted(record["n"] for record in self.records)

    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def stand(monkeypatch):
    monkeypatch.setattr(courier, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("r2monitor.client.sender._FIRST_PAUSE_SECONDS", 0.001)
    with closing(Stand()) as server:
        yield server


@pytest.fixture(params=["memory", "spool"])
def spool(request, tmp_path):
    return tmp_path / "spool" if request.param == "spool" else None


def python(script, *arguments):
    header = "import os, sys, r2monitor\nurl, spool = sys.argv[1], sys.argv[2] or None\n"
    arguments = [str(one or "") for one in arguments]
    return subprocess.run(
        [sys.executable, "-c", header + script, *arguments], capture_output=True, timeout=60
    )


def test_threads_and_coroutines_give_scikit_learns_r2_and_rejects_are_reported(daemon, tmp_path, caplog):
    monitor = daemon("http: {token: sesame}\nsources: [{type: http, name: own}]")
    rng = np.random.default_rng(0)
    predictions = rng.normal(50, 5, 4000).astype(np.float32)
    labels = predictions + rng.normal(0, 1, 4000)
    with Client(monitor.url, model="eta", token="sesame\n", source="own", spool=tmp_path / "spool") as client:

        async def label(n):
            client.log(id=n, label=labels[n], time=datetime.now(UTC))

        async def label_all():
            await asyncio.gather(*map(label, range(4000)))

        with ThreadPoolExecutor(4) as pool:
            pool.map(lambda n: client.log(id=n, prediction=predictions[n : n + 1]), np.arange(4000))
            asyncio.run(label_all())
        client.log(prediction=np.nan, label=1)
        assert client.flush(60)
        assert client.counts == (8000, 0, {"bad_number": 1}, {})
    assert monitor.metrics()("r2", model="eta", window="1h") == approx(
        r2_score(labels, predictions), abs=1e-12
    )
    assert "rejected records as bad_number" in caplog.text and "sesame" not in caplog.text


class City(enum.Enum):
    OSLO = "Oslo"


def test_values_become_what_the_daemon_reads(stand):
    written = [
        (np.float32(1.5), 1.5),
        (np.longdouble(2), 2),
        (np.int64(2**62 + 1), 2**62 + 1),
        (np.array([[1.5]]), 1.5),
        (np.array([1, 2]), [1, 2]),
        (pd.Series([3.5]), 3.5),
        (np.datetime64("2026-03-01T10:00", "ns"), "2026-03-01T10:00:00"),
        (pd.Timestamp("2026-03-01 10:00", tz="Europe/Oslo"), "2026-03-01T10:00:00+01:00"),
        (date(2026, 3, 1), "2026-03-01"),
        *((missing, None) for missing in (pd.NA, pd.NaT, np.datetime64("NaT", "ns"))),
        (Decimal("1.10"), "1.10"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (City.OSLO, "Oslo"),
        ('a\n"\ud800', 'a\n"\ud800'),
    ]
    before = datetime.now(UTC).timestamp()
    with Client(stand.url, model="eta") as client:
        for value, _ in written:
            client.log(value=value)
        client.log(model=None, time=5, self=1)
    assert [record["value"] for record in stand.records[:-1]] == [plain for _, plain in written]
    assert before <= stand.records[0]["time"] / 1e6 <= datetime.now(UTC).timestamp()
    assert (stand.records[0]["model"], stand.records[-1]) == ("eta", {"model": None, "time": 5, "self": 1})


@pytest.mark.parametrize(
    "kind", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda c: pa.table(c).to_pylist()]
)
def test_many_records_may_be_any_kind_of_table(stand, kind):
    with Client(stand.url) as client:
        client.log_many(kind({"id": ["a", "b"], "label": np.array([1.5, 2]), "time": [date(2026, 3, 1)] * 2}))
    assert stand.records == [{"id": i, "label": y, "time": "2026-03-01"} for i, y in (("a", 1.5), ("b", 2))]


def test_what_cannot_be_sent_is_counted_and_costs_nothing_else(stand, spool, caplog):
    circle = []
    circle.append(circle)
    with Client(stand.url, spool=spool) as client:
        client.log(n=1)
        client.log(value=circle)
        client.log(value={(1, 2): 3})
        client.log(value="x" * 2**20)
        for table in None, {"a": [1], "b": [1, 2]}, {"a": "text"}, [1]:
            client.log_many(table)
        client.log(n=2)
    client.log(n=3)
    assert stand.numbers() == [1, 2]
    assert client.counts == (2, 0, {}, {"not_json": 2, "too_long": 1, "not_a_table": 4, "closed": 1})
    assert all(f"dropped records as {reason}" in caplog.text for reason in client.counts.dropped)


def test_lost_replies_and_refusals_lose_and_double_nothing(stand, spool):
    rng, state = random.Random(1), random.getstate()
    troubles = [(None, {}), (503, {}), (429, {}), (401, {}), (302, {"Location": "/"}), None, None]
    stand.answer = lambda key, body: (413, {}) if len(body) > 20_000 else rng.choice(troubles)
    with Client(stand.url, spool=spool) as client:
        for n in range(2000):
            client.log(n=n)
            if n % 700 == 0:
                assert client.flush(60)
        assert client.flush(60)
    assert stand.numbers() == list(range(2000))
    assert len(stand.keys) > len(set(stand.keys)) and random.getstate() == state


def test_retry_after_is_obeyed(stand):
    class Stopping(threading.Event):
        def wait(self, seconds):
            self.waited = seconds
            self.set()

    stand.answer, stopping = lambda *_: (429, {"Retry-After": "42"}), Stopping()
    with pytest.raises(StoppedError):
        Sender(stand.url, None).post("/v1/records", "key", b"{}\n", stopping)
    assert stopping.waited == 42


def test_a_server_that_hangs_holds_up_nothing_and_what_waits_is_bounded(stand, spool):
    release = threading.Event()
    stand.answer = lambda *_: release.wait(60) and None
    client = Client(stand.url, spool=spool, max_bytes=10_000)
    client.log(n=1000)
    eventually(lambda: stand.keys)
    for n in range(1001, 2000):
        client.log(n=n)
    kept = 10_000 // len(b'{"n":1000,"time":1767225600000000}\n')
    assert not client.flush(0.01) and not client.close(0.01)
    assert client.counts.dropped == {"full": 1000 - kept} | ({} if spool else {"unsent": kept})
    release.set()
    if spool:
        Client(stand.url, spool=spool).close(60)
        eventually(lambda: stand.numbers() == list(range(1000, 1000 + kept)))


def test_a_spool_outlives_a_kill_and_leaves_other_files_alone(stand, tmp_path):
    script = "client = r2monitor.Client(url, spool=spool)\nfor n in range(30_000): client.log(n=n)\n"
    assert (
        python(script + "os.kill(os.getpid(), 9)", f"http://127.0.0.1:{free_port()}", tmp_path).returncode
        == -9
    )
    with max(tmp_path.iterdir()).open("ab") as file:
        file.write(b'{"n":')
    (tmp_path / "notes.ndjson").write_text('{"n": -1}\n')
    clients = [Client(stand.url, spool=tmp_path) for _ in range(3)]
    assert all(client.close(60) for client in clients)
    assert stand.numbers() == list(range(30_000)) and len(stand.keys) == len(stand.bodies)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.ndjson"]


def test_a_full_disk_is_counted(stand, tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with r2monitor.Client(url, spool=spool) as client:
    for n in range(100): client.log(n=n)
print(client.counts.dropped["spool_error"])"""
    dropped = int(python(script, stand.url, tmp_path).stdout)
    assert len(stand.numbers()) == len(set(stand.numbers())) == 100 - dropped < 100


def test_forked_workers_send_their_own_records_and_exit_sends_the_rest(stand, spool):
    script = """
import multiprocessing
client = r2monitor.Client(url, spool=spool)
def work(start):
    for n in range(start, start + 100): client.log(n=n)
work(0)
workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in (100, 200)]
for one in workers: one.start()
if not os.fork():
    work(300)
    multiprocessing.process._children.clear()
    sys.exit()
work(400)
for one in workers: one.join()
os.wait()"""
    done = python(script, stand.url, spool)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
    assert stand.numbers() == list(range(500))


def test_it_needs_the_standard_library_alone(stand):
    script = """
with r2monitor.Client(url) as client: client.log(n=1)
print({name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)"""
    # From Python 3.15, traceback loads a standard module that `stdlib_module_names` leaves out.
    script = f"import sys, traceback\nbefore, url = set(sys.modules), {stand.url!r}\nimport r2monitor{script}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'r2monitor'}\n"
    assert stand.numbers() == [1]


@pytest.mark.parametrize(
    ("url", "token"), [("monitor:19722", None), ("http://a:hidden@b", None), ("http://b", "hidden\r\nX: 1")]
)
def test_a_bad_address_or_token_is_refused_at_once_and_not_quoted(url, token):
    with pytest.raises(ValueError) as refusal:
        Client(url, token=token)
    assert "hidden" not in str(refusal.value)
