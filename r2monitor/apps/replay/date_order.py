"""Settles a date such as 01/02/2026 by the rest of a replay's input. Unlike a daemon, it can look ahead."""

from pathlib import Path

from r2monitor.apps.replay.inputs import payloads
from r2monitor.apps.replay.kinds import Input, short_name
from r2monitor.config.schema import Config
from r2monitor.config.sources import SourceSettings
from r2monitor.core.batch import NO_TIME
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import wall_time
from r2monitor.decode.decoder import Decoder


class DateOrderError(UserError):
    """A file has a date that could be either way round, before any that shows which."""

    def settled(self, config: Config, files: list[tuple[Input, SourceSettings]]) -> tuple[Config, str]:
        """The config with the one order that the files show, and a note that says so. Else it raises."""
        shown: dict[int, Input] = {}
        if all(path.is_file() for path, _ in files if isinstance(path, Path)):  # a pipe cannot be read again
            for path, source in files:
                decoder = Decoder(config, source)
                for payload in payloads(path):
                    decoder.decode(payload, wall_time(), NO_TIME)
                    if (memory := getattr(payload, "memory", None)) and memory.date_order:
                        shown.setdefault(memory.date_order, path)
        if len(shown) != 1:
            raise self
        [(order, path)] = shown.items()
        name = "day_first" if order > 0 else "month_first"
        note = (
            f"Dates were read as {name.replace('_', ' ')}, as {short_name(path)} shows them. See date_order."
        )
        return config.model_copy(update={"date_order": name}), note
