"""`replay` and `check --sample`."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from pytest import approx

from r2monitor.apps.replay import inputs, sorter
from r2monitor.apps.replay.backtest import backtest
from r2monitor.apps.replay.inputs import files_for, sources_for
from r2monitor.config.load import parse_config
from r2monitor.views.families import WINDOW_SCORES
from r2monitor.views.report import report
from tests.support.live import command, replay
from tests.support.metrics import B, ndjson, pairs
from tests.support.offline import START


def replayed(tmp_path, *contents, config=""):
    settings, paths = parse_config(config), [tmp_path / f"input-{n}" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else ndjson(content))
    return report(backtest(settings, [(path, settings.sources[0]) for path in paths]))


def parquet(records):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "encode", [parquet, lambda r: gzip.compress(ndjson(r)), lambda r: json.dumps(r, indent=1).encode()]
)
def test_formats_are_known_by_their_content(tmp_path, encode):
    assert replayed(tmp_path, encode(pairs(B, time=START)))["scores"][0]["r2"] == approx(0.98)


def test_json_has_every_score(tmp_path):
    (tmp_path / "a.csv").write_text(
        "at,y,y_hat,city\n" + "".join(f"2026-01-01,{y},{f},c{y}\n" for y, f in B) + "x,1,1,c\n"
    )
    result = replay(
        tmp_path / "a.csv", "--prediction", "y_hat", "--label", "y", "--time", "at", "--segment", "city"
    )
    assert (result["pairs"], result["rejected"], result["alarms"]) == (4, {"bad_time": 1}, [])
    whole, segment = result["scores"][0], result["scores"][6]
    assert [row["window"] for row in result["scores"][:6]] == ["all", "5m", "1h", "24h", "7d", "30d"]
    assert whole.keys() >= {*WINDOW_SCORES, "pairs"} and whole["r2_loss"].keys() == {"bias", "scale", "noise"}
    assert (segment["dimension"], segment["segment"], segment["r2"], segment["r2_loss"]) == (
        "city",
        "c1",
        None,
        None,
    )


@pytest.fixture(scope="module")
def biased():
    rng = np.random.default_rng(0)
    label = rng.normal(0, 5, 12_000)
    prediction = label + rng.standard_normal(12_000) + 6.1 * (np.arange(12_000) // 3000 == 2)
    return [
        {"label": y, "prediction": f, "time": START + n * 0.6}
        for n, (y, f) in enumerate(zip(label, prediction, strict=True))
    ]


def test_the_table_tells_the_story_and_keeps_names_as_text(tmp_path, biased):
    done = command(
        "replay", "-", input=ndjson(record | {"model": "[red]a\x1b[2J"} for record in biased).decode()
    )
    assert "Model [red]a\\x1b[2J: 12,000 pairs" in done.stdout and "\x1b" not in done.stdout
    episode = next(line for line in done.stdout.splitlines() if "too high" in line).split()
    assert episode[:4] == ["2026-01-01", "01:01Z", "2026-01-01", "01:31Z"] and episode[-1] == "yes"
    assert float(episode[5]) == approx(6.1, abs=0.05)
    assert "on for 25.0% of the time. A bias.tolerance of 6." in done.stdout


def test_order_and_spilling_to_disk_change_nothing(tmp_path, biased, monkeypatch):
    config = "defaults: {windows: [5m, 100]}"
    expected = replayed(tmp_path, biased, config=config)
    monkeypatch.setattr(sorter, "_IN_MEMORY_RECORDS", 2000)
    monkeypatch.setattr(sorter, "BATCH_RECORDS", 1024)
    monkeypatch.setattr(inputs, "READ_BYTES", 1)
    shuffled = np.random.default_rng(0).permutation(biased).tolist()
    result = replayed(tmp_path, shuffled[:5000], shuffled[5000:], config=config)
    assert [row["r2"] for row in result["scores"]] == approx(
        [row["r2"] for row in expected["scores"]], rel=1e-12
    )
    assert result["alarms"] == [approx(row) for row in expected["alarms"]]


def test_a_file_without_times(tmp_path, biased):
    result = replayed(
        tmp_path, [record | {"time": None} for record in biased], config="defaults: {windows: [1h, 100]}"
    )
    assert [(row["window"], row["pairs"]) for row in result["scores"]] == [("all", 12_000), ("100", 100)]
    assert [(row["start"], row["end"]) for row in result["alarms"] if row["kind"] == "bias"] == [(6100, 9100)]
    assert "No record has a time" in result["notes"][0]


def test_fields_that_no_record_has_and_unlikely_times_are_noted(tmp_path):
    config = "fields: {weight: wt}\ndefaults: {segments: [city, stor]}"
    halves = [{"id": 1, "prediction": 1, "time": 5}], [{"id": 1, "label": 1, "time": 65, "city": "Oslo"}]
    result = replayed(tmp_path, *halves, config=config)
    times, segment, weight = result["notes"]
    assert "before 1973" in times and "'stor'" in segment and "'wt', so the scores are unweighted" in weight
    assert result["models"][0]["end"] == "1970-01-01T00:01:05Z"


def test_a_label_without_a_time_takes_its_predictions(tmp_path):
    predictions = [
        {"id": n, "prediction": f, "time": START - 400 * 86_400 * (n == 0)} for n, (_, f) in enumerate(B)
    ]
    result = replayed(tmp_path, predictions, [{"id": n, "label": y} for n, (y, _) in enumerate(B)])
    assert [row["pairs"] for row in result["scores"]] == [4, 3, 3, 3, 3, 3]


def test_replay_expires_by_record_time(tmp_path):
    records = [{"id": n, "prediction": 1, "time": START} for n in (1, 2)]
    records += [{"id": 1, "label": 1, "time": START + 3599}, {"id": 2, "label": 1, "time": START + 3601}]
    result = replayed(tmp_path, records, config="defaults: {join: {wait: 1h}}")
    assert (result["pairs"], result["unmatched"]) == (1, {"prediction": 1, "label": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no usable pair"),
        (b"y,y_hat\n1,2\n", "--prediction and --label"),
        (b'{"id": 1, "prediction": 1}\n', "1 predictions and 0 labels found no partner"),
        (
            b"id,prediction,label\n7,1,\n07,,1\n",
            "prediction's is '7' in model 'default' and the first label's is '07'",
        ),
        (b"time,label,prediction\n01/01/2026,1,1\n01/02/2026,1,1\n", "set date_order"),
        (gzip.compress(ndjson(pairs(B)), mtime=0)[:-9], "cannot read it"),
    ],
)
def test_unusable_input_exits_with_2(tmp_path, content, message):
    (tmp_path / "input").write_bytes(content)
    done = command("replay", tmp_path / "input")
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_check_shows_what_each_record_became(tmp_path):
    (tmp_path / "c.yaml").write_text("defaults: {segments: [city], transform: {prediction: 2}}")
    records = [
        {"label": 1, "prediction": 2, "city": "Oslo", "time": START},
        {"id": 7, "label": 3},
        {"label": "x"},
    ]
    (tmp_path / "sample").write_bytes(ndjson(records))
    assert command("check", tmp_path / "c.yaml", "--sample", tmp_path / "sample").stdout.splitlines()[1:] == [
        "1: pair: prediction=4.0 label=1.0 model=default time=2026-01-01T00:00:00Z city=Oslo",
        "2: label: label=3.0 model=(any) time=(none) id=7 city=(missing)",
        "3: rejected as bad_number: field 'label': not a number, or one past ±1e+100. "
        'Record: {"label": "x"}',
        "2 of 3 records are usable.",
    ]


def test_a_file_is_read_by_the_source_whose_glob_finds_it(tmp_path):
    paths = [tmp_path / name for name in ("p/a.csv", "p/1/2/a.csv", "l/a.csv")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    sources = [{"type": "file", "name": name, "path": f"{tmp_path}/{name}/**/*.csv"} for name in "pl"]
    config = parse_config(json.dumps({"sources": sources}))
    assert [source.name for source in sources_for(config, paths, [])] == ["p", "p", "l"]


@pytest.mark.parametrize(
    ("name", "own", "noted"), [("a.txt", "eta", True), ("a.p", "eta", False), ("a.txt", None, False)]
)
def test_a_file_that_fits_no_source_is_noted_if_that_can_matter(tmp_path, name, own, noted):
    (tmp_path / name).touch()
    sources = [{"type": "file", "name": end, "path": f"/logs/*.{end}", "model": own} for end in "pl"]
    _, notes = files_for(parse_config(json.dumps({"sources": sources})), [tmp_path / name], [])
    assert ("--source" in " ".join(notes)) == noted
