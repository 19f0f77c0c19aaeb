"""The page at /, as Chromium shows it."""

import json
import shlex
from urllib.parse import parse_qsl

import pytest

from r2monitor.views.page.status import status_page
from tests.page.streams import stream
from tests.support.live import fetch
from tests.support.metrics import B, a_year_until, pairs
from tests.support.offline import START

ODD_NAMES = ['<script>alert(1)</script>"><img src=x>', "a\"b\\c&window=1#?'", "x{{ 7*7 }}", "w" * 1000]


def test_a_new_user_follows_the_page(daemon, browser):
    config = "http: {token: hunter2}\nsources: [{type: http, name: web, fields: {label: actual}}]"
    live = daemon(config)
    policy = fetch(live.url + "/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    page = browser.visit(live.url + "/?refresh=0")
    assert page.text("h1") == "Waiting for the first pair"
    assert "hunter2" not in page.run("document.documentElement.outerHTML")
    _, url, _, header, _, body = shlex.split(page.text("pre").replace("\\\n", ""))
    assert url == live.url + "/v1/records/web"
    name, value = header.replace("$TOKEN", "hunter2").split(": ")

    assert fetch(url, body.encode(), headers={name: value}).json["accepted"] == 1
    page.visit(live.url + "/?refresh=0")
    assert page.text(".cause") == "R² is undefined until the labels vary."

    live.post(pairs(B, model=ODD_NAMES[1], actual=1), "/v1/records/web", {name: value})
    page.visit(live.url + "/?refresh=0").click(".models a[href*=b]")
    assert page.text(".model h2") == f"Model {ODD_NAMES[1]}" and not page.each(".models")


def test_the_worst_model_comes_first_with_its_alarm_and_segment(offline, show):
    daemon = offline("defaults: {segments: [city]}\nmodels: {eta: {min_r2: 0.9}}")
    cities = stream("bias", model="eta", city="Oslo") + stream(model="eta", city="Bergen", seed=1)
    daemon.post(sorted(cities, key=lambda one: one["time"]) + stream(model="calm"))
    show(daemon, 360)
    page = show(daemon)
    assert page.text("h1") == "1 of 2 models needs attention"
    assert "too high" in page.text(".verdict") and "because of city=Oslo" in page.text(".verdict")
    assert page.each(".models .name") == ["eta", "calm"]
    assert page.each(".models .pill") == ["Low R²", "OK"]
    assert {"Bias alarm", "Low R²", "Segment bias"} <= set(page.each(".model .findings .pill"))
    assert page.each(".segments .name") == ["city=Oslo Bias", "city=Bergen"]
    assert page.text(".tiles b").split()[0] == f"{daemon.metrics()('r2', model='eta', window='1h'):.3f}"
    # The fault fills the last third of the hour.
    left, size = page.each(".shade", "[e.x, e.width].map(v => v.baseVal.valueInSpecifiedUnits)")[0]
    assert 64 < left < 72 and left + size == pytest.approx(100)
    assert all(link == "metrics" or link[0] == "?" for link in page.each("a", "e.getAttribute('href')"))


def test_a_window_can_be_chosen(offline, show):
    daemon = offline("defaults: {windows: [5m, 1h, 100]}")
    daemon.post(stream())
    page = show(daemon, window="5m")
    assert page.text(".tiles b").split()[0] == f"{daemon.metrics()('r2', model='default', window='5m'):.3f}"
    assert page.text("[aria-current]") == "5m" and "Each point covers 5 s" in page.text()
    assert page.text("h1") == "No problems found"
    assert "No charts" in show(daemon, window="100").text()
    assert show(daemon, window="nonsense", page="-x").text("[aria-current]") == "1h"
    assert "There is no model named <b>" in show(daemon, model="<b>").text()


def test_both_colour_schemes_are_styled(offline, show):
    daemon = offline()
    daemon.post(stream())
    page, colours = show(daemon), []
    for dark in (False, True):
        page.open(page.requests[0], dark=dark)
        colours += page.each("body", "getComputedStyle(e).backgroundColor.match(/\\d+/g).map(Number)")
    assert min(colours[0]) > 200 and 0 < max(colours[1]) < 50


def test_tiny_segments_do_not_crowd_out_the_harmful_one(offline, show):
    daemon = offline("defaults: {segments: [shop], windows: [1h]}")
    tiny = [one for n in range(30) for one in pairs([(50, 90), (50.1, 10)], shop=f"tiny{n}")]
    daemon.post(stream(shop="good") + stream("noise", faulty=(60, 0), shop="noisy") + tiny)
    assert show(daemon).each(".segments .name")[:2] == ["shop=noisy", "shop=good"]


@pytest.mark.parametrize("name", [*ODD_NAMES, "two\nlines\u202e"], ids=range(5))
def test_names_stay_text(offline, show, name):
    daemon = offline("defaults: {segments: [city]}")
    daemon.post(stream("bias", minutes=40, model=name, city=name) + pairs(B, model="other"))
    page, shown = show(daemon, 360), name.replace("\n", "\\n").replace("\u202e", "\\u202e")
    assert set(page.each("bdi")) == {shown}
    assert len(page.each("script")) == 1 and not page.each("img")
    assert (
        show(daemon, model=name, dimension="city", segment=name).text(".model h2")
        == f"city={shown} of {shown}"
    )
    assert show(daemon, model=name).each("[name=model]", "e.value") == [name]
    assert show(daemon, find=name).each("#models [name=find]", "e.value") == [shown]


def test_rejects_are_counted_but_never_quoted(offline, show):
    daemon = offline()
    daemon.post([{"label": "private-value", "prediction": 1}] * 2 + [{"private-key": 1}])
    daemon.post(b"private-name,private-mail\nprivate,private\n", csv=True)
    page = show(daemon)
    assert "private" not in page.run("document.documentElement.outerHTML")
    assert page.text("h1") == "Records rejected" and "5 records so far" in page.text(".verdict")
    row = next(row for row in page.each("#rejects tbody tr") if "bad_number" in row)
    assert row.startswith("bad_number in label") and "\t2\t" in row
    daemon.wait("1h")
    assert show(daemon).text("h1") == "Waiting for the first pair"


def test_predictions_without_labels_are_explained(offline, show):
    daemon = offline()
    daemon.post([{"prediction": 1}, *({"id": n, "prediction": n} for n in range(1200))])
    page = show(daemon)
    assert page.text("#welcome").startswith("Waiting for labels\n\n1,200 predictions so far")
    assert "and an id" in page.text("#rejects") and "in label" not in page.text("#rejects")


def test_paging_skips_no_model_while_scores_and_states_change(offline, show):
    daemon = offline("defaults: {expect_labels_every: 1m}")
    names = [f"m{n:02}" for n in range(45)]
    daemon.post([one for name in names for one in pairs(B, model=name)])
    daemon.wait("10m")
    seen, links = [], ["?"]
    while links:
        page = show(daemon, **dict(parse_qsl(links[0][1:])))
        seen += page.each(".models .name")
        links = page.each("#models [rel=next]", "e.getAttribute('href')")
        if len(seen) == 20:
            assert set(page.each(".models td:last-child")) == {"10 min ago"}
            daemon.post(pairs([(1, 90)], model="m00") + pairs([(1, 90)], model="m01"))
    assert set(seen) == set(names)


def test_the_bars_are_labelled_with_their_lengths_and_two_sizes_of_a_bias_explained(offline, show):
    daemon = offline("defaults: {windows: [24h], bias: {block_pairs: 30}}")
    daemon.post(
        stream("times 1.5", 120, (60, 0), 40, end=START - 180 * 60) + stream("bias", 180, (180, 0), 40)
    )
    page = show(daemon)
    before, since = map(float, page.each(".bar .n"))
    assert before == pytest.approx(0.04, abs=0.01) and since > 0.3
    [in_table] = [text.split(",")[0] for text in page.each(".periods .prose") if "too high" in text]
    assert f"over the whole alarm, it {in_table}" in page.text(".findings")


def test_join_coverage_and_silence(offline, show):
    daemon = offline()
    daemon.post([{"id": n, "prediction": n, "time": START - 600} for n in range(10)])
    daemon.post([{"id": n, "label": n} for n in range(8)])
    facts = show(daemon).text(".facts")
    assert "80% of 10" in facts and "10 min" in facts and "2 predictions, 0 labels" in facts
    daemon.wait("3d")
    page = show(daemon)
    assert page.text("h1") == "No labels: default"
    assert "No pair for 3 d, though one is expected within 36 h." in page.text(".findings")


def test_late_pairs_a_missing_weight_and_a_wrong_path_are_not_silent(offline, show, tmp_path, caplog):
    sources = [{"type": "http"}, {"type": "file", "path": f"{tmp_path}/lgos/*"}]
    daemon = offline(json.dumps({"sources": sources, "fields": {"weight": "wt"}}))
    daemon.post(a_year_until(START) + pairs(B, time=START))
    daemon.wait("1s")
    for _ in range(2):
        daemon.post(pairs(B * 250, time=START - 400 * 86_400))
        daemon.wait("1s")
    page = show(daemon)
    assert page.text("h1") == "Late pairs: default" and "2,000 of 2,370 pairs" in page.text()
    assert "No file matches the path of file." in page.text()
    assert caplog.text.count("is late") == caplog.text.count("No record has the field 'wt'") == 1
    daemon.wait("20m")
    assert "Late pairs" not in show(daemon).text()


def test_the_daemons_own_faults(offline, show, tmp_path):
    (tmp_path / "loop.ndjson").symlink_to("loop.ndjson")  # which not even root can open
    daemon = offline(json.dumps({"sources": [{"type": "file", "path": f"{tmp_path}/*.ndjson"}]}))
    daemon.wait("1s")
    daemon.core.health.reload_succeeded = False
    page = show(daemon)
    assert {"Source down", "Reload failed"} <= set(page.each(".verdict .pill"))
    assert page.text("#sources .pill") == "Down" and str(tmp_path) not in page.text()
    daemon.core.health.writable = False
    assert show(daemon).text("h1") == "Input paused"


def test_a_shadow_model_only_warns(offline, show):
    daemon = offline("defaults: {page: false}")
    daemon.post(stream("bias"))
    page = show(daemon)
    assert page.each(".verdict.warning") and not page.each(".critical")


@pytest.mark.parametrize(
    "values",
    [
        [(0.1, 0.2)] * 3,
        [(0, 0)] * 200,
        [(n, n) for n in range(200)],
        [(n, 0.1) for n in range(200)],
        [(1e9, 1), *B * 50],
        [(1e9 + n % 2, 1e9) for n in range(200)],
        [(1e99 * (n % 3), -1e99) for n in range(200)],
        [(1e-200 * (n % 3), 1e-150) for n in range(200)],
        [(1e-100 * (n % 3), 1e50) for n in range(200)],
    ],
    ids=range(9),
)
def test_degenerate_numbers_are_drawn(offline, show, values):
    daemon = offline("defaults: {segments: [city], min_r2: 0.5}")
    daemon.post([one | {"time": START - 10 * n} for n, one in enumerate(pairs(values))])
    page = show(daemon, 360)
    assert page.text(".cause") and page.each("path.residual_mean")


def test_the_page_stays_small_with_20_000_segments_and_1000_models(offline, show):
    daemon = offline("defaults: {windows: [1h]}\nmodels: {big: {segments: [shop], max_segments: 20000}}")
    daemon.post([one for n in range(20_000) for one in pairs(B[:2], model="big", shop=n)])
    daemon.post([one for n in range(999) for one in pairs(B, model=f"m{n:03}")])
    for query in ({}, {"model": "big"}):
        assert len(status_page(daemon.view(), query)) < 60_000
    assert "Page 1 of 1,334, 20,000 segments" in show(daemon, model="big").text()
    assert "Page 50 of 50, 1,000 models" in show(daemon, page="999").text(".pages")
    assert show(daemon, find=" ḿ99 ").each(".models .name") == [f"m{n}" for n in range(990, 999)]
