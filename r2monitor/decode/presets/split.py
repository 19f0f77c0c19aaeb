"""Cuts a payload into JSON values, and parses each."""

from collections.abc import Mapping, Sequence
from typing import Self

from r2monitor.decode.formats.documents import as_lines, objects_in, without_prefix
from r2monitor.decode.payload import Body, Unreadable, screened
from r2monitor.decode.presets.lists import Column
from r2monitor.decode.presets.message import Failure, RejectedError, SkippedError, parse_into, parsed


class Split:
    """A row for each value, and for each message that has none."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []
        self.bodies: Column = []
        self.owners: list[int] = []  # the line or message that each is from
        self.failures: dict[int, Failure] = {}

    @classmethod
    def of_lines(cls, lines: list[bytes]) -> Self:
        split, rest, start = cls(), iter(lines), 0
        while start < len(lines):
            parse_into(split.bodies, rest)  # up to the first line that needs a closer look
            end = start + len(split.bodies) - len(split.texts)
            split.texts += lines[start:end]
            split.owners += range(start, end)
            if end < len(lines):
                split._add(end, lines[end])
            start = end + 1
        return split

    @classmethod
    def of_bodies(cls, bodies: Sequence[Body], events: list[bool], skipped: Mapping[int, Failure]) -> Self:
        """An event is one value, even an array. Any other body may hold several."""
        split = cls()
        for owner, body in enumerate(map(screened, bodies)):
            if owner in skipped or body is None:
                failure = skipped.get(owner, SkippedError("empty"))
                split._fail(owner, body if isinstance(body, bytes) else b"", failure)
            elif isinstance(body, Unreadable):
                split._fail(owner, body.data, RejectedError(body.reason, body.message))
            else:
                for text in [body] if events[owner] else as_lines(body).split(b"\n"):
                    split._add(owner, text)
        return split

    def _add(self, owner: int, text: bytes, retry: bool = True) -> None:
        if not text or text.isspace():
            return
        try:
            self.bodies.append(parsed(text))
        except RecursionError:
            self._fail(owner, text, RejectedError("too_deep", "nested too deeply"))
        except ValueError:
            pieces = [] if b"\n" in text else objects_in(without_prefix(text))
            if pieces in ([], [text]) or not retry:
                self._fail(owner, text, RejectedError("bad_json", "not valid JSON"))
            else:
                for piece in pieces:
                    self._add(owner, piece, retry=False)
        else:
            self.texts.append(text)
            self.owners.append(owner)

    def _fail(self, owner: int, text: bytes, failure: Failure) -> None:
        self.failures[len(self.bodies)] = failure
        self.bodies.append(None)
        self.texts.append(text)
        self.owners.append(owner)
