"""Which parts of a config are the job's, and which of them it cannot honour."""

from collections.abc import Iterator
from typing import Literal

from r2monitor.config.schema import Config, overridden
from r2monitor.config.sources import HttpSettings, SourceSettings
from r2monitor.config.values import Address
from r2monitor.core.errors import UserError

Side = Literal["prediction", "label"]
SIDES: tuple[Side, ...] = ("prediction", "label")


def job_sources(config: Config) -> dict[str, SourceSettings]:
    return {name: source for name, source in config.named_sources().items() if source.type != "http"}


def for_daemon(config: Config, listen: Address | None) -> Config:
    """The daemon keeps the http sources, and needs one to take moments."""
    sources = tuple(source for source in config.sources if source.type == "http")
    return config.model_copy(
        update={"sources": sources or (HttpSettings(type="http"),), "listen": listen or config.listen}
    )


def join_sources(config: Config, side: Side) -> list[str]:
    """The names of the sources that can give this side of the join."""
    fields = {name: overridden(config.fields, source.fields) for name, source in job_sources(config).items()}
    return [name for name, own in fields.items() if own.id and getattr(own, side)]


def check_settings(config: Config) -> None:
    if refusals := list(dict.fromkeys(_refusals(config))):
        raise UserError("\n".join(["The Spark job cannot honour this config:", *refusals]))


def _refusals(config: Config) -> Iterator[str]:
    if not job_sources(config):
        yield "sources: it needs a file or kafka source."
    for name, source in job_sources(config).items():
        if source.type not in ("file", "kafka"):
            yield f"source {name}: it reads files and Kafka, not {source.type}."
        if overridden(config.fields, source.fields).predictions[1:]:
            yield f"source {name}: it reads one column of predictions. Give each column a source and a model."
    predictions, labels = (join_sources(config, side) for side in SIDES)
    if bool(predictions) != bool(labels):
        yield f"fields: no source has both an id and a {'label' if predictions else 'prediction'} to join."
    if predictions and "join_max_size" in config.model_fields_set:
        yield "join_max_size: Spark's join has no size limit. Shorten join.wait instead."
    for model, own in config.model_settings().items():
        place = "defaults" if model is None else f"models.{model}"
        for window in own.windows:
            if window.kind == "count":
                yield f"{place}.windows: moments cannot feed the count window {window.name}."
        if own.inputs:
            yield f"{place}.inputs: moments do not carry inputs. Send these predictions to a daemon instead."
        if own.baseline:
            yield f"{place}.baseline: moments do not say which labels two models share."
        if own.expect_predictions_every:
            yield f"{place}.expect_predictions_every: the job tells the daemon only of labelled predictions."
        if own.join.settle:
            yield f"{place}.join.settle: Spark's join cannot hold a pair for a corrected label."
        if own.join.wait != config.defaults.join.wait:
            yield f"{place}.join.wait: Spark's join has one wait for all models. Set it under defaults."
