"""The join in columns against the same rules in plain Python, and `replay` against the daemon."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from r2monitor.apps.replay.backtest import backtest
from r2monitor.config.load import parse_config
from r2monitor.core.batch import Batch, Names, field_columns
from r2monitor.core.timebase import SECOND
from r2monitor.join import join as join_module
from r2monitor.join import keys
from r2monitor.join.join import Join
from r2monitor.join.storage import index, store
from r2monitor.store.checkpoint import Checkpoint
from r2monitor.views.report import report
from tests.support.matcher import Oracle
from tests.support.metrics import ndjson
from tests.support.offline import START

CITIES = ["Oslo", "Zürich", "a\0", "x" * 100, None]


def random_config(rng):
    """As text."""

    def rules():
        return {
            "wait": f"{rng.choice([20, 60, 9999])}s",
            "settle": f"{rng.choice([0, 0, 5, 40])}s",
            "distinct_by": ["h"] * int(rng.integers(2)),
            "dedupe_pairs": bool(rng.random() < 0.4),
        }

    defaults = {"join": rules(), "segments": ["city"], "windows": ["30d"]}
    settings = {"fields": {"weight": "w"}, "defaults": defaults, "models": {"b": {"join": rules()}}}
    return json.dumps(settings)


def random_records(rng, settings, count, disorder):
    """Few ids and few values, so that they repeat and conflict. A second passes for each record."""
    records, ids, complete = [], rng.choice([3, 20, 200]), rng.choice([0, 0.3])
    for number in range(count):
        is_label, model = rng.random() < 0.45, str(rng.choice(["a", "b", "c"]))
        pair = (
            not is_label and settings.get(model, settings[None]).join.dedupe_pairs and rng.random() < complete
        )
        records.append(
            {
                "id": str(rng.integers(ids)),
                "model": None if is_label and rng.random() < 0.6 else model,
                "time": START + number - int(rng.integers(disorder + 1)),
                "prediction": None if is_label else float(rng.integers(3)),
                "label": float(rng.integers(3)) if is_label or pair else None,
                "w": float(rng.integers(1, 4)) if rng.random() < 0.4 else None,
                "city": CITIES[rng.integers(len(CITIES))],
                "h": str(rng.integers(3)) if rng.random() < 0.8 and not is_label else None,
            }
        )
    return records


def as_batch(records):
    def column(name, kind=float):
        return np.array([one[name] for one in records], kind)

    def texts(name):
        return pa.array([one[name] for one in records], pa.string())

    return Batch(
        time=column("time", int) * SECOND,
        prediction=column("prediction"),
        label=column("label"),
        weight=column("w"),
        model=Names.of(texts("model")),
        id=texts("id"),
        origin=np.arange(len(records)),
        **field_columns(
            {name: texts(name) for name in ("city", "h") if texts(name).null_count < len(records)}
        ),
    )


def as_tuples(pairs):
    if not pairs:
        return []
    none = [None] * len(pairs)
    weights = none if pairs.weight is None else [None if np.isnan(one) else one for one in pairs.weight]
    fields = [pairs.fields[name].to_pylist() if name in pairs.fields else none for name in ("city", "h")]
    columns = pairs.model.to_list(), pairs.time, pairs.prediction, pairs.label, weights, *fields
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize("seed", range(60))
def test_any_batching_gives_the_oracles_pairs_and_counts(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    config, live = parse_config(random_config(rng)), seed % 2
    settings = config.model_settings()
    monkeypatch.setattr(store, "_MOST_RECENT_BYTES", int(rng.choice([2000, 10**7])))
    monkeypatch.setattr(store, "_SLOTS", int(rng.choice([256, 2**14])))
    monkeypatch.setattr(index, "_SLICE", 16)
    monkeypatch.setattr(index, "_ALWAYS_MAPPED", 64)
    monkeypatch.setattr(join_module, "_FOR_ONE_ID", int(rng.choice([3, 256])))
    if seed % 5 == 0:  # many ids with one key
        monkeypatch.setattr(
            join_module, "keys_of", lambda ids: (keys.keys_of(ids)[0] & 3, keys.keys_of(ids)[1])
        )
    records = random_records(rng, settings, 500, disorder=rng.choice([0, 30]) * live)
    checkpoint = Checkpoint(tmp_path)
    join, oracle, pairs, done = Join(config, checkpoint), Oracle(settings), [], 0
    while some := records[done : done + rng.choice([1, 7, 60, 400])]:
        done += len(some)
        now = (START + done) * SECOND if live else None
        join.clocks.heard_until = now or 0
        pairs += as_tuples(join.add(as_batch(some), now).pairs)
        for one in some:
            fields = {name: one[name] for name in ("city", "h") if one[name]}
            values = one["prediction"], one["label"], one["w"], fields
            oracle.add(one["id"], one["model"], one["time"] * SECOND, *values, now)
        while rng.random() < 0.7 and join.keeper.sweep(now):
            pass
        pairs += as_tuples(join.take_settled())
        if rng.random() < 0.3:
            join.write_files()
            checkpoint.save(None, [join], durable=False)
            join.store.close()
            join = Join(config, checkpoint, join.saved())
    oracle.finish(now)
    while join.keeper.sweep(now, final=True):
        pass
    pairs += as_tuples(join.take_settled())
    expected = [(*one[:5], (one[5] or {}).get("city"), (one[5] or {}).get("h")) for one in oracle.pairs]
    assert Counter(pairs) == Counter(expected) and pairs
    for model, right in oracle.counts.items():
        got, join_rules = join.counts()[model], settings.get(model, settings[None]).join
        # A label that repeats a complete pair's is compared with one of that model's pairs, by no set order.
        ambiguous = join_rules.distinct_by and join_rules.dedupe_pairs
        for name in set(right.__struct_fields__) - ({"conflicts"} if ambiguous else set()):
            assert getattr(got, name) == getattr(right, name), (model, name)
        assert got.delay_seconds == approx(sum(np.maximum(oracle.delays[model], 0)) / SECOND)
    join.store.close()
    checkpoint.close()


@pytest.mark.parametrize("seed", range(10))
def test_replay_gives_the_daemons_answers(offline, tmp_path, seed):
    rng = np.random.default_rng(seed)
    config = parse_config(text := random_config(rng))
    records = random_records(rng, config.model_settings(), 400, disorder=0)
    for one in records[::5]:  # complete pairs that skip the join
        one.update(id=None, model="a", prediction=rng.normal(), label=rng.normal())
    path = tmp_path / "records.ndjson"
    path.write_bytes(ndjson(records))
    replayed = report(backtest(config, [(path, config.sources[0])]))
    daemon = offline(text)
    for one in records:
        daemon.post([one])
        daemon.wait("1s")
    daemon.wait("1m")
    get = daemon.metrics()
    for row in (row for row in replayed["scores"] if row["window"] == "all" and not row["dimension"]):
        assert row["pairs"] == get("window_pairs", model=row["model"])
        assert row["rmse"] == approx(get("rmse", model=row["model"]), rel=1e-9)
