"""Opens the source that some settings describe."""

from typing import Any

from r2monitor.config.schema import Config
from r2monitor.config.sources import (
    FileSettings,
    KafkaSettings,
    RedisSettings,
    SourceSettings,
    SqlSettings,
    StdinSettings,
)
from r2monitor.sources.base import Source
from r2monitor.sources.extras import extra
from r2monitor.sources.fetching import FetchingSource
from r2monitor.sources.file import FileSource
from r2monitor.sources.stdin import StdinSource


def open_source(settings: SourceSettings, position: Any) -> Source | None:
    """None for HTTP, whose senders push."""
    if source := _fetching(settings, position):
        source.start()
        return source
    match settings:
        case FileSettings():
            return FileSource(settings.path, position)
        case StdinSettings():
            return StdinSource()
    return None


def check_sources(config: Config) -> None:
    """Raises UserError for a missing extra or a bad client setting. Connects nowhere."""
    for settings in config.sources:
        _fetching(settings, None)


def _fetching(settings: SourceSettings, position: Any) -> FetchingSource | None:
    match settings:
        case KafkaSettings():
            with extra("kafka", "A kafka source"):
                from r2monitor.sources.kafka import KafkaSource
            return KafkaSource(settings, position)
        case RedisSettings():
            with extra("redis", "A redis source"):
                from r2monitor.sources.redis import RedisSource
            return RedisSource(settings, position)
        case SqlSettings():
            with extra("sql", "A sql source"):
                from r2monitor.sources.sql.source import SqlSource
            return SqlSource(settings, position)
        case FileSettings(kind="bucket"):
            from r2monitor.sources.bucket.source import BucketSource

            return BucketSource(settings, position)
    return None
