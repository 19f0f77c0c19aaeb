"""The sql source on PostgreSQL and SQLite."""

import logging
import random
import subprocess
import sys
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import msgspec
import numpy as np
import pytest
import sqlalchemy as sa
from pytest import approx
from sklearn.metrics import r2_score

from r2monitor.config.load import parse_config
from r2monitor.core.errors import UserError
from r2monitor.sources.registry import check_sources
from r2monitor.sources.sql import source as sql
from r2monitor.sources.sql.progress import Progress
from tests.support.brokers import config, settle
from tests.support.databases import PASSWORD
from tests.support.live import eventually
from tests.support.metrics import B, pairs

_TABLE = "CREATE TABLE t (id TEXT, prediction FLOAT, label FLOAT, n INTEGER)"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


class Poller:
    """A source without its thread, on a clock that the test moves."""

    def __init__(self, monkeypatch, settings):
        self.now, self._settings = time.time(), settings
        self.time = self.monotonic = lambda: self.now
        monkeypatch.setattr(sql, "time", self)
        self.fetched = 0  # rows that the database has sent
        hashes_of = sql.hashes_of

        def counting(lines):
            self.fetched += len(lines)
            return hashes_of(lines)

        monkeypatch.setattr(sql, "hashes_of", counting)
        self.source = self._open(None)

    def _open(self, position):
        return sql.SqlSource(parse_config(config(self._settings)).sources[0], position)

    def restart(self, **changes):
        self._settings |= changes
        self.source = self._open(msgspec.msgpack.decode(msgspec.msgpack.encode(self.source.position())))

    def poll(self, after=1, most_pieces=None):
        self.now += after
        rows, pieces = [], self.source._poll()
        for number, piece in enumerate(pieces, 1):
            self.source._advance(piece.step)
            rows += msgspec.json.Decoder().decode_lines(piece.payload.data) if piece.payload else []
            if number == most_pieces:
                pieces.close()
        return rows


@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_read_once_whatever_the_order_of_commits(sqlite, monkeypatch, seed):
    """Cursors tie, rows are equal, transactions last up to the lookback, and polls are cut short."""
    rng = random.Random(seed)
    sqlite.run(_TABLE)
    monkeypatch.setattr("r2monitor.sources.sql.query._FIRST_ROWS", 3)
    monkeypatch.setattr("r2monitor.sources.sql.query._MOST_ROWS", 7)
    monkeypatch.setattr(sql, "_SWEPT_PER_SECOND", 5)
    poller = Poller(monkeypatch, sqlite.source("SELECT label, n FROM t", "n", lookback="10s"))
    committing, written, read = {}, [], []
    for second in range(130):
        for _ in range(rng.choice([0, 0, 1, 5]) * (second < 120)):
            row = {"label": float(rng.randrange(3)), "n": second // 3 if rng.random() < 0.97 else None}
            committing.setdefault(second + rng.choice([0, 0, 4, 9]), []).append(row)
        if rows := committing.pop(second, None):
            sqlite.insert("t", rows)
            written += rows
        read += poller.poll(most_pieces=rng.choice([None, None, 1, 2]))
        if rng.random() < 0.1:
            poller.restart()
    read += poller.poll(after=60)
    assert sorted(map(str, read)) == sorted(map(str, written))
    for _ in range(2):
        assert not poller.poll(after=60)
    assert len(poller.source.position()["seen"]) < 8 * len(written) / 5


def test_a_transaction_that_commits_late_is_read(postgres, offline):
    postgres.run("CREATE TABLE t (prediction FLOAT, label FLOAT, updated_at TIMESTAMPTZ DEFAULT now())")
    with postgres.engine.begin() as slow:
        slow.execute(sa.text("INSERT INTO t VALUES (1.1, 1)"))
        postgres.insert("t", pairs(B[1:]))
        daemon = offline(config(postgres.source("SELECT * FROM t", "updated_at"), defaults={"windows": "1h"}))
        settle(daemon, "pairs_total", 3)
        daemon.restart()
    assert settle(daemon, "pairs_total", 4)("r2") == approx(0.98)


def test_a_row_counts_once_however_often_it_is_updated(database, offline):
    database.run(_TABLE)
    database.insert("t", [{"id": str(n), "prediction": f, "n": n} for n, (_, f) in enumerate(B, 1)])
    daemon = offline(config(database.source("SELECT * FROM t", "n"), defaults={"windows": "1h"}))
    settle(daemon, "records_total", 4)
    database.run("UPDATE t SET label = n, n = n + 10")
    settle(daemon, "pairs_total", 4)
    database.run("UPDATE t SET n = n + 10")
    metrics = settle(daemon, "records_total", 12)
    assert (metrics("pairs_total"), metrics("r2"), metrics.total("join_waiting")) == approx((4, 0.98, 0))


def test_a_large_first_read_goes_on_after_a_restart(database, offline, monkeypatch):
    monkeypatch.setattr("r2monitor.sources.polled.AHEAD_BYTES", 1)
    count = np.arange(1, 120_001)
    database.run(
        "CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 120000) "
        "SELECT n / 50000 AS day, n / 100 AS label, n / 110 AS prediction FROM c"
    )
    daemon = offline(config(database.source("SELECT * FROM t", "day"), defaults={"windows": "1h"}))
    eventually(lambda: daemon.core.pull(daemon.now))
    assert 0 < daemon.metrics().total("records_total") < len(count)
    daemon.restart()
    assert settle(daemon, "pairs_total", len(count))("r2") == approx(r2_score(count // 100, count // 110))


def test_an_idle_poll_fetches_nothing_that_was_read(sqlite, monkeypatch):
    sqlite.run(_TABLE)
    sqlite.insert("t", [{"label": 1, "n": n} for n in range(50_000)])
    poller = Poller(monkeypatch, sqlite.source("SELECT * FROM t", "n"))
    assert len(poller.poll()) == 50_000
    assert not any(poller.poll() for _ in range(5)) and poller.fetched == 50_000
    assert not poller.poll(after=3600) and poller.fetched == 100_000
    assert not poller.poll(after=3600) and poller.fetched == 100_001
    assert len(poller.source.position()["seen"]) == 8


def test_a_cursor_in_the_future_hides_no_rows(database, monkeypatch):
    database.run("CREATE TABLE t (label FLOAT, at TIMESTAMP)")
    database.insert(
        "t", [{"label": 1, "at": "2026-01-01 00:00:00"}, {"label": 2, "at": "2999-01-01 00:00:00"}]
    )
    poller = Poller(monkeypatch, database.source("SELECT * FROM t", "at"))
    assert [len(poller.poll(after=7200)) for _ in range(3)] == [2, 0, 0]
    database.insert("t", [{"label": 3, "at": "2026-01-02 00:00:00"}])
    assert [row["label"] for row in poller.poll()] == [3]


def test_the_query_and_the_cursor_stay_text(database, monkeypatch):
    odd = "x'); DROP TABLE t; --:a %s"
    database.run('CREATE TABLE t (label FLOAT, "Sold At" TEXT)')
    with database.engine.begin() as connection:
        connection.execute(sa.text("INSERT INTO t VALUES (1, :odd)"), {"odd": odd})
    query = "SELECT *, ':b 5% a::b 10:30' AS note FROM t WHERE 'a' LIKE 'a%'; -- all"
    poller = Poller(monkeypatch, database.source(query, "Sold At"))
    assert poller.poll() == [{"label": 1, "Sold At": odd, "note": ":b 5% a::b 10:30"}]
    assert not any(poller.poll(after) for after in (0, 7200, 7200))


def test_an_edited_query_goes_on_where_the_old_one_was(sqlite, monkeypatch):
    sqlite.run(_TABLE)
    sqlite.insert("t", [{"label": 1, "n": 1}])
    poller = Poller(monkeypatch, sqlite.source("SELECT label, n FROM t", "n"))
    assert poller.poll()
    poller.restart(query="SELECT * FROM t")
    sqlite.insert("t", [{"label": 2, "n": 2}])
    assert [row["n"] for _ in range(3) for row in poller.poll(after=7200)] == [2]


@pytest.mark.parametrize(
    "top",
    [2**63 - 1, 0.1, Decimal("1.10"), "a", b"\0\xff", UUID(int=1), date(2026, 3, 1)]
    + [datetime(2026, 3, 1, 1, 2, 3, 4, zone) for zone in (None, UTC)],
)
def test_a_saved_cursor_keeps_its_type(top):
    saved = msgspec.msgpack.encode(Progress("q", "c").after_poll(top, 0).saved())
    restored = Progress.restored(msgspec.msgpack.decode(saved))
    assert (restored.top, type(restored.top), restored.tops) == (top, type(top), ((0, top),))


def test_postgresqls_types_are_read(postgres, offline):
    query = """SELECT gen_random_uuid() AS id, 1 AS n, y::numeric(9, 2) AS label,
        jsonb_build_object('v', f) AS out,
        '2025-12-31 23:30Z'::timestamptz AS time, interval '1 day' AS took, '::1'::inet AS address
        FROM (VALUES (1, 1.1), (2, 1.9), (3, 3.2), (4, 3.8)) AS pairs(y, f)"""
    source = postgres.source(query, "n", every="1h", fields={"prediction": "out.v"})
    metrics = settle(offline(config(source, defaults={"windows": "1h"})), "pairs_total", 4)
    assert metrics("r2") == approx(0.98)


def test_an_outage_loses_nothing_and_the_password_is_nowhere(postgres, offline, caplog):
    caplog.set_level(logging.DEBUG)
    postgres.run(_TABLE)
    postgres.insert("t", pairs(B[:2], n=1))
    wrong = postgres.source("SELECT 1 AS n", "n", name="wrong", url=postgres.url.replace("open", "open2"))
    daemon = offline(config(postgres.source("SELECT * FROM t", "n"), wrong, defaults={"windows": "1h"}))
    settle(daemon, "pairs_total", 2)
    postgres.server.down()
    try:
        settle(daemon, "source_up", 0)
    finally:
        postgres.server.up()
    postgres.insert("t", pairs(B[2:], n=1))
    assert settle(daemon, "pairs_total", 4)("r2") == approx(0.98)
    settle(daemon, "source_up", 1)
    daemon.restart()
    assert "password authentication failed" in caplog.text and "reading again" in caplog.text
    state = b"".join(path.read_bytes() for path in daemon.folder.iterdir())
    assert PASSWORD[:6] not in caplog.text and PASSWORD[:6].encode() not in state


def test_a_query_that_hangs_is_an_outage_and_holds_up_no_other_source(
    postgres, sqlite, offline, monkeypatch, caplog
):
    monkeypatch.setattr("r2monitor.sources.polled._STALLED_SECONDS", 0.2)
    for database, rows in (postgres, B[:2]), (sqlite, B[2:]):
        database.run(_TABLE)
        database.insert("t", pairs(rows, n=1))
    with postgres.engine.begin() as locking:
        locking.execute(sa.text("LOCK TABLE t"))
        daemon = offline(config(*(one.source("SELECT * FROM t", "n") for one in (postgres, sqlite))))
        assert settle(daemon, "pairs_total", 2)("source_up", source="sql") == 0
        assert "no answer for" in caplog.text
    settle(daemon, "pairs_total", 4)


@pytest.mark.parametrize(
    ("query", "cursor", "message"),
    [
        ("SELECT * FROM other", "n", "no such table: other"),
        ("SELECT label FROM t", "n", "no such column: n"),
        ("SELECT label FROM t", "Sold At", "the query's columns are label, not Sold At"),
        ("DELETE FROM t", "n", "syntax error"),
    ],
)
def test_a_bad_query_is_named_in_the_log(sqlite, offline, caplog, query, cursor, message):
    sqlite.run(_TABLE)
    daemon = offline(config(sqlite.source(query, cursor)))
    eventually(lambda: message in caplog.text)
    settle(daemon, "source_up", 0)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://user:hid/den@host/db", "Percent-encode"),
        ("postgresql://user:hid@den@host/db", "Percent-encode"),
        ("host=db password=hidden", "expected postgresql://"),
        ("postgres://user:hidden@host/db", "as postgresql\\+psycopg:// does"),
        ("postgresql+pg8000://user:hidden@host/db", "No module named 'pg8000'"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, message):
    with pytest.raises(UserError, match=message) as refusal:
        check_sources(parse_config(config({"type": "sql", "url": url, "query": "SELECT 1", "cursor": "n"})))
    assert "hid" not in str(refusal.value) and "den" not in str(refusal.value)


def test_without_sqlalchemy_the_extra_is_named(sqlite, tmp_path):
    (tmp_path / "sql.yaml").write_text(config(sqlite.source("SELECT 1", "n")))
    script = "import sys; sys.modules['sqlalchemy'] = None; from r2monitor.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "check", tmp_path / "sql.yaml"], capture_output=True)
    assert (done.returncode, b"'.[sql]'" in done.stderr) == (2, True)
