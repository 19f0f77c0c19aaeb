"""The configured sources that are read by pulling, with their saved positions."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from r2monitor.config.sources import SourceSettings
from r2monitor.sources.backlog import Lane
from r2monitor.sources.base import Chunk, Source, SourceStatus
from r2monitor.sources.bookmarks import inherited
from r2monitor.sources.registry import open_source

_HUNG_SECONDS = 20.0


class Saved(NamedTuple):
    name: str
    kind: str
    location: str
    position: Any


class Sources:
    def __init__(self, saved: list[Any]) -> None:
        self.open: dict[str, Source] = {}
        self._settings: dict[str, SourceSettings] = {}
        self._reading: tuple[str, float] | None = None  # the source whose read is under way, and since when
        # Of sources that are not open. One that is taken out and put back must not read all again.
        self._saved = [Saved(*one) for one in saved]

    def configure(self, sources: Mapping[str, SourceSettings]) -> None:
        """Opens what is new or changed. If one fails to open, nothing changes."""
        kept = {name for name, old in self._settings.items() if name in sources and _same(old, sources[name])}
        saved = [self._position(name) for name in self._settings if name not in kept] + self._saved
        wanted = {name: settings for name, settings in sources.items() if name not in kept}
        positions, saved = _assign(wanted, saved, [self._position(name) for name in kept])
        opened: dict[str, Source] = {}
        try:
            for name, settings in wanted.items():
                if source := open_source(settings, positions.get(name)):
                    opened[name] = source
        except BaseException:
            for source in opened.values():
                source.close()
            raise
        for name in self._settings.keys() - kept:
            self.open.pop(name).close()
        self.open |= opened
        self._settings = {name: sources[name] for name in kept | opened.keys()}
        self._saved = saved

    def read(self, waiting: set[Lane]) -> Iterator[tuple[str, Chunk]]:
        for name, source in self.open.items():
            self._reading = name, time.monotonic()
            chunks = source.read({lane for owner, lane in waiting if owner == name})
            self._reading = None
            yield from ((name, chunk) for chunk in chunks)

    def hung(self) -> str | None:
        """Says which source's read does not return, as on a dead mount. Any thread may ask."""
        reading = self._reading
        if reading and (seconds := time.monotonic() - reading[1]) > _HUNG_SECONDS:
            return f"A read of source {reading[0]} has not returned for {seconds:.0f} s. Is its mount dead?"
        return None

    def behind(self) -> set[Lane]:
        # A source that is down must hold up no other. Alone, it can keep its backlog in order.
        if len(self.open) == 1 and (cut := {(name, "") for name, one in self.open.items() if one.cut_off()}):
            return cut
        return {(name, lane) for name, source in self.open.items() for lane in source.behind()}

    def busy(self) -> bool:
        return any(source.busy() for source in self.open.values())

    def statuses(self) -> dict[str, SourceStatus]:
        return {name: source.status() for name, source in self.open.items()}

    def _position(self, name: str) -> Saved:
        settings = self._settings[name]
        return Saved(name, settings.kind, settings.location, self.open[name].position())

    def state(self) -> list[Saved]:
        return [*map(self._position, self._settings), *self._saved]


def _assign(
    wanted: Mapping[str, SourceSettings], saved: list[Saved], kept: list[Saved]
) -> tuple[dict[str, Any], list[Saved]]:
    """Each source's position, and those that none takes."""
    found: dict[str, Saved] = {}
    left = list(saved)
    # Unnamed sources are numbered by their order, so what a source reads identifies it best.
    for same_name, same_location in ((True, True), (False, True), (True, False)):
        for name, settings in wanted.items():
            wants = (settings.kind, same_name, same_location)
            matches = [s for s in left if (s.kind, s.name == name, s.location == settings.location) == wants]
            if matches and name not in found:
                found[name] = matches[0]
                left.remove(matches[0])
    positions = {name: one.position for name, one in found.items()}
    moved = {name: one for name, one in found.items() if one.location != wanted[name].location}
    closed = [one.position for one in (*left, *moved.values()) if one.kind == "file"]
    running = [one.position for one in (*kept, *found.values()) if one.kind == "file"]
    for name, settings in wanted.items():
        if settings.kind == "file":
            same_path = name in found and name not in moved
            positions[name] = inherited(positions.get(name), same_path, closed, [] if same_path else running)
    return positions, left


def _same(old: SourceSettings, new: SourceSettings) -> bool:
    """Whether an open source can go on. Some settings matter only to its decoder."""
    decoding = {key: getattr(old, key) for key in ("fields", "model", "format", "output")}
    return dict(old) == dict(new) | decoding
