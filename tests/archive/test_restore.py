import hashlib

import pytest

from gputally.archive.layout import Day
from gputally.common.errors import Failure
from gputally.hub.dataset import Dataset
from tests.archive.sites import Site, march
from tests.rigs.hub import files_under
from tests.rigs.usage import Card

FIRST = Day(march(1))


@pytest.fixture
def origin(tmp_path, hub, repo):
    site = Site(tmp_path / "origin", repo=repo)
    site.fill(march(1), march(2))
    site.set(site="lab2")
    site.fill(march(1))
    site.write("queries/heat.csv", b"ts,value\n")
    site.push()
    hub.requests()
    return site


@pytest.fixture
def site(tmp_path, origin, repo):
    return Site(tmp_path / "home/archive", repo=repo)


def test_it_brings_back_every_sites_files_through_paged_listings_and_then_has_nothing_to_do(
    site, origin, hub
):
    hub.page_size(2)
    site.restore()
    assert site.files == origin.files
    hub.requests()
    site.restore()
    assert site.said.startswith("Restored 0 files")
    assert not [request for request in hub.requests() if "/resolve/" in request["path"]]


def test_a_commit_that_lands_meanwhile_is_not_mixed_in(site, origin, hub, repo, monkeypatch):
    listing = Dataset.listing

    def overtaken(dataset):
        listed = listing(dataset)
        hub.put(repo, {FIRST.usage: "later"})
        return listed

    monkeypatch.setattr(Dataset, "listing", overtaken)
    site.restore()
    assert site.files == origin.files


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data + b"x", bytes.swapcase])
@pytest.mark.parametrize("path", [FIRST.snapshot, FIRST.report("xlsx")])
def test_a_file_that_arrives_with_the_wrong_size_or_content_is_not_kept(site, origin, hub, path, spoil):
    blob = hub.folder / "blobs" / hashlib.sha256(whole := origin.files[path]).hexdigest()
    blob.write_bytes(spoil(whole))
    try:
        with pytest.raises(Failure, match="wrong size or checksum"):
            site.restore()
    finally:
        blob.write_bytes(whole)
    assert not site.files.keys() & {path, FIRST.usage}


def test_a_differing_local_file_is_replaced_only_when_asked(site, origin):
    site.fill(march(1), cards=[Card()], workbook=False)
    mine = site.files
    with pytest.raises(Failure, match=r"Kept 2 files .*restore --force"):
        site.restore()
    assert mine.items() <= site.files.items()
    assert f"Kept {FIRST.usage}" in site.said
    assert Day(march(2)).usage in site.files
    site.restore(force=True)
    assert site.files == origin.files


def test_force_leaves_a_file_of_a_newer_format_untouched(site):
    site.write(FIRST.usage, newer := b'{"format": 2}\n')
    with pytest.raises(Failure, match="format 2"):
        site.restore(force=True)
    assert site.files == {FIRST.usage: newer}


def test_only_the_archives_own_names_are_fetched(site, origin, hub, repo):
    names = (
        ".export.json",
        ".lock",
        "queries/.hidden",
        "queries/a/b",
        "metrics/x.jsonl",
        "usage/1999/2026-03-05.jsonl",
    )
    hub.put(repo, dict.fromkeys(names, "stray"))
    site.restore()
    assert site.files == origin.files
    assert not any(path.read_bytes() == b"stray" for path in site.root.rglob("*") if path.is_file())


def test_nothing_is_written_through_a_link_that_leaves_the_archive(site, tmp_path):
    (tmp_path / "outside").mkdir()
    site.root.mkdir(parents=True)
    (site.root / "usage").symlink_to(tmp_path / "outside")
    with pytest.raises(Failure, match="leads out of the archive"):
        site.restore()
    assert files_under(tmp_path / "outside") == {}


def test_with_no_repo_or_a_missing_one_it_says_what_to_set(user, hub, repo):
    assert "set archive.repo" in user.fails("restore", status=2)
    assert "shows no dataset" in user.fails("restore", env=hub.env() | {"GPUTALLY_ARCHIVE_REPO": repo})
