"""`replay --html`."""

import json
from datetime import datetime

import pytest

from r2monitor.apps.replay.command import replay_files
from r2monitor.config.load import parse_config
from r2monitor.core.errors import UserError
from tests.page.streams import in_time_order, shops, stream
from tests.support.live import command, replay
from tests.support.metrics import B, ndjson, pairs


@pytest.fixture
def report(tmp_path, browser):
    def report(records, config="", width=1200):
        (tmp_path / "in.ndjson").write_bytes(ndjson(records))
        replay_files(parse_config(config), [tmp_path / "in.ndjson"], [], True, tmp_path / "out.html")
        return browser.visit((tmp_path / "out.html").as_uri(), width)

    return report


def test_the_flights_report_agrees_with_the_json(flights, browser, tmp_path):
    out = tmp_path / "flights.html"
    result = replay(flights.pairs_csv, "--segment", "origin", "--html", out)
    assert out.stat().st_size < 120_000 and str(flights.pairs_csv.parent) not in out.read_text()
    browser.visit(out.as_uri(), 360)
    page = browser.visit(out.as_uri())
    assert page.each(".model .tiles b") == ["0.973", "0.980", "−8.05", "15.5", "327,346"]
    assert "times too large" in page.each(".cause")[0]
    assert page.each(".segments .name")[0] == "origin=JFK"

    alarms = [one for one in result["alarms"] if one["kind"] == "bias" and not one["dimension"]]
    days = [
        [datetime.fromisoformat(one[edge]).timetuple().tm_yday for edge in ("start", "end")] for one in alarms
    ]
    shades = page.each(
        ".model figure:first-of-type .shade", "[e.x, e.width].map(v => v.baseVal.valueInSpecifiedUnits)"
    )
    assert len(shades) == len(days) > 0
    for (left, size), expected in zip(sorted(shades), days, strict=True):
        assert [3.65 * left, 3.65 * (left + size)] == pytest.approx(expected, abs=3)


def test_records_without_times_are_numbered(report):
    records = stream("bias", faulty=(30, 15))
    page = report([{"label": one["label"], "prediction": one["prediction"]} for one in records], width=360)
    assert page.text(".cause").startswith("Between record 3,600 and record 5,400, R² fell")
    assert "No record has a time" in page.text(".verdict") and "record 3," in page.text(".periods")
    assert "1970" not in page.text() and "UTC" not in page.text()
    assert "2,000" in page.each("text.x", "e.textContent") and page.each(".shade")


def test_many_models_are_all_listed_and_the_worst_drawn(report, tmp_path):
    small = [one for n in range(300) for one in pairs(B, model=f"<i>{n}", time=1e9 + n)]
    page = report([*small, *stream("bias", model="bad"), {"label": "private", "prediction": 1}])
    assert "for 1 of 301 models" in page.text("h1")
    assert len(page.each(".models .name")) == 301 and len(page.each(".model")) == 12
    assert page.each(".model h2")[0] == "Model bad"
    assert "bad_number" in page.text("#rejects") and "private" not in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize("fields", [{}, {"time": "2020-01-01"}, {"w": 0}])
def test_one_pair_makes_a_report(report, fields):
    page = report(pairs(B[:1], **fields), "fields: {weight: w}")
    assert page.text("h1") == "Cannot tell yet: there is too little history for an alarm"


def test_segments_can_be_opened_searched_sorted_and_paged(report):
    records = in_time_order(shops("times 1.5", 40, per_minute=6), stream(per_minute=1, shop="Tromsø é"))
    page = report(records, "defaults: {segments: [shop]}")
    names = page.each(".segments .name")
    assert len(names) == 15 and names[0] == "shop=s3"
    own = page.each(".segments a", "e.getAttribute('href')")[0]
    assert "1.5 times too large" in page.text(f"{own} .cause") and page.each(f"{own} path.r2")
    for _ in range(2):
        page.press(".pages button[value='1']")
        names += page.each(".segments .name")
    assert len(set(names)) == 41
    page.press(".segments th:last-child button")
    sizes = [float(text) for text in page.each(".segments td:last-child")]
    assert sizes == sorted(sizes, reverse=True) and sizes[0] > 10
    page.type("[type=search]", " TROMSO E ")
    assert page.each(".segments .name") == ["shop=Tromsø é"]


def scaled(records, unit):
    return [one | {name: one[name] * unit for name in ("label", "prediction")} for one in records]


CUT_OFF = "e.scrollWidth > e.clientWidth + 1"


def test_every_column_and_every_folded_alarm_is_printed(report):
    records = in_time_order(
        *(stream("bias", seed=n, per_minute=40, shop=f"a long name {n}" * 3) for n in range(8))
    )
    page = report(
        scaled(records, 12345), "defaults: {segments: [shop], bias: {block_pairs: 30}}", width=680
    )  # A4, less its margins
    visible = "e.checkVisibility()"
    assert page.each("details td") and not any(page.each("details td", visible))
    page.as_printed()
    assert all(page.each("th, td", f"{visible} && e.getBoundingClientRect().right <= innerWidth"))
    assert not any(page.each(".scroll, td", CUT_OFF))


@pytest.mark.parametrize("unit", [1e-7, 1e8])
def test_tiny_and_huge_numbers_fit_a_phone(report, unit):
    page = report(scaled(shops("bias", 4), unit), "defaults: {segments: [shop]}", width=360)
    assert not any(page.each(".scroll, .tiles div, .bar", CUT_OFF))
    assert all(page.each("text.y", "e.getBoundingClientRect().left >= e.closest('section').offsetLeft"))


def test_three_days_are_three_points_and_a_tap_shows_each(report):
    page = report(
        [{"time": f"2020-03-0{n}", "label": 10 * n, "prediction": 11 * n} for n in (1, 2, 3)], width=360
    )
    assert page.each("path.residual_mean", "e.getAttribute('d').match(/[ML]/g).length")[0] == 3
    page.tap(".plot > svg")
    assert page.text("output:not([hidden])").startswith("2020-03-02 00:00 · R² – · residual mean −2")


def test_the_report_leaves_the_json_as_it_is(tmp_path, capsys):
    (tmp_path / "in.ndjson").write_bytes(ndjson(stream("bias")))
    printed = []
    for html in (None, tmp_path / "report", tmp_path / "report"):  # a report may replace another
        replay_files(parse_config(""), [tmp_path / "in.ndjson"], [], True, html)
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1] == printed[2] and printed[0]["alarms"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent/out.html", "there is no folder"), (".", "give a file's name"), ("n" * 999, "too long")],
    ids=range(3),
)
def test_a_bad_output_is_refused_before_any_input_is_read(tmp_path, name, words):
    with pytest.raises(UserError, match=f"--html: cannot write .*{words}"):
        replay_files(parse_config(""), [tmp_path / "absent.csv"], [], False, tmp_path / name)


def test_a_forgotten_output_name_destroys_no_input(tmp_path):
    for name in ("a.ndjson", "b.ndjson"):
        (tmp_path / name).write_bytes(ndjson(pairs(B)))
    done = command("replay", "--html", tmp_path / "a.ndjson", tmp_path / "b.ndjson")
    assert done.returncode == 2 and "it exists and is not HTML" in done.stderr
    assert (tmp_path / "a.ndjson").read_bytes() == ndjson(pairs(B))
