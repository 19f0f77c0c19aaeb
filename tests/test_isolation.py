"""One input changes nothing for another, and none can stop the daemon or its next start."""

import asyncio
import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet
import pytest
from aiohttp.test_utils import TestClient, TestServer

from r2monitor.apps.daemon.server import Server
from r2monitor.apps.daemon.submissions import Submission
from r2monitor.apps.replay.inputs import payloads
from r2monitor.config.load import parse_config
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import iso
from r2monitor.decode import values
from r2monitor.decode.decoder import Decoder
from r2monitor.decode.payload import ArrowTable, Messages, Ndjson
from tests.support.metrics import B, ndjson, pairs
from tests.test_reading import NOW, decode

PAIR = {"prediction": 1, "label": 2}


def together(daemon, bodies, headers=None):
    requests = [Submission("http", False, False, body, None, headers) for body in bodies]
    return [json.loads(reply.body) for reply in daemon.core.submit(requests, daemon.now)]


def at(*times):
    return ndjson(PAIR | {"time": time} for time in times)


def test_a_request_gets_the_same_reply_alone_merged_and_after_others(offline):
    bodies = [
        at("12/25/2025"),
        at("01/06/2025"),
        at("13/06/2025", "01/06/2025"),
        at(20250301, 7),
        at(1, 2, 3, 4),
        b'{"private": 1}\n',
        b'{"other": 1}\n',
        b'{"prediction": 1, "x": {}\n',
        b', "label": 1}{"prediction": 1, "label": 1}\n',
    ]
    config = "defaults: {windows: [100]}"
    alone, daemon = [offline(config).post(body) for body in bodies], offline(config)
    assert [reply["accepted"] for reply in alone[:8]] == [1, 0, 2, 1, 4, 0, 0, 0]
    assert together(offline(config), bodies) == alone == [daemon.post(body) for body in bodies]


def test_the_journal_gives_the_same_rows_again(offline):
    daemon = offline()
    daemon.post(at("12/25/2025"))
    assert daemon.core.save(daemon.now)
    accepted = 1 + daemon.post(at("01/06/2025"))["accepted"]
    daemon.restart(crash=True)
    assert daemon.metrics()("pairs_total") == accepted


def test_a_brokers_messages_do_not_settle_each_others_dates():
    rows, problems = decode(Messages([at("12/25/2025"), at("01/06/2025")], lambda row: {}))
    assert (len(rows), problems[0][:2]) == (1, ("ambiguous", 1))


def test_a_file_keeps_its_date_order_and_sums_from_one_read_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("r2monitor.apps.replay.inputs.READ_BYTES", 1)
    rows = "13/01/2026,1,2\n" + "01/02/2026,1,2\n" * 19_999
    (tmp_path / "a.csv").write_text(f"time,prediction,label\n{rows}Total,20000,40000\n")
    config = parse_config("")
    decoder = Decoder(config, config.sources[0])
    reads = [decoder.decode(payload, NOW, NOW) for payload in payloads(tmp_path / "a.csv")]
    assert len(reads) > 2 and sum(len(records) for records, _ in reads) == 20_000
    assert iso(int(reads[-1][0].time[-1])) == "2026-02-01T00:00:00Z" and "totals_row" in reads[-1][1].skipped


def test_a_lone_label_among_many_pairs_keeps_its_id():
    config = parse_config("")
    lines = [PAIR | {"id": n, "model": "a"} for n in range(20_000)]
    lines[9001] = {"id": "late", "label": 1, "model": "b"}
    records, _ = Decoder(config, config.sources[0]).decode(Ndjson(ndjson(lines)), NOW, NOW)
    assert (len(records), records.id[9001].as_py()) == (20_000, "late")
    assert records.model.to_list()[9000:9003] == ["a", "b", "a"]


def test_a_deep_model_and_a_duration_stop_neither_the_daemon_nor_its_next_start(daemon, tmp_path):
    table = {"time": [timedelta(seconds=5)], "prediction": [1.0], "label": [2.0]}
    pyarrow.parquet.write_table(pa.table(table), tmp_path / "in.parquet")
    running = daemon("sources: [{type: http}, {type: file, path: in.parquet}]")
    for depth in range(940, 1010):
        reply = running.post(b'{"prediction":1,"label":1,"model":%b%b}' % (b"[" * depth, b"]" * depth))
        assert reply.status == 422 and {*reply.json["rejected"]} <= {"too_deep", "too_long"}
    running.wait_for("records_rejected_total", 1, reason="bad_time")
    running.kill()
    assert running.start().post(pairs(B)).json["accepted"] == 4
    assert running.wait_for("records_rejected_total", 71)("pairs_total") == 4


def test_text_that_is_not_utf_8_in_a_table():
    city = pa.array([b"Malm\xf6"]).view(pa.string())
    rows, problems = decode(ArrowTable(pa.record_batch({"prediction": [1], "label": [1], "city": city})))
    assert (rows, problems[0][:2]) == ([], ("bad_encoding", 1))


def fail(*_):
    raise KeyError("unforeseen")


@pytest.fixture
def bug(monkeypatch):
    """Makes decoding raise on the number 666."""
    for name in ("numbers", "json_numbers"):
        read = getattr(values, name)
        monkeypatch.setattr(values, name, lambda raw, read=read: fail() if 666 in read(raw) else read(raw))


@pytest.mark.parametrize("headers", [None, {"ce-id": "a"}], ids=["lines", "messages"])
def test_a_bug_costs_only_the_record_that_meets_it(offline, bug, caplog, headers):
    daemon = offline("sources: [{type: http, format: kserve}]" if headers else "")
    bad = ndjson([PAIR | {"label": 666}])
    bodies = [at("13/06/2025", "01/06/2025"), bad if headers else ndjson(pairs(B)) + bad + b"x\n", at(None)]
    first, second, third = together(daemon, bodies, headers)
    assert (first["accepted"], second["accepted"], third["accepted"]) == (2, 0 if headers else 4, 1)
    assert second["rejected"] == {"internal_error": 1} | ({} if headers else {"bad_json": 1})
    assert "666" in second["errors"][0]["record"] and "KeyError at test_isolation.py" in caplog.text
    daemon.restart(crash=True)
    assert daemon.metrics()("records_rejected_total", reason="internal_error") == 1


def test_a_request_full_of_such_records_leaves_the_next_alone(offline, bug):
    replies = together(offline(), [ndjson([PAIR | {"label": 666}] * 5000), ndjson(pairs(B))])
    assert [(r["accepted"], r["rejected"]) for r in replies] == [(0, {"internal_error": 5000}), (4, {})]


def test_a_bug_in_a_table_or_a_summary_rejects_that_request(offline, bug):
    daemon = offline()
    assert "internal_error" in daemon.post(b"prediction,label\n1,666\n", csv=True)["rejected"]
    assert daemon.post([{"pairs": 666}], moments=True)["rejected"] == {"internal_error": 1}


def test_a_bug_in_showing_a_record_loses_only_the_excerpt(offline, monkeypatch):
    monkeypatch.setattr("r2monitor.decode.formats.csv.row_as_json", fail)
    reply = offline().post(b"prediction,label\n1,2\n1,x\n", csv=True)
    assert (reply["accepted"], reply["rejected"]) == (1, {"bad_number": 1})
    assert "KeyError" in reply["errors"][0]["record"]


def test_a_bug_in_opening_a_file_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("r2monitor.decode.files.kind_of", fail)
    (tmp_path / "a.csv").write_text("prediction,label\n1,2\n")
    with pytest.raises(UserError, match=r"a\.csv: cannot read it: a fault in r2monitor \(KeyError"):
        list(payloads(tmp_path / "a.csv"))


def test_a_bug_in_the_server_is_counted_too(offline, monkeypatch):
    monkeypatch.setattr("r2monitor.apps.daemon.server.as_lines", fail)
    daemon, server = offline(), Server(parse_config(""))

    class Inline:
        async def submit(self, submission):
            return daemon.core.submit([submission], daemon.now)[0]

    async def post():
        server.writer = Inline()
        async with TestClient(TestServer(server.app)) as client:
            return (await client.post("/v1/records", data=ndjson([PAIR]))).status

    assert asyncio.run(post()) == 422
    daemon.restart(crash=True)
    assert daemon.metrics()("records_rejected_total", reason="internal_error") == 1
