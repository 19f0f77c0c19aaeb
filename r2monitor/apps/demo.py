"""`r2monitor demo`: the daemon, fed by a river model whose input breaks and is repaired."""

import json
import tempfile
import time
from collections import deque
from collections.abc import Set
from itertools import islice
from pathlib import Path

from river import linear_model, preprocessing
from river.datasets import synth

from r2monitor.apps.daemon.core import Core
from r2monitor.apps.daemon.run import run_daemon
from r2monitor.config.load import parse_config
from r2monitor.config.values import Address
from r2monitor.core.timebase import wall_time
from r2monitor.decode.payload import Ndjson
from r2monitor.sources.base import Chunk, Source, SourceStatus
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.words import bias_in_words, episode_in_words

# Blocks are 300 times shorter than by default, so that an hour's story takes seconds.
_CONFIG = """
sources: []
defaults:
  windows: [5s, 1m, 1h]
  segments: [line]
  inputs: [flow, pressure, speed, temperature, humidity]
  bias: {block_interval: 200ms}
  join: {wait: 1m}
models:
  yield: {min_r2: 0.6}
"""
_PAIRS_PER_SECOND = 1000
_FAULT_STARTS, _FAULT_ENDS, _CYCLE = 10, 25, 60  # seconds
_LABEL_DELAY = 4
_SENSORS, _FAULTY_SENSOR, _SENSOR_ERROR = ("flow", "pressure", "speed", "temperature", "humidity"), 3, 0.4
_REPORT_EVERY = 2


class FaultyPlant(Source):
    """A linear model predicts Friedman's function. For a while, one of its sensors reads too high.

    Labels follow their predictions by a few seconds, so the input's alarm comes first.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._stream = iter(synth.Friedman(seed=7))
        self._model = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.002)
        for features, label in islice(self._stream, 5000):
            self._model.learn_one(features, label)
        self._started = time.monotonic()
        self._labels: deque[tuple[float, str]] = deque()  # when each is due, and its record
        self._sent, self._reported, self._faulty, self._named = 0, 0.0, False, False

    def read(self, waiting: Set[str]) -> list[Chunk]:
        elapsed = time.monotonic() - self._started
        due = int(elapsed * _PAIRS_PER_SECOND) - self._sent
        if due < _PAIRS_PER_SECOND // 20:
            return []
        self._narrate(elapsed)
        lines = []
        for number, (features, label) in enumerate(islice(self._stream, min(due, _PAIRS_PER_SECOND))):
            features[_FAULTY_SENSOR] += _SENSOR_ERROR * self._faulty
            record = {"id": self._sent + number, "model": "yield"}
            inputs = dict(zip(_SENSORS, features.values(), strict=False)) | {"line": "ABC"[number % 3]}
            lines.append(json.dumps(record | inputs | {"prediction": self._model.predict_one(features)}))
            self._labels.append((elapsed + _LABEL_DELAY, json.dumps(record | {"label": label})))
        while self._labels[0][0] <= elapsed:
            lines.append(self._labels.popleft()[1])
        self._sent += due
        return [Chunk("plant", Ndjson("\n".join([*lines, ""]).encode()))]

    def _narrate(self, elapsed: float) -> None:
        faulty = _FAULT_STARTS <= elapsed % _CYCLE < _FAULT_ENDS
        if faulty != self._faulty:
            print(
                "--- A sensor starts to read too high." if faulty else "--- The sensor is repaired.",
                flush=True,
            )
        self._faulty = faulty
        if elapsed - self._reported < _REPORT_EVERY or not self._sent:
            return
        self._reported = elapsed
        self._core.flush()
        snapshot = self._core.view(wall_time()).snapshot
        scores, alarms = (
            {name: values[0] for name, values in snapshot.windows[0].scores.items()},
            snapshot.alarms,
        )
        alarm = "quiet" if alarms.ready[0] else "learning"
        if alarms.severity[0]:
            alarm = f"FIRING: {bias_in_words(alarms.estimate[0])}"
        firing = (one.episode for one in snapshot.models[0].periods if one.end is None)
        inputs = [
            episode_in_words(one) for one in firing if isinstance(one, InputEpisode) and one.input in _SENSORS
        ]
        if inputs and not self._named:
            print(f"--- Input alarm: {inputs[0]}.", flush=True)
        self._named = bool(inputs)
        if not snapshot.models[0].pairs:
            print(f"{elapsed:4.0f}s  waiting for the first labels", flush=True)
            return
        print(
            f"{elapsed:4.0f}s  R² {scores['r2']:6.3f}  expl. var. {scores['explained_variance']:5.3f}  "
            f"res. mean {scores['residual_mean']:+5.2f}  alarm {alarm}",
            flush=True,
        )

    def status(self) -> SourceStatus:
        return SourceStatus(up=True)


def run_demo(listen: Address | None) -> None:
    def started(core: Core, url: str) -> None:
        core.sources.open["demo"] = FaultyPlant(core)
        print(
            f"A river model predicts a plant's yield, {_PAIRS_PER_SECOND:,} times a second.\n"
            f"In {_FAULT_STARTS} s a sensor goes wrong, and is named at once.\n"
            f"Labels come {_LABEL_DELAY} s later: R² falls, and the bias alarm fires.\n"
            "Ctrl-C stops the demo.\n\n"
            f"  Status page  {url}/\n  Metrics      {url}/metrics\n",
            flush=True,
        )

    with tempfile.TemporaryDirectory(prefix="r2monitor-demo-") as folder:
        config = parse_config(_CONFIG)
        config = config.model_copy(update={"state_dir": Path(folder), "listen": listen or config.listen})
        run_daemon(lambda reloading: config, started)
