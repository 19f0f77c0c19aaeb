"""Reads Redis Streams with XREAD. It joins no consumer group: the checkpoint has the ids."""

import logging
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from redis import ConnectionPool, RedisError
from redis.connection import parse_url

from r2monitor.config.sources import RedisSettings
from r2monitor.core.arrays import Ints
from r2monitor.core.timebase import FOREVER
from r2monitor.decode.payload import Body, Envelope
from r2monitor.decode.presets.message import envelope
from r2monitor.sources.base import READ_BYTES
from r2monitor.sources.broker import BrokerSource, Prefetch
from r2monitor.sources.fetching import AHEAD_BYTES

_DEFAULTS = {"socket_timeout": 10, "socket_connect_timeout": 3, "socket_read_size": 2**20}
_FIXED = {"protocol": 2, "decode_responses": False}  # the code below takes replies as raw lists of bytes
_START = "0-0"
_MAX_COUNT, _POLL_SECONDS = 5000, 0.2

log = logging.getLogger(__name__)

Entry = list[Any]  # its id, and a list of names and values in turn


@dataclass
class Stream(Prefetch):
    last: str = _START  # the id fetched last
    # How many entries had ever been added, up to that one. Ids have holes by design, so only this count,
    # held against Redis's own, can show a loss. None before the first look.
    passed: int | None = None
    count: int = 100  # to ask for, until the size of its entries is known


class RedisSource(BrokerSource):
    def __init__(self, settings: RedisSettings, position: Any) -> None:
        super().__init__(settings, position)
        self._json_field = settings.json_field and settings.json_field.encode()
        self._streams: dict[str, Stream] = {}
        for name in settings.streams:
            last, passed = self._positions.get(name, (_START, None))
            self._streams[name] = Stream(last=last, passed=passed)
        self._lanes = dict(self._streams)
        try:
            options = _DEFAULTS | parse_url(settings.url.get_secret_value()) | _FIXED  # type: ignore[no-untyped-call]
            self._connection: Any = ConnectionPool(**options).make_connection()
        except (ValueError, TypeError, RedisError) as error:
            raise self._refusal("url", error) from None

    def _fetch(self) -> None:
        share = AHEAD_BYTES // len(self._streams)
        hungry = {name: stream for name, stream in self._streams.items() if stream.size < share}
        # One transaction, so that nothing can be trimmed between the look and the read.
        commands: list[tuple[Any, ...]] = [("MULTI",)]
        for name, stream in hungry.items():
            commands += [
                ("XINFO", "STREAM", name),
                ("XREAD", "COUNT", stream.count, "STREAMS", name, stream.last),
            ]
        replies = self._ask([*commands, ("EXEC",)])
        for stream, found in zip(hungry.values(), replies[1::2], strict=True):
            stream.more |= bool(found)  # all are marked as behind before the writer can see any
        for (name, stream), info, found in zip(hungry.items(), replies[::2], replies[1::2], strict=True):
            if not isinstance(info, Exception):
                self._take_in(name, stream, dict(zip(info[::2], info[1::2], strict=True)), found)
            else:
                stream.problem = None if "no such key" in str(info) else f"{name}: {info}"
                if not stream.problem:
                    self._note_absence(name, stream)
                stream.more, stream.unfetched = False, 0
        self._reached = True
        if not any(stream.more for stream in hungry.values()):
            if any(stream.more for stream in self._streams.values()):
                self._wait_for_writer(_POLL_SECONDS)
            else:
                self._closing.wait(_POLL_SECONDS)

    def _note_absence(self, name: str, stream: Stream) -> None:
        """A stream that comes later counts its entries from 0, and any that it trims unread are a loss."""
        if deleted := bool(stream.passed):
            log.warning("%s: %s is gone, with any entries after %s", self._title, name, stream.last)
        if stream.passed != 0:
            stream.passed = 0
            self._put(stream, [], [], (stream.last, 0), gap=deleted)

    def _ask(self, commands: list[tuple[Any, ...]]) -> Any:
        """The last reply, raw: the client's own parsing would make a dict of every entry."""
        try:
            self._connection.send_packed_command(self._connection.pack_commands(commands))
            return [self._connection.read_response() for _ in commands][-1]
        except Exception:
            self._connection.disconnect()  # it may have replies left
            raise

    def _take_in(self, name: str, stream: Stream, info: dict[bytes, Any], found: Any) -> None:
        entries: list[Entry] = found[0][1] if found else []
        bodies = self._bodies(entries)
        if self._schemas:
            bodies = self._schemas.framed(bodies)
        more, added, passed, gap = len(entries) == stream.count, info.get(b"entries-added"), None, False
        if added is not None:  # from Redis 7 on
            passed, gap = _passed(stream, added, info)
            passed += len(entries)
            if not more:
                gap |= stream.passed is not None and passed < added  # some were deleted with XDEL
                passed = added
        if gap:
            log.warning("%s: %s lost entries after %s before they were read", self._title, name, stream.last)
        if entries or passed != stream.passed:
            stream.last, stream.passed = entries[-1][0].decode() if entries else stream.last, passed
            size = self._put(stream, entries, bodies, (stream.last, passed), gap)
            if entries:
                stream.count = max(1, min(_MAX_COUNT, READ_BYTES * len(entries) // size))
        stream.unfetched = None if added is None else max(0, added - (passed or 0))
        stream.more, stream.problem = more, None

    def _bodies(self, entries: list[Entry]) -> list[Body]:
        fields = list(map(itemgetter(1), entries))
        widths = set(map(len, fields))
        if widths == {2}:
            return list(map(itemgetter(1), fields))
        if len(widths) == 1 and not self._json_field and (objects := _plain_objects(fields)):
            return objects
        return [self._body(one) for one in fields]

    def _body(self, fields: list[bytes]) -> Body:
        if len(fields) == 2:
            return fields[1]
        if self._json_field in (names := fields[::2]):
            return fields[2 * names.index(self._json_field) + 1]
        texts = [text.decode(errors="replace") for text in fields]
        return msgspec.json.encode(dict(zip(texts[::2], texts[1::2], strict=True)))

    def _disconnect(self) -> None:
        self._connection.disconnect()

    def _envelope(self, lane: str, message: Entry) -> Envelope:
        key, fields = message
        names = [name.decode(errors="replace") for name in fields[::2]]
        return envelope(lane, key, dict(zip(names, fields[1::2], strict=True)))

    def _times(self, messages: list[Entry]) -> Ints:
        return np.array([min(int(key.partition(b"-")[0]) * 1000, FOREVER) for key, _ in messages], np.int64)


def _passed(stream: Stream, added: int, info: dict[bytes, Any]) -> tuple[int, bool]:
    """How many entries come before the next one to read, and whether some of those were never read."""
    removed, first = added - info[b"length"], info[b"first-entry"]
    trimmed = not first or _number(first[0].decode()) > _number(stream.last)  # the last one read is gone
    if stream.passed is None:
        return (removed if trimmed else 0), False
    if added < stream.passed:  # the stream was made anew, or restored from an older copy
        return (removed if trimmed else added), True
    if not trimmed:
        return stream.passed, False
    # All that were read are gone. If more are gone, those were never read. If fewer, this is a new stream.
    return removed, removed != stream.passed


def _number(entry_id: str) -> list[int]:
    return [int(part) for part in entry_id.split("-")]


def _plain_objects(entries: list[list[bytes]]) -> list[Body] | None:
    """Entries of one width as JSON objects, without a Python loop. None if any text needs escaping."""
    text = b" ".join(map(b" ".join, entries))
    if msgspec.json.encode(text.decode(errors="replace"))[1:-1] != text:
        return None
    template = b"{" + b",".join([b'"%b":"%b"'] * (len(entries[0]) // 2)) + b"}"
    return list(map(template.__mod__, map(tuple, entries)))
