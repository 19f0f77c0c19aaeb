"""Opens the files that a user names, and picks the source whose settings read each one."""

import glob
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa

from r2monitor.apps.replay.kinds import Frame, Input, Named, Remote, objects_at, reading
from r2monitor.config.schema import Config
from r2monitor.config.sources import FileSettings, HttpSettings, SourceSettings
from r2monitor.config.suggest import did_you_mean
from r2monitor.config.urls import is_url
from r2monitor.core.errors import UserError
from r2monitor.decode.files import AVRO, open_reader
from r2monitor.decode.payload import ArrowTable, FileMemory, Payload
from r2monitor.decode.streams import COMPRESSED_NAME
from r2monitor.sources.base import READ_BYTES
from r2monitor.sources.bucket.pattern import Pattern
from r2monitor.sources.extras import extra
from r2monitor.sources.globs import matching, only_data
from r2monitor.sources.rotation import is_copy_of_start, originals

STDIN = Path("-")
_FRAME_ROWS = 131_072
_PLAIN = HttpSettings(type="http")


def files_for(
    config: Config, paths: Sequence[Named], names: list[str]
) -> tuple[list[tuple[Input, SourceSettings]], list[str]]:
    """The files that the paths mean, each with its source; and notes on those left out or unplaced."""
    _check_names(config, paths, names)
    found = [_files_in(path) for path in paths]
    every = list(chain.from_iterable(found))
    if len(names) > 1:
        names = [name for name, own in zip(names, found, strict=True) for _ in own]
    files = list(zip(every, sources_for(config, every, names), strict=True))
    # A shell's glob also finds a table's bookkeeping. Someone who names nothing else means it.
    data = set(only_data(map(str, every))) or set(map(str, every))
    sources = {str(path): source for path, source in files if str(path) in data}
    notes = []
    if others := [path for path in map(str, every) if path not in data]:
        notes.append(
            f"Left out {len(others):,} files that are not a table's current data, such as {others[0]}."
        )
    unplaced = [str(path) for path, source in files if source is _PLAIN and not isinstance(path, Frame)]
    if unplaced and any(one.model or one.format or one.fields.model_fields_set for one in config.sources):
        notes.append(
            f"No one source's path fits {unplaced[0]}, so no source's own fields, model or format applied "
            "to it. Choose one with --source."
        )
    for path in [path for path in sources if not is_url(path)]:
        for original in originals(path):
            if sources.get(original) == sources[path] and is_copy_of_start(path, original):
                notes.append(f"Left out {path}, which is a copy of the start of {original}.")
                del sources[path]
                break
    return [(path, source) for path, source in files if str(path) in sources], notes


def _files_in(named: Named) -> Sequence[Input]:
    if isinstance(named, str) and is_url(named):
        return objects_at(named)
    if isinstance(named, Remote | Frame):
        return [named]
    path = Path(named).expanduser() if str(named).startswith("~/") else Path(named)
    if not path.is_dir() and (path.exists() or not glob.has_magic(str(path))):
        return [path]
    if files := sorted(one for one in map(Path, matching(str(path))) if one.is_file()):
        return files
    raise UserError(f"{path}: there is no file to read there.")


def _check_names(config: Config, paths: Sequence[Named], names: list[str]) -> None:
    sources = config.named_sources()
    for name in names:
        if name not in sources:
            raise UserError(
                f"--source: the config's sources are {', '.join(sources)}.{did_you_mean(name, sources)}"
            )
    if len(names) not in (0, 1, len(paths)):
        raise UserError("Give --source once for all files, or once for each.")


def sources_for(config: Config, paths: Sequence[Input], names: list[str]) -> list[SourceSettings]:
    """By the names given; else the only source; else the file source whose glob fits; else plain `fields`."""
    sources = config.named_sources()
    _check_names(config, paths, names)
    if names:
        return [sources[name] for name in names] * (len(paths) // len(names))
    if len(sources) == 1:
        return [config.sources[0]] * len(paths)
    globs = [source for source in config.sources if isinstance(source, FileSettings)]
    found = [{Path(one).resolve() for one in matching(source.location)} for source in globs]

    def source_for(one: Input) -> SourceSettings:
        if isinstance(one, Frame):
            return _PLAIN
        if isinstance(one, Remote):
            fitting = [s for s in globs if s.kind == "bucket" and Pattern(s.path).fits_url(one.url)]
        else:
            fitting = [s for s, files in zip(globs, found, strict=True) if one.resolve() in files]
        # An archived copy, or one that was fetched from another machine.
        plain = Path(COMPRESSED_NAME.sub("", _full_name(one)))
        fitting = fitting or [s for s in globs if plain.match(s.location)]
        fitting = fitting or [s for s in globs if plain.match(Path(s.location).name or "*")]
        return fitting[0] if len(fitting) == 1 else _PLAIN

    return [source_for(path) for path in paths]


def payloads(
    path: Input, progress: Callable[[int], None] = lambda size: None, file_id: str = ""
) -> Iterator[Payload]:
    """`progress` is told of each stretch of the file's bytes that has been read.

    Files that are given an id have their rows compared with each other's.
    """
    if isinstance(path, Frame):
        memory = FileMemory(id=file_id)
        for start in range(0, len(path.table), _FRAME_ROWS):
            yield ArrowTable(pa.concat_batches(path.table.slice(start, _FRAME_ROWS).to_batches()), memory)
        return
    with reading(path), _seekable(path) as file:
        if file.read(len(AVRO)) == AVRO:
            with extra("avro", f"{path}: reading Avro"):
                from r2monitor.sources.avro import file_payloads
            yield from file_payloads(file)
            return
        reader, done = open_reader(file, _full_name(path), followed=False), 0
        reader.memory.id = file_id
        while payload := reader.read(READ_BYTES, complete=True):
            yield payload
            progress(max(0, file.tell() - done))
            done = max(done, file.tell())


def _full_name(path: Path | Remote) -> str:
    return str(path.absolute() if isinstance(path, Path) else path)


def _seekable(path: Path | Remote) -> IO[bytes]:
    if isinstance(path, Remote):
        return path.download()
    file = sys.stdin.buffer if path == STDIN else path.open("rb")
    if file.seekable():
        return file
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy
