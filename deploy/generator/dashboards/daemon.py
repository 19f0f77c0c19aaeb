"""The daemon's health: its input, its state and its process."""

from grafana_foundation_sdk.builders import stat, timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.generator.dashboards.board import Scope, board
from deploy.generator.dashboards.panels import chart, number
from deploy.generator.shared import DAEMON_UID, SOURCE_LAG

_ALL = Scope()


def _check(title: str, description: str, metric: str, good: str, bad: str) -> stat.Panel:
    return number(title, description, _ALL(f"min({metric})"), states={1: (good, "green"), 0: (bad, "red")})


def _per_replica(title: str, description: str, lines: dict[str, str], unit: str) -> timeseries.Panel:
    named = {f"{legend} {{{{instance}}}}".strip(): _ALL(query) for legend, query in lines.items()}
    return chart(title, description, named, unit).min(0)


def _rate(metric: str) -> str:
    return f"rate({metric}[$__rate_interval])"


def _now() -> list[stat.Panel]:
    checkpoint_age = _ALL("time() - min(r2monitor_last_checkpoint_timestamp_seconds)")
    uptime = _ALL(f"time() - max({_ours('process_start_time_seconds')})")
    return [
        number("Replicas up", "Daemons that answer.", _ALL("count(r2monitor_build_info) or vector(0)")),
        _check("Sources", "Whether all can be read.", "r2monitor_source_up", "All up", "Some down"),
        _check(
            "State",
            "Input pauses while it cannot be written.",
            "r2monitor_state_writable",
            "Writable",
            "Stuck",
        ),
        _check(
            "Config", "The latest reload.", "r2monitor_config_last_reload_successful", "Loaded", "Refused"
        ),
        number("Since checkpoint", "An idle daemon writes none, so age is no fault.", checkpoint_age, "s"),
        number("Uptime", "Of the replica that started last.", uptime, "s"),
    ]


def _input() -> list[timeseries.Panel]:
    source = "{{source}}"
    return [
        _per_replica("Records", "Read, good or bad.", {source: _rate("r2monitor_records_total")}, "cps"),
        _per_replica(
            "Rejected records",
            "The status page shows recent examples.",
            {"{{source}}: {{reason}}": _rate("r2monitor_records_rejected_total") + " > 0"},
            "cps",
        ).no_value("None rejected"),
        _per_replica("Sources up", "1 while a source can be read.", {source: "r2monitor_source_up"}, "none"),
        _per_replica(
            "Source lag",
            "Not read yet: bytes of files, records of brokers.",
            {"{{source}} ({{unit}})": SOURCE_LAG},
            "short",
        ),
        _per_replica(
            "Refused writes",
            "Requests turned away whole, by HTTP status.",
            {"{{code}}": _rate("r2monitor_http_refused_total")},
            "reqps",
        ),
        _per_replica(
            "Faults",
            "Failed writes of the state, and times that a source lost records before they were read.",
            {
                "Failed writes": "increase(r2monitor_checkpoint_failures_total[$__rate_interval])",
                "Gaps in {{source}}": "increase(r2monitor_source_gaps_total[$__rate_interval])",
            },
            "short",
        ),
    ]


def _resources() -> list[timeseries.Panel]:
    cpu = _rate("process_cpu_seconds_total")
    return [
        _per_replica(
            "Checkpoint time", "How long the latest took.", {"": "r2monitor_checkpoint_duration_seconds"}, "s"
        ),
        _per_replica(
            "Disk",
            "The state folder, and the part of it that join_max_size limits.",
            {"State": "r2monitor_state_size_bytes", "Join": "r2monitor_join_size_bytes"},
            "bytes",
        ),
        _per_replica("CPU", "100% is one core.", {"": _ours(cpu)}, "percentunit"),
        _per_replica("Memory", "Resident memory.", {"": _ours("process_resident_memory_bytes")}, "bytes"),
    ]


def _ours(query: str) -> str:
    """Other exporters have process metrics too, and "All" matches their jobs."""
    return f"{query} and on (job, instance) r2monitor_build_info"


def dashboard() -> Dashboard:
    health = board(DAEMON_UID, "Daemon", "The daemon's health: its input, its state and its process.")
    for panel in (*_now(), *_input(), *(one.span(6) for one in _resources())):
        health.with_panel(panel)
    return health
