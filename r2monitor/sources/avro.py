"""Turns Avro into JSON, so that fields and presets read it like any other message."""

import base64
import io
import json
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from typing import IO, Any, NamedTuple

import fastavro
import msgspec
import pyarrow as pa
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from r2monitor.config.sources import SchemaRegistry
from r2monitor.decode.columns import Wanted
from r2monitor.decode.formats.avro import read_fields
from r2monitor.decode.payload import Body, Messages, Ndjson, Unreadable
from r2monitor.sources.fetching import DownError

_FRAME_BYTES = {b"\0": 5, b"\1": 17}  # by the first byte: an id or a GUID follows
_NO_SUCH_SCHEMA = 40403
_NUMERIC_SETTINGS = ("timeout", "max.retries", "retries.", "cache.")
_FILE_RECORDS = 20_000

# They log each request with its URL, which may hold a password.
for _name in ("httpx", "httpx2"):
    logging.getLogger(_name).setLevel(logging.WARNING)


def _as_json(record: Any) -> bytes:
    text = msgspec.json.encode(record)
    # msgspec is ten times as fast, but writes NaN, which is a bad number, as null, which is a missing one.
    return json.dumps(msgspec.to_builtins(record)).encode() if b"null" in text else text


def file_payloads(file: IO[bytes]) -> Iterator[Ndjson]:
    """An object container file, which carries its own schema."""
    file.seek(0)
    try:
        records = fastavro.reader(file)
        while lines := [_as_json(record) + b"\n" for record in islice(records, _FILE_RECORDS)]:
            yield Ndjson(b"".join(lines))
    except Exception as error:  # fastavro has no error type for damaged data
        raise OSError(f"not valid Avro: {error}") from None


def _frame_of(body: bytes) -> bytes:
    return body[: _FRAME_BYTES.get(body[:1], 0)]


class _Avro(NamedTuple):
    schema: Any
    named: dict[str, Any]  # the types that it names


class _Lazy(Sequence[Body]):
    """Bodies that are decoded only if they are looked at."""

    def __init__(self, decode: Callable[[Body], Body], bodies: Sequence[Body]) -> None:
        self._decode, self._bodies = decode, bodies

    def __len__(self) -> int:
        return len(self._bodies)

    def __getitem__(self, rows: Any) -> Any:
        own = self._bodies[rows]
        return list(map(self._decode, own)) if isinstance(rows, slice) else self._decode(own)


class Schemas:
    """A schema registry. `check` and `framed` block, so they belong in a broker's thread."""

    def __init__(self, settings: SchemaRegistry) -> None:
        client: dict[str, Any] = {"url": settings.url.get_secret_value(), "timeout": 5, "max.retries": 0}
        for key, secret in settings.client.items():
            value = secret.get_secret_value()
            client[key] = int(value) if key.startswith(_NUMERIC_SETTINGS) and value.isdigit() else value
        self._client = SchemaRegistryClient(client)
        self._known: dict[bytes, _Avro | None] = {}  # by frame; None for a JSON schema
        self._awaited: tuple[bytes, bool] | None = None

    def check(self) -> None:
        """Raises DownError while the schema that stopped `framed` cannot be had."""
        if self._awaited:
            self._fetch(*self._awaited)
            self._awaited = None

    def framed(self, bodies: list[Body], frames: Sequence[bytes | None] = ()) -> list[Body]:
        """Learns the schemas, and leads each body with the frame that came in its header, if one did."""
        if not any(frames) and self._share_a_known_frame(bodies):
            return bodies
        refused: dict[bytes, str | None] = {}  # not for longer, since the schema may yet be registered
        return [
            self._framed(body, frame, refused) if isinstance(body, bytes) else body
            for body, frame in zip_longest(bodies, frames)
        ]

    def _framed(self, body: bytes, header: bytes | None, refused: dict[bytes, str | None]) -> Body:
        if not (frame := header or _frame_of(body)):
            return body
        if frame not in self._known and frame not in refused:
            refused[frame] = self._fetch(frame, by_chance=not header and frame[0] == 1)
        if why := refused.get(frame):
            return Unreadable("bad_schema", why, base64.b64encode(body))
        return frame + body if header else body

    def _share_a_known_frame(self, bodies: Sequence[Any]) -> bool:
        with suppress(TypeError):  # some body is not bytes
            if frame := self._first_frame(bodies):
                return bool(min(bodies).startswith(frame) and max(bodies).startswith(frame))
        return False

    def _first_frame(self, bodies: Sequence[Body]) -> bytes | None:
        frame = _frame_of(bodies[0]) if bodies and isinstance(bodies[0], bytes) else b""
        return frame if frame in self._known else None

    def opened(self, messages: Messages) -> Messages:
        """For bodies that are `framed`. It asks the registry nothing."""
        bodies = messages.bodies
        return messages._replace(bodies=_Lazy(self._decoded, bodies), fields=partial(self._fields, bodies))

    def _fields(self, bodies: Sequence[Body], wanted: Wanted) -> dict[str, pa.Array] | None:
        if (frame := self._first_frame(bodies)) and (known := self._known[frame]):
            return read_fields(bodies, frame, *known, wanted)
        return None

    def _decoded(self, body: Body) -> Body:
        if not isinstance(body, bytes) or not (frame := _frame_of(body)):
            return body
        if (known := self._known[frame]) is None:
            return body[len(frame) :]
        try:
            return _as_json(fastavro.schemaless_reader(io.BytesIO(body[len(frame) :]), known.schema))
        except Exception:  # fastavro has no error type for damaged data
            return Unreadable("bad_avro", "it does not fit its schema", base64.b64encode(body))

    def _fetch(self, frame: bytes, by_chance: bool = False) -> str | None:
        """Learns the schema, or says why no message with it can be read.

        Any body may begin like a GUID `by_chance`, and a registry that knows no GUIDs gives a plain 404.
        """
        if len(frame) != _FRAME_BYTES.get(frame[:1]):
            return "the schema's id is cut short"
        name = int.from_bytes(frame[1:]) if frame[0] == 0 else str(uuid.UUID(bytes=frame[1:]))
        if isinstance(name, int) and name >= 2**31:
            return f"{name} is too large for a schema's id"
        try:
            client = self._client
            schema = client.get_schema(name) if isinstance(name, int) else client.get_schema_by_guid(name)
            texts = list(dict.fromkeys(self._with_references(schema)))
        except Exception as error:
            if isinstance(error, SchemaRegistryError) and (
                error.error_code == _NO_SUCH_SCHEMA or (by_chance and error.http_status_code == 404)
            ):
                return f"the registry has no schema {name}"
            self._awaited = frame, by_chance
            raise DownError(f"the schema registry did not give schema {name}: {error}") from None
        if schema.schema_type == "JSON":
            self._known[frame] = None
            return None
        if schema.schema_type not in (None, "AVRO"):
            return f"schema {name} is {schema.schema_type}; only Avro and JSON are read"
        try:
            named: dict[str, Any] = {}
            parsed = [fastavro.parse_schema(json.loads(text), named) for text in texts]
            self._known[frame] = _Avro(parsed[-1], named)
        except Exception as error:
            return f"schema {name} is not valid Avro: {error}"
        return None

    def _with_references(self, schema: Schema) -> Iterator[str]:
        """Each schema after those that it names."""
        for reference in schema.references or ():
            found = self._client.get_version(reference.subject or "", reference.version or "latest", True)
            yield from self._with_references(found.schema)
        yield schema.schema_str or ""
