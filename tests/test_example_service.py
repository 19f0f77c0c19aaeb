"""The example service, with both it and the daemon killed under load."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress

from pytest import approx

from tests.support.live import ROOT, eventually, free_port, running

_TRIPS = 1000


def test_it_ends_with_scikit_learns_r2_though_both_sides_are_killed(daemon, tmp_path):
    ignored = shutil.ignore_patterns("data", "spool", "trips.db*")
    shutil.copytree(ROOT / "examples/trip_times", tmp_path, ignore=ignored, dirs_exist_ok=True)
    monitor, port = daemon((tmp_path / "monitor.yaml").read_text()), free_port()
    options = {"cwd": tmp_path, "env": os.environ | {"MONITOR_URL": monitor.url, "no_proxy": "*"}}

    def service():
        arguments = [sys.executable, "-m", "uvicorn", "service:app", "--port", str(port)]
        return running(arguments, tmp_path / "service.log", **options)

    def arrived():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(tmp_path / "trips.db")) as database:
            return database.execute("SELECT count(*) FROM arrivals").fetchone()[0]
        return 0

    load = ["traffic.py", "--url", f"http://127.0.0.1:{port}", "--trips", str(_TRIPS), "--per-second", "500"]
    with running([sys.executable, *load], tmp_path / "traffic.log", **options) as traffic:
        with service():
            eventually(lambda: arrived() >= 200, 60)
            monitor.kill()
            before = arrived()
            eventually(lambda: arrived() >= before + 200)
        assert any((tmp_path / "spool").iterdir()) and traffic.poll() is None
        monitor.start()
        with service():
            before = arrived()
            eventually(lambda: arrived() >= before + 300, 60)
            monitor.kill()
            monitor.start()
            assert traffic.wait(60) == 0
            metrics = monitor.wait_for("pairs_total", _TRIPS)
    right = float((tmp_path / "traffic.log").read_text().split()[-1])
    assert metrics("r2", model="eta", window="1h") == approx(right, abs=1e-12)
    assert metrics.total("join_waiting") == metrics.total("records_rejected_total") == 0
