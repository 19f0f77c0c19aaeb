"""Every setting, with its default."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, SecretStr
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import WithDefaultSchema

from r2monitor.config.sources import AnySource, Fields, HttpSettings, ModelName, SourceSettings
from r2monitor.config.values import (
    Duration,
    FieldPaths,
    Listen,
    OneOrMore,
    PositiveDuration,
    Section,
    Size,
    Timezone,
    Tolerance,
    Transform,
    Windows,
)

DEFAULT_MODEL = "default"
PREDICTION = "prediction"  # the input under which a model's own output is watched
_MOST_INPUTS = 200
_DEFAULT_MAX_MODELS = 1000
_DEFAULT_MAX_SERIES = 20_000  # keeps the daemon under 2 GB with the default windows
S = TypeVar("S", bound=Section)


def _written(default: object) -> Any:
    """A default as a user would write it, which is parsed like theirs."""
    return default


def overridden(base: S, overrides: S) -> S:
    """`base`, with the keys that `overrides` sets, at any depth."""
    changes = {}
    for key in overrides.model_fields_set:
        old, new = getattr(base, key), getattr(overrides, key)
        changes[key] = overridden(old, new) if isinstance(old, Section) and isinstance(new, Section) else new
    return base.model_copy(update=changes)


class Transforms(Section):
    """Applied before scoring: log, log1p, exp, expm1 or a factor."""

    label: Transform | None = None
    prediction: Transform | None = None


class BiasSettings(Section):
    tolerance: Tolerance | None = None
    """The bias to allow: in the label's units, or 5% of the mean absolute label. Null is 0.2 residual
    standard deviations."""
    block_pairs: Annotated[int, Field(ge=2, le=10**9)] = 100
    """The fewest pairs in a block, the alarm's unit of evidence."""
    block_interval: PositiveDuration = _written("1m")
    """Blocks close on multiples of this."""
    sustain: PositiveDuration = _written("24h")
    """How long a modest bias must last to page."""


class JoinSettings(Section):
    wait: PositiveDuration = _written("180d")
    """How long a prediction or a label waits for the other, and a matched id is remembered."""
    distinct_by: FieldPaths = ()
    """Fields that tell apart several predictions for one id."""
    settle: Duration = _written("0s")
    """Hold a joined pair this long, so that a corrected label replaces the first."""
    dedupe_pairs: bool = False
    """Count a complete pair once per id."""


def _watchable(inputs: tuple[str, ...]) -> tuple[str, ...]:
    if len(inputs) > _MOST_INPUTS:
        raise ValueError(f"a model may have {_MOST_INPUTS} inputs; list those that matter most.")
    return tuple(path for path in inputs if path != PREDICTION)


class ModelSettings(Section):
    windows: Windows = _written(["5m", "1h", "24h", "7d", "30d"])
    """Durations, or bare integers for the last N pairs."""
    segments: FieldPaths = ()
    """Fields to slice by, each on its own."""
    inputs: Annotated[FieldPaths, AfterValidator(_watchable)] = ()
    """Fields to watch for breaks, and to explain errors by. The prediction is always watched."""
    baseline: ModelName | None = None
    """Another model on the same labels, to measure this one's skill against."""
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The predictions are this quantile of the label, not its mean."""
    max_segments: Annotated[int, Field(ge=1, le=10**7)] = 1000
    """Per model and field. Further values share `__other__`."""
    forget_after: PositiveDuration = _written("70d")
    """Drop a series after this long without a pair, or after its longest window if that is longer."""
    transform: Transforms = Transforms()
    min_r2: Annotated[float, Field(le=1)] | None = None
    """The R² alarm fires when R² is surely below this."""
    max_mae: Annotated[float, Field(gt=0, le=1e100)] | None = None
    """It also fires when the mean absolute error is surely above this."""
    max_wape: Annotated[float, Field(gt=0, le=1e100)] | None = None
    """And when that error, as a share of the mean absolute label, is surely above this."""
    expect_labels_every: PositiveDuration | None = None
    """After this long without a pair, the stream counts as silent. Null goes by its cadence: 36h or more."""
    expect_predictions_every: PositiveDuration | None = None
    """Warn after this long without a prediction."""
    page: bool = True
    """False for a shadow model, whose alerts only inform."""
    bias: BiasSettings = BiasSettings()
    join: JoinSettings = JoinSettings()

    @property
    def longest_window(self) -> int | None:
        return max((window.size for window in self.windows if window.kind == "time"), default=None)

    @property
    def memory(self) -> int:
        """How long a series without pairs is kept."""
        return max(self.forget_after, self.longest_window or 0)


class TlsSettings(Section):
    cert_file: Path
    """The certificate chain, as PEM."""
    key_file: Path
    """Its private key, as PEM."""


class HttpServerSettings(Section):
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    """The bearer token that writes need. Required unless `listen` is a loopback address."""
    allow_unauthenticated: bool = False
    """Take writes without a token on any address."""
    tls: TlsSettings | None = None


def _usable_together(sources: tuple[SourceSettings, ...]) -> tuple[SourceSettings, ...]:
    for name, count in Counter(source_names(sources)).items():
        if count > 1:
            raise ValueError(f"two sources are named '{name}'.")
    if sum(source.type == "http" and not source.name for source in sources) > 1:
        raise ValueError("only one http source can go without a name.")
    if sum(source.type == "stdin" for source in sources) > 1:
        raise ValueError("only one source can read stdin.")
    return sources


def source_names(sources: tuple[SourceSettings, ...]) -> list[str]:
    """Unnamed sources are called by their type: file, file-2 and so on."""
    seen: Counter[str] = Counter()
    names = []
    for source in sources:
        seen[source.type] += not source.name
        names.append(source.name or source.type + (f"-{seen[source.type]}" if seen[source.type] > 1 else ""))
    return names


class Config(Section):
    """r2monitor's configuration. Every key is optional."""

    listen: Listen = _written("127.0.0.1:19722")
    """HOST:PORT for metrics, the status page and the HTTP sources."""
    http: HttpServerSettings = HttpServerSettings()
    state_dir: Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))] = Path("data")
    """Where windows, alarms, the join and source positions are kept."""
    sources: Annotated[tuple[AnySource, ...], OneOrMore, AfterValidator(_usable_together)] = (
        HttpSettings(type="http"),
    )
    fields: Fields = Fields()
    timezone: Timezone = "UTC"
    """For times written without one."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read a date such as 01/02/2026."""
    decimal_mark: Literal[".", ","] | None = None
    """How to read a number such as 1,234 in CSV."""
    max_models: Annotated[int, Field(ge=1, le=10**6)] = _DEFAULT_MAX_MODELS
    """Records of further models are rejected. Listed models always have room."""
    max_series: Annotated[int, Field(ge=1, le=10**8)] | None = None
    """Models and segments together. Further segments share `__other__`. Null is 20,000, plus room for a
    raised max_models or max_segments."""
    join_max_size: Size = _written("10GB")
    """The most that the join takes on disk. Matched ids give way first, then the oldest waiting records."""
    defaults: ModelSettings = ModelSettings()
    """For every model, listed or not."""
    models: dict[ModelName, ModelSettings] = Field(default_factory=dict)
    """Overrides of `defaults`, key by key."""

    def named_sources(self) -> dict[str, SourceSettings]:
        return dict(zip(source_names(self.sources), self.sources, strict=True))

    def series_limit(self) -> int:
        profiles, usual = self.model_settings().values(), ModelSettings().max_segments
        raised = sum(one.max_segments * len(one.segments) for one in profiles if one.max_segments > usual)
        return self.max_series or _DEFAULT_MAX_SERIES + raised + max(self.max_models - _DEFAULT_MAX_MODELS, 0)

    def model_settings(self) -> dict[str | None, ModelSettings]:
        """The full settings of each listed model, and under None those of all others."""
        listed = {name: overridden(self.defaults, own) for name, own in self.models.items()}
        settings = {None: self.defaults} | dict(listed.items())
        # In a table with a column for each model, a later column that is a baseline is a naive forecast.
        baselines = {one.baseline for one in settings.values()}
        for fields in (self.fields, *(overridden(self.fields, source.fields) for source in self.sources)):
            for name in baselines.intersection(fields.predictions[1:]):
                if name not in self.models or "page" not in self.models[name].model_fields_set:
                    settings[name] = settings.get(name, self.defaults).model_copy(update={"page": False})
        return settings


def baseline_of(model: str | None, settings: Mapping[str | None, ModelSettings]) -> str | None:
    """A baseline that is set for all models is not its own."""
    baseline = settings.get(model, settings[None]).baseline
    return baseline if model and baseline != model else None


class _WithWrittenDefaults(GenerateJsonSchema):
    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        # A section's default is parsed already, and its keys show their own.
        default = schema.get("default")
        parsed = isinstance(default, Section) or (
            isinstance(default, tuple) and any(isinstance(d, Section) for d in default)
        )
        return self.generate_inner(schema["schema"]) if parsed else super().default_schema(schema)

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **Config.model_json_schema(schema_generator=_WithWrittenDefaults),
    }
