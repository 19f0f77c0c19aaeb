"""The page of a running daemon as it refreshes, /v1/status, and the demo."""

import re
import time
from itertools import islice

import numpy as np

from r2monitor.apps import demo
from r2monitor.engine.findings import present_findings
from tests.page.streams import in_time_order, stream
from tests.support.live import eventually, fetch
from tests.support.metrics import B, pairs
from tests.support.offline import START


def test_a_refresh_keeps_what_the_reader_is_doing(daemon, browser):
    live, now = daemon("defaults: {segments: [shop], bias: {block_pairs: 30}}"), time.time()
    live.post(in_time_order(*(stream("bias", per_minute=40, end=now, seed=n, shop=n) for n in range(8))))
    try:
        browser.open(live.url + "/?refresh=1")
        browser.press("#alarms summary")
        browser.tap(".plot > svg")
        browser.type("#find-segment [name=find]", "sho")
        live.post([{"label": "no number", "prediction": 1}])
        eventually(lambda: browser.each("#rejects"))
        browser.type(":focus", "p=3")
        assert browser.each("[name=find]", "e.value") == ["shop=3"]
        assert browser.each("#alarms details", "e.open") == [True]
        browser.run("document.activeElement.form.requestSubmit()")
        eventually(lambda: browser.each(".segments bdi") == ["3"])

        browser.tap(".plot > svg")
        clock = browser.text("header span:not([class])")
        eventually(lambda: browser.text("header span:not([class])") != clock)
        assert "residual mean" in browser.text("output:not([hidden])")
        browser.press(".tabs a")
        eventually(lambda: "in the 5m window" in browser.text(".tiles"))
        assert browser.run("scrollY") > 0 and "window=5m" in browser.run("location.search")
        assert browser.complaints == []

        live.kill()
        eventually(lambda: "does not answer" in browser.text())
    finally:
        browser.replace_tab()  # or a refresh could cut into the next test


def test_the_status_as_json(daemon):
    live = daemon()
    live.post(stream("bias", end=time.time(), model="eta") + pairs(B[:1], model="new"))
    status = fetch(live.url + "/v1/status").json
    assert (status["level"], status["title"]) == ("critical", "1 of 2 models needs attention")
    eta, new = status["models"]
    assert eta["findings"][0]["finding"] == "bias" and "too high" in eta["cause"]
    assert -6.3 < eta["scores"][0]["residual_mean"] < -5.7 and new["scores"][0]["r2"] is None
    assert [one["model"] for one in fetch(live.url + "/v1/status?model=new").json["models"]] == ["new"]


def test_the_demo_still_turns_red_and_green_after_twelve_minutes(offline):
    plant, rows = demo.FaultyPlant(None), []
    for features, label in islice(plant._stream, 5000):
        healthy = plant._model.predict_one(features)
        features[demo._FAULTY_SENSOR] += demo._SENSOR_ERROR
        rows.append([f"{label:.3f},{one:.3f}" for one in (healthy, plant._model.predict_one(features))])
    daemon, random = offline(re.sub(r"sources: .*|inputs: .*", "", demo._CONFIG)), np.random.default_rng(0)
    found = {}
    for second in range(0, 780, 5):
        faulty = demo._FAULT_STARTS <= second % demo._CYCLE < demo._FAULT_ENDS
        lines = (
            f"yield,{'ABC'[n % 3]},{START + second + n / 1000},{rows[row][faulty]}\n"
            for n, row in enumerate(random.integers(0, 5000, 5 * demo._PAIRS_PER_SECOND).tolist())
        )
        daemon.now += 5_000_000
        daemon.post(("model,line,time,label,prediction\n" + "".join(lines)).encode(), csv=True)
        if second in (740, 770):
            found[second] = [
                one.kind.name for one in present_findings(daemon.view().snapshot.models[0], daemon.now)
            ]
    assert found == {740: ["bias", "segment_bias"], 770: []}
