"""The join when room runs out, a source is down, or the disk changes a bit."""

import errno
import signal
import time

import numpy as np
import pytest
from pytest import approx

from r2monitor.join.storage.folder import Folder
from r2monitor.sources.base import SourceStatus
from tests.support.live import replay
from tests.support.metrics import ndjson
from tests.support.offline import START


def predictions(ids, **fields):
    return [{"id": n, "prediction": n * 0.37} | fields for n in ids]


def labels(ids, **fields):
    return [{"id": n, "label": n * 0.37 + 1} | fields for n in ids]


def on_disk(daemon):
    return sum(path.stat().st_size for path in daemon.folder.glob("join-*"))


def test_in_a_full_join_matched_ids_make_room_for_the_slow_labels(offline):
    daemon, slow = offline("join_max_size: 1MB"), []
    for start in range(0, 100_000, 2000):
        ids = range(start, start + 2000)
        slow.append(ids[::10])
        daemon.post(predictions(ids))
        daemon.wait("10s")
        daemon.post(labels(n for n in ids if n % 10) + labels(slow[-36] if len(slow) > 35 else ()))
    get = daemon.metrics()
    assert (get("pairs_total"), get.total("join_waiting")) == (93_000, 7000)
    assert get.total("join_evicted_total") == 0 and get("join_forgotten_total") > 100_000


@pytest.mark.parametrize("side_by_side", [predictions, lambda ids: predictions(ids) + labels(ids[::2])])
def test_the_limit_holds_throughout_a_backlog(offline, monkeypatch, side_by_side):
    daemon, sizes, create = offline("join_max_size: 1MB"), [], Folder.create
    monkeypatch.setattr(Folder, "create", lambda *own: (create(*own), sizes.append(on_disk(daemon))))
    for start in range(0, 120_000, 30_000):
        daemon.post(side_by_side(range(start, start + 30_000)))
        assert daemon.core.save(daemon.now)
    assert 0.6e6 < max(sizes) <= 1e6


def test_settling_pairs_are_scored_early_rather_than_lost(offline):
    daemon = offline("join_max_size: 200kB\ndefaults: {join: {settle: 1h}}")
    daemon.post([one for n in range(10_000) for one in predictions([n]) + labels([n])])
    assert on_disk(daemon) <= 200_000 and 0 < daemon.metrics()("pairs_total") < 10_000
    daemon.wait("2h")
    assert daemon.metrics()("pairs_total") == 10_000


def test_what_was_evicted_just_before_a_crash_is_counted(offline):
    daemon = offline("join_max_size: 300kB")
    daemon.post(predictions(range(5000)))
    daemon.restart()
    daemon.post(predictions(range(5000, 15_000)))
    daemon.restart(crash=True)
    daemon.post(labels(range(14_000, 15_000)))
    get = daemon.metrics()
    assert get("join_evicted_total", model="default") + get.total("join_waiting") == 14_000
    assert (get("pairs_total"), get("join_damaged_total")) == (1000, 0)


@pytest.mark.parametrize("more", [1500, 10_000])
def test_a_crash_at_the_limit_loses_no_pair(offline, more):
    daemon = offline("join_max_size: 1MB")
    daemon.post(predictions(range(17_000)))
    daemon.restart()
    assert daemon.post(labels(range(2000, 17_000, 15)))["join"]["matched"] == 1000
    daemon.post(predictions(range(17_000, 17_000 + more)))
    daemon.restart(crash=True)
    assert daemon.metrics()("pairs_total") == 1000


@pytest.fixture
def disk(monkeypatch):
    """Set its "size" to limit the join's files."""
    limit, create = {"size": 10**9}, Folder.create

    def limited(folder, name, pieces):
        pieces = list(pieces)
        if (
            sum(path.stat().st_size for path in folder.path.glob("join-*"))
            + sum(piece.nbytes for piece in pieces)
            > limit["size"]
        ):
            raise OSError(errno.ENOSPC, "No space left on device")
        create(folder, name, pieces)

    monkeypatch.setattr(Folder, "create", limited)
    return limit


def test_on_a_full_disk_a_lower_limit_makes_room(offline, disk):
    daemon = offline("join_max_size: 4MB")
    daemon.post(predictions(range(60_000)))
    daemon.restart()
    disk["size"] = on_disk(daemon)
    daemon.post(predictions(range(60_000, 61_000)))
    daemon.wait("10s")
    assert daemon.metrics()("state_writable") == daemon.metrics().total("join_evicted_total") == 0
    daemon.reconfigure("join_max_size: 1MB")
    daemon.wait("10s")
    assert daemon.post(labels(range(60_000, 61_000)))["join"]["matched"] == 1000


def test_on_a_full_disk_matched_ids_give_way(offline, disk):
    daemon, disk["size"] = offline(), 400_000
    daemon.post(predictions([-1]))
    for start in range(0, 30_000, 1000):
        assert daemon.post(predictions(range(start, start + 1000)) + labels(range(start, start + 1000)))[
            "accepted"
        ]
        daemon.wait("10s")
    daemon.post(labels([-1]))
    assert daemon.metrics()("pairs_total") == 30_001


@pytest.mark.parametrize("trouble", ["down", "behind"])
def test_nothing_expires_while_the_labels_source_is_in_trouble(offline, monkeypatch, trouble):
    daemon = offline("defaults: {join: {wait: 10m}}")
    daemon.wait("1s")
    with monkeypatch.context() as patch:
        patch.setattr(daemon.core.sources, "statuses", lambda: {"kafka": SourceStatus(trouble != "down")})
        patch.setattr(
            daemon.core.sources, "behind", lambda: {("kafka", "0")} if trouble == "behind" else set()
        )
        for minute in range(50):
            daemon.post(predictions(range(20 * minute, 20 * minute + 20)))
            daemon.wait("1m")
    if trouble == "down":  # back up, but yet to deliver
        daemon.wait("1m")
    daemon.post(labels(range(990)))
    assert daemon.metrics()("pairs_total") == 990
    daemon.wait("2h")
    assert daemon.metrics().total("join_expired_total") == 10


def test_nothing_expires_because_the_daemon_was_suspended(daemon):
    running = daemon("defaults: {join: {wait: 3s}}")
    running.post(predictions(range(1000)))
    running.process.send_signal(signal.SIGSTOP)
    time.sleep(5)
    running.process.send_signal(signal.SIGCONT)
    running.post(predictions([-1]))
    assert running.post(labels(range(1000))).json["join"]["matched"] == 1000
    running.wait_for("join_expired_total", 1, side="prediction", model="default")


@pytest.mark.parametrize("timed", [True, False])
def test_replay_scores_every_settling_pair(tmp_path, timed):
    rng, records, residuals = np.random.default_rng(0), [], []
    for n in range(2000):
        time_of, error = {"time": START + 60 * n} if timed else {}, rng.normal(0, 1 + 9 * (n % 2))
        parts = [{"id": n, "prediction": n}, {"id": n, "label": 0}, {"id": n, "label": n + error}]
        records += [one | time_of for one in (parts if n % 2 else [{"prediction": n, "label": n + error}])]
        residuals.append(error)
    (tmp_path / "in.ndjson").write_bytes(ndjson(records))
    (tmp_path / "c.yaml").write_text("defaults: {join: {settle: 10h}}")
    whole = next(
        row
        for row in replay(tmp_path / "in.ndjson", "--config", tmp_path / "c.yaml")["scores"]
        if row["window"] == "all"
    )
    assert (whole["pairs"], whole["rmse"]) == (2000, approx(np.sqrt(np.mean(np.square(residuals)))))


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    path.write_bytes(content)


DAMAGE = {
    "a lost file": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
} | {f"bit {bit}": lambda path, bit=bit: flip(path, bit) for bit in range(0, 200, 13)}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["rows", "index"])
def test_damage_is_counted_and_skipped(offline, kind, damage):
    daemon = offline()
    daemon.post(predictions(range(50)))
    daemon.restart()
    [path] = daemon.folder.glob(f"join-*.{kind}")
    DAMAGE[damage](path)
    daemon.restart(crash=True)
    daemon.post([*labels(range(50)), {"prediction": 0, "label": 1}])
    daemon.restart()
    get, lost = daemon.metrics(), 0 if kind == "index" else 50 if damage in ("a lost file", "zeroed") else 1
    assert (get("join_damaged_total"), get("pairs_total"), get("rmse", window="1h")) == (
        lost,
        51 - lost,
        approx(1),
    )
    assert get.total("join_waiting", side="prediction") == 0


def test_a_reply_says_what_became_of_each_record(offline):
    daemon = offline("models: {patient: {join: {settle: 1h}}}")
    assert "join" not in daemon.post([{"prediction": 1, "label": 1}])
    first = daemon.post(
        predictions([1, 2, 3]) + labels([1], model="default") + predictions([1], model="patient")
    )
    assert first["join"] == {"matched": 2, "waiting": 3, "duplicates": 0, "conflicts": 0, "corrections": 0}
    again = [{"id": 1, "model": model, "label": 9} for model in ("default", "patient")] + predictions([2])
    second = daemon.post(labels([1], model="patient") + again)
    assert second["join"] == {"matched": 1, "waiting": 0, "duplicates": 3, "conflicts": 1, "corrections": 1}
