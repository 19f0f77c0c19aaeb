"""Everything that the daemon shows at one moment."""

from dataclasses import dataclass, field

from r2monitor.config.schema import Config
from r2monitor.engine.snapshot import Snapshot
from r2monitor.sources.base import SourceStatus
from r2monitor.store.rejects import Reject


@dataclass
class Health:
    checkpoint_time: int | None = None
    checkpoint_seconds: float = 0.0
    checkpoint_failures: int = 0
    writable: bool = True  # false from a failed write until a checkpoint succeeds
    reload_succeeded: bool = True
    state_bytes: int = 0


@dataclass(frozen=True)
class DaemonView:
    now: int
    config: Config
    snapshot: Snapshot
    sources: dict[str, SourceStatus]
    records: dict[str, int]
    rejected: dict[tuple[str, str], int]  # by source and reason
    recent_rejects: list[Reject]
    health: Health
    flushed: bool  # whether the windows hold every pair that has been counted
    skipped: dict[tuple[str, str], int] = field(default_factory=dict)  # by source and reason
