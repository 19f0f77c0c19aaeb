"""Settings that are given by their bare names, on the command line or as keywords in Python."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from r2monitor.config.schema import Config, JoinSettings, ModelSettings, overridden
from r2monitor.config.sources import Fields
from r2monitor.config.suggest import did_you_mean
from r2monitor.config.values import Section
from r2monitor.core.errors import UserError

_SECTIONS: dict[tuple[str, ...], type[Section]] = {
    (): Config,
    ("defaults", "join"): JoinSettings,
    ("defaults",): ModelSettings,
    ("fields",): Fields,
}
_PLACES = {name: place for place, section in _SECTIONS.items() for name in section.model_fields}


def with_options(config: Config, options: Mapping[str, Any]) -> Config:
    """The config, with the options in place of its own values.

    >>> with_options(Config(), {"label": "sold", "distinct_by": "horizon"}).defaults.join.distinct_by
    ('horizon',)
    """
    for name, value in options.items():
        if name not in _PLACES:
            raise UserError(f"There is no setting {name!r}.{did_you_mean(name, _PLACES)}")
        nested = {name: value}
        for key in reversed(_PLACES[name]):
            nested = {key: nested}
        try:
            config = overridden(config, Config.model_validate(nested))
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(part for part in problem["loc"][len(_PLACES[name]) :] if isinstance(part, str))
            raise UserError(
                f"Bad value {problem['input']!r} for {where}: {problem['msg'].removeprefix('Value error, ')}"
            ) from None
    return config
