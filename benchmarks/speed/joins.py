"""The join, on plain records and on what the presets read."""

import json
import os
import shutil
import subprocess
import time
from datetime import datetime
from functools import partial
from pathlib import Path

import orjson

from benchmarks.speed import peers, product
from benchmarks.speed.workload import Workload, compact, iso, settings, write

WAITING, PAIRS, PRESET_PAIRS = 2_000_000, 1_000_000, 200_000
_TURN = 1000  # records of one side in a row


def predictions(work):
    return [
        f'{{"id":"{key}","model":"eta","time":{t},"region":"r{r}","prediction":{f}}}\n'
        for t, r, f, _, key in work.rows(work.ids)
    ]


def labels(work, rows):
    return [
        f'{{"id":"{work.ids[n]}","time":{work.time[n] + 1},"label":{work.label[n]}}}\n' for n in rows.tolist()
    ]


def _sqlite(run, right, paths, reader=peers.halves, start=None):
    def measure():
        database = run.folder / "peer.db"
        database.unlink(missing_ok=True)
        if start:
            shutil.copy(start, database)
        seconds, answer = peers.timed(peers.sqlite_join, database, paths, reader)
        product.agree(answer, right)
        return seconds

    return run.best(measure)


def _joined(run, config, work, *paths, before=None, **source):
    """It includes the checkpoint that puts the last of them on disk."""
    with product.daemon(run.folder, config, **source) as daemon:
        if before:
            daemon.take(before)
            daemon.save()
        seconds = daemon.take(*paths) + daemon.save()
        daemon.check(work.count, work.r2())
    return seconds


def random_ids(run):
    """As many new predictions come as labels, so the number waiting stays the same."""
    for waiting, count in ((WAITING, PAIRS), (WAITING // 10, PAIRS // 10)):
        old = Workload(run.size(waiting), seed=run.seed)
        new = Workload(run.size(count), seed=run.seed, first=old.count)
        fresh, answered = predictions(new), old.rng.permutation(old.count)[: new.count]
        new.label, new.prediction = old.label[answered], old.prediction[answered]
        labels = [
            f'{{"id":"{old.ids[row]}","time":{t},"label":{y}}}\n'
            for t, _, _, y, row in new.rows(answered.tolist())
        ]
        turns = (side[n : n + _TURN] for n in range(0, new.count, _TURN) for side in (fresh, labels))
        before = write(run.folder / "waiting.ndjson", predictions(old))
        path = write(run.folder / "both.ndjson", (line for turn in turns for line in turn))
        filled = run.folder / f"filled-{waiting}.db"
        peers.timed(peers.sqlite_join, filled, [before])
        baseline = _sqlite(run, new.recent_r2(), [path], start=filled)
        seconds = run.best(_joined, run, settings(), new, path, before=before)
        run.rate(
            f"Join, random ids, {old.count:,} waiting",
            new.count,
            seconds,
            "a batched SQLite join",
            baseline,
            2,
        )


def _pathway(run, work, paths):
    def measure():
        script = Path(__file__).with_name("pathway_join.py")
        done = subprocess.run(
            [os.environ["PATHWAY_PYTHON"], "-P", script, *paths], capture_output=True, check=True
        )
        seconds, answer = map(float, done.stdout.split())
        product.agree(answer, work.r2())
        return seconds

    return run.best(measure)


def beside_pathway(run):
    """All the predictions, then all their labels in random order. Pathway has no room for the largest."""
    if "PATHWAY_PYTHON" not in os.environ:
        raise SystemExit("Set PATHWAY_PYTHON to a Python that has Pathway; see docs/performance.md.")
    for count in (run.size(100_000), run.size(1_000_000)):
        work = Workload(count, seed=run.seed)
        sides = predictions(work), labels(work, work.rng.permutation(count))
        paths = [write(run.folder / f"{n}-{count}.ndjson", lines) for n, lines in enumerate(sides)]
        baseline = _pathway(run, work, paths)
        seconds = run.best(_joined, run, settings(), work, *paths)
        run.rate(f"Join, {count:,} waiting", count, seconds, "Pathway", baseline, 2)
        seconds = run.best(product.replay, run.folder, settings(), paths, work.r2())
        run.rate(f"`replay`, join, {count:,} waiting", count, seconds, "Pathway", baseline, 2)
    _twenty_million(run, count, baseline)


def _twenty_million(run, size, baseline):
    """A million random ones of them get their label. The cost is a twentieth of the filling, plus that."""
    answers = []
    with product.daemon(run.folder, settings()) as daemon:
        filling = 0
        for number in range(20):
            work = Workload(size, seed=run.seed, first=number * size)
            path = write(run.folder / f"waiting-{number:02}.ndjson", predictions(work))
            filling += daemon.take(path)
            for copy in (path, daemon.folder / "inbox" / path.name):
                copy.unlink()
            answers += labels(work, work.rng.permutation(size)[: size // 20])
        filling += daemon.save()
        waiting_bytes = _disk(daemon)
        work.rng.shuffle(answers)
        seconds = daemon.take(write(run.folder / "z.ndjson", answers)) + daemon.save()
        daemon.check(len(answers))
        name, peak = f"{20 * size:,} waiting", daemon.memory("VmHWM") / 1e6
        run.rate(f"Join, {name}", size, filling / 20 + seconds, f"Pathway, with {size:,}", baseline, 2)
        run.limit(f"{name}: peak memory", f"{peak:.0f} MB", "500 MB", peak < 500)
        run.limit(f"{name}: disk for each", f"{waiting_bytes / 20 / size:.0f} B")
        matched = (_disk(daemon) - waiting_bytes) / len(answers)
        run.limit("Disk for a matched id", f"{matched:.0f} B", "100 B", matched <= 100)
        assert daemon.stop() == 0
        started = time.monotonic()
        daemon.start()
        took = time.monotonic() - started
        run.limit(f"Restart with {name}", f"ready in {took:.1f} s", "5 s", took <= 5)


def _disk(daemon):
    return sum(path.stat().st_size for path in daemon.folder.glob("data/join-*"))


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _plain_label(r):
    return r["id"], None, r["time"], r["label"], None


def _sagemaker(key, t, f, y):
    output = {"observedContentType": "text/csv", "mode": "OUTPUT", "data": str(f), "encoding": "CSV"}
    metadata = {"eventId": key[::-1], "inferenceId": key, "inferenceTime": iso(t)}
    yield {"captureData": {"endpointOutput": output}, "eventMetadata": metadata, "eventVersion": "0"}
    yield {"id": key, "time": t, "label": y}


def _read_sagemaker(r):
    if "captureData" not in r:
        return _plain_label(r)
    metadata, data = r["eventMetadata"], r["captureData"]["endpointOutput"]["data"]
    return metadata["inferenceId"], None, _seconds(metadata["inferenceTime"]), None, float(data)


def _kserve(key, t, f, y):
    kind = {"specversion": "1.0", "type": "org.kubeflow.serving.inference.response", "component": "predictor"}
    yield kind | {"id": key, "time": iso(t), "inferenceservicename": "eta", "data": {"predictions": [f]}}
    yield {"id": key, "time": t, "label": y}


def _read_kserve(r):
    if "type" not in r:
        return _plain_label(r)
    return r["id"], r["inferenceservicename"], _seconds(r["time"]), None, r["data"]["predictions"][0]


def _seldon(key, t, f, y):
    yield {"meta": {"puid": key}, "time": t, "data": {"names": ["eta"], "ndarray": [[f]]}}
    yield {"response": {"meta": {"puid": key}}, "time": t, "truth": {"data": {"ndarray": [[y]]}}}


def _read_seldon(r):
    if "truth" in r:
        return r["response"]["meta"]["puid"], None, r["time"], r["truth"]["data"]["ndarray"][0][0], None
    return r["meta"]["puid"], None, r["time"], None, r["data"]["ndarray"][0][0]


def _mlflow(key, t, f, y):
    request = {"client_request_id": key, "timestamp_ms": round(t * 1000), "status_code": 200}
    yield request | {"response": json.dumps({"predictions": [f]}), "request_metadata": {"model_name": "eta"}}
    yield {"id": key, "time": t, "label": y}


def _read_mlflow(r):
    if "response" not in r:
        return _plain_label(r)
    prediction = orjson.loads(r["response"])["predictions"][0]
    return (
        r["client_request_id"],
        r["request_metadata"]["model_name"],
        r["timestamp_ms"] / 1000,
        None,
        prediction,
    )


def _debezium(key, t, f, y):
    row, source = {"id": key, "prediction": f, "label": None}, {"table": "trips", "ts_ms": round(t * 1000)}
    yield {"before": None, "after": row, "source": source, "op": "c"}
    yield {"before": row, "after": row | {"label": y}, "source": source, "op": "u"}


def _read_debezium(r):
    row = r["after"]
    return row["id"], None, r["source"]["ts_ms"] / 1000, row["label"], row["prediction"]


PRESETS = {
    "sagemaker": (_sagemaker, _read_sagemaker),
    "kserve": (_kserve, _read_kserve),
    "seldon": (_seldon, _read_seldon),
    "mlflow": (_mlflow, _read_mlflow),
    "debezium": (_debezium, _read_debezium),
}


def _each(read, lines):
    return map(read, map(orjson.loads, lines))


def presets(run):
    """All the predictions, then all their labels."""
    work = Workload(run.size(PRESET_PAIRS), seed=run.seed)
    for name, (make, read) in PRESETS.items():
        sides = zip(*(make(key, t, f, y) for t, _, f, y, key in work.rows(work.ids)), strict=True)
        path = write(run.folder / f"{name}.ndjson", (compact(record) for side in sides for record in side))
        baseline = _sqlite(run, work.recent_r2(), [path], partial(_each, read))
        seconds = run.best(_joined, run, {}, work, path, format=name)
        run.rate(
            f"Join, `format: {name}`", work.count, seconds, "orjson and a batched SQLite join", baseline, 2
        )
