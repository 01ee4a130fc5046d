"""Lists, downloads from and pushes to a dataset repo, with retries."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from gputally.common.errors import Failure, reason
from gputally.common.files import PARTIAL_SUFFIX
from gputally.hub.messages import CallError, Listing, Refused
from gputally.hub.session import MAX_TRIES, Session

T = TypeVar("T")

_CALLS = "gputally.hub.dataset_calls"
_DOWNLOADS_A_CALL = 100


class Commit(NamedTuple):
    title: str
    files: Mapping[str, Path]  # by path in the repo; they must not change during the push


class HubFailure(Failure):
    """The Hub could not be reached, or refused."""

    def __init__(self, cause: str, fix: str, path: str = "") -> None:
        super().__init__(cause, fix)
        self.path = path  # the file that it refused, if the rest was acceptable


class Dataset(Session):
    """A session with one dataset repo. Use it as `with Dataset(repo, seconds) as hub`. Raises HubFailure."""

    def __init__(self, repo: str, seconds: float, *, tries: int = MAX_TRIES) -> None:
        super().__init__(seconds)
        self.repo, self._tries = repo, tries

    def listing(self, folder: str = "") -> Listing | None:
        """The files under `folder` at the head, or None where there is no such repo."""
        return self._persisting("read", lambda: self._listing(folder))

    def download(self, listing: Listing, targets: Mapping[str, Path], scratch: Path) -> None:
        """Fetch `{path in the repo: local file}` at the listing's revision. Each is checked, then renamed.

        The Hub's paths are outside text: the caller chooses the local names. `scratch` is an existing folder
        for a hidden partial one, which holds the files until they are checked.
        """

        def attempt(paths: list[str]) -> None:
            files = [
                (path, listing.files[path], str(targets[path]))
                for path in paths
                if not listing.files[path].equals(targets[path])
            ]
            if files:
                self._download(listing.revision, files, scratch)

        paths = list(targets)
        for first in range(0, len(paths), _DOWNLOADS_A_CALL):
            self._persisting("download from", partial(attempt, paths[first : first + _DOWNLOADS_A_CALL]))

    def push(self, plan: Callable[[Listing], Iterable[Commit]], folder: str = "") -> list[str]:
        """Make the commits that `plan` asks for, in a repo that is created private if it is missing.

        Each commit names its parent. After a conflict or a lost answer `plan` is asked again, with a new
        listing of `folder`, so nothing is sent twice. It may download. Files that the Hub already has are
        left out. Returns the paths that were sent.
        """
        sent: dict[str, None] = {}

        def attempt() -> None:
            listing = self._listing(folder) or self._create(folder)
            parent = listing.revision
            for title, files in plan(listing):
                changed = {
                    path: str(source)
                    for path, source in files.items()
                    if path not in listing.files or not listing.files[path].equals(source)
                }
                if changed:
                    sent.update(dict.fromkeys(changed))
                    parent = self.call(
                        f"{_CALLS}:commit", str, repo=self.repo, parent=parent, title=title, files=changed
                    )

        self._persisting("push to", attempt)
        return list(sent)

    def check_writable(self) -> None:
        self._persisting("write to", lambda: self.call(f"{_CALLS}:check_writable", object, repo=self.repo))

    def check_token(self) -> None:
        self._persisting("create", lambda: self.call(f"{_CALLS}:check_token", object))

    def _download(self, revision: str, files: object, scratch: Path) -> None:
        try:
            # Made here, since a worker that is killed at the deadline could not remove it.
            staging = tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", scratch, ignore_cleanup_errors=True)
        except OSError as error:
            raise Refused(CallError(reason(error), fix="check the disk and its permissions")) from None
        with staging as folder:
            self.call(
                f"{_CALLS}:download", object, repo=self.repo, revision=revision, files=files, staging=folder
            )

    def _listing(self, folder: str) -> Listing | None:
        kind = cast(type[Listing], Listing | None)
        return self.call(f"{_CALLS}:listing", kind, repo=self.repo, folder=folder)

    def _create(self, folder: str) -> Listing:
        self.call(f"{_CALLS}:create", object, repo=self.repo)
        if listing := self._listing(folder):
            return listing
        raise Refused(
            CallError("it does not show the repo", transient=True, fix="use a token that can read it")
        )

    def _persisting(self, verb: str, attempt: Callable[[], T]) -> T:
        """Run `attempt` with retries. `verb` says what it does, for the error."""
        try:
            return self.retrying(attempt, self._tries)
        except Refused as refused:
            error = refused.error
            later = f"try again in {error.wait:.0f} s" if error.wait else "try again later"
            cause = f"Cannot {verb} {self.repo} on the Hub ({error.cause})"
            raise HubFailure(cause, error.fix or later, error.path) from None
