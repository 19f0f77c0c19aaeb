import os
from contextlib import closing

import pytest

from tests.support.apache import Apache, Server
from tests.support.bucket import Bucket, Seaweed
from tests.support.databases import Postgres, PostgresServer, Sqlite
from tests.support.flights import build_flights
from tests.support.folders import Clock, Logs
from tests.support.live import Daemon
from tests.support.offline import Offline

_SLOW_FIXTURES = {"apache", "browser", "daemon", "flights", "postgres", "bucket"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is quick unless it is marked `slow`, uses a slow fixture, or is about deploy/."""
    for item in items:
        # A parameter may name a fixture, as in `broker`.
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if not (
            item.get_closest_marker("slow") or used & _SLOW_FIXTURES or item.path.parent.name == "deploy"
        ):
            item.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def daemon(tmp_path):
    """Starts real daemons in the test's folder, and ends them afterwards."""
    started = []

    def start(config="", **options):
        started.append(Daemon(tmp_path, config, **options))
        return started[-1].start()

    yield start
    for one in started:
        one.kill()


@pytest.fixture
def offline(tmp_path):
    """Makes daemons without a server, a thread or a real clock."""
    made = []

    def make(config="", **options):
        made.append(Offline(tmp_path / f"state-{len(made)}", config, **options))
        return made[-1]

    yield make
    for one in made:
        one.core.close()


@pytest.fixture
def logs(offline, tmp_path, monkeypatch):
    clock = Clock.standing_in(monkeypatch)
    (tmp_path / "logs").mkdir()

    def follow(pattern, defaults="{windows: [1h]}"):
        daemon = offline(
            f"sources: [{{type: file, path: '{tmp_path}/logs/{pattern}'}}]\ndefaults: {defaults}"
        )
        return Logs(tmp_path / "logs", daemon, clock)

    return follow


@pytest.fixture(scope="session")
def flights(tmp_path_factory):
    return build_flights(tmp_path_factory.mktemp("flights"))


@pytest.fixture(scope="session")
def apache_server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("apache"))) as server:
        yield server


@pytest.fixture
def apache(apache_server):
    return Apache(apache_server)


@pytest.fixture(scope="session")
def postgres_server():
    with closing(PostgresServer()) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return Postgres(postgres_server)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path)


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with closing(Seaweed(tmp_path_factory.mktemp("seaweed"))) as server:
        yield server


@pytest.fixture
def bucket(seaweed):
    return Bucket(seaweed)
