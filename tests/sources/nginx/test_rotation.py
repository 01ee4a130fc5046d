"""Every line counts once, however the log is rotated and whether or not we are running."""

import gzip
import os
import random
import shutil
import time

import psutil
import pytest

from gputally.common.findings import Level
from gputally.config.nginx import LogConfig
from gputally.series import http
from gputally.sources.nginx import follower, listing
from gputally.sources.nginx.follower import DRAIN_SECONDS, Follower
from gputally.sources.nginx.logfile import MAX_LINE_BYTES
from gputally.sources.nginx.reader import BATCH_LINES, LogReader
from tests.rigs.logs import Watcher, append, lines


@pytest.fixture
def log(tmp_path):
    append(tmp_path / "access.log", lines(50))
    return tmp_path / "access.log"


def beside(log, ending):
    return log.with_name(log.name + ending)


def shift(log):
    for number in range(30, 0, -1):
        for packing in ("", ".gz"):
            if (older := beside(log, f".{number}{packing}")).exists():
                older.rename(beside(log, f".{number + 1}{packing}"))


def rename(log):
    shift(log)
    log.rename(beside(log, ".1"))
    log.touch()


def copy_and_truncate(log):
    shift(log)
    shutil.copy(log, beside(log, ".1"))
    os.truncate(log, 0)


def pack(path):
    beside(path, ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def rename_and_pack(log):
    rename(log)
    pack(beside(log, ".1"))


def copy_and_pack(log):
    copy_and_truncate(log)
    pack(beside(log, ".1"))


def rename_with_date(log):
    log.rename(beside(log, f"-20261225-{time.time_ns()}"))
    log.touch()


ROTATIONS = [rename, copy_and_truncate, rename_and_pack, copy_and_pack, rename_with_date]


def open_under(folder):
    return [file.path for file in psutil.Process().open_files() if file.path.startswith(str(folder))]


def test_what_a_log_and_its_copies_held_before_we_first_looked_is_not_counted(log):
    append(beside(log, ".1"), lines(9))
    beside(log, ".2.gz").write_bytes(gzip.compress(lines(9)))
    watcher = Watcher(log)
    assert watcher.poll() == 0
    append(log, lines(3))
    watcher.restart()
    assert watcher.poll() == 3


@pytest.mark.parametrize("name", ["later/access.log", "later/*.log"])
@pytest.mark.parametrize("down", [False, True])
def test_a_log_that_was_missing_counts_from_its_own_zero(tmp_path, name, down):
    watcher = Watcher(tmp_path / name)
    assert [(each.level, each.text) for each in watcher.findings] == [(Level.WARNING, "does not exist yet")]
    if down:
        watcher.restart()
    (tmp_path / "later").mkdir()
    append(tmp_path / "later/access.log", lines(7))
    assert watcher.poll() == 7


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("pattern", ["access.log", "access.log*"])
@pytest.mark.parametrize("down", [False, True])
def test_two_rotations_between_two_looks_lose_and_double_nothing(log, rotate, pattern, down):
    watcher = Watcher(log.with_name(pattern))
    append(log, lines(1))
    assert watcher.poll() == 1
    if down:
        watcher.restart()
    append(log, lines(10))
    rotate(log)
    append(log, lines(100))
    rotate(log)
    append(log, lines(1000))  # far past the old offset
    assert watcher.poll() == 1111
    watcher.restart()
    assert watcher.poll() == 1111


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_writes_rotations_looks_and_crashes_counts_each_line_once(log, seed):
    draw = random.Random(seed)
    watcher = Watcher(log.with_name(draw.choice(["access.log", "*"])))
    written, saved = 0, watcher.store
    for _ in range(50):
        step = draw.choice(["write", "write", "rotate", "look", "look", "save", "crash"])
        if step == "write":
            append(log, lines(count := draw.randrange(1, 60)))
            written += count
        elif step == "rotate":
            draw.choice(ROTATIONS)(log)
        elif step == "look":
            assert watcher.poll() == written
        else:
            watcher.store = saved = watcher.store if step == "save" else saved
            watcher.restart()
    assert watcher.poll() == written


@pytest.mark.parametrize("new_name", ["access.log.1", "elsewhere/old", None])
def test_nginx_may_go_on_writing_to_a_log_that_was_moved_or_deleted(log, new_name):
    watcher = Watcher(log)
    (log.parent / "elsewhere").mkdir()
    with log.open("ab", buffering=0) as nginx:
        log.rename(log.parent / new_name) if new_name else log.unlink()
        nginx.write(lines(1))
        assert watcher.poll() == 1
        append(log, lines(10))
        assert watcher.poll() == 11
        nginx.write(lines(100))
        assert watcher.poll() == 111


def test_a_copy_that_is_seen_before_the_truncation_counts_nothing_twice(log):
    watcher = Watcher(log.with_name("*"))
    append(log, lines(5))
    beside(log, ".1").write_bytes(log.read_bytes()[:300])
    assert watcher.poll() == 5
    shutil.copy(log, beside(log, ".1"))
    append(log, lines(2))
    assert watcher.poll() == 7
    os.truncate(log, 0)
    append(log, lines(1))
    assert watcher.poll() == 8
    watcher.restart()
    assert watcher.poll() == 8


def test_a_gzip_that_is_still_being_written_counts_nothing_twice(log):
    watcher = Watcher(log)
    append(log, lines(500))
    rename(log)
    whole = gzip.compress(beside(log, ".1").read_bytes())
    for size in (0, 5, len(whole) // 2, len(whole)):
        beside(log, ".1.gz").write_bytes(whole[:size])
        assert watcher.poll() == 500
        assert [finding.level for finding in watcher.findings] == [Level.OK]
    beside(log, ".1").unlink()
    watcher.restart()
    assert watcher.poll() == 500


@pytest.mark.parametrize("name", ["access.log.bak", "access.1.log", "access-2026-12-25.log", "access.log.xz"])
def test_a_glob_does_not_count_a_copy_under_another_ending(log, name):
    watcher = Watcher(log.with_name("*"))
    append(log, lines(5))
    shutil.copy(log, log.with_name(name))
    assert watcher.poll() == 5


def test_an_old_copy_that_turns_up_later_is_history(log):
    watcher = Watcher(log)
    append(beside(log, ".7"), lines(30))
    os.utime(beside(log, ".7"), (1e9, 1e9))
    assert watcher.poll() == 0


def test_a_truncation_with_no_copy_is_seen_after_the_log_has_regrown(log):
    watcher = Watcher(log)
    log.write_bytes(lines(200))
    assert watcher.poll() == 200


@pytest.mark.parametrize("down", [False, True])
def test_a_link_may_be_pointed_at_a_new_file(log, down):
    link = log.with_name("current")
    link.symlink_to(log)
    watcher = Watcher(link)
    if down:
        watcher.restart()
    append(log, lines(1))
    link.unlink()
    link.symlink_to(log.with_name("tuesday"))
    append(link, lines(10))
    assert watcher.poll() == 11


def test_a_log_renamed_to_anything_while_we_were_down_is_finished(log):
    watcher = Watcher(log)
    watcher.restart()
    append(log, lines(4))
    log.rename(log.with_name("yesterday.txt"))
    append(log, lines(10))
    assert watcher.poll() == 14


@pytest.mark.parametrize("moved", ["to another disk", "out of sight for a while"])
def test_a_log_that_comes_back_goes_on_where_it_was(log, moved):
    watcher = Watcher(log)
    text = log.read_bytes()
    log.unlink()
    watcher.restart()
    if moved == "out of sight for a while":
        assert watcher.poll() == 0
    log.write_bytes(text + lines(2))
    assert watcher.poll() == 2


def test_a_file_that_several_entries_name_counts_once_for_the_plain_path(log):
    os.link(log, log.with_name("hard.log"))
    log.with_name("soft").symlink_to(log)
    paths = (log.with_name("a*.log"), log, log, log.with_name("soft"), log.with_name("hard.log"))
    watcher = Watcher(*(LogConfig(path=path, pool=str(place)) for place, path in enumerate(paths)))
    append(log, lines(3))
    watcher.poll()
    assert watcher.store.values(http.REQUESTS) == {("1", "POST", "/v1/completions", "200"): 3}
    assert [finding.level is Level.WARNING for finding in watcher.findings[:4]] == [True, False, True, True]
    watcher.restart(log.with_name("a*.log"))
    assert watcher.poll() == 3


def test_different_logs_with_the_same_lines_all_count(tmp_path):
    watcher = Watcher(tmp_path / "*.log")
    same = lines(3)
    for name in ("chat.log", "embed.log", "web.1.log", "web.2.log"):
        append(tmp_path / name, same)
    assert watcher.poll() == 12


def test_a_half_written_line_counts_once_it_is_whole(log):
    line = lines(1)
    append(log, line[:20])
    watcher = Watcher(log)
    append(log, line[20:-1])
    assert watcher.poll() == 0
    watcher.restart()
    append(log, b"\n")
    assert watcher.poll() == 1
    assert watcher.total(http.LOG_UNPARSED_LINES) == 0


@pytest.mark.usefixtures("capped")
def test_a_line_past_the_limit_is_one_unparsed_line_and_a_long_one_within_it_counts(log):
    watcher = Watcher(log)
    append(log, lines(1, uri="/v1/completions?" + "x" * (MAX_LINE_BYTES - 100)) + b"x" * MAX_LINE_BYTES)
    assert watcher.poll() == 1
    watcher.restart()
    append(log, b"x" * 2 * MAX_LINE_BYTES + lines(3))
    assert watcher.poll() == 3
    assert (watcher.total(http.LOG_LINES), watcher.total(http.LOG_UNPARSED_LINES)) == (4, 1)


def test_a_deleted_log_is_let_go_once_nginx_has_left_it_alone(log):
    now = [0.0]
    following = Follower([str(log)], None, clock=lambda: now[0])
    following.look()
    log.unlink()
    now[0] += 10 * DRAIN_SECONDS
    following.look()
    log.touch()
    following.look()
    held = psutil.Process().num_fds()
    now[0] += DRAIN_SECONDS + 1
    following.look()
    assert psutil.Process().num_fds() == held - 1


@pytest.mark.usefixtures("capped")
def test_more_logs_than_may_be_open_are_all_read(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "MAX_OPEN_FILES", 3)
    watcher = Watcher(tmp_path / "*.log")
    for rounds in (1, 2):
        for number in range(10):
            append(tmp_path / f"site{number}.log", lines(1))
        assert watcher.poll() == 10 * rounds
        assert len(open_under(tmp_path)) == 3


def test_the_cursor_stays_small_over_years_of_rotations(log):
    watcher = Watcher(log)
    for day in range(1, follower.MAX_LOST_MARKS + 30):
        log.write_bytes(lines(1))
        assert watcher.poll() == day
    assert len(watcher.store.cursor("nginx", follower.LogCursor).marks) == follower.MAX_LOST_MARKS + 1


@pytest.mark.usefixtures("capped")
def test_a_glob_past_the_limit_is_refused_and_costs_only_its_own_series(log, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 3)
    for number in range(4):
        append(log.with_name(f"{number}.txt"), lines(1))
    watcher = Watcher(log.with_name("*.txt"), log)
    append(log, lines(2))
    assert watcher.poll() == 2
    assert "more than the limit of 3 files); narrow the glob" in str(watcher.findings[0])
    log.with_name("0.txt").unlink()
    assert watcher.poll() == 2


def test_a_backlog_is_read_in_batches_and_a_quiet_log_does_not_wait_behind_it(tmp_path):
    reader = LogReader([LogConfig(path=tmp_path / name) for name in ("busy", "quiet")], None)
    list(reader.batch())
    append(tmp_path / "busy", lines(1000) * 60)
    append(tmp_path / "quiet", lines(1))
    batch = list(reader.batch())
    assert reader.behind
    assert sum(parsed.lines for _, parsed in batch) < 1.1 * BATCH_LINES
    assert str(tmp_path / "quiet") in dict(batch + list(reader.batch()))


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, rename_and_pack])
def test_lines_that_are_all_alike_count_once_across_rotations_while_we_are_down(tmp_path, rotate):
    log, line = tmp_path / "access.log", lines()
    watcher = Watcher(log)
    for count in (20, 5, 30, 7):
        append(log, line * count)
        watcher.poll()
        append(log, line * 3)
        rotate(log)
        append(log, line * 2)
        watcher.restart()
        watcher.poll()
    assert watcher.poll() == 62 + 4 * (3 + 2)
