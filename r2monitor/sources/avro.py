"""Turns Avro into JSON, so that fields and presets read it like any other message."""

import base64
import io
import json
import logging
import uuid
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from r2monitor.config.sources import SchemaRegistry
from r2monitor.decode.payload import Body, Ndjson, Unreadable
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


class Schemas:
    """A schema registry. Its calls block, so they belong in a broker's thread."""

    def __init__(self, settings: SchemaRegistry) -> None:
        client: dict[str, Any] = {"url": settings.url.get_secret_value(), "timeout": 5, "max.retries": 0}
        for key, secret in settings.client.items():
            value = secret.get_secret_value()
            client[key] = int(value) if key.startswith(_NUMERIC_SETTINGS) and value.isdigit() else value
        self._client = SchemaRegistryClient(client)
        self._known: dict[bytes, Any] = {}  # by frame; None for a JSON schema
        self._awaited: tuple[bytes, bool] | None = None

    def check(self) -> None:
        """Raises DownError while the schema that stopped `decode` cannot be had."""
        if self._awaited:
            self._fetch(*self._awaited)
            self._awaited = None

    def decode(self, bodies: list[Body], frames: list[bytes | None]) -> list[Body]:
        """`frames` are those that came in a header. A body without any stays as it is."""
        refused: dict[bytes, str | None] = {}  # not for longer, since the schema may yet be registered
        return [
            self._decoded(body, frame, refused) if isinstance(body, bytes) else body
            for body, frame in zip(bodies, frames, strict=True)
        ]

    def _decoded(self, body: bytes, header: bytes | None, refused: dict[bytes, str | None]) -> Body:
        start = 0 if header else _FRAME_BYTES.get(body[:1], 0)
        if not (frame := header or body[:start]):
            return body
        if frame not in self._known and frame not in refused:
            refused[frame] = self._fetch(frame, by_chance=start == _FRAME_BYTES[b"\1"])
        if why := refused.get(frame):
            return Unreadable("bad_schema", why, base64.b64encode(body))
        if (schema := self._known[frame]) is None:
            return body[start:]
        try:
            return _as_json(fastavro.schemaless_reader(io.BytesIO(body[start:]), schema))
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
            self._known[frame] = [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
        except Exception as error:
            return f"schema {name} is not valid Avro: {error}"
        return None

    def _with_references(self, schema: Schema) -> Iterator[str]:
        """Each schema after those that it names."""
        for reference in schema.references or ():
            found = self._client.get_version(reference.subject or "", reference.version or "latest", True)
            yield from self._with_references(found.schema)
        yield schema.schema_str or ""
