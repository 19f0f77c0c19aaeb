"""Rows that an export repeats count once, and rows that only look alike all count."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from pytest import approx

from r2monitor.apps.replay import inputs
from r2monitor.apps.replay.backtest import backtest
from r2monitor.config.load import parse_config
from r2monitor.engine.repeats import memory, repeats
from r2monitor.sources import file
from r2monitor.store import seen_rows
from r2monitor.views.report import report
from tests.support.metrics import ndjson
from tests.support.offline import START

DAY = 86_400
UNSURE = "Cannot tell"


def history(days, per_day=200, ids=False, few_values=False, times=True, seed=0):
    rng, count = np.random.default_rng(seed), days * per_day
    values = rng.integers(1, 5, (2, count)) if few_values else rng.normal(50, 9, (2, count)).round(2)
    table = {"label": values[0], "prediction": values[1]}
    table |= {"time": START - DAY * (days - np.arange(count) // per_day)} if times else {}
    return pa.table(table | ({"id": [f"{seed}-order-{n}" for n in range(count)]} if ids else {}))


def write(path, table):
    if path.suffix == ".ndjson":
        path.write_bytes(ndjson(table.to_pylist()))
    else:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def shuffled(table, seed=0):
    return table.take(np.random.default_rng(seed).permutation(len(table)))


def by_value(table):
    return table.sort_by([("label", "ascending"), ("prediction", "ascending")])


def with_label(table, row, label):
    labels = table["label"].to_numpy().copy()
    labels[row] = label
    return table.set_column(0, "label", [labels])


class Reader:
    """Gives exports one by one to a daemon that is restarted in between, or all at once to `replay`."""

    def __init__(self, logs, caplog, how):
        self._logs, self._caplog, self._how = logs, caplog, how

    def read(self, tables, suffix=".csv", same_name=False, defaults="{windows: [90d]}"):
        own = self._logs("*", defaults)
        paths = [own.folder / f"export-{'x' * n}{suffix}" for n in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            write(paths[0] if same_name and self._how == "daemon" else path, table)
            if self._how == "daemon":
                own.wait()
                own.daemon.restart()
        if self._how == "daemon":
            get, self.said = own.wait(), self._caplog.text
            self.pairs, self.mean = get("pairs_total"), get("residual_mean")
            return
        config = parse_config(f"defaults: {defaults}")
        outcome = backtest(config, inputs.files_for(config, paths, [])[0])
        self.pairs, self.said = outcome.pairs, " ".join(outcome.notes)
        self.mean = report(outcome)["scores"][0]["residual_mean"]

    def assert_counted(self, table):
        residuals = table["label"].to_numpy() - table["prediction"].to_numpy()
        assert (self.pairs, self.mean) == (len(table), approx(residuals.mean()))


@pytest.fixture(params=["daemon", "replay"])
def reader(request, logs, caplog):
    return Reader(logs, caplog, request.param)


@pytest.mark.parametrize("suffix", [".csv", ".ndjson", ".parquet"])
@pytest.mark.parametrize(("ids", "few_values", "times"), list(itertools.product([False, True], repeat=3)))
def test_a_nightly_export_of_the_last_week(reader, suffix, ids, few_values, times):
    rows = history(9, ids=ids, few_values=few_values, times=times)
    reader.read([rows.slice(200 * night, 1400) for night in range(3)], suffix, same_name=ids)
    reader.assert_counted(rows)
    assert UNSURE not in reader.said


@pytest.mark.parametrize("per_day", [5, 300])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_cumulative_export_under_a_new_name(reader, per_day, newest_first):
    rows = history(3, per_day)
    exports = [rows.slice(0, per_day * days) for days in (1, 2, 3)]
    reader.read([one[::-1] if newest_first else one for one in exports])
    reader.assert_counted(rows)


@pytest.mark.parametrize(("ids", "few_values"), [(False, False), (True, False), (True, True)])
def test_rows_may_be_dealt_to_other_parts_each_night(reader, ids, few_values):
    rows = history(5, 600, ids=ids, few_values=few_values)
    nights = [shuffled(rows.slice(600 * night, 2400), night) for night in range(2)]
    reader.read([night.slice(start, 200) for night in nights for start in range(0, 2400, 200)])
    reader.assert_counted(rows)


@pytest.mark.parametrize("few_values", [False, True])
@pytest.mark.parametrize("order", [shuffled, lambda table: table])
def test_an_export_of_many_reads(reader, monkeypatch, few_values, order):
    for module in (file, inputs):
        monkeypatch.setattr(module, "READ_BYTES", 1)
    monkeypatch.setattr(repeats, "_ROWS_WITH_TEXTS", 3000)
    monkeypatch.setattr(seen_rows, "_MAX_UNSAVED_BYTES", 50_000)
    rows = history(8, 2000, ids=True, few_values=few_values)
    reader.read([order(rows.slice(0, 14_000)), order(rows.slice(2000))], ".ndjson")
    reader.assert_counted(rows)


@pytest.mark.parametrize("few_values", [False, True])
def test_one_more_column_changes_nothing(reader, few_values):
    rows = history(2, few_values=few_values)
    reader.read([rows, rows.add_column(0, "note", [np.arange(400)])], same_name=True)
    reader.assert_counted(rows)


@pytest.mark.parametrize("row", [0, 3, 399])
@pytest.mark.parametrize(("ids", "times"), [(True, True), (False, True), (False, False)])
def test_a_corrected_row_counts_once(reader, ids, times, row):
    rows = history(2, ids=ids, times=times)
    reader.read([rows, with_label(rows, row, 99)], same_name=True)
    reader.assert_counted(rows)


@pytest.mark.parametrize("order", [shuffled, lambda table: table])
def test_a_daily_row_is_corrected_while_the_export_moves_on(reader, order):
    rows = history(31, 1)
    reader.read([order(rows.slice(0, 30)), order(with_label(rows, 29, 99).slice(1))])
    reader.assert_counted(rows)


def with_prediction(table, rows):
    predictions = table["prediction"].to_numpy().copy()
    predictions[rows] += 7
    return table.set_column(1, "prediction", [predictions])


def by_the_second(table):
    return table.set_column(2, "time", [START - DAY + np.arange(len(table))])


@pytest.mark.parametrize("changed", [[0], [3], [399], [50, 51, 90]])
@pytest.mark.parametrize("times", [False, True])
def test_a_changed_prediction_without_an_id_counts_and_the_doubt_is_said(reader, times, changed):
    """It may as well be one shop's latest row, in a file of every shop's."""
    rows = history(2, times=times)
    edited = with_prediction(rows, changed)
    reader.read([rows, edited], same_name=True)
    reader.assert_counted(pa.concat_tables([rows, edited.take(changed)]))
    assert "are new or correct an earlier file's" in reader.said


@pytest.mark.parametrize("order", [lambda table: table, lambda table: table[::-1]])
def test_rows_that_are_exported_for_a_week_after_their_labels_come(reader, order):
    """New rows then stand among the old, and often just where others have dropped out."""
    rows = by_the_second(history(10))
    labelled = np.arange(len(rows)) // 50 + np.random.default_rng(0).exponential(14, len(rows))
    reader.read([order(rows.filter((labelled >= day) & (labelled < day + 7))) for day in range(20, 30)])
    reader.assert_counted(rows.filter((labelled >= 20) & (labelled < 36)))
    assert UNSURE not in reader.said


@pytest.mark.parametrize("ids", [False, True])
def test_a_correction_far_into_a_large_export_counts_once(reader, monkeypatch, ids):
    for module in (file, inputs):
        monkeypatch.setattr(module, "READ_BYTES", 1)
    monkeypatch.setattr(repeats, "_ROWS_WITH_TEXTS", 3000)
    rows = by_the_second(history(8, 2000, ids=ids))
    reader.read([rows, with_label(rows, [9000, 12_000, 12_001], 99)], ".ndjson")
    reader.assert_counted(rows)


def test_a_label_that_comes_far_into_a_large_export_is_no_correction(reader, monkeypatch):
    for module in (file, inputs):
        monkeypatch.setattr(module, "READ_BYTES", 1)
    monkeypatch.setattr(repeats, "_ROWS_WITH_TEXTS", 3000)
    rows = by_the_second(history(8, 2000, ids=True))
    pending = pa.array(rows["label"].to_numpy(), mask=np.arange(len(rows)) == 12_000)
    reader.read([rows.set_column(0, "label", pending), rows], ".ndjson")
    reader.assert_counted(rows)


@pytest.mark.parametrize("per_day", [1, 60])
def test_each_shops_newest_rows_take_the_place_of_the_next_shops_oldest(reader, per_day):
    shops = [history(60 // per_day, per_day, seed=n) for n in range(5)]
    reader.read([pa.concat_tables(shop.slice(2 * night, 56) for shop in shops) for night in range(3)])
    reader.assert_counted(pa.concat_tables(shops))


def test_rows_of_one_date_and_prediction_are_no_corrections_of_a_shared_starts_end(reader):
    rows = history(1, 900).set_column(1, "prediction", [[5] * 900])
    rows = rows.set_column(0, "label", [np.random.default_rng(0).random(900)])
    reader.read([rows.slice(0, 700), pa.concat_tables([rows.slice(0, 500), rows.slice(700)])])
    reader.assert_counted(rows)


def test_a_new_row_in_a_dropped_rows_place_counts_and_the_doubt_is_said(reader):
    """Two shops' last 50 rows, one shop after the other, with no time and one prediction."""
    shops = [history(51, 1, times=False, seed=n).set_column(1, "prediction", [[5] * 51]) for n in range(2)]
    reader.read([pa.concat_tables(shop.slice(night, 50) for shop in shops) for night in range(2)])
    reader.assert_counted(pa.concat_tables(shops))
    assert "are new or correct an earlier file's" in reader.said


@pytest.mark.parametrize("order", [shuffled, lambda table: table])
@pytest.mark.parametrize("days", [3, 7])
@pytest.mark.parametrize(("few_values", "computed"), list(itertools.product([False, True], repeat=2)))
def test_a_nightly_export_of_a_few_daily_rows(reader, days, few_values, computed, order):
    rows = history(days + 5, 1, few_values=few_values)
    if computed:
        rows = rows.set_column(1, "prediction", [rows["prediction"].to_numpy() / 1.01])
    reader.read([order(rows.slice(night, days)) for night in range(6)])
    reader.assert_counted(rows)
    assert UNSURE not in reader.said


def test_one_shared_row_of_short_numbers_cannot_be_told_and_that_is_said(reader):
    rows = history(3, 1)
    reader.read([rows.slice(0, 2), rows.slice(1)])
    assert reader.pairs == 4 and UNSURE in reader.said


@pytest.mark.parametrize("times", [False, True])
def test_a_few_rows_from_the_middle_of_a_large_file(reader, times):
    old, new = history(1, 20_000, times=times), history(1, 600, times=times, seed=1)
    reader.read([old, pa.concat_tables([new.slice(0, 300), old.slice(7001, 10), new.slice(300)])])
    reader.assert_counted(pa.concat_tables([old, new]))


@pytest.mark.parametrize("ids", [False, True])
def test_a_writer_may_pause_after_an_exports_first_row(logs, ids):
    own, rows = logs("*", "{windows: [90d]}"), history(1, 400, ids=ids, few_values=ids, times=False)
    if not ids:
        rows = rows.set_column(0, "label", [np.random.default_rng(0).random(400)])
    write(own.folder / "a.ndjson", rows.slice(0, 300))
    for part in (rows.slice(101, 1), rows.slice(102)):
        own.wait()
        own.append("b.ndjson", ndjson(part.to_pylist()))
    assert own.wait()("pairs_total") == 400


def test_a_row_may_get_its_label_in_a_later_export(reader):
    rows = history(3, ids=True)
    pending = [pa.array(rows["label"].to_numpy(), mask=np.arange(600) >= known) for known in (400, 500, 600)]
    reader.read([rows.set_column(0, "label", labels) for labels in pending], same_name=True)
    reader.assert_counted(rows)


def test_a_correction_reaches_a_pair_that_is_settling(logs):
    own, rows = logs("*", "{windows: [90d], join: {dedupe_pairs: true, settle: 1h}}"), history(1, ids=True)
    for name, table in (("a.csv", rows), ("b.csv", with_label(rows, 7, 999))):
        write(own.folder / name, table)
        own.wait()
    own.daemon.wait("2h")
    residuals = with_label(rows, 7, 999)["label"].to_numpy() - rows["prediction"].to_numpy()
    get = own.wait()
    assert (get("pairs_total"), get("residual_mean")) == (200, approx(residuals.mean()))


def test_a_row_that_is_twice_in_one_export_counts_twice(reader):
    rows = history(1)
    twice = pa.concat_tables([rows, rows.slice(0, 50)])
    reader.read([rows, twice, shuffled(twice)])
    reader.assert_counted(twice)


@pytest.mark.parametrize("per_shard", [1, 8, 60, 2000])
@pytest.mark.parametrize("order", [shuffled, by_value])
def test_shards_of_one_date_and_few_values_all_count(reader, per_shard, order):
    shards = [order(history(1, per_shard, few_values=True, seed=seed)) for seed in range(12)]
    reader.read(shards)
    reader.assert_counted(pa.concat_tables(shards))
    assert UNSURE in reader.said


@pytest.mark.parametrize("per_shard", [10, 30, 2000])
@pytest.mark.parametrize("order", [shuffled, by_value])
def test_shards_whose_ids_are_row_numbers_all_count(reader, per_shard, order):
    shards = [order(history(1, per_shard, few_values=True, seed=seed)) for seed in range(20)]
    reader.read([shard.append_column("id", [np.arange(per_shard)]) for shard in shards])
    reader.assert_counted(pa.concat_tables(shards))


@pytest.mark.parametrize(("days", "mean"), [(10, 3), (100, 3), (2000, 0.03)])
@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("hourly", [False, True])
def test_shops_that_share_one_forecast_all_count(reader, days, mean, ids, hourly):
    rng, time = np.random.default_rng(0), START - DAY - 3600 * hourly * np.arange(days, 0, -1)
    shared = {"prediction": rng.gamma(9, mean / 9, days), "time": time} | (
        {"id": np.arange(days)} if ids else {}
    )
    shops = [pa.table({"label": rng.poisson(mean, days)} | shared) for _ in range(10)]
    reader.read(shops)
    reader.assert_counted(pa.concat_tables(shops))


@pytest.mark.parametrize("parts", [1, 12])
def test_repeated_counts_with_computed_predictions_count_once(reader, parts):
    rows = history(5, 600, few_values=True)
    rows = rows.set_column(1, "prediction", [np.random.default_rng(1).random(3000)])
    nights, size = [shuffled(rows.slice(600 * night, 2400), night) for night in range(2)], 2400 // parts
    reader.read([night.slice(start, size) for night in nights for start in range(0, 2400, size)])
    reader.assert_counted(rows)


@pytest.mark.parametrize("closed", [0, 0.04, 0.2, 0.7])
def test_shops_with_a_row_for_each_day_all_count_though_they_close_together(reader, closed):
    is_open = np.random.default_rng(99).random(700) >= closed
    sales = [np.random.default_rng(shop).poisson(20, (2, 700)) * is_open for shop in range(6)]
    time = START - 3600 * np.arange(700, 0, -1)
    shops = [pa.table({"label": one[0], "prediction": one[1], "time": time}) for one in sales]
    reader.read(shops)
    reader.assert_counted(pa.concat_tables(shops))


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("order", [shuffled, lambda table: table])
def test_a_shops_new_rows_are_not_taken_for_another_shops(logs, ids, order):
    """Each shop exports its last 60 days or, with ids, the last 3 days of 20 products."""
    own, day = logs("*", "{windows: [90d]}"), np.arange(80) // (20 if ids else 1)
    for night in range(2):
        for shop in range(30):
            label, prediction = np.random.default_rng(shop).poisson(8, (2, 80))
            rows = {"label": label, "prediction": prediction, "time": START - DAY * (80 - day)}
            rows = pa.table(rows | ({"id": np.arange(80) % 20} if ids else {}))
            write(own.folder / f"shop{shop}-night{night}.csv", order(rows.slice(20 * night, 60)))
        get = own.wait()
    assert get("pairs_total") == 30 * 80


@pytest.mark.parametrize("column", ["id", "city"])
def test_equal_values_with_another_id_or_segment_are_other_rows(reader, column):
    rows = history(1)
    names = [[f"{shard}{n if column == 'id' else ''}" for n in range(200)] for shard in "ab"]
    shards = [rows.append_column(column, [own]) for own in names]
    reader.read(shards, ".ndjson", defaults="{windows: [90d], segments: [city]}")
    assert reader.pairs == 400 and UNSURE in reader.said


@pytest.mark.parametrize("count", [12, 200])
def test_shuffled_rows_of_few_values_cannot_be_told_and_that_is_said(reader, count):
    rows = history(1, count, few_values=True)
    reader.read([rows, shuffled(rows)])
    assert reader.pairs == 2 * count and "export-x.csv repeats rows of an earlier file" in reader.said


def test_rows_left_out_are_counted_and_a_crash_loses_none(logs):
    own, rows = logs("*", "{windows: [90d]}"), history(3, ids=True)
    write(own.folder / "a.csv", rows.slice(0, 400))
    own.wait()
    own.daemon.restart()
    write(own.folder / "b.csv", with_label(rows, 250, 1).slice(200))
    for _ in range(2):
        get = own.wait()
        assert get("pairs_total") == 600
        assert get.by("reason", "messages_skipped_total") == {"repeated_row": 199, "corrected_row": 1}
        own.daemon.restart(crash=True)


def test_a_segment_may_be_added_between_two_exports(logs):
    own, rows = logs("*", "{windows: [90d]}"), history(3).append_column("city", [["a", "b"] * 300])
    write(own.folder / "a.csv", rows.slice(0, 400))
    own.wait()
    source = f"sources: [{{type: file, path: '{own.folder}/*'}}]"
    own.daemon.restart(source + "\ndefaults: {windows: [90d], segments: [city]}")
    write(own.folder / "b.csv", rows.slice(200))
    assert own.wait()("pairs_total") == 600


def test_predictions_and_labels_that_are_exported_again_after_the_join_forgot_them(logs):
    own, rows = logs("*", "{windows: [90d], join: {wait: 1h}}"), history(2, ids=True, few_values=True)
    for days in (1, 2):
        for side, other in (("label", "prediction"), ("prediction", "label")):
            write(own.folder / f"{side}-{days}.csv", shuffled(rows.slice(0, 200 * days).drop_columns(other)))
        own.wait()
        own.daemon.wait("3d")
    assert own.wait()("pairs_total") == 400


def test_memory_is_bounded_and_a_busy_log_does_not_push_out_an_export(logs, monkeypatch, caplog):
    monkeypatch.setattr(memory, "KEPT_ROWS", 5000)
    own, rows = logs("*.csv", "{windows: [90d]}"), history(3)
    own.follow("*.csv", "*.ndjson")
    write(own.folder / "a.csv", rows.slice(0, 400))
    for _ in range(8):
        own.append("app.ndjson", 1500)
        own.wait()
    write(own.folder / "b.csv", rows.slice(200))
    assert own.wait()("pairs_total") == 12_600
    own.daemon.restart()
    [(stored,)] = own.daemon.core._checkpoint.db.execute("SELECT sum(length(numbers)) FROM seen_rows")
    assert stored <= 8 * 5000 and caplog.text.count("has more rows than are remembered") == 1


@pytest.mark.parametrize(("ids", "few_values"), [(False, False), (True, True)])
def test_a_backlog_of_overlapping_exports_is_read_side_by_side(logs, monkeypatch, ids, few_values):
    monkeypatch.setattr(file, "READ_BYTES", 1)
    own, rows = logs("*", "{windows: [90d]}"), history(12, 1500, ids=ids, few_values=few_values)
    for night in range(8):
        write(own.folder / f"{night}.ndjson", rows.slice(1500 * night, 7500))
    assert own.wait()("pairs_total") == len(rows)


@pytest.mark.parametrize("start", [0, 4000, 9992])
def test_a_short_overlap_with_a_large_file(reader, start):
    rows = history(1, 10_100)
    reader.read([rows.slice(0, 10_000), rows.slice(start, 108)])
    reader.assert_counted(rows.slice(0, max(10_000, start + 108)))


def test_the_new_lines_of_a_log_with_few_values_are_not_compared(logs, monkeypatch):
    own, rows = logs("*"), history(1, 8000, few_values=True, times=False)
    write(own.folder / "a.ndjson", rows.slice(0, 4000))
    write(own.folder / "b.ndjson", rows.slice(4000, 3000))
    own.wait()
    monkeypatch.delattr(repeats, "Comparison")
    for start in range(7000, 8000, 100):
        own.append("b.ndjson", ndjson(rows.slice(start, 100).to_pylist()))
        get = own.wait()
    assert get("pairs_total") == 8000
