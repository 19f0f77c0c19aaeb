"""`r2monitor init`. Each config that it prints is loaded, and must score its sample rightly."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from sklearn.metrics import r2_score

import r2monitor
from r2monitor.apps.init.command import print_config
from r2monitor.config.load import load_config
from tests.support.live import ROOT, command


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    forecast = rng.normal(50, 5, 60).round(2)
    return pd.DataFrame(
        {
            "Order ID": np.arange(1000, 1060),
            "Day": pd.date_range("2026-01-01", periods=60),
            "store_id": rng.integers(3, size=60),
            "city": rng.choice(["Oslo", "Tromsø"], 60),
            "weight": rng.uniform(1, 2, 60).round(2),
            "forecast_upper": forecast + 2,
            "forecast": forecast,
            "Units sold": (forecast + rng.normal(0, 1, 60)).round(2),
        }
    )


@pytest.fixture
def init(tmp_path, capsysbinary):
    def run(sample, **given):
        print_config(str(sample), given)
        (tmp_path / "monitor.yaml").write_bytes(capsysbinary.readouterr().out)
        return tmp_path / "monitor.yaml"

    return run


def r2(sample, config):
    return r2monitor.backtest(sample, config=config).to_dict()["scores"][0]["r2"]


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "b.csv": lambda frame, path: path.write_text(
        "Sales, by day\n\n" + frame.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y", index=False),
        "cp1252",
    ),
    "c.ndjson.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "d.json": lambda frame, path: frame.to_json(path, orient="split", date_format="iso"),
    "e.json": lambda frame, path: frame.to_json(path, orient="columns", date_format="iso"),
    "f.json": lambda frame, path: frame.to_json(path, orient="table", index=False),
    "g.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_fields_segments_and_inputs_are_found(sales, init, tmp_path, name):
    WRITERS[name](sales.drop(columns="forecast_upper"), tmp_path / name)
    config = init(tmp_path / name, label=None)
    written = yaml.safe_load(config.read_text("utf-8").replace("# inputs", "inputs"))
    assert written["fields"] == {
        "prediction": "forecast",
        "label": "Units sold",
        "time": "Day",
        "id": "Order ID",
    }
    assert written["defaults"] == {"segments": ["city", "store_id"], "inputs": ["store_id", "city", "weight"]}
    assert written.get("date_order") == ("day_first" if name == "b.csv" else None)
    assert r2(tmp_path / name, config) == approx(r2_score(sales["Units sold"], sales.forecast))


def test_a_bound_of_the_prediction_is_not_taken_for_the_label(sales, init, tmp_path):
    sales.assign(forecast_upper=sales.forecast + 0.1).to_csv(tmp_path / "a.csv")
    fields = load_config(init(tmp_path / "a.csv")).fields
    assert (fields.prediction, fields.label) == ("forecast", "Units sold")


def test_nested_fields_and_odd_names_stay_text(init, tmp_path):
    odd = "a.b: ${HOME} # {x}, 'no'"
    records = [
        {"out": {"predictions": [n + 0.5]}, "y": n, odd: str(n % 2) + "x", "time": n} for n in range(9)
    ]
    sample = tmp_path / "${HOME}: [1]\n.json"
    sample.write_text("".join(json.dumps(one) + "\n" for one in records))
    config = load_config(init(sample))
    assert (config.fields.prediction, config.fields.label, config.fields.time) == (
        "out.predictions[0]",
        "y",
        None,
    )
    assert (config.defaults.segments, config.sources[1].path) == ((f'["{odd}"]',), str(sample))


def test_what_is_ambiguous_is_left_to_the_user(tmp_path):
    (tmp_path / "a.csv").write_text(
        'date,pred,actual\n01/02/2026,"1,100","1,000"\n01/03/2026,"1,900","2,000"\n'
    )
    done = command("init", tmp_path / "a.csv")
    assert (
        done.returncode == 0 and "Choose date_order" in done.stderr and "Choose decimal_mark" in done.stderr
    )
    assert not {"date_order", "decimal_mark"} & yaml.safe_load(done.stdout).keys()
    chosen = done.stdout.replace("# date_order: day", "date_order: day").replace(
        "# decimal_mark: .", "decimal_mark: ."
    )
    (tmp_path / "monitor.yaml").write_text(chosen, "utf-8")
    assert r2(tmp_path / "a.csv", tmp_path / "monitor.yaml") == approx(0.96)


def test_several_predictions_for_an_id_are_pointed_out(init, tmp_path):
    rows = [f"{n},{horizon},{n + horizon}.5\n" for n in range(9) for horizon in (1, 2)]
    (tmp_path / "a.csv").write_text("id,horizon,prediction\n" + "".join(rows))
    text = init(tmp_path / "a.csv").read_text("utf-8")
    assert "differ in 'horizon'" in text and "distinct_by" in text


@pytest.mark.parametrize(
    ("sample", "preset"),
    [(f"{name}.ndjson", name) for name in ("kserve", "seldon", "debezium")]
    + [("sagemaker", "sagemaker"), ("inference", "mlflow"), ("kafka.ndjson", None)],
)
def test_a_platforms_format_is_recognised(init, sample, preset):
    config = load_config(init(ROOT / "config/samples" / sample))
    assert config.sources[1].format == preset
    assert config.fields.label == ("actual_minutes" if preset == "debezium" else "label")


def test_without_a_likely_field_it_asks_for_one(init, tmp_path):
    (tmp_path / "a.csv").write_text("km,minutes,note\n1,50,a\n2,70,b\n")
    for given, message in [
        ({}, "Found: km, minutes, note. Name them with --prediction"),
        ({"prediction": "minute"}, "has no field 'minute'"),
        ({"prediction": "note"}, "does not hold numbers"),
    ]:
        with pytest.raises(r2monitor.UserError, match=message):
            init(tmp_path / "a.csv", **given)
    fields = load_config(init(tmp_path / "a.csv", prediction="minutes")).fields
    assert (fields.prediction, fields.label) == ("minutes", "label")


@pytest.mark.parametrize(
    "text",
    [
        "prediction,label\n1,2",
        "prediction,label\n1,\n2,3",
        '{"id": 1, "prediction": 1}\n{"id": 1, "label": 2}',
    ],
)
def test_a_last_row_without_a_newline_is_read(tmp_path, init, text):
    configs = []
    for end in ("\n", ""):
        (tmp_path / "sample").write_text(text + end)
        configs.append(init(tmp_path / "sample").read_text())
    assert configs[0] == configs[1]
