"""What Kafka and Redis share: a queue of messages for each lane, between a thread and the writer."""

from abc import abstractmethod
from collections import deque
from collections.abc import Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from r2monitor.config.sources import BrokerSettings, SchemaRegistry
from r2monitor.core.arrays import Ints
from r2monitor.decode.payload import Body, Envelope, Messages
from r2monitor.sources.base import READ_BYTES, Chunk, SourceStatus
from r2monitor.sources.extras import extra
from r2monitor.sources.fetching import FetchingSource

if TYPE_CHECKING:
    from r2monitor.sources.avro import Schemas

_MESSAGE_BYTES = 150  # the memory that Python's objects add to each message


class Fetched(NamedTuple):
    messages: list[Any]  # as the client library gave them
    bodies: list[Body]
    size: int
    position: Any  # the lane's, after these
    gap: bool  # whether records before these were lost


@dataclass
class Prefetch:
    """What has been fetched from one lane: a partition or a stream.

    The fetching thread appends to the queue and sets the rest. The daemon's writer thread only pops, and
    counts what it has `taken`.
    """

    queue: deque[Fetched] = field(default_factory=deque)
    more: bool = True  # whether the broker has more to give at once; clear it only after appending
    unfetched: int | None = 0  # how many messages are still only in the broker; None if that is not known
    problem: str | None = None  # why it cannot be read, for the log
    put: int = 0  # bytes so far
    taken: int = 0

    @property
    def size(self) -> int:
        return self.put - self.taken


class BrokerSource(FetchingSource):
    def __init__(self, settings: BrokerSettings, position: Any) -> None:
        super().__init__(settings, f"{settings.type} {settings.location}")
        position = position or {"lanes": {}, "gaps": 0}
        self._positions: dict[str, Any] = dict(position["lanes"])  # of what `read` has returned
        self._gaps: int = position["gaps"]
        self._lanes: dict[str, Prefetch] = {}  # replaced, never changed, since two threads go through it
        self._schemas = self._open_registry(settings.schema_registry) if settings.schema_registry else None

    def _open_registry(self, settings: SchemaRegistry) -> "Schemas":
        with extra("avro", "schema_registry"):
            from r2monitor.sources.avro import Schemas
        try:
            return Schemas(settings)
        except (ValueError, TypeError, OSError) as error:
            raise self._refusal("schema_registry", error) from None

    def _step(self) -> set[str]:
        if self._schemas:
            self._schemas.check()
        self._fetch()
        return {lane.problem for lane in self._lanes.values() if lane.problem}

    @abstractmethod
    def _fetch(self) -> None:
        """The client library's part of a step."""

    @abstractmethod
    def _envelope(self, lane: str, message: Any) -> Envelope: ...

    @abstractmethod
    def _times(self, messages: list[Any]) -> Ints: ...

    def _put(
        self, lane: Prefetch, messages: list[Any], bodies: list[Body], position: Any, gap: bool = False
    ) -> int:
        """Queues a batch, and returns its size."""
        size = sum(map(len, filter(None, bodies))) + _MESSAGE_BYTES * len(bodies)
        lane.put += size
        lane.queue.append(Fetched(messages, bodies, size, position, gap))
        return size

    def read(self, waiting: Set[str]) -> list[Chunk]:
        if self.cut_off():
            return []  # what is queued may be newer than what is not
        ready = {name: lane for name, lane in self._lanes.items() if lane.queue and name not in waiting}
        chunks = [self._take(name, lane, 2 * READ_BYTES // len(ready)) for name, lane in ready.items()]
        if ready:
            self._taken.set()
        return [chunk for chunk in chunks if chunk]

    def _take(self, name: str, lane: Prefetch, room: int) -> Chunk | None:
        messages: list[Any] = []
        bodies: list[Body] = []
        while lane.queue and room > 0:
            batch = lane.queue.popleft()
            messages += batch.messages
            bodies += batch.bodies
            room, lane.taken = room - batch.size, lane.taken + batch.size
            self._positions[name] = batch.position
            self._gaps += batch.gap
        payload = Messages(
            bodies, lambda row: self._envelope(name, messages[row]), lambda: self._times(messages)
        )
        return Chunk(name, self._schemas.opened(payload) if self._schemas else payload) if bodies else None

    def behind(self) -> set[str]:
        if self._starting:
            return {"", *self._lanes}  # "" stands for the lanes that are not known yet
        if self._down:
            return set()
        return {name for name, lane in self._lanes.items() if lane.more or lane.queue}

    def cut_off(self) -> bool:
        return self._down and (not self._lanes or any(lane.more for lane in self._lanes.values()))

    def status(self) -> SourceStatus:
        lanes = self._lanes.values()
        up = self._reached and not any(lane.problem for lane in lanes)
        unfetched = [lane.unfetched for lane in lanes]
        queued = sum(len(batch.bodies) for lane in lanes for batch in lane.queue.copy())
        known = self._reached and None not in unfetched
        return SourceStatus(
            up, self._gaps, lag_records=sum(filter(None, unfetched)) + queued if known else None
        )

    def position(self) -> Any:
        return {"lanes": dict(self._positions), "gaps": self._gaps}
