"""How soon the alarms hear a fault at one pair a day."""

import numpy as np

from benchmarks.alarm.drive import Bench
from tests.support.feeds import DAY, seeded

STREAMS, HEALTHY = 40, 180


def test_doubled_errors_page_within_a_month():
    day = np.arange(HEALTHY + 30)
    residuals = seeded().normal(size=(STREAMS, len(day))) * np.where(day < HEALTHY, 1, 2)
    found = Bench().residuals(residuals, day * DAY).finish().r2_alarms
    pages = [one.pages[0] for alarms in found.values() for one in alarms if one.pages]
    assert len(pages) > STREAMS / 2 and min(pages) >= HEALTHY * DAY


def test_most_stores_with_a_large_bias_are_named_within_two_weeks():
    day, store = np.divmod(np.arange((HEALTHY + 14) * 2 * STREAMS), 2 * STREAMS)
    label = seeded().normal(size=len(day)) + 2 * ((day >= HEALTHY) & (store < STREAMS))
    bench = Bench("defaults: {windows: [], segments: [segment]}")
    alarms = bench.pairs(0, day * DAY, label, np.zeros(len(day)), segment=store.astype(str)).finish().alarms
    named = {int(key[1]) for key in alarms if key != 0}
    assert len(named) >= 0.8 * STREAMS and max(named) < STREAMS
