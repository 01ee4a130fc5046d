"""The real client against the mock Hub."""

import itertools
import sys
import time

import psutil
import pytest
import yaml

from gputally.archive import push as push_module
from gputally.archive.check import check
from gputally.archive.layout import Day, archived, day_of
from gputally.archive.push import push_query
from gputally.common.errors import Failure
from gputally.common.findings import Level
from gputally.hub import session
from gputally.hub.dataset import Dataset
from gputally.hub.messages import Refused
from gputally.hub.names import parse_repo
from gputally.query.period import ONE_DAY
from tests.archive.sites import Site, march
from tests.rigs.programs import Program, wait_until


@pytest.fixture
def site(tmp_path, hub, repo):
    return Site(tmp_path / "archive", repo=repo)


def header_and_text(card):
    _, header, text = card.decode().split("---\n", 2)
    return yaml.safe_load(header), text


def test_a_long_backlog_takes_few_commits_and_no_day_is_split(site, hub, repo):
    site.fill(march(1), march(1) + 59 * ONE_DAY, workbook=False)
    site.push()
    commits = [paths for _, paths in hub.commits(repo)]
    assert [len(paths) for paths in commits] == [100, 81]
    for paths in commits:
        days = [day for path in paths if (day := day_of(path))]
        assert {days.count(day) for day in days} == {3}
    assert hub.files(repo) == site.files
    site.push()
    assert (len(hub.commits(repo)), site.said) == (2, f"{repo} has all that is here.")


def test_large_days_get_a_commit_each(site, hub, repo, monkeypatch):
    monkeypatch.setattr(push_module, "MAX_COMMIT_BYTES", 1000)
    site.fill(march(1), march(2))
    site.push()
    assert [title for title, _ in hub.commits(repo)] == ["Archive 2026-03-01", "Archive 2026-03-02"]


def test_a_public_repo_is_refused_unless_allowed(site, hub, repo):
    hub.create(repo, private=False)
    site.fill(march(1))
    with pytest.raises(Failure, match="is public, and the archive names users"):
        site.push()
    assert hub.commits(repo) == []
    site.set(allow_public=True)
    site.push()
    assert site.files.keys() - hub.files(repo).keys() == {"workloads/2026/2026-03-01.jsonl"}
    site.set(allow_public_details=True)
    site.push()
    assert hub.files(repo) == site.files


def test_a_day_that_was_only_begun_or_is_damaged_stays_behind(site, hub, repo):
    site.fill(march(1), march(3))
    (site.root / Day(march(1)).usage).unlink()
    site.write(Day(march(2)).usage, b"{")
    site.push()
    assert {path[-10:] for path in hub.files(repo)} == {"README.md", "3-03.jsonl", "03-03.xlsx"}
    assert "usage/2026/2026-03-02.jsonl is damaged" in site.said
    assert site.journal.unpushed == {march(2)}


def test_sites_share_a_repo_and_one_that_commits_first_costs_the_other_only_a_retry(
    site, hub, repo, tmp_path
):
    other = Site(tmp_path / "other", repo=repo, site="lab2")
    site.set(site="lab1")
    site.fill(march(1))
    other.fill(march(1))
    make = push_module.PushPlan.make
    with pytest.MonkeyPatch.context() as patch:

        def overtaken(plan, listing):
            patch.undo()
            other.push()
            make(plan, listing)

        patch.setattr(push_module.PushPlan, "make", overtaken)
        site.push()
    assert 412 in [request["status"] for request in hub.requests()]
    assert hub.files(repo) == site.files | other.files
    assert "reports/2026/gpu-usage-2026-03-01-lab1.xlsx" in site.files
    attributes = (hub.folder / "datasets" / repo / ".gitattributes").read_text()
    assert (attributes.count("*.xlsx filter=lfs"), attributes.count("*.parquet")) == (1, 1)


def test_the_card_keeps_what_the_user_added_on_either_side(site, hub, repo):
    hub.create(repo)
    mine = "configs:\n- config_name: mine\n  data_files: mine/*.csv\n"
    hub.put(repo, {"README.md": f"---\nlicense: other  # ask first\n{mine}---\n# Our lab\n"})
    site.fill(march(1))
    site.push()
    card = hub.files(repo)["README.md"]
    header, text = header_and_text(card)
    assert [config["config_name"] for config in header["configs"]] == [
        "mine",
        "usage",
        "snapshots",
        "workloads",
        "serving",
    ]
    assert b"license: other  # ask first" in card
    assert text.startswith("\n# Our lab\n")

    hub.put(repo, {"README.md": card.decode() + "\nSaid on the Hub.\n"})
    site.write("README.md", card + b"\nSaid on disk.\n")
    site.push()
    assert hub.files(repo)["README.md"].endswith(b"Said on the Hub.\n\nSaid on disk.\n")

    hub.put(repo, {"README.md": card.decode()})  # and what the user takes out stays out
    site.push()
    assert site.files["README.md"] == card
    site.write("README.md", shorter := card.replace(b"# Our lab\n", b""))
    site.push()
    assert hub.files(repo)["README.md"] == shorter


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ("---\ngputally_format: 2\n---\n", "is in format 2.*upgrade gputally"),
        ("---\na: [\n---\n", "valid YAML header"),
        ("x" * (1 << 20) + "x", "over the limit of 1 MiB"),
    ],
    ids=["newer", "broken", "large"],
)
def test_a_card_on_the_hub_that_we_cannot_add_to_is_refused_and_left_untouched(site, hub, repo, card, words):
    hub.create(repo)
    hub.put(repo, {"README.md": card})
    site.fill(march(1))
    for command in (site.push, site.restore):
        with pytest.raises(Failure, match=words):
            command()
    assert hub.files(repo) == {"README.md": card.encode()}


def test_a_snapshot_is_kept_in_queries_and_takes_the_place_of_its_namesake(site, hub, repo, tmp_path):
    site.set(site="lab1")
    for text in ("first", "second"):
        (tmp_path / "heat.csv").write_text(text)
        push_query(site.config.archive, tmp_path / "heat.csv", print)
        assert (
            hub.files(repo)["queries/heat-lab1.csv"] == site.files["queries/heat-lab1.csv"] == text.encode()
        )


@pytest.mark.parametrize("kind", [429, "ratelimit"])
def test_a_rate_limit_is_waited_out_unless_it_outlasts_the_deadline(site, hub, repo, kind):
    site.fill(march(1))
    hub.fail("/preupload/", kind, seconds=3600)
    with pytest.raises(Failure, match=r"rate limit is reached\): try again in 3600 s"):
        site.push()
    assert hub.requests()[-1]["status"] == 429
    hub.fail("/commit/", kind, seconds=1)
    started = time.monotonic()
    site.push()
    assert time.monotonic() - started >= 1
    assert hub.files(repo) == site.files


def test_a_hub_that_never_answers_ends_at_the_deadline(site, hub):
    site.set(timeout=2.0)
    hub.fail("", "hang", times=-1, seconds=600)
    with pytest.raises(Failure, match=r"not done within 2s|did not answer in time"):
        site.push()


@pytest.mark.usefixtures("capped")
def test_a_listing_that_never_ends_is_refused():
    from gputally.hub.transport import bounded  # here, since it loads the client

    assert len(list(bounded(range(1000), 1000))) == 1000
    with pytest.raises(Refused, match="over 1,000 entries"):
        list(bounded(itertools.count(), 1000))


def test_cancelling_ends_a_call(hub, repo):
    with Dataset(repo, 600) as dataset:
        dataset.cancel()
        with pytest.raises(Failure):
            dataset.listing()
    assert hub.requests() == []


def test_the_worker_dies_with_a_killed_parent(user, hub, repo):
    hub.fail("", "hang", times=-1, seconds=600)
    code = f"from gputally.hub.dataset import Dataset; Dataset({repo!r}, 600).listing()"
    with Program([sys.executable, "-c", code], user.home / "log", env=user.env | hub.env()) as parent:
        [worker] = parent.wait_until(psutil.Process(parent.pid).children)
        wait_until(worker.net_connections, "its request")
        parent.stop(9)
        wait_until(lambda: not worker.is_running() or worker.status() == "zombie", "the worker to die")


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"HF_TOKEN": "hf_sécret"}, "a character that no token has"),
        ({"HF_TOKEN": ""}, "no token is set"),
        ({"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
    ],
)
def test_a_token_or_setting_that_cannot_work_is_named_and_not_quoted(user, hub, repo, env, words):
    user.configure(archive={"repo": repo})
    error = user.fails("restore", env=hub.env() | env | {"HF_DEBUG": "1"})
    assert words in error
    assert "cret" not in error


def test_check_tries_the_token_and_the_repo_and_names_a_damaged_day(site, hub, repo):
    site.fill(march(1), march(2))
    assert "the first push will create" in list(check(site.config))[-1].text
    site.push()
    site.write(Day(march(2)).usage, b"")
    assert [(finding.level, finding.text) for finding in check(site.config)] == [
        (Level.OK, f"{site.root} holds 2 days, up to 2026-03-02"),
        (Level.FAILED, "usage/2026/2026-03-02.jsonl is damaged (it is empty)"),
        (Level.OK, f"{repo} holds 2 days, and the token may write to it"),
    ]
    hub.fail("auth-check", 403)
    with pytest.raises(Failure, match=r"Cannot write to .* use a token that has the right"):
        list(check(site.config))


def test_a_repo_is_named_plainly_or_by_its_page():
    assert parse_repo(" https://huggingface.co/datasets/acme/gpu-usage/ ") == "acme/gpu-usage"
    for text in ("gpu-usage", "a/b/c", "acme/../x", "acme/gpu usage", "acme/"):
        with pytest.raises(ValueError, match="like acme/gpu-usage"):
            parse_repo(text)


@pytest.mark.usefixtures("capped")
def test_an_answer_past_the_limit_is_refused_for_good_and_the_next_call_works(hub, monkeypatch):
    monkeypatch.setattr(session, "MAX_ANSWER_BYTES", 1 << 20)

    with session.Session(60) as calls:
        with pytest.raises(Refused, match="over our limit of 1 MiB") as caught:
            calls.call("secrets:token_hex", str, nbytes=1 << 20)
        assert len(calls.call("secrets:token_hex", str, nbytes=1 << 18)) == 1 << 19

    assert not caught.value.error.transient


def test_a_card_that_the_hub_refuses_is_named_with_its_key_and_the_days_go_up(site, hub, repo):
    site.fill(march(1))
    site.push()
    good = site.files["README.md"]
    site.write("README.md", good.replace(b"---\n", b"---\nlicense: ours\n", 1))
    site.fill(march(2))
    with pytest.raises(Failure, match=r'refuses README.md, "license" must be one of .*correct that key'):
        site.push()
    assert hub.files(repo) == site.files | {"README.md": good}
    assert site.journal.unpushed == set()
    site.write("README.md", site.files["README.md"].replace(b"license: ours", b"license: other"))
    site.push()
    assert b"license: other" in hub.files(repo)["README.md"]


def test_a_card_on_disk_that_is_no_longer_yaml_is_left_as_it_is_and_the_days_go_up(site, hub, repo):
    site.write("README.md", broken := b"---\na: [\n---\n")
    site.fill(march(1))
    with pytest.raises(Failure, match=r"README\.md is not a dataset card"):
        site.push()
    assert hub.files(repo) | {"README.md": broken} == site.files
    assert next(check(site.config)).level is Level.FAILED


def test_days_past_the_hubs_limit_for_a_folder_stay_on_disk_with_an_error(site, hub, repo, monkeypatch):
    monkeypatch.setattr(push_module, "MAX_FOLDER_FILES", 2)
    site.fill(march(1))
    site.push()
    site.fill(march(2), march(3))
    site.fill(next_year := march(1).replace(year=2027))
    with pytest.raises(Failure, match=r"reports/2026/ .* limit of 2 files in a folder.*another archive.repo"):
        site.push()
    assert {day.date for day in archived(hub.files(repo))} == {march(1), march(2), next_year}
    assert (site.journal.unpushed, len(hub.files(repo))) == ({march(3)}, 1 + 3 * 4)
