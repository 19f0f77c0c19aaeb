"""Random log writers and exporters lose and double nothing."""

import pytest

from tests.support import writers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [*range(25), 803])
@pytest.mark.parametrize("writer", [writers.write_logs, writers.write_exports])
def test_every_record_counts_once(writer, seed, tmp_path, monkeypatch):
    writers.run(writer, tmp_path, seed, monkeypatch)
