"""What each platform writes, as data. Of several paths, the first that has a value counts."""

from typing import NamedTuple

Paths = tuple[str, ...]


class Match(NamedTuple):
    paths: Paths
    pattern: str = ""  # a regular expression for the start of the value; by default any value


class ChangeEvent(NamedTuple):
    """Where a table's change event has the row, the row as it was, and their schema."""

    after: Paths
    before: Paths
    schema: Paths
    update: Match


class Feedback(NamedTuple):
    """A message that brings a label. Its body is no prediction, though it may quote one."""

    match: Match
    prediction: Paths


class Preset(NamedTuple):
    marks: tuple[Match, ...] = ()  # a message with none of these is a plain record
    skips: tuple[tuple[str, Match], ...] = ()  # each with the reason that its counter shows
    prediction: Paths = ()
    label: Paths = ()
    id: Paths = ()
    model: Paths = ()  # for predictions only: a label without a model serves every model
    time: Paths = ()
    request: Paths = ()  # what the model was asked, where the same message holds it
    file: str = ""  # a regular expression for the file's path, whose groups become $file.NAME
    column: str = ""  # marks a CSV or Parquet table as the platform's
    changes: ChangeEvent | None = None
    encoded: Paths = ()  # keys that hold the event's `data` in base64
    feedback: Feedback | None = None

    @property
    def paths(self) -> list[str]:
        matches = [*self.marks, *(match for _, match in self.skips)]
        roles = self.prediction + self.label + self.id + self.model + self.time + self.request
        return [*roles, *(path for match in matches for path in match.paths)]


def _event(attribute: str) -> Paths:
    """A CloudEvent's attribute, in binary mode and in structured mode."""
    return f"$headers.ce-{attribute}", attribute


def _kserve(attribute: str, stored: str) -> Paths:
    """In a bucket it has another name, which some releases write with a capital."""
    return *_event(attribute), stored, stored[0].upper() + stored[1:]


def _seldon(attribute: str) -> Paths:
    """Seldon's logger writes to Kafka without the prefix."""
    return *_event(attribute), f"$headers.{attribute}"


def _data(path: str) -> Paths:
    """A path in a CloudEvent's body, in binary mode and in structured mode."""
    return path, f"data.{path}"


def _change(path: str) -> Paths:
    return f"payload.{path}", path


PRESETS = {
    "sagemaker": Preset(
        marks=(Match(("captureData", "groundTruthData")),),
        prediction=("captureData.endpointOutput",),
        request=("captureData.endpointInput",),
        label=("groundTruthData",),
        id=("eventMetadata.inferenceId", "eventMetadata.eventId"),
        model=("$file.endpoint",),
        time=("eventMetadata.inferenceTime",),
        file=r"(?P<endpoint>[^/]+)/(?P<variant>[^/]+)/\d{4}/\d\d/\d\d/\d\d/[^/]+$",
    ),
    "kserve": Preset(
        marks=(Match(_kserve("type", "reqType"), r"org\.kubeflow\.serving\.inference\."),),
        skips=(
            ("request", Match(_kserve("type", "reqType"), r"org\.kubeflow\.serving\.inference\.request")),
            ("other_component", Match(_kserve("component", "component"), "transformer|explainer")),
        ),
        prediction=("predictions", "outputs", "data", "$body"),
        id=_kserve("id", "id"),
        model=_kserve("inferenceservicename", "inferenceService"),
        time=_kserve("time", "occurrenceTime"),
        encoded=("data_base64", "bytes", "Bytes"),
    ),
    "seldon": Preset(
        marks=(
            Match(("truth", "response.data", "data.ndarray", "data.tensor")),
            Match(_seldon("type"), r"io\.seldon\.serving\."),
        ),
        skips=(("request", Match(_seldon("type"), r"io\.seldon\.serving\.inference\.request")),),
        prediction=("response.data", "response.outputs", "data", "outputs", "jsonData", "predictions"),
        request=_data("request"),
        label=_data("truth"),
        id=("$headers.seldon-puid", *_data("response.meta.puid"), *_seldon("requestid"), *_data("meta.puid")),
        model=_seldon("inferenceservicename"),
        time=_event("time"),
        encoded=("data_base64",),
        feedback=Feedback(
            Match(_seldon("type"), r"io\.seldon\.serving\.feedback"),
            (*_data("response.data"), *_data("response.outputs")),
        ),
    ),
    "mlflow": Preset(
        marks=(Match(("response", "status_code")),),
        skips=(
            ("failed_request", Match(("status_code",), "[345]")),
            ("not_logged", Match(("logging_error_codes",), ".*MAX_RESPONSE_SIZE_EXCEEDED")),
        ),
        prediction=("response",),
        request=("request",),
        id=("client_request_id", "databricks_request_id"),
        model=("request_metadata.model_name", "served_entity_id"),
        time=("timestamp_ms", "request_time"),
        column="response",
    ),
    "debezium": Preset(
        marks=(Match(_change("op"), "[crudtm]$"),),
        skips=(("not_a_row", Match(_change("op"), "[dtm]$")),),  # deletes, truncations, log messages
        time=(*_change("source.ts_ms"), *_change("ts_ms")),
        changes=ChangeEvent(
            _change("after"), _change("before"), ("schema.fields",), Match(_change("op"), "u")
        ),
    ),
}
