"""The settings of each kind of source."""

import os
import re
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from r2monitor.config.urls import is_url, split_url
from r2monitor.config.values import FieldPath, FieldPaths, OneOrMore, PathOrPaths, PositiveDuration, Section

_ESCAPE_PASSWORD = "Percent-encode any / ? # or @ in a password."

ModelName = Annotated[str, Field(min_length=1, max_length=256)]


class Fields(Section):
    """Where each value is in a record. `a.b` and `a[0]` reach inside."""

    prediction: PathOrPaths | None = "prediction"
    """A list names a column for each model, and each model is called after its column."""
    label: FieldPath | None = "label"
    model: FieldPath | None = "model"
    time: FieldPath | None = "time"
    id: FieldPaths = ("id",)
    """What joins a prediction to its label. A list makes a composite id."""
    weight: FieldPath | None = None
    """Never guessed, because "weight" is often a feature."""

    @property
    def predictions(self) -> tuple[str, ...]:
        return (self.prediction,) if isinstance(self.prediction, str) else self.prediction or ()

    @property
    def first_prediction(self) -> str | None:
        return next(iter(self.predictions), None)


class SourceSettings(Section):
    repeats_pairs: ClassVar[bool] = False  # whether a pair comes again whenever anything beside it changes

    type: str
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")] | None = None
    """Names the source in metrics and in the saved state. Its type by default."""
    fields: Fields = Fields()
    """Overrides the top-level `fields`, key by key."""
    model: ModelName | None = None
    """The model of records that name none."""
    format: Literal["sagemaker", "kserve", "seldon", "mlflow", "debezium", "avro"] | None = None
    """Reads what that system writes, and plain records beside it."""
    output: Annotated[str, Field(min_length=1)] | None = None
    """With a `format`: the name or position of the output to score, if the model has several."""

    @model_validator(mode="after")
    def _avro_has_registry(self) -> Self:
        if self.format == "avro" and not getattr(self, "schema_registry", None):
            raise ValueError("format: avro needs a kafka or redis source with a schema_registry.")
        return self

    @property
    def kind(self) -> str:
        """Only a source of the same kind can continue from its saved position."""
        return self.type

    @property
    def location(self) -> str:
        """What it reads. A saved position follows this, or else the source's name."""
        return ""


class HttpSettings(SourceSettings):
    """Takes POST /v1/records, or /v1/records/NAME when it has a name."""

    type: Literal["http"]
    allow_unauthenticated: bool = False
    """Take this source's records without the token. All other writes still need it."""


def _path(path: str) -> str:
    if is_url(path):
        split_url(path)
    return os.path.expanduser(path)


class FileSettings(SourceSettings):
    """Reads files from their start, then follows them."""

    type: Literal["file"]
    path: Annotated[str, Field(min_length=1), AfterValidator(_path)]
    """A path or a glob, on a disk or in a bucket such as s3://NAME/; `**` matches any folders."""
    every: Annotated[PositiveDuration, Field(default="10s")]
    """How often a bucket is listed. A disk is watched all the time."""

    @property
    def kind(self) -> str:
        return "bucket" if is_url(self.path) else self.type

    @property
    def location(self) -> str:
        return split_url(self.path).shown if is_url(self.path) else self.path


class StdinSettings(SourceSettings):
    """Reads standard input."""

    type: Literal["stdin"]


def _is_sound(url: str) -> bool:
    """An unescaped / or # in a password would put the rest of it where the host and path are read."""
    try:
        parts = urlsplit(url)
        return parts.port != 0 and "@" not in parts.path + parts.fragment + parts.query
    except ValueError:
        return False


def _url(*schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        parts = urlsplit(text) if _is_sound(text := url.get_secret_value()) else None
        if not parts or parts.scheme not in schemes or not (parts.hostname or parts.scheme == "unix"):
            raise ValueError(f"expected {schemes[0]}://HOST:PORT. {_ESCAPE_PASSWORD}")
        return url

    return AfterValidator(check)


def _database_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    is_file = re.match(r"[\w+]+:///", text)
    # SQLAlchemy ends a password at its first @, and would show the rest as the host.
    if not is_file and not (re.match(r"[\w+]+://", text) and _is_sound(text) and text.count("@") <= 1):
        raise ValueError(f"expected postgresql://USER:PASSWORD@HOST/NAME or the like. {_ESCAPE_PASSWORD}")
    return url


def _without_credentials(url: SecretStr) -> str:
    parts = urlsplit(url.get_secret_value())
    return f"{parts.netloc.rpartition('@')[2]}{parts.path}"


class SchemaRegistry(Section):
    url: Annotated[SecretStr, _url("http", "https")]
    client: dict[str, SecretStr] = Field(default_factory=dict)
    """Settings of confluent-kafka's SchemaRegistryClient, such as basic.auth.user.info."""


class BrokerSettings(SourceSettings):
    schema_registry: Annotated[
        SchemaRegistry | None,
        BeforeValidator(
            lambda value: {"url": value} if isinstance(value, str) else value, SchemaRegistry | str | None
        ),
    ] = None
    """Its URL, or `url` and `client`. For messages in Avro, or in JSON with a schema's id."""


class KafkaSettings(BrokerSettings):
    """Reads every partition of some topics, from the earliest record."""

    type: Literal["kafka"]
    brokers: Annotated[
        str,
        Field(pattern=r"^[^@]+$"),
        BeforeValidator(
            lambda value: ",".join(map(str, value)) if isinstance(value, list) else value, str | list[str]
        ),
    ] = "localhost:9092"
    """HOST:PORT, or several."""
    topics: Annotated[
        tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")], ...], Field(min_length=1), OneOrMore
    ]
    client: dict[str, SecretStr] = Field(default_factory=dict)
    """Settings of librdkafka, such as security.protocol and sasl.password."""

    @property
    def location(self) -> str:
        return f"{self.brokers} {' '.join(sorted(self.topics))}"


class RedisSettings(BrokerSettings):
    """Reads Redis Streams, from the earliest entry."""

    type: Literal["redis"]
    url: Annotated[SecretStr, _url("redis", "rediss", "unix")] = Field(
        default_factory=lambda: SecretStr("redis://localhost:6379")
    )
    """redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// for TLS. Client options go in the query."""
    streams: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(min_length=1), OneOrMore]
    json_field: str | None = None
    """The field that holds the record as JSON, in entries that have others beside it."""

    @property
    def location(self) -> str:
        return f"{_without_credentials(self.url)} {' '.join(sorted(self.streams))}"


class SqlSettings(SourceSettings):
    """Reads all rows of a query, then those that are added or changed."""

    repeats_pairs = True

    type: Literal["sql"]
    url: Annotated[SecretStr, AfterValidator(_database_url)]
    """SQLAlchemy's, such as postgresql+psycopg://USER:PASSWORD@HOST/NAME or sqlite:///sales.db."""
    query: Annotated[str, Field(pattern=r"[^\s;]")]
    """One SELECT, without a limit. Its columns are the records' fields."""
    cursor: Annotated[str, Field(min_length=1)]
    """A column of the result that grows as rows are added or changed, such as updated_at."""
    every: Annotated[PositiveDuration, Field(default="10s")]
    """How often to ask."""
    lookback: Annotated[PositiveDuration, Field(default="1h")]
    """How long after a later cursor was read a row may still commit. Make it longer than any transaction."""

    @property
    def database(self) -> str:
        return _without_credentials(self.url)

    @property
    def location(self) -> str:
        return f"{self.database} {self.query}"


AnySource = Annotated[
    HttpSettings | FileSettings | StdinSettings | KafkaSettings | RedisSettings | SqlSettings,
    Field(discriminator="type"),
]
