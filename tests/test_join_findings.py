"""Ids that are not what the join takes them for are named as the cause, and sound ones are not."""

import numpy as np
import pytest

from tests.support.live import replay
from tests.support.metrics import ndjson
from tests.support.offline import START

ABOUT_IDS = {
    "reused_ids": "Ids are reused",
    "shared_ids": "Ids are shared",
    "nothing_matches": "Nothing matches",
}


def rounds(make, days=7, size=300):
    """`make` gives the records of one row."""
    rng = np.random.default_rng(0)
    for day in range(days):
        rows = [make(day, n, rng.normal(100, 20), rng) for n in range(size)]
        for step, side in enumerate(zip(*rows, strict=True)):
            yield [one | {"time": START - (days - day) * 86_400 + step} for one in side]


def restarting(day, n, y, rng):
    return {"id": n, "prediction": y + rng.normal()}, {"id": n, "label": y}


def other_case(day, n, y, rng):
    return {"id": f"a{day}-{n}", "prediction": y}, {"id": f"A{day}-{n}", "label": y}


def unrelated(day, n, y, rng, other=1e5, both=False):
    key, own = f"{day}-{n}", rng.normal(other, other / 5)
    predictions = {"id": key, "model": "a", "prediction": y}, {"id": key, "model": "b", "prediction": own}
    return *predictions, {"id": key, "label": y + 1}, *[{"id": key, "label": own + 1}] * both


def naive_rival(day, n, y, rng):
    key, sales = f"{day}-{n}", rng.poisson(0.7, 2).tolist()
    predictions = (
        {"id": key, "model": "a", "prediction": 0.7},
        {"id": key, "model": "b", "prediction": sales[0]},
    )
    return *predictions, {"id": key, "label": sales[1]}


def updated_estimates(day, n, y, rng):
    key = f"{day}-{n}"
    return {"id": key, "prediction": y - 9}, {"id": key, "prediction": y - 1}, {"id": key, "label": y}


def corrected_labels(day, n, y, rng):
    key = f"{day}-{n}"
    predictions = [{"id": key, "model": name, "prediction": y + rng.normal(0, 5)} for name in "ab"]
    return *predictions, {"id": key, "label": y + rng.normal()}, {"id": key, "label": y}


CASES = {
    "corrected labels": (corrected_labels, None),
    "ids start again": (restarting, "reused_ids"),
    "letter case": (other_case, "nothing_matches"),
    "unrelated sizes": (unrelated, "shared_ids"),
    "unrelated, of one size": (lambda *row: unrelated(*row, other=100, both=True), "shared_ids"),
    "a naive rival": (naive_rival, None),
    "updated estimates": (updated_estimates, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_daemon_names_the_cause(offline, caplog, case):
    daemon, (make, expected) = offline(), CASES[case]
    for records in rounds(make):
        daemon.post(records)
    daemon.wait("1m")
    found = {one.labels["finding"] for one in daemon.metrics().find("finding")}
    assert found & ABOUT_IDS.keys() == {expected} - {None}
    assert not expected or ABOUT_IDS[expected] in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("case", ["ids start again", "unrelated sizes", "a naive rival"])
def test_replay_names_it_too(tmp_path, case):
    make, expected = CASES[case]
    (tmp_path / "in.ndjson").write_bytes(b"".join(map(ndjson, rounds(make))))
    titles = {one["title"] for model in replay(tmp_path / "in.ndjson")["models"] for one in model["findings"]}
    assert titles & {*ABOUT_IDS.values()} == {ABOUT_IDS.get(expected)} - {None}


def test_a_match_ends_the_finding(offline):
    daemon = offline()
    daemon.post(
        [{"id": f"a{n}", "prediction": 1} for n in range(3)] + [{"id": f"A{n}", "label": 1} for n in range(3)]
    )
    assert daemon.metrics()("finding", finding="nothing_matches") == 3
    daemon.post([{"id": "a1", "label": 1}])
    assert daemon.metrics()("finding", finding="nothing_matches") is None
