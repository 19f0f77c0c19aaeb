"""Following files."""

import errno
import gzip
import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from pytest import approx

from r2monitor.decode import files
from r2monitor.decode.payload import Csv, Ndjson
from r2monitor.sources import file, followed
from r2monitor.sources.stdin import StdinSource
from tests.support.metrics import B, ndjson, pairs
from tests.support.offline import START


def test_a_path_that_matches_nothing_is_logged_once(logs, caplog):
    folder = logs("*.ndjson")
    folder.wait()
    folder.append("a.ndjson", 3)
    folder.assert_all_read_once()
    assert caplog.text.count("no file matches") == 1


def rename(path):
    path.rename(f"{path}.1")


def copy_and_truncate(path):
    shutil.copy(path, f"{path}.1")
    path.write_bytes(b"")


def compress(path):
    (path.parent / f"{path.name}.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
def test_rotation_loses_and_doubles_nothing(logs, rotate, pattern, while_down):
    own = logs(pattern)
    own.append("app.log", 50)
    own.assert_all_read_once()
    if while_down:
        own.daemon.restart()
    own.append("app.log", 20)  # not read before the rotation
    rotate(own.folder / "app.log")
    own.append("app.log", 100)
    own.assert_all_read_once()
    own.wait(300)
    own.daemon.restart()
    own.append("app.log", 1)
    own.assert_all_read_once()


def test_a_writer_may_finish_a_renamed_file(logs):
    own = logs("app.log")
    own.append("app.log", 5)
    own.wait()
    rename(own.folder / "app.log")
    own.wait(20)
    own.append("app.log.1", 5)
    own.assert_all_read_once()


def test_files_with_the_same_content_are_both_read(logs):
    own = logs("*.ndjson")
    for name in ("a.ndjson", "a2.ndjson"):
        own.append(name, ndjson(pairs(B)))
        get = own.wait()
    assert get("pairs_total") == 8


def test_a_half_written_line_waits_for_its_end(logs):
    own = logs("**/*.ndjson")
    content = own.lines(3)
    own.append("a.ndjson", content[:-9])
    assert own.wait(600)("pairs_total") == 2
    own.daemon.restart()
    own.append("a.ndjson", content[-9:-1])
    own.assert_all_read_once()  # whole, though its newline is yet to come
    own.append("a.ndjson", b"\n" + own.lines(1))
    own.assert_all_read_once()


def test_a_csv_row_may_arrive_in_halves(logs):
    own = logs("*.csv")
    for part in (b"Export\n", b"prediction;label\n0;1", b"2,5\n0;", b"7,5\n"):
        own.append("a.csv", part)
        own.wait()
        own.daemon.restart()
    get = own.wait()
    assert (get("pairs_total"), get("residual_mean")) == (2, 10)


def test_truncation_starts_again_and_counts_what_was_lost(logs):
    own = logs("a.ndjson")
    own.append("a.ndjson", own.lines(3) + b'{"label": ')
    own.wait()
    (own.folder / "a.ndjson").write_bytes(own.lines(10))
    get = own.wait()
    assert (get("pairs_total"), get("source_gaps_total")) == (13, 1)
    own.daemon.restart()
    assert own.daemon.metrics()("source_gaps_total") == 1  # from the first scrape, or it would seem to rise


def write_csv(path, labels):
    path.write_text("label,prediction\n" + "".join(f"{label},0\n" for label in labels))


def write_parquet(path, labels):
    pyarrow.parquet.write_table(pa.table({"label": labels, "prediction": [0.0] * len(labels)}), path)


def write_json(path, labels):
    path.write_text(json.dumps(pairs((label, 0) for label in labels), indent=1))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("write", [write_csv, write_parquet, write_json])
def test_a_file_that_is_replaced_each_night(logs, write, in_place):
    own = logs("export")
    for night in range(4):
        write(own.folder / ("export" if in_place else "new"), range(400 * night + 1, 400 * night + 401))
        if not in_place:
            os.replace(own.folder / "new", own.folder / "export")
        own.written += 400
        own.assert_all_read_once()
        if night % 2:
            own.daemon.restart()


def write_gzip(path, labels):
    write_csv(path, labels)
    path.write_bytes(gzip.compress(path.read_bytes()))


def export(own, write, labels, how):
    path, new = own.folder / "export", own.folder / "new"
    write(new, labels)
    if how == "renamed":
        os.replace(new, path)
        return
    content = new.read_bytes()
    cuts = [0, len(content) // 4, len(content) // 3, len(content) // 2] if how == "slowly" else []
    for cut in cuts:
        path.write_bytes(content[:cut])
        own.wait(0.8 if cut else 30)
    path.write_bytes(content)


@pytest.mark.parametrize("how", ["renamed", "in place", "slowly"])
@pytest.mark.parametrize("write", [write_csv, write_gzip, write_parquet, write_json])
def test_an_export_that_grows_each_night_is_continued(logs, write, how, monkeypatch):
    monkeypatch.setattr("r2monitor.decode.formats.parquet._BATCH_ROWS", 700)
    own = logs("export")
    for own.written in (1000, 1400, 1400, 1500, 2500):
        export(own, write, range(1, own.written + 1), how)
        own.wait()
        own.assert_all_read_once()
        if own.written == 1500:
            own.daemon.restart()


@pytest.mark.parametrize("how", ["renamed", "in place"])
@pytest.mark.parametrize("write", [write_csv, write_gzip, write_parquet, write_json])
def test_a_correction_of_the_same_length_is_seen(logs, write, how):
    own = logs("export")
    for labels in ([100] * 2000, [100] * 1000 + [999] + [100] * 1099):
        export(own, write, labels, how)
        get = own.wait()
    assert (get("pairs_total"), get("residual_mean")) == (2100, approx(100))
    assert get.by("reason", "messages_skipped_total") == {"repeated_row": 1999, "corrected_row": 1}


@pytest.mark.parametrize("write", [pyarrow.csv.write_csv, pyarrow.parquet.write_table])
def test_an_export_with_the_newest_row_first_loses_nothing(logs, write):
    own, age = logs("export"), np.arange(300_000)
    write(pa.table({"time": START - age, "label": age + 1, "prediction": age * 0}), own.folder / "export")
    get = own.wait()
    assert (get("pairs_total"), get("late_pairs_total")) == (300_000, 0)
    assert get("residual_mean") == approx((get("window_pairs") + 1) / 2) and get("bias_alarm_ready")


def test_a_backlog_in_several_files_is_read_oldest_first(logs, monkeypatch):
    monkeypatch.setattr(file, "READ_BYTES", 1)
    own = logs("*", "{windows: [5m]}")
    for name, first, step in (("a", 30_000, 1), ("b", 0, 2), ("c", 1, 2), ("d", 20_000, 1)):
        own.append(
            name,
            ndjson(
                {"label": 1, "prediction": 0, "time": START - 50_000 + first + n * step}
                for n in range(10_000)
            ),
        )
    for _ in range(4):
        own.daemon.core.pull(own.daemon.now)
    assert 0 < own.daemon.metrics()("pairs_total") < 20_000
    own.daemon.restart()
    get = own.wait()
    assert (get("pairs_total"), get("late_pairs_total")) == (40_000, 0)


def test_a_line_that_is_too_long_or_a_broken_file_harms_nothing_else(logs, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 100_000)
    monkeypatch.setattr(file, "READ_BYTES", 1)
    own = logs("*")
    own.append("a.ndjson", own.lines(2) + b'{"x": "' + b"x" * 500_000 + b'"}\n' + own.lines(2))
    own.append("b.parquet", b"PAR1 and nothing more")
    own.append("c.avro", b"Obj\x01 and more\nlines\n")
    own.wait()
    own.daemon.restart()
    own.append("a.ndjson", 1)
    get = own.wait()
    assert get("pairs_total") == 5
    assert {reason: n for reason, n in get.by("reason", "records_rejected_total").items() if n} == {
        "too_long": 1,
        "bad_file": 2,
    }


def test_a_source_keeps_its_place_when_the_list_changes(logs, tmp_path):
    own = logs("a.ndjson")
    own.append("a.ndjson", 5)
    own.wait()
    old = f"{{type: file, path: '{tmp_path}/logs/a.ndjson'}}"
    for sources in (
        "[]",
        f"[{{type: file, path: other}}, {old}]",
        f"[{old.replace('a.ndjson', '*.ndjson')[:-1]}, name: file-2}}]",
        f"[{old.replace('a.ndjson', 'a*')[:-1]}, name: wider}}]",
    ):
        own.daemon.restart(f"sources: {sources}\ndefaults: {{windows: [1h]}}")
        assert own.wait()("pairs_total") == 5


def test_a_glob_may_be_narrowed_split_and_joined_again(logs):
    own = logs("*.ndjson")
    for patterns in (
        ["*.ndjson"],
        ["a.ndjson", "b.ndjson"],
        ["*.ndjson"],
        ["b.ndjson", "a.ndjson"],
        ["a.ndjson"],
    ):
        own.follow(*patterns)
        own.append("a.ndjson", 3)
        own.append("b.ndjson", 4)
        assert own.wait()("pairs_total") == own.written - 4 * (patterns == ["a.ndjson"])
    own.follow("a.ndjson", "b*")
    own.assert_all_read_once()


@pytest.mark.parametrize("how", ["a typo", "an empty mount point", "moved", "copied"])
def test_files_that_go_and_come_back_are_not_read_again(logs, how):
    own = logs("in/*")
    folder, other = own.folder / "in", own.folder / "other"
    folder.mkdir()
    for number in range(100):
        own.append(f"in/{number:03}.ndjson", 2)
    own.wait()
    if how == "a typo":
        own.follow("ni/*")
        own.wait()
        own.follow("in/*")
    elif how == "an empty mount point":
        folder.rename(other)
        folder.mkdir()
        own.daemon.restart()
        own.wait()
        own.daemon.restart()
        other.replace(folder)
    else:
        (shutil.move if how == "moved" else shutil.copytree)(folder, other)
        own.follow("other/*")
    own.assert_all_read_once()


def test_a_days_folder_may_be_deleted_while_the_daemon_is_down(logs):
    own = logs("*/*.ndjson")
    for day in "12":
        (own.folder / day).mkdir()
        own.append(f"{day}/a.ndjson", 4)
    own.wait()
    shutil.rmtree(own.folder / "1")
    own.daemon.restart()
    own.assert_all_read_once()


def test_the_daemon_does_not_read_its_own_state(logs):
    own = logs("../**/*")
    own.append("a.ndjson", own.lines(3) + b'{"label": "x"}\n')
    get = own.wait()
    assert (own.daemon.folder / "rejected.ndjson").exists()
    assert (get("pairs_total"), get.total("records_rejected_total")) == (3, 1)


@pytest.mark.parametrize("method", ["read", "resume"])
def test_a_passing_read_error_doubles_nothing(logs, monkeypatch, method):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    own = logs("a.ndjson")
    own.append("a.ndjson", 5)
    own.wait()
    own.append("a.ndjson", 1)
    with monkeypatch.context() as broken:
        broken.setattr(files.TextReader, method, fail)
        own.wait(0.5)
    own.assert_all_read_once()


def test_a_new_file_that_leaves_the_glob_while_its_neighbour_is_truncated(logs):
    own = logs("*.ndjson")
    own.append("app.ndjson", 5)
    own.wait()
    own.append("app-2.ndjson", 5)
    own.wait(0.7)
    (own.folder / "app-2.ndjson").rename(own.folder / "app-2.done")
    own.wait(0.7)
    (own.folder / "app.ndjson").write_bytes(b"")
    own.assert_all_read_once()


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_a_slow_rotation_doubles_nothing(logs, pack):
    own = logs("app.log*")
    own.append("app.log", 30_000)
    own.wait()
    content = pack((own.folder / "app.log").read_bytes())
    for part in range(20):
        own.append("app.log.1", content[len(content) * part // 20 : len(content) * (part + 1) // 20])
        own.wait(0.9)
    (own.folder / "app.log").write_bytes(own.lines(3))
    own.assert_all_read_once()


@pytest.mark.parametrize(
    ("write", "cut"), [(write_csv, 17), (write_csv, 300), (write_csv, 3000), (write_json, 20_000)]
)
def test_an_exporter_may_pause(logs, write, cut):
    own = logs("export")
    for own.written in (1000, 1100):
        write(own.folder / "new", range(1, own.written + 1))
        content = (own.folder / "new").read_bytes()
        cut = content.find(b"\n", cut - 1) + 1
        (own.folder / "export").write_bytes(content[:cut])
        own.wait(3)
        own.append("export", content[cut:])
        get = own.wait()
        assert (get("pairs_total"), get("residual_mean")) == (own.written, approx((own.written + 1) / 2))


def test_a_rotated_csv_with_a_wide_header_is_read_without_delay(logs):
    own, header = logs("a.csv"), b"label,prediction," + b"x" * 3000 + b"\n"
    own.append("a.csv", header + b"1,0,\n" * 1000)
    own.wait()
    (own.folder / "a.csv").write_bytes(header + b"2,0,\n")
    assert own.wait(0.5)("pairs_total") == 1001


def test_a_log_that_was_empty_may_be_filled_and_rotated_while_the_daemon_is_down(logs):
    own = logs("app.log")
    own.append("app.log", b"")
    own.wait()
    own.daemon.restart()
    own.append("app.log", 10)
    rename(own.folder / "app.log")
    own.append("app.log", 1)
    own.assert_all_read_once()


def test_a_deleted_file_with_only_a_header_claims_no_other(logs):
    own = logs("*.csv")
    own.written = 100
    write_csv(own.folder / "pairs.1.csv", [])
    write_csv(own.folder / "pairs.2.csv", range(1, 101))
    own.wait()
    own.daemon.restart()
    (own.folder / "pairs.1.csv").unlink()
    own.assert_all_read_once()


def test_a_glob_may_be_put_back_after_a_rotation(logs):
    own = logs("app.log*")
    for pattern in ("app.log", "app.log*"):
        own.append("app.log", 100)
        own.wait(100)
        own.follow(pattern)
        own.wait()
        (own.folder / "app.log").rename(own.folder / f"app.log.{own.written}")
    own.assert_all_read_once()


def test_a_row_of_totals_without_a_newline_is_no_pair(logs):
    own = logs("*.csv")
    own.append("a.csv", b"label,prediction\n" + b"2,1\n" * 10 + b"20,10")
    get = own.wait(200)
    assert (get("pairs_total"), get("messages_skipped_total", reason="totals_row")) == (10, 1)


def test_a_copy_may_be_compressed_as_soon_as_its_original_is_truncated(logs):
    own = logs("app.log*")
    own.append("app.log", 100)
    own.wait()
    shutil.copy(own.folder / "app.log", own.folder / "app.log.0")
    own.wait(1)
    (own.folder / "app.log").write_bytes(b"")
    compress(own.folder / "app.log.0")
    own.assert_all_read_once()


@pytest.mark.parametrize("lines", [1, 5000])
@pytest.mark.parametrize("restart", [False, True])
def test_a_log_may_start_with_lines_of_text(logs, restart, lines):
    own = logs("app.log")
    for line in (b"Loading model\n", b"Listening, on port 80\n" * lines):
        own.append("app.log", line)
        own.wait()
    if restart:
        own.daemon.restart()
    own.append("app.log", 5)
    get = own.wait()
    assert (get("pairs_total"), get.total("records_rejected_total")) == (5, 1 + lines)


def test_a_writer_may_keep_its_offset_when_its_log_is_truncated(logs):
    own = logs("app.log")
    with (own.folder / "app.log").open("wb", buffering=0) as writer:
        for _ in range(3):
            writer.write(own.lines(40))
            own.assert_all_read_once()
            writer.truncate(0)


@pytest.mark.parametrize("name", ["app.log.{}", "app.log-2026010{}", "app.{}.log"])
def test_a_log_that_came_and_was_rotated_unseen_is_read(logs, name):
    own = logs("app.log")
    own.append("app.log", 5)
    own.wait()
    own.daemon.restart()
    for number in range(3):
        (own.folder / "app.log").rename(own.folder / name.format(number))
        own.append("app.log", 5)
    own.append("app.log.tmp", b"not a rotation\n")
    own.assert_all_read_once()


def test_rotations_from_before_the_first_start_are_not_read(logs):
    own = logs("app.log")
    own.append("app.log.1", ndjson(pairs(B)))
    os.utime(own.folder / "app.log.1", (-1, -1))
    own.append("app.log", 5)
    own.assert_all_read_once()
    (own.folder / "app.log").write_bytes(own.lines(2))
    own.assert_all_read_once()


def test_a_correction_just_after_a_write_is_seen_later(logs, monkeypatch):
    monkeypatch.setattr(followed, "_COMPARED_PER_SECOND", 1000)
    own, labels = logs("export"), list(range(1000, 3000))
    write_csv(own.folder / "export", labels)
    own.wait(1)
    write_csv(own.folder / "export", [*labels[:1000], 9999, *labels[1001:], 3000])
    assert own.wait(1)("pairs_total") == 2001
    get = own.wait(60)
    assert get("pairs_total") == 2001
    assert get.by("reason", "messages_skipped_total") == {"repeated_row": 2000, "corrected_row": 1}


def test_what_a_table_has_shown_outlasts_a_restart(logs):
    own = logs("a.csv")
    own.append("a.csv", b"label,prediction\n1,0\nprediction,label\n0,2\n")
    own.wait()
    own.daemon.restart()
    own.append("a.csv", b"0,3\n")
    own.written = 3
    own.assert_all_read_once()


def test_standard_input_may_start_with_lines_of_text():
    reading, writing = os.pipe()
    source, kinds = StdinSource(reading), []
    for lines in (b"Loading model\nListening\n", ndjson(pairs(B))):
        os.write(writing, lines)
        kinds += [type(chunk.payload) for chunk in source.read(set())]
    for end in (reading, writing):
        os.close(end)
    assert kinds == [Csv, Ndjson]


def test_a_file_that_cannot_be_read_is_reported_once_and_read_later(logs, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    own = logs("a.ndjson")
    own.append("a.ndjson", 5)
    with monkeypatch.context() as broken:
        broken.setattr(files.TextReader, "read", fail)
        assert own.wait(100)("source_up") == 0
    own.assert_all_read_once()
    assert caplog.text.count("Input/output error") == 1


def test_an_only_line_without_a_newline_is_read_once(logs):
    own = logs("a.ndjson")
    own.append("a.ndjson", own.lines(1)[:-1])
    own.wait(1)
    own.assert_all_read_once()
