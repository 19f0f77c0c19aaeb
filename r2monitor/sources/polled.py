"""What databases and buckets share: they cannot tell of news, so they are asked at intervals."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Set
from typing import Generic, NamedTuple, TypeVar

from r2monitor.config.sources import FileSettings, SqlSettings
from r2monitor.core.timebase import SECOND
from r2monitor.decode.payload import Payload
from r2monitor.sources.base import READ_BYTES, Chunk, SourceStatus
from r2monitor.sources.fetching import AHEAD_BYTES, FetchingSource

_LANE = "0"
_LEAST_BYTES = READ_BYTES // 64  # that a piece counts for, since a small one costs more than its size
_LONGEST_RETRY_SECONDS = 10
_STALLED_SECONDS = 30  # after which a request that has not returned counts as an outage

Step = TypeVar("Step")


class Piece(NamedTuple, Generic[Step]):
    payload: Payload | None
    size: int
    step: Step  # how the position changes once the payload has been read


class PolledSource(FetchingSource, Generic[Step]):
    """The thread runs ahead of the writer, so each keeps a position. Only the writer's is saved."""

    def __init__(self, settings: FileSettings | SqlSettings, title: str) -> None:
        super().__init__(settings, title)
        self._every = settings.every / SECOND
        self._queue: deque[Piece[Step]] = deque()
        self._problems: set[str] = set()  # with some part, while the rest can be read
        self._polling: Generator[Piece[Step]] | None = None
        self._due = 0.0
        self._asked: float | None = None  # when the request under way began
        self._more = True  # whether the poll under way is the first, or has found something

    @abstractmethod
    def _poll(self) -> Generator[Piece[Step]]:
        """What is new, in the thread. If it raises, the next poll goes on from the last piece."""

    @abstractmethod
    def _advance(self, step: Step) -> None:
        """Moves the writer's position."""

    def _step(self) -> set[str]:
        if sum(map(_weight, self._queue.copy())) >= AHEAD_BYTES:
            self._wait_for_writer(1)
        elif self._polling or not self._closing.wait(self._due - time.monotonic()):
            self._fetch_piece()
        return self._problems

    def _fetch_piece(self) -> None:
        self._polling, self._asked = self._polling or self._poll(), time.monotonic()
        try:
            piece = next(self._polling, None)
        except Exception:
            self._end_poll(min(self._every, _LONGEST_RETRY_SECONDS))
            raise
        finally:
            self._asked = None
        self._reached = True
        if piece:
            self._more |= piece.payload is not None
            self._queue.append(piece)
        else:
            self._end_poll(self._every)

    def _end_poll(self, pause: float) -> None:
        self._polling, self._more, self._due = None, False, time.monotonic() + pause

    def _disconnect(self) -> None:
        if self._polling:
            self._polling.close()

    def read(self, waiting: Set[str]) -> list[Chunk]:
        chunks, room = [], 0 if waiting else READ_BYTES
        while self._queue and room > 0:
            piece = self._queue.popleft()
            room -= _weight(piece)
            self._advance(piece.step)
            chunks += [Chunk(_LANE, piece.payload)] if piece.payload else []
            self._taken.set()
        return chunks

    @property
    def _stalled(self) -> bool:
        asked = self._asked
        return asked is not None and time.monotonic() - asked > _STALLED_SECONDS

    def behind(self) -> set[str]:
        return {_LANE} if (self._more and not self._stalled) or self._queue else set()

    def status(self) -> SourceStatus:
        if stalled := self._stalled:  # the thread is in no position to say so
            self._report({f"no answer for {_STALLED_SECONDS} seconds"})
        return SourceStatus(self._reached and not self._problems and not stalled)


def _weight(piece: Piece[Step]) -> int:
    return max(piece.size, _LEAST_BYTES)
