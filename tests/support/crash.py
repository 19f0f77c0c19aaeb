"""Kills a loaded daemon at random moments, and compares it with one that was left alone.

`python -m tests.support.crash 200` is the long run.
"""

import http.client
import signal
import sys
import tempfile
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
from pytest import approx

from tests.support.live import Daemon, eventually
from tests.support.metrics import ndjson
from tests.support.offline import START

CONFIG = """
sources: [{type: http}, {type: file, path: "logs/*"}]
defaults: {windows: [30d], segments: [city]}
"""
_COUNTS = ("records_total", "records_rejected_total", "pairs_total", "late_pairs_total", "source_gaps_total")
_COUNTS += ("predictions_total",)
# These go by which source was read first, since an input's bins are learned from its first values.
_BY_ORDER = ("join_size_bytes", "input_drift", "input_explained_error", "input_error_share")
_STRETCHES_PER_FILE = 60


def _load(number):
    """One request and one stretch of log. Each has pairs, a bad record, and half of some joined pairs."""
    rng = np.random.default_rng(number)

    def records(first_id, side):
        made = [{"label": "n/a"}]
        for n, (label, error) in enumerate(rng.standard_normal((200, 2))):
            record = {"time": START + number + n / 200, "city": f"c{rng.integers(300)}"}
            pair = {"label": label, "prediction": label + error}
            made.append(record | (pair if n % 2 else {"id": first_id + n, side: label}))
        return ndjson(made)

    return records(200 * number, "label"), records(200 * (number + 3), "prediction")


def _send(daemon, number):
    request, log = _load(number)
    path = daemon.folder / "logs/app.ndjson"
    for half in (log[:999], log[999:]):  # so that some reads find half a line
        with path.open("ab") as file:
            file.write(half)
    if number % _STRETCHES_PER_FILE == _STRETCHES_PER_FILE - 1:
        path.rename(path.with_suffix(f".ndjson.{number}"))

    def answered():
        try:
            return daemon.post(request, headers={"Idempotency-Key": str(number)}).status == 200
        except (OSError, http.client.HTTPException):
            return False

    eventually(answered, 120)


def _outcome(daemon, sent):
    daemon.wait_for("records_total", 2 * 201 * sent, seconds=120)
    eventually(lambda: daemon.metrics()("source_lag_bytes") == 0)
    get = daemon.metrics()
    kept = [
        s
        for s in get.samples
        if "window" in s.labels or s.name.removeprefix("r2monitor_") in _COUNTS or "_join_" in s.name
    ]
    return {(s.name, *sorted(s.labels.items())): s.value for s in kept if not s.name.endswith(_BY_ORDER)}


def crash_and_compare(folder, kills, seed=0):
    """Returns how many requests were sent, and how many kills fell inside a checkpoint."""
    rng, sent, done, in_checkpoint = np.random.default_rng(seed), [], threading.Event(), 0
    for name in ("disturbed", "calm"):
        (folder / name / "logs").mkdir(parents=True)
    disturbed, calm = Daemon(folder / "disturbed", CONFIG), Daemon(folder / "calm", CONFIG)
    log = folder / "disturbed/data/state.db-wal"

    def keep_sending():
        for number in count():
            if done.is_set():
                return
            _send(disturbed, number)
            sent.append(number)

    sender = threading.Thread(target=keep_sending, daemon=True)
    try:
        disturbed.start()
        sender.start()
        for kill in range(5 * kills):
            if kill >= kills and in_checkpoint:  # each aimed kill may miss
                break
            time.sleep(rng.uniform(0.05, 0.8))
            if kill % 2:  # a reload writes a checkpoint, which shows in SQLite's log
                disturbed.process.send_signal(signal.SIGHUP)
                deadline = time.monotonic() + 10
                while not log.stat().st_size and time.monotonic() < deadline:
                    pass
                time.sleep(rng.choice([0, rng.exponential(0.01)]))
            disturbed.kill()
            in_checkpoint += log.exists() and log.stat().st_size > 0
            if kill % 10 == 2:  # and once more while it recovers
                disturbed.launch()
                time.sleep(rng.uniform(0.5, 1.5))
                disturbed.kill()
            disturbed.start()
        done.set()
        sender.join()
        calm.start()
        for number in sent:
            _send(calm, number)
        expected = _outcome(calm, len(sent))
        assert expected["r2monitor_join_matched_total", ("model", "default")] == 100 * (len(sent) - 3)
        assert _outcome(disturbed, len(sent)) == approx(expected, rel=1e-9, abs=1e-12)
    finally:
        done.set()
        disturbed.kill()
        calm.kill()
    return len(sent), in_checkpoint


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        requests, inside = crash_and_compare(Path(scratch), int(sys.argv[1]), seed=1)
    print(
        f"Nothing lost or doubled in {2 * 201 * requests:,} records; {inside} kills fell inside a checkpoint."
    )
