"""The Hub calls behind `dataset.Dataset`. They run in the worker process."""

import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from huggingface_hub import CommitOperationAdd, HfApi, RepoFile, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, RepositoryNotFoundError

from gputally.common.files import replacing
from gputally.hub.messages import CallError, Listing, Refused, RemoteFile
from gputally.hub.transport import bounded, safe

MAX_LISTED = 500_000
DOWNLOAD_THREADS = 4
# The library has no classes for these errors.
_BAD_CARD = "Invalid metadata in README.md."
_WRONG_SIZE = "Consistency check failed"


def listing(repo: str, folder: str) -> Listing | None:
    api = HfApi()
    try:
        info = api.dataset_info(repo, expand=["sha", "private"])
    except RepositoryNotFoundError as error:
        if error.response.status_code != 404:  # with no token, a private repo looks the same
            raise
        return None
    if not info.sha or info.private is None:
        raise ValueError("not a dataset's description")
    files = {}
    tree = api.list_repo_tree(repo, folder or None, recursive=True, revision=info.sha, repo_type="dataset")
    try:
        for entry in bounded(tree, MAX_LISTED):
            if isinstance(entry, RepoFile):
                files[entry.path] = RemoteFile(entry.size, entry.lfs.sha256 if entry.lfs else entry.blob_id)
    except EntryNotFoundError:
        if files:
            raise
    return Listing(info.sha, info.private, files)


def create(repo: str) -> None:
    """Create the repo, private. If another site has just done so, the retry after the 409 finds it."""
    HfApi().create_repo(repo, repo_type="dataset", private=True)


def check_writable(repo: str) -> None:
    HfApi().auth_check(repo, repo_type="dataset", write=True)


def check_token() -> None:
    if HfApi().whoami().get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise Refused(CallError("the token may only read", fix="use a token that may write"))


def commit(repo: str, parent: str, title: str, files: dict[str, str]) -> str:
    additions = [CommitOperationAdd(path, source) for path, source in files.items()]
    try:
        done = HfApi().create_commit(
            repo, additions, commit_message=title, repo_type="dataset", parent_commit=parent
        )
    except ValueError as error:
        if not str(error).startswith(_BAD_CARD):
            raise
        # Each line names a key, and may go on to list every value that it can take.
        lines = str(error).removeprefix(_BAD_CARD).strip().splitlines()
        said = safe(
            "; ".join(textwrap.shorten(line.removeprefix("- "), 60, placeholder=" …") for line in lines)
        )
        fix = "correct that key in README.md, in the archive's folder or on the Hub"
        raise Refused(CallError(f"it refuses README.md, {said}", fix=fix, path="README.md")) from None
    return done.oid


def download(repo: str, revision: str, files: object, staging: str) -> None:
    """Download files into the empty folder `staging`, check them, and move each to its local name.

    It must be empty because the library answers with any older copy that it has when the Hub fails.
    """

    def fetch(path: str, remote: RemoteFile, name: str) -> None:
        damaged = Refused(CallError(f"{path!r} came with the wrong size or checksum", transient=True))
        try:
            fetched = Path(
                hf_hub_download(repo, path, repo_type="dataset", revision=revision, local_dir=staging)
            )
        except OSError as error:
            if str(error).startswith(_WRONG_SIZE):
                raise damaged from None
            raise
        if not remote.equals(fetched):
            raise damaged
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with fetched.open("rb") as source, replacing(Path(name)) as target:
            shutil.copyfileobj(source, target)
        fetched.unlink()

    wanted = msgspec.convert(files, list[tuple[str, RemoteFile, str]])
    with ThreadPoolExecutor(DOWNLOAD_THREADS) as pool:
        list(pool.map(lambda item: fetch(*item), wanted))
