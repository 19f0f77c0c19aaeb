"""Buckets in the file source and in replay, on a real S3 server."""

import gzip
import io
import threading

import pyarrow as pa
import pyarrow.parquet
import pytest
from pytest import approx
from sklearn.metrics import r2_score

import r2monitor
from r2monitor.config.load import parse_config
from r2monitor.core.errors import UserError
from r2monitor.sources.bucket import news
from tests.support.brokers import config, settle
from tests.support.feeds import rows, seeded
from tests.support.live import ROOT, eventually, replay
from tests.support.metrics import B, ndjson, pairs

_HOUR = {"windows": ["1h"]}


def right(records):
    return approx(r2_score(*([one[side] for one in records] for side in ("label", "prediction"))))


def parquet(records):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), file)
    return file.getvalue()


def test_a_listing_of_several_pages_and_objects_that_come_late(bucket, offline, monkeypatch):
    monkeypatch.setattr(news, "_LISTED_PER_SECOND", 0.001)
    records = rows(seeded(), 113)
    bucket.put({f"in/10/{n}.txt": b"" for n in range(950)})
    for hour in range(11):  # one after the other, so that the first is the oldest
        bucket.put({f"in/{10 + hour}/{n}.json": ndjson([records[10 * hour + n]]) for n in range(10)})
    daemon = offline(config(bucket.source("in/**/*.json"), defaults=_HOUR))
    settle(daemon, "pairs_total", 110)
    assert any("continuation-token" in path and bucket.name in path for path in bucket.relay.requests)

    bucket.relay.requests.clear()
    bucket.put({"in/20/more.json": ndjson(records[110:111]), "in/21/new/0.json": ndjson(records[111:112])})
    settle(daemon, "pairs_total", 112)
    assert not any("in%2F10" in path or "continuation" in path for path in bucket.relay.requests)

    bucket.put({"in/10/0-late.json": ndjson(records[112:])})  # only a whole listing finds this one
    bucket.relay.requests.clear()
    daemon.restart()
    assert settle(daemon, "pairs_total", 113)("r2") == right(records)
    assert {path for path in bucket.relay.requests if path.endswith(".json")} == {
        f"/{bucket.name}/in/10/0-late.json"
    }


def test_formats_partitions_and_bookkeeping_are_as_on_a_disk(bucket, offline):
    records = rows(seeded(), 300)
    table = "label;prediction\n" + "".join(f"{one['label']};{one['prediction']}\n" for one in records[200:])
    objects = {
        "a b/city=Oslo/1.parquet": parquet(records[:100]),
        "a b/2%20#.gz": gzip.compress(ndjson(records[100:200])),
    }
    others = {key: ndjson(pairs(B)) for key in ("a b/_temporary/0", "a b/.hidden", "a b/_SUCCESS", "a bc/0")}
    bucket.put(objects | others | {"a b/3.csv": table.encode(), "a b/empty.json": b""})
    daemon = offline(config(bucket.source("a b"), defaults=_HOUR | {"segments": "city"}))
    metrics = settle(daemon, "pairs_total", 300)
    assert (metrics("r2"), metrics("segment_r2", segment="Oslo")) == (right(records), right(records[:100]))
    assert r2monitor.backtest(f"{bucket.url}/a b/").to_dict()["scores"][0]["r2"] == right(records)
    assert r2monitor.backtest(f"{bucket.url}/a b/3.csv").to_dict()["pairs"] == 100


def test_an_object_that_grows_or_is_exported_again_counts_once(bucket, offline):
    records = [one | {"id": n} for n, one in enumerate(rows(seeded(), 200))]
    bucket.put({"log.ndjson": ndjson(records[:2])})
    daemon = offline(config(bucket.source(""), defaults=_HOUR))
    settle(daemon, "pairs_total", 2)
    daemon.restart()
    bucket.put({"log.ndjson": ndjson(records[:100])})
    assert settle(daemon, "pairs_total", 100)("records_total") == 100
    bucket.put({"log.ndjson": ndjson(records[50:150])})
    settle(daemon, "pairs_total", 150)
    bucket.put({"all.parquet": parquet(records)})
    assert settle(daemon, "pairs_total", 200)("r2") == right(records)


def test_a_large_object_goes_on_after_a_restart(bucket, offline, monkeypatch):
    monkeypatch.setattr("r2monitor.sources.polled.AHEAD_BYTES", 1)
    monkeypatch.setattr("r2monitor.sources.bucket.source.READ_BYTES", 1)
    records = rows(seeded(), 10_000)
    bucket.put({"large.gz": gzip.compress(ndjson(records))})
    daemon = offline(config(bucket.source("large.gz"), defaults=_HOUR))
    eventually(lambda: daemon.core.pull(daemon.now))
    assert 0 < daemon.metrics().total("records_total") < 10_000
    daemon.restart()
    metrics = settle(daemon, "pairs_total", 10_000)
    assert (metrics("records_total"), metrics("r2")) == (10_000, right(records))


def test_an_outage_or_one_bad_object_loses_nothing_else(bucket, offline, caplog):
    bucket.relay.refusal = lambda path: 403
    bucket.put({f"{n}.json": ndjson(pairs(B[n : n + 1])) for n in range(4)} | {"9.gz": b"\x1f\x8bbroken"})
    daemon = offline(config(bucket.source("*"), defaults=_HOUR))
    eventually(lambda: "cannot read, and will keep trying" in caplog.text)
    bucket.relay.refusal = lambda path: 403 if path.endswith("/0.json") else None
    assert settle(daemon, "pairs_total", 3).total("records_rejected_total", reason="bad_file") <= 1
    eventually(lambda: "0.json" in caplog.text)
    settle(daemon, "source_up", 0)
    bucket.relay.refusal = lambda path: None
    assert settle(daemon, "pairs_total", 4)("r2") == approx(0.98)
    metrics = settle(daemon, "source_up", 1)
    assert (metrics("records_rejected_total", reason="bad_file"), metrics("source_lag_bytes")) == (1, 0)


def test_a_request_that_hangs_does_not_keep_the_daemon_from_stopping(bucket, daemon):
    asked, release = threading.Event(), threading.Event()
    bucket.relay.refusal = lambda path: asked.set() or (release.wait(120) and 403)
    try:
        running = daemon(config(bucket.source("*")))
        assert asked.wait(30) and running.stop() == 0
    finally:
        release.set()


def test_an_object_that_is_removed_before_it_is_read_is_a_gap(bucket, offline):
    bucket.put({"0.json": ndjson(pairs(B))})
    bucket.relay.refusal = lambda path: 403 if path.endswith("/0.json") else None
    daemon = offline(config(bucket.source("*")))
    settle(daemon, "source_lag_bytes", len(ndjson(pairs(B))))
    bucket.files.delete_file(f"{bucket.name}/0.json")
    bucket.relay.refusal = lambda path: None
    settle(daemon, "source_gaps_total", 1)


def test_sagemakers_captures_are_read_where_they_are(bucket, tmp_path):
    samples = ROOT / "config/samples/sagemaker"
    bucket.put(
        {f"capture/{path.relative_to(samples)}": path.read_bytes() for path in samples.rglob("*.jsonl")}
    )
    settings = tmp_path / "monitor.yaml"
    settings.write_text(config(bucket.source("capture/**/*.jsonl", format="sagemaker"), {"type": "http"}))
    result = replay(f"{bucket.url}/capture/**/*.jsonl?region=us-east-1", "--config", settings)
    assert result == replay(samples, "--config", settings, "--source", "file")
    assert result["pairs"] and result["models"][0]["model"] == "eta"


def test_what_cannot_be_read_is_named(bucket):
    bucket.put({"table/_delta_log/0.json": b"{}", "table/0.parquet": parquet(pairs(B))})
    for path, message in [
        (f"{bucket.url}/table", "is a Delta table"),
        (f"{bucket.url}/nothing/*.csv", "there is no file to read there"),
        (f"{bucket.url}-not/x/*.csv", "no such bucket|NO_SUCH_BUCKET"),
        ("other://bucket/a.csv", "Unrecognized filesystem"),
    ]:
        with pytest.raises(UserError, match=message):
            r2monitor.backtest(path)


def test_keys_in_a_path_are_refused_and_options_are_never_shown():
    with pytest.raises(UserError, match="belong in the environment") as refusal:
        parse_config(config({"type": "file", "path": "s3://key:hid/den@bucket/a.csv"}))
    assert "hid" not in str(refusal.value)
    [source] = parse_config(config({"type": "file", "path": "abfs://a@b/c?.csv?sig=hidden"})).sources
    assert source.location == "abfs://a@b/c?.csv"
