"""Runs r2monitor as users do, and reads what it cost from /proc."""

import json
import os
import re
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.live import Daemon, command, fetch

_IDLE_SHARE = 0.03


def cpu_seconds(pid):
    """Of all the process's threads, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # Linux's id for a process's CPU clock


class Measured(Daemon):
    @property
    def cpu(self):
        return cpu_seconds(self.process.pid)

    def memory(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])

    def rest(self, seconds=0.8):
        """Waits until it has nothing to do. Asking it would add the cost of scrapes. Returns its CPU time."""
        while True:
            before = self.cpu
            time.sleep(seconds)
            if self.cpu - before < _IDLE_SHARE * seconds and not self._waits_for_disk():
                return before

    def _waits_for_disk(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
        return any(thread.read_text().rpartition(")")[2].split()[0] == "D" for thread in threads)

    def scrape(self):
        return fetch(self.url + "/metrics").body.decode()

    def take(self, *paths):
        """Moves files to where its source looks, and returns the CPU seconds that reading them took."""
        started = self.rest(0.2)
        for path in paths:
            os.link(path, self.folder / "inbox" / path.name)
        while True:
            seconds = self.rest() - started
            if samples(self.scrape(), "source_lag_bytes") == [0]:
                return seconds

    def save(self):
        """Has it write a checkpoint, as a reload does. Returns the CPU seconds that this took."""
        started = self.cpu
        self.reload(self.config_file.read_text())
        return self.cpu - started

    def check(self, pairs, r2=None):
        text = self.scrape()
        assert sum(samples(text, "pairs_total")) == pairs, samples(text, "pairs_total")
        if r2 is not None:
            agree(samples(text, "r2", 'window="24h"')[0], r2)


def samples(text, name, label=""):
    """The client library's parser would take seconds."""
    lines = re.findall(rf"^r2monitor_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
    return [float(value) for labels, value in lines if label in labels]


def agree(found, right):
    assert abs(found - right) < 1e-9, f"the answer is {found}, not {right}"


@contextmanager
def daemon(folder, config, **source):
    """Without `sources` in the config, it takes HTTP and the files in inbox/."""
    with tempfile.TemporaryDirectory(dir=folder) as own:
        (Path(own) / "inbox").mkdir()
        sources = [{"type": "http", **source}, {"type": "file", "path": "inbox/*", **source}]
        running = Measured(Path(own), json.dumps({"sources": sources} | config))
        try:
            yield running.start()
        finally:
            running.kill()


def file_source(folder, config, paths, pairs, r2, **source):
    with daemon(folder, config, **source) as running:
        seconds = running.take(*paths)
        running.check(pairs, r2)
    return seconds


def replay(folder, config, paths, r2):
    """Less the start-up, which is what 300 pairs cost: enough to close a block, and so to import river."""
    (folder / "replay.yaml").write_text(json.dumps(config))
    tiny = folder / "tiny.ndjson"
    tiny.write_text("".join(f'{{"time":{1767225600 + n},"prediction":1,"label":{n}}}\n' for n in range(300)))

    def run(*inputs):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = command("replay", *inputs, "--config", folder / "replay.yaml")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert done.returncode == 0, done.stderr
        return sum(after[:2]) - sum(before[:2]), done.stdout

    seconds, table = run(*paths)
    assert re.search(rf"all +[\d,]+ +{r2:.4f} ", table), table
    return seconds - min(run(tiny)[0] for _ in range(3))
