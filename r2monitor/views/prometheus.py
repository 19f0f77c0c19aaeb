"""Writes /metrics in Prometheus's text format.

Samples are written by the column, because the client library's writer takes 10 µs for each.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client import CollectorRegistry, PlatformCollector, ProcessCollector, generate_latest

from r2monitor import __version__
from r2monitor.core.timebase import SECOND
from r2monitor.decode.checks import COMMON_REASONS
from r2monitor.engine.findings import present_findings
from r2monitor.engine.snapshot import ModelView, Snapshot
from r2monitor.join.accounts import DELAY_BOUNDS, Counts
from r2monitor.join.rows import SIDES
from r2monitor.stats.episode import BiasEpisode, ErrorEpisode
from r2monitor.stats.scores import LOSS_CAUSES
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.daemon import DaemonView
from r2monitor.views.families import (
    FAMILIES,
    MODEL_ALARMS,
    PREFIX,
    SEGMENT_ALARMS,
    SEGMENT_SCORES,
    WINDOW_SCORES,
)
from r2monitor.views.verdicts import skill_scores

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_RANKED_SEGMENTS = 20

Sample = tuple[str, tuple[str, ...], float | None]  # family, label values, value

_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)
PlatformCollector(registry=_PROCESS)


def exposition(view: DaemonView, refused: Mapping[int, int]) -> bytes:
    text = _Text()
    _add_series(text, view.snapshot)
    _add_inputs(text, view.snapshot)
    text.add_samples(("r2_within", one[:3], one.r2_within) for one in view.snapshot.within)
    for model in view.snapshot.models:
        text.add_samples(_prediction_samples(model))
        text.add_samples(_model_samples(model, view.now))
    for name, counts in view.snapshot.join.items():
        text.add_samples(_join_samples(name or "", counts))
        _add_delays(text, name or "", counts)
    text.add_samples(_daemon_samples(view, refused))
    return b"".join([*text.parts(), generate_latest(_PROCESS)])


class _Text:
    def __init__(self) -> None:
        self._lines: defaultdict[str, list[Any]] = defaultdict(list)
        self._samples: defaultdict[tuple[str, str], list[tuple[tuple[str, ...], float]]] = defaultdict(list)

    def add_column(self, family: str, labels: pa.Array, values: Any, suffix: str = "") -> None:
        """`labels` are as `_labels` gives them. A NaN is left out."""
        numbers = pa.array(np.asarray(values, float) + 0.0, from_pandas=True).cast(
            pa.string()
        )  # -0 becomes 0
        start, end = ("{", "} ") if FAMILIES[family].labels else ("", " ")
        lines = pc.binary_join_element_wise(PREFIX + family + suffix + start, labels, end, numbers, "\n", "")
        if size := pc.sum(pc.binary_length(lines)).as_py():
            self._lines[family].append(lines.buffers()[2][:size])

    def add_samples(self, samples: Iterable[Sample], suffix: str = "") -> None:
        for family, labels, value in samples:
            if value is not None:
                self._samples[family, suffix].append((labels, value))

    def parts(self) -> Iterator[Any]:
        labels_of = cache(_labels_of_rows)  # many families have the same
        for (name, suffix), samples in self._samples.items():
            names = FAMILIES[name].labels + (("le",) if suffix == "_bucket" else ())
            rows, values = zip(*samples, strict=True)
            self.add_column(name, labels_of(names, rows), values, suffix)
        for name, family in FAMILIES.items():
            if name in self._lines:
                yield f"# HELP {PREFIX}{name} {family.help}\n# TYPE {PREFIX}{name} {family.type}\n".encode()
                yield from self._lines[name]


def _labels_of_rows(names: tuple[str, ...], rows: tuple[tuple[str, ...], ...]) -> pa.Array:
    return _labels(dict(zip(names, zip(*rows, strict=True), strict=True))) if names else pa.array([""])


def _labels(columns: Mapping[str, Sequence[str | None]]) -> pa.Array:
    pairs = []
    for name, values in columns.items():
        escaped = pa.array(values, pa.string())
        for special, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            escaped = pc.replace_substring(escaped, special, escape)
        pairs.append(pc.binary_join_element_wise(f'{name}="', escaped, '"', ""))
    return pc.binary_join_element_wise(*pairs, ",", null_handling="skip")


def _add_series(text: _Text, snapshot: Snapshot) -> None:
    if not snapshot.keys:
        return
    labels = _labels(
        dict(zip(("model", "dimension", "segment"), zip(*snapshot.keys, strict=True), strict=True))
    )
    is_model = np.zeros(len(labels), bool)
    is_model[snapshot.rows] = True
    for window in snapshot.windows:
        columns: dict[str, Any] = window.scores | {"window_pairs": window.pairs}
        named = pc.binary_join_element_wise(labels.take(window.rows), f'window="{window.name}"', ",")
        whole = is_model[window.rows]
        for prefix, rows, names in (("", whole, WINDOW_SCORES), ("segment_", ~whole, SEGMENT_SCORES)):
            own = named.filter(rows)
            for name in names:
                text.add_column(prefix + name, own, columns[name][rows])
        for cause in LOSS_CAUSES:
            own = pc.binary_join_element_wise(named.filter(whole), f'cause="{cause}"', ",")
            text.add_column("r2_loss", own, columns[f"r2_loss_{cause}"][whole])
    alarms = snapshot.alarms
    columns = {
        "bias_alarm": alarms.severity > 0,
        "bias_severity": alarms.severity,
        "bias_alarm_ready": alarms.ready,
        "bias_estimate": alarms.estimate,
        "bias_tolerance": alarms.tolerance,
        "bias_detectable": alarms.detectable,
    }
    for prefix, rows, names in (("", is_model, MODEL_ALARMS), ("segment_", ~is_model, SEGMENT_ALARMS)):
        for name in names:
            text.add_column(prefix + name, labels.filter(rows), columns[name][rows])
    ranking = snapshot.ranking
    worst = ranking.in_trouble & (ranking.rank <= _RANKED_SEGMENTS)
    text.add_column("segment_rank", labels.filter(worst), ranking.rank[worst])
    text.add_column("segment_error_growth", labels.filter(worst), ranking.growth[worst])


def _add_inputs(text: _Text, snapshot: Snapshot) -> None:
    for window in (one for one in snapshot.inputs if one.keys):
        labels = _labels(dict(zip(("model", "input"), zip(*window.keys, strict=True), strict=True)))
        labels = pc.binary_join_element_wise(labels, f'window="{window.window}"', ",")
        for name, values in window.scores.items():
            text.add_column(f"input_{name}", labels, values)


def _prediction_samples(model: ModelView) -> Iterator[Sample]:
    made, episodes = model.predictions, (one.episode for one in model.periods if one.end is None)
    firing = {one.input for one in episodes if isinstance(one, InputEpisode)}
    yield "predictions_total", (model.name,), made.total
    yield "last_prediction_timestamp_seconds", (model.name,), _seconds(made.last)
    for name, blocks in made.blocks_to_learn.items():
        yield "input_alarm", (model.name, name), name in firing
        yield "input_alarm_ready", (model.name, name), not blocks and name not in made.absent
    for skill in model.skills:
        for name, value in skill_scores(skill).items():
            yield name, (model.name, skill.baseline, skill.window), value


def _seconds(time: int | None) -> float | None:
    return None if time is None else time / SECOND


def _model_samples(model: ModelView, now: int) -> Iterator[Sample]:
    own, settings = (model.name,), model.settings
    firing = {
        type(one.episode): one.episode for one in model.periods if one.end is None and not one.key.dimension
    }
    bias, errors = firing.get(BiasEpisode), firing.get(ErrorEpisode)
    yield "bias_peak", own, bias.peak if isinstance(bias, BiasEpisode) else None
    yield "r2_alarm", own, errors is not None
    yield "r2_severity", own, errors.severity if errors else 0
    yield "r2_alarm_ready", own, model.alarms.errors_ready
    yield "error_ratio", own, model.alarms.error_ratio
    for one in present_findings(model, now):
        yield "finding", (model.name, one.kind.name, one.step), one.size
    yield "drift_events_total", own, model.drift_events
    if drift := model.last_drift:
        yield "last_drift_timestamp_seconds", own, _seconds(drift.time)
        yield "last_drift_ratio", own, drift.rmse_after / drift.rmse_before
    yield "r2_threshold", own, settings.min_r2
    yield "expected_label_interval_seconds", own, _seconds(model.silence)
    yield "model_info", (model.name, str(settings.page).lower()), 1
    yield "model_first_seen_timestamp_seconds", own, _seconds(model.first_seen)
    yield "pairs_total", own, model.pairs
    yield "late_pairs_total", own, model.late_pairs
    yield "last_pair_timestamp_seconds", own, _seconds(model.last_pair)
    yield "clock_timestamp_seconds", own, _seconds(model.clock)
    for dimension, pairs in model.overflow_pairs.items():
        yield "segment_overflow_pairs_total", (model.name, dimension), pairs


def _join_samples(model: str, counts: Counts) -> Iterator[Sample]:
    for side, name in enumerate(SIDES):
        if model or name == "label":
            yield "join_waiting", (model, name), counts.waiting[side]
            yield "join_expired_total", (model, name), counts.expired[side]
            yield "join_duplicates_total", (model, name), counts.duplicates[side]
    yield "join_evicted_total", (model,), counts.evicted
    yield "join_conflicts_total", (model,), counts.conflicts
    if counts.predictions:
        yield "join_predictions_total", (model,), counts.predictions
        yield "join_matched_total", (model,), counts.matched
        yield "label_coverage_ratio", (model,), counts.matched / counts.predictions


def _add_delays(text: _Text, model: str, counts: Counts) -> None:
    if any(counts.delay_counts):
        family, bounds = (
            "label_delay_seconds",
            [*(str(bound / SECOND) for bound in DELAY_BOUNDS.tolist()), "+Inf"],
        )
        buckets = zip(bounds, accumulate(counts.delay_counts), strict=True)
        text.add_samples([(family, (model, bound), count) for bound, count in buckets], "_bucket")
        text.add_samples([(family, (model,), counts.delay_seconds)], "_sum")
        text.add_samples([(family, (model,), sum(counts.delay_counts))], "_count")


def _daemon_samples(view: DaemonView, refused: Mapping[int, int]) -> Iterator[Sample]:
    for source, count in (dict.fromkeys(view.sources, 0) | view.records).items():
        yield "records_total", (source,), count
    # Counters start at 0, or increase() would miss their first step.
    zeros = {(source, reason): 0 for source in view.sources for reason in COMMON_REASONS}
    for labels, count in (zeros | view.rejected).items():
        yield "records_rejected_total", labels, count
    for labels, count in view.skipped.items():
        yield "messages_skipped_total", labels, count
    for source, status in view.sources.items():
        yield "source_up", (source,), status.up
        yield "source_lag_bytes", (source,), status.lag_bytes
        yield "source_lag_records", (source,), status.lag_records
        yield "source_gaps_total", (source,), status.gaps
    for code, count in ({429: 0, 503: 0} | dict(refused)).items():
        yield "http_refused_total", (str(code),), count
    health = view.health
    yield "models_evicted_total", (), view.snapshot.evicted_models
    yield "join_size_bytes", (), view.snapshot.join_bytes
    yield "join_forgotten_total", (), view.snapshot.join_forgotten
    yield "join_damaged_total", (), view.snapshot.join_damaged
    yield "last_checkpoint_timestamp_seconds", (), _seconds(health.checkpoint_time)
    yield "checkpoint_duration_seconds", (), health.checkpoint_seconds
    yield "checkpoint_failures_total", (), health.checkpoint_failures
    yield "state_writable", (), health.writable
    yield "state_size_bytes", (), health.state_bytes
    yield "config_last_reload_successful", (), health.reload_succeeded
    yield "build_info", (__version__,), 1
