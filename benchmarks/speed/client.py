"""What `r2monitor.Client` costs the service that calls it."""

import subprocess
import sys
import time

from benchmarks.speed import peers, product
from benchmarks.speed.workload import Workload, settings
from r2monitor import Client

RECORDS = 200_000
_IMPORT = """
import time
started = time.process_time()
import r2monitor
r2monitor.Client
print(time.process_time() - started)
"""


def log_all(url, spool, work):
    """The CPU seconds of the calling thread."""
    rows = list(work.rows(work.ids))
    with Client(url, model="eta", spool=spool) as client:
        started = time.thread_time()
        for _, region, prediction, label, key in rows:
            client.log(id=key, region=region, prediction=prediction, label=label)
        seconds = time.thread_time() - started
        assert client.flush(600)
    return seconds


def _log(run, work, spool):
    with product.daemon(run.folder, settings()) as daemon:
        _, seconds = peers.timed(log_all, daemon.url, spool, work)
        daemon.check(work.count, work.r2())
    return seconds


def _import():
    return float(subprocess.check_output([sys.executable, "-c", _IMPORT]))


def measure(run):
    work = Workload(run.size(RECORDS), seed=run.seed)
    for name, spool in ("in memory", None), ("with a spool", run.folder / "spool"):
        each = 1e6 * run.best(_log, run, work, spool) / work.count
        run.limit(f"`Client.log`, {name}", f"{each:.1f} µs", "5 µs", each < 5)
    milliseconds = 1000 * run.best(_import)
    run.limit("Importing `r2monitor.Client`", f"{milliseconds:.0f} ms", "50 ms", milliseconds < 50)
