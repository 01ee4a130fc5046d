"""Finds the names of uids, containers and pods. Each function may block, so call it through `Lookups`."""

import pwd
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from gputally.config.owners import OwnersConfig
from gputally.sources.owners.cgroups import pod_key
from gputally.sources.small_files import names_in, parse_json, read_users_file, text_of

MAX_RECORD_BYTES = 8 << 20  # a passwd file, or a runtime's record of its containers

T = TypeVar("T")


class Account(NamedTuple):
    name: str
    home: str


class PodName(NamedTuple):
    namespace: str
    name: str


class _NamedContainer(msgspec.Struct):
    name: str = msgspec.field(name="Name")


class _StoredContainer(msgspec.Struct):
    id: str
    names: list[str] | None = None


def find_account(passwd_file: Path | None, uid: int) -> Account | None:
    if passwd_file:
        # This container's own names would be wrong for the host's uids.
        return parse_passwd(text_of(passwd_file, MAX_RECORD_BYTES), uid)
    try:
        entry = pwd.getpwuid(uid)
    except (KeyError, OverflowError):
        return None
    return Account(entry.pw_name, entry.pw_dir)


def parse_passwd(text: str, uid: int) -> Account | None:
    for line in text.splitlines():
        fields = line.split(":")
        if len(fields) >= 7 and fields[2] == str(uid) and fields[0] and not line.startswith("#"):
            return Account(fields[0], fields[5])
    return None


def find_pod(pod_logs: Path, uid: str) -> PodName | None:
    """Find a pod by its log folder, which is called NAMESPACE_NAME_UID.

    Neither name can hold an underscore.
    """
    for folder in names_in(pod_logs):
        parts = folder.split("_")
        if len(parts) == 3 and all(parts) and pod_key(parts[2]) == uid:
            return PodName(parts[0], parts[1])
    return None


def find_container(config: OwnersConfig, container_id: str, uid: int | None) -> str | None:
    """A container's name in its runtime's records. Those of a rootless one are in the home of `uid`."""
    account = None if uid is None else find_account(config.passwd_file, uid)
    if account:
        share = Path(account.home) / ".local/share"
        name = _name_in(share / "docker", share / "containers/storage", share / "nerdctl", container_id)
        if name:
            return name
    return _name_in(config.docker_data, config.podman_data, config.nerdctl_data, container_id)


def _name_in(docker: Path, podman: Path, nerdctl: Path, container_id: str) -> str | None:
    for path in (docker / "containers" / container_id / "config.v2.json", *_nerdctl(nerdctl, container_id)):
        record = _decode(path, _NamedContainer)
        if record and record.name.strip("/"):
            return record.name.strip("/")
    for folder in names_in(podman):
        if folder.endswith("-containers"):  # after the storage driver
            for listing in ("containers.json", "volatile-containers.json"):  # the second is for --rm
                for stored in _decode(podman / folder / listing, list[_StoredContainer]) or ():
                    if stored.id == container_id and stored.names and stored.names[0]:
                        return stored.names[0]
    return None


def _nerdctl(root: Path, container_id: str) -> Iterator[Path]:
    for daemon in names_in(root):
        for namespace in names_in(root / daemon / "etchosts"):
            yield root / daemon / "etchosts" / namespace / container_id / "meta.json"


def _decode(path: Path, kind: type[T]) -> T | None:
    try:
        return parse_json(read_users_file(path, MAX_RECORD_BYTES), kind)
    except OSError:
        return None
