"""Reads any payload into columns."""

import numpy as np

from r2monitor.config.schema import Config
from r2monitor.core.arrays import Ints
from r2monitor.core.batch import NO_TIME
from r2monitor.core.paths import parse_path
from r2monitor.decode.columns import Columns, UnreadableError, Wanted
from r2monitor.decode.formats.csv import read_csv
from r2monitor.decode.formats.messages import read_messages
from r2monitor.decode.formats.ndjson import NdjsonReader
from r2monitor.decode.formats.table import read_table
from r2monitor.decode.payload import ArrowTable, Csv, Messages, Ndjson, Payload, Unreadable, records_of
from r2monitor.decode.presets.unfold import Unfolder
from r2monitor.decode.times import Inputs, TimeReader


class Reader:
    def __init__(self, wanted: Wanted, config: Config) -> None:
        self._wanted, self._config, self._ndjson = wanted, config, NdjsonReader(wanted)

    def read(self, payload: Payload) -> Columns:
        try:
            match payload:
                case Ndjson(data, _, file):
                    return self._ndjson.read(data, all_ids=bool(file and file.id and file.compare_texts))
                case Messages():
                    return read_messages(payload, self._wanted, self._ndjson)
                case Csv():
                    return read_csv(payload, self._wanted, self._config.decimal_mark)
                case ArrowTable(table):
                    return read_table(table, self._wanted)
                case Unreadable(reason, message):
                    raise UnreadableError(reason, message)
        except UnreadableError as error:
            return Columns.rejected(records_of(payload), error.reason, str(error))

    def times(self, payload: Payload, columns: Columns, now: int, requests: Inputs) -> Ints:
        """A broker's messages are read each on its own, since chance decides which come together."""
        if columns.time is None:
            return np.full(columns.count, NO_TIME)
        reader = TimeReader(self._config, getattr(payload, "memory", None), now)
        return reader.read(columns.time, columns.lines if isinstance(payload, Messages) else requests)


class PresetReader(Reader):
    """Reads with a `format`. A table that has the format's marker column is read as JSON, row by row."""

    def __init__(self, wanted: Wanted, config: Config, unfolder: Unfolder) -> None:
        super().__init__(wanted, config)
        self._unfolder, self._column = unfolder, unfolder.preset.column
        names = {str(parse_path(path)[0]) for path in (*wanted.paths, *unfolder.preset.paths)}
        cells = Wanted((self._column,), None, tuple(sorted(filter(str.isidentifier, names))))
        self._tables = Reader(cells, config) if self._column else None

    def read(self, payload: Payload) -> Columns:
        if isinstance(payload, Ndjson | Messages):
            return self._unfolder.read(payload)
        if self._tables and self._column in (table := self._tables.read(payload)).numbers:
            rows = np.flatnonzero(table.is_record)
            bodies = [table.original(row) for row in rows.tolist()]
            columns = self._unfolder.read(Messages(bodies, lambda row: {}))
            columns.message = rows[columns.message]
            return columns
        return super().read(payload)
