import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.errors import UsageFailure
from gputally.reports.accounts import Accounts
from gputally.reports.sacct import parse_sacct, read_jobs
from tests.rigs.usage import Card, days, days_of

JOBS = {77: (("alice", "physics"),), 78: (("bob", "physics"),)}
PLAIN = "JobIDRaw|User|Account\n77|alice|physics\n78|bob|physics\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "|\n").encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("|", ",").encode("utf-8-sig"),
        PLAIN.removesuffix("\n").encode(),
        f"Jobs of November\n\n{PLAIN}\n{PLAIN}".encode(),
        b"Account|JobID|User|JobIDRaw\nphysics|70_3|alice|77\nphysics|70_3.batch||77.batch\nphysics|78+0|bob|78\n",
        b'JobID|JobName|User|Account\n77|"a|b\xe9|alice|physics\n77.0|step||physics\n78|c|bob|physics\n',
        b"JobIDRaw|User|Account\n77|alice|before\n78|bob|physics\nUser|Account|JobIDRaw\nalice|physics|77\n",
        # Ids saved as decimals. Only a job's row has a user, though a step's has the account.
        b"JobIDRaw,User,Account\n77.0,alice,physics\n77.0,,physics\n78.00,bob,physics\n78.1,,physics\n",
    ],
)
def test_files_are_read_as_admins_save_them(data, tmp_path):
    (tmp_path / "jobs.txt").write_bytes(data)
    assert read_jobs(tmp_path / "*.txt") == JOBS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN[:-4], "line 3, has no line end, so it may be cut short"),
        (PLAIN[:-10], "line 3, is cut short, with 2 of its 3 columns"),
        (PLAIN.replace("\n", "|\n")[:-4], "line 3, lacks its last delimiter"),
        (PLAIN.replace("77|", "7.7E+01|"), r"line 2, has '7.7E.01' where a job's id belongs"),
        ("", "is not a header"),
        ("77|alice|physics\n", "is not a header"),
        ("JobID      User    Account\n------ ------ ------\n77  alice  physics\n", "is not a header"),
        ("JobIDRaw|User\n77|alice\n", "line 1, has no column Account"),
        ("JobID|User|Account\n70_3|alice|physics\n", "only the column JobIDRaw"),
        (PLAIN + "sacct: error: timed out\n", "line 4, is cut short"),
    ],
)
def test_a_bad_file_gets_one_message_with_its_line(text, message, tmp_path):
    (tmp_path / "jobs.txt").write_text(text)
    with pytest.raises(UsageFailure, match=f"jobs.txt, .*{message}.*: save it again with `sacct"):
        read_jobs(tmp_path / "jobs.txt")


def test_a_missing_or_unreadable_file_is_named(tmp_path):
    with pytest.raises(UsageFailure, match="No file matches"):
        read_jobs(tmp_path / "*.txt")
    (tmp_path / "folder.txt").mkdir()
    with pytest.raises(UsageFailure, match=r"Cannot read .*folder.txt \(is a directory\)"):
        read_jobs(tmp_path / "*.txt")


@given(st.text('0123.|,"_+a\0\n'))
def test_any_text_gives_jobs_or_names_a_line(text):
    try:
        jobs = list(parse_sacct(f"JobIDRaw|User|Account\n{text}".splitlines(keepends=True)))
    except ValueError as error:
        jobs, text = [], str(error)
        assert text.startswith("line ")
    assert all(job.user in text and job.account in text for _, job in jobs)


def test_jobs_get_users_and_accounts_and_an_id_of_two_users_is_not_guessed(tmp_path):
    (tmp_path / "jobs.txt").write_text(PLAIN + "78|carol|art\n79|alice|art\n")
    held = [("77", "job 77"), ("79", ""), ("78", "job 78"), ("carol", "job 78"), ("80", "job 80")]
    [day] = days_of(days("2025-11-03"), [Card(owner, kind="slurm", workload=job) for owner, job in held])
    assert Accounts(None).add_to(day) == day
    day = (accounts := Accounts(tmp_path / "jobs.txt")).add_to(day)
    assert [row.account for row in day.workloads] == ["physics", "art", "", "art", ""]
    assert {row.owner: row.allocated_gpu_hours for row in day.owners} == {
        "alice": 48,
        "78": 24,
        "carol": 24,
        "80": 24,
    }
    assert next(accounts.warnings()).startswith("48.00 allocated GPU-hours are of Slurm jobs that")
