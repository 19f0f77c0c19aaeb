"""What every source promises, held against the real daemon."""

import json
import subprocess

import pytest
from pytest import approx

from tests.support.brokers import config
from tests.support.live import eventually
from tests.support.metrics import B, ndjson, pairs

pytestmark = pytest.mark.slow

WITH_POSITION = ["http", "file", "kafka", "redis", "postgres", "sqlite", "bucket"]
_BROKER_FIXTURES = {"kafka": "apache", "redis": "redis", "bucket": "bucket"}
_COLUMNS = "id TEXT, city TEXT, prediction FLOAT, label TEXT"
_DATABASES = ("postgres", "sqlite")


class Feed:
    """A daemon with one source, and the way to send it lines."""

    def __init__(self, kind, request):
        self.kind, self._path = kind, request.getfixturevalue("tmp_path") / "in.ndjson"
        self._broker = request.getfixturevalue(_BROKER_FIXTURES[kind]) if kind in _BROKER_FIXTURES else None
        source = {"type": kind, "path": str(self._path)} if kind == "file" else {"type": kind}
        if self._broker:
            self._broker.send("in", [])
            source = self._broker.source("in")
        self._database = request.getfixturevalue(kind) if kind in _DATABASES else None
        if self._database:
            self._database.run(f"CREATE TABLE lines (n {self._database.serial}, {_COLUMNS})")
            source = self._database.source("SELECT * FROM lines", "n")
        settings = config(
            source if kind == "http" else source | {"name": kind},
            defaults={"windows": ["1h"], "segments": ["city"]},
        )
        self.daemon = request.getfixturevalue("daemon")(settings, stdin=subprocess.PIPE)

    def send(self, lines):
        if self._broker:
            self._broker.send("in", lines.splitlines())
        elif self._database:
            self._database.insert("lines", [json.loads(line) for line in lines.splitlines()])
        elif self.kind == "http":
            assert self.daemon.post(lines).status == 200
        elif self.kind == "stdin":
            self.daemon.process.stdin.write(lines)
            self.daemon.process.stdin.flush()
        else:
            with self._path.open("ab") as file:
                file.write(lines)

    def restart(self, meanwhile):
        """Sends the lines while the daemon is gone, if the source can hold them."""
        if self.kind != "http":
            self.send(meanwhile)
        self.daemon.start()
        if self.kind == "http":
            self.send(meanwhile)


@pytest.mark.parametrize("kind", [pytest.param("http", marks=pytest.mark.quick), *WITH_POSITION[1:], "stdin"])
def test_good_records_count_and_bad_ones_are_accounted_for(kind, request):
    feed = Feed(kind, request)
    feed.daemon.wait_for("source_up", 1, source=kind)
    started = len(feed.daemon.log)  # a slow first connection may be logged
    halves = [{"id": 7, "prediction": 3.8, "city": "Oslo"}, {"id": "7", "label": 4}]
    bad = b'{"label": "n/a", "prediction": 1}\n{"label": 1,\n{"label": 1}\n\xff\xfe\n'
    reasons = ["bad_number", "bad_json", "missing_field", "bad_encoding"]
    if kind in _DATABASES:  # a table cannot hold a broken line
        bad, reasons = b"".join(bad.splitlines(keepends=True)[::2]), reasons[::2]
    feed.send(ndjson(pairs(B[:3], city="Oslo")) + bad + ndjson(halves))
    feed.daemon.wait_for("records_total", 5 + len(reasons), source=kind)
    feed.daemon.wait_for("pairs_total", 4)
    metrics = feed.daemon.wait_for("source_up", 1, source=kind)
    assert (metrics("r2"), metrics("segment_r2", segment="Oslo")) == approx((0.98, 0.98))
    rejected = {reason: n for reason, n in metrics.by("reason", "records_rejected_total").items() if n}
    assert rejected == dict.fromkeys(reasons, 1)
    assert metrics("source_gaps_total", source=kind) == 0
    assert feed.daemon.stop() == 0
    assert "Traceback" not in feed.daemon.log and "cannot read" not in feed.daemon.log[started:]


@pytest.mark.parametrize("kind", WITH_POSITION)
def test_nothing_is_lost_or_doubled_by_sigterm_or_sigkill(kind, request):
    feed = Feed(kind, request)
    # Each load has its own city, since in a bucket it is a file, and a copy of a file counts once.
    feed.send(ndjson([*pairs(B * 50, city="a"), {"id": "saved", "prediction": 1.1}]))
    feed.daemon.wait_for("records_total", 201)
    assert feed.daemon.stop() == 0

    feed.restart(meanwhile=ndjson([*pairs(B * 50, city="b"), {"id": "unsaved", "prediction": 1.9}]))
    eventually(lambda: feed.daemon.metrics().total("records_total") >= 402)
    feed.send(ndjson(pairs(B * 50, city="c")))  # the kill may come before, while or after these are read
    feed.daemon.kill()

    labels = [{"id": "saved", "label": 1}, {"id": "unsaved", "label": 2}]
    feed.restart(meanwhile=ndjson([*labels, *pairs(B[2:])]))
    feed.daemon.wait_for("records_total", 606)
    metrics = feed.daemon.wait_for("pairs_total", 604)
    assert (metrics("window_pairs"), metrics("r2")) == approx((604, 0.98))
    assert metrics.total("join_duplicates_total") == metrics.total("join_waiting") == 0
