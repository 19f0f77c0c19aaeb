"""`r2monitor.backtest`."""

import html
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from sklearn.metrics import r2_score

import r2monitor
from tests.support.live import replay

FIELDS = {"prediction": "forecast", "label": "sold", "time": "day"}


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    forecast = rng.normal(50, 5, 2000)
    return pd.DataFrame(
        {
            "day": pd.date_range("2026-01-01", periods=200).repeat(10),
            "store": pd.Categorical(rng.choice(["Oslo", "<Tromsø>"], 2000)),
            "id": [f"sale-{n}" for n in range(2000)],
            "forecast": forecast,
            "sold": forecast + rng.normal(0, 1, 2000) + 3 * (np.arange(2000) > 1500),
        }
    )


@pytest.fixture(scope="module")
def replayed(sales, tmp_path_factory):
    path = tmp_path_factory.mktemp("sales") / "sales.parquet"
    sales.to_parquet(path)
    options = [f"--{name}={field}" for name, field in FIELDS.items()]
    return path, replay(path, *options, "--segment=store", "--window=7d", "--window=100")


def in_chunks(frame):
    table = pa.table(frame)
    return pa.concat_tables([table[:700], table[700:700], table[700:]])


@pytest.mark.parametrize(
    "kind",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("day"),
        lambda frame: frame.assign(day=frame.day.dt.to_period("D")),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("store").cast(pl.String)),
        in_chunks,
        None,
    ],
)
def test_it_gives_replays_answers_and_scikit_learns(sales, replayed, kind):
    data = kind(sales) if kind else replayed[0]
    result = r2monitor.backtest(data, **FIELDS, segments=["store"], windows=["7d", 100]).to_dict()
    assert result == replayed[1] and result["alarms"]
    assert result["scores"][0]["r2"] == approx(r2_score(sales.sold, sales.forecast))


def test_tables_are_joined_and_keywords_override_the_config(sales, tmp_path):
    (tmp_path / "monitor.yaml").write_text(
        "fields: {prediction: forecast, label: x}\ndefaults: {segments: store}"
    )
    report = r2monitor.backtest(
        sales[["id", "forecast", "store"]],
        pl.from_pandas(sales[["id", "sold"]]),
        config=tmp_path / "monitor.yaml",
        label="sold",
        transform={"label": 2},
    )
    scores = {row["segment"]: row["r2"] for row in report.to_dict()["scores"]}
    oslo = sales[sales.store == "Oslo"]
    assert scores["Oslo"] == approx(r2_score(2 * oslo.sold, oslo.forecast))


def test_it_shows_itself_as_text_and_as_a_page(sales, tmp_path):
    report = r2monitor.backtest(
        sales.assign(sold=sales.sold.replace(sales.sold[0], np.inf)), **FIELDS, segments="store"
    )
    page = report.to_html(tmp_path / "report.html")
    assert page == (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<svg" in page and "&lt;Tromsø&gt;" in page and "<Tromsø>" not in page
    assert html.unescape(report._repr_html_().partition('srcdoc="')[2].partition('"')[0]) == page
    assert "1,999 pairs" in repr(report) and "Rejected 1 as bad_number" in repr(report)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"a": [1]}, {}, "no column is named 'prediction' or 'label'. Found: a"),
        (pd.DataFrame({"prediction": [], "label": []}), {}, "no usable pair"),
        (pd.DataFrame({"label": [1, "a"]}), {}, "cannot read this DataFrame as a table.*column label"),
        (5, {}, "cannot read this int as a table"),
        ("missing.csv", {}, "missing.csv: cannot read it"),
        ({}, {"segment": "a"}, "no setting 'segment'. Did you mean .?segments"),
        ({}, {"bias": {"sustain": "long"}}, "'long' for bias.sustain: expected a duration"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(r2monitor.UserError, match=message):
        r2monitor.backtest(data, **settings)


@pytest.mark.slow
def test_it_changes_nothing_in_the_callers_process(replayed, tmp_path):
    script = f"""
import gc, logging, os, random, signal, sys, threading, numpy, pyarrow, r2monitor
import scipy.io  # whose own import sets a variable for OpenMP
def state():
    return repr([
        gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), dict(os.environ), numpy.geterr(),
        logging.root.handlers, logging.root.level, signal.getsignal(signal.SIGINT), sys.stdout, os.listdir(),
        random.getstate(), numpy.random.get_state(), pyarrow.cpu_count(), threading.active_count(),
    ])
before = state()
report = r2monitor.backtest({str(replayed[0])!r}, **{FIELDS})
assert report.to_html() and repr(report) and state() == before"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
