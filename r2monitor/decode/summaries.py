"""Turns the payloads of POST /v1/moments into checked summaries."""

from functools import partial

import numpy as np
import pyarrow as pa

from r2monitor.config.schema import Config
from r2monitor.core.arrays import Floats
from r2monitor.core.batch import NO_TIME, Names, Summaries
from r2monitor.decode import checks
from r2monitor.decode.barrier import guarded
from r2monitor.decode.columns import Columns, Wanted
from r2monitor.decode.payload import Payload
from r2monitor.decode.reader import Reader
from r2monitor.stats import moments as m

MEANS = {"label_mean": m.LABEL_MEAN, "prediction_mean": m.PREDICTION_MEAN, "residual_mean": m.RESIDUAL_MEAN}
# Senders give these sums divided by the total weight.
PER_WEIGHT = {
    "label_variance": m.LABEL_SQUARES,
    "prediction_variance": m.PREDICTION_SQUARES,
    "residual_variance": m.RESIDUAL_SQUARES,
    "label_prediction_covariance": m.CO_MOMENT,
    "mae": m.ABS_RESIDUAL,
    "label_abs_mean": m.ABS_LABEL,
}
_REQUIRED = ("pairs", *MEANS, *PER_WEIGHT)
_MAX_PAIRS = 1e15
_SLACK = 1e-4  # for senders that round, or compute in single precision


class SummaryDecoder:
    def __init__(self, config: Config) -> None:
        self._settings = config.model_settings()
        numbers = (*_REQUIRED, "weight", "weight_squares", "coverage")
        self._reader = Reader(Wanted(numbers, "time", ("model", "dimension", "segment")), config)

    def decode(self, payload: Payload, now: int) -> tuple[Summaries, Columns]:
        """Like `Decoder.decode`, but a summary must have its own time."""
        return guarded(payload, self._reader.read, partial(self._checked, payload, now), None)

    def _checked(self, payload: Payload, now: int, columns: Columns) -> Summaries:
        values = {name: checks.number_column(columns, name) for name in _REQUIRED}
        time = self._reader.times(payload, columns, now, lambda: np.zeros(columns.count, np.int64))
        time = checks.time_column(columns, "time", time, now, NO_TIME)
        for name, missing in (
            {n: np.isnan(v) for n, v in values.items()} | {"time": time == NO_TIME}
        ).items():
            columns.reject(missing, "missing_field", name, "missing")
        with np.errstate(all="ignore"):
            _reject_impossible(columns, values)
            moments = _moments(columns, values)
        checks.tidy_names(columns, ("model", "segment"))
        model = checks.model_column(columns, "model", None, None)
        checks.reject_long_text(columns, "segment")
        self._reject_what_moments_lack(columns, model)
        absent = pa.nulls(columns.count, pa.string())
        dimension, segment = (Names.of(columns.texts.get(name, absent)) for name in ("dimension", "segment"))
        unknown = [
            bool(field) and field not in self._settings.get(name, self._settings[None]).segments
            for name, field in zip(model.to_list(), dimension.to_list(), strict=True)
        ]
        columns.reject(
            np.array(unknown, bool), "unknown_dimension", "dimension", "not among the model's segments"
        )
        alone = segment.where([bool(s) for s in segment.values]) & dimension.where(
            [not d for d in dimension.values]
        )
        columns.reject(alone, "missing_field", "dimension", "missing, though there is a segment")
        summaries = Summaries(time, model, np.arange(columns.count), dimension, segment, moments)
        return summaries.where(columns.usable)

    def _reject_what_moments_lack(self, columns: Columns, model: Names) -> None:
        is_quantile = model.where(
            [bool(self._settings.get(name, self._settings[None]).quantile) for name in model.values]
        )
        no_coverage = np.isnan(columns.numbers.get("coverage", np.nan)) & is_quantile
        columns.reject(no_coverage, "missing_field", "coverage", "missing, though the model has a `quantile`")


def as_fields(moments: m.Moments) -> dict[str, Floats]:
    """The numbers that a sender writes for these moments."""
    sums = {"pairs": m.PAIRS, "weight": m.WEIGHT, "weight_squares": m.WEIGHT_SQUARES}
    fields = {name: moments[row] for name, row in (sums | MEANS).items()}
    shares = PER_WEIGHT | {"coverage": m.COVERED}
    return fields | {name: moments[row] / moments[m.WEIGHT] for name, row in shares.items()}


def _moments(columns: Columns, values: dict[str, Floats]) -> m.Moments:
    pairs = values["pairs"]
    weight, squares = checks.weight_column(columns, "weight"), checks.number_column(columns, "weight_squares")
    weight = pairs if weight is None else np.where(np.isnan(weight), pairs, weight)
    columns.reject(weight == 0, "bad_weight", "weight", "not above 0")
    even = weight * weight / pairs
    impossible = (squares < even * (1 - _SLACK)) | (squares > weight * weight * (1 + _SLACK))
    columns.reject(impossible, "bad_moments", "weight_squares", "not between weight²/pairs and weight²")
    coverage = np.nan_to_num(checks.number_column(columns, "coverage"))
    columns.reject((coverage < 0) | (coverage > 1 + _SLACK), "bad_moments", "coverage", "not from 0 to 1")
    moments = np.empty((m.ROWS, columns.count))
    moments[m.COVERED] = coverage * weight
    moments[m.PAIRS], moments[m.WEIGHT] = pairs, weight
    moments[m.WEIGHT_SQUARES] = np.where(np.isnan(squares), even, squares)
    for name, row in MEANS.items():
        moments[row] = values[name]
    for name, row in PER_WEIGHT.items():
        moments[row] = values[name] * weight
    return moments


def _reject_impossible(columns: Columns, values: dict[str, Floats]) -> None:
    pairs, label, prediction = values["pairs"], values["label_mean"], values["prediction_mean"]
    whole = (pairs >= 1) & (pairs <= _MAX_PAIRS) & (pairs == np.floor(pairs))
    columns.reject(~whole, "bad_moments", "pairs", "not a whole number from 1 up")
    for name in PER_WEIGHT:
        if name != "label_prediction_covariance":
            columns.reject(values[name] < 0, "bad_moments", name, "negative")
    # A mean's rounding error goes by the size of the values, which may cancel in the mean itself.
    size = np.abs(label) + np.abs(prediction) + values["mae"] + values["label_abs_mean"]
    wrong = np.abs(label - prediction - values["residual_mean"]) > _SLACK * size
    columns.reject(wrong, "bad_moments", "residual_mean", "not label_mean - prediction_mean")
    bound = np.sqrt(values["label_variance"] * values["prediction_variance"])
    wrong = np.abs(values["label_prediction_covariance"]) > bound * (1 + _SLACK) + 1e-12 * size**2
    columns.reject(wrong, "bad_moments", "label_prediction_covariance", "larger than the variances allow")
