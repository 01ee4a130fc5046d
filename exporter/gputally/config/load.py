"""Loads the configuration. Flags override the environment, which overrides the file."""

import contextlib
import dataclasses
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_origin

from gputally.common.errors import UsageFailure
from gputally.common.files import read_text
from gputally.common.values import nearest, parse_address
from gputally.config import Config
from gputally.config.convert import convert_section, without_none
from gputally.config.document import ConfigNode, parse_document
from gputally.config.prometheus import ImpliedUrl

PREFIX = "GPUTALLY_"
FILE_VARIABLE = "GPUTALLY_CONFIG"
# Kubernetes sets these for any Service whose name starts with gputally.
_SERVICE_LINK = re.compile(r"_(PORT(_\d+_.*)?|SERVICE_(HOST|PORT.*))$")
# The Hub's token, as a key or as a line of a shell script.
_HUB_TOKEN = re.compile(
    r"""^ *(?:export +)?(?:hf[_-]token *[:=]|token *: *["']?hf_)""", re.IGNORECASE | re.MULTILINE
)

Overrides = Mapping[str, tuple[str, Any]]
"""`{"prometheus.url": ("--prometheus", value)}`. A value is text, or lists and dicts of it, or None."""


def load_config(
    file: Path | None = None, flags: Overrides | None = None, defaults: Overrides | None = None
) -> Config:
    """Merge `defaults`, the file, the environment and `flags`, each over the one before. Raises UsageFailure.

    It also adds the variables of ./.env to this process's environment.
    """
    load_dotenv(Path(".env"))
    file = find_file(file)
    root = ConfigNode(None, "the configuration", Path())
    for layer in _layers(defaults or {}):
        root = _merge(root, layer)
    if file:
        text = read_text(file)
        _refuse_hub_token(text, file)
        root = _merge(root, parse_document(text, str(file), file.absolute().parent))
    for layer in _environment_layers(os.environ):
        root = _merge(root, layer)
    listen_address = _find(root, "up.listen_address")  # before the flags, which move it for one run only
    for layer in _layers(flags or {}):
        root = _merge(root, layer)
    config = convert_section(root, Config)
    return config if _find(root, "prometheus.url") else _with_own_server(config, listen_address)


def find_file(given: Path | None) -> Path | None:
    """The file to read: the one given, else GPUTALLY_CONFIG's, else the first default that exists."""
    if named := given or os.environ.get(FILE_VARIABLE):
        return Path(os.path.expanduser(named))
    home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    places = (home / "gputally/config.yml", Path("/etc/gputally/config.yml"))
    return next((path for path in places if os.path.exists(path)), None)


def load_dotenv(path: Path) -> None:
    """Add a .env file's variables to the environment, unless they are set already. Raises UsageFailure."""
    if not os.path.isfile(path):
        return
    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    lines = list(parse_stream(io.StringIO(read_text(path))))
    for line in lines:
        source = line.original.string
        if line.error or (line.key and line.value is None) or "\0" in source:
            number = line.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise UsageFailure(f"{path}, line {number}: this is not NAME=value, so fix or remove the line")
    variables = resolve_variables(((line.key, line.value) for line in lines if line.key), override=False)
    for name, value in variables.items():
        os.environ.setdefault(name, value or "")


def settings(cls: Any = Config, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    """Every key that takes a value, with its dotted name."""
    for field in dataclasses.fields(cls):
        if dataclasses.is_dataclass(kind := without_none(field.type)):
            yield from settings(kind, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _refuse_hub_token(text: str, file: Path) -> None:
    if found := _HUB_TOKEN.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise UsageFailure(
            f"{file}, line {line}: the Hub's token does not go in this file",
            "remove the line, and set HF_TOKEN in the environment or in .env",
        )


def _find(root: ConfigNode, key: str) -> Any:
    value: Any = root.value
    for part in key.split("."):
        value = value[part].value if isinstance(value, dict) and part in value else None
    return value


def _with_own_server(config: Config, listen_address: object) -> Config:
    """Point `prometheus.url`, which is unset, at the server that `up` runs."""
    with contextlib.suppress(ValueError):  # a bad address gets this far only if a flag took its place
        if isinstance(listen_address, str) and (address := parse_address(listen_address)).port:
            url = ImpliedUrl(f"http://{address.from_this_host}")
            return dataclasses.replace(config, prometheus=dataclasses.replace(config.prometheus, url=url))
    return config


def _environment_layers(environ: Mapping[str, str]) -> Iterator[ConfigNode]:
    known = {PREFIX + key.replace(".", "_").upper(): (key, field) for key, field in settings()}
    for name, text in sorted(environ.items()):
        if not name.startswith(PREFIX) or name == FILE_VARIABLE or not text.strip():
            continue
        if name in known:
            key, field = known[name]
            yield _nested(key, _variable(name, text.strip(), without_none(field.type)))
        elif not _SERVICE_LINK.search(name):
            # Other tools share the prefix (Compose variables, for one), so only a near miss is refused.
            near = nearest(name.removeprefix(PREFIX), (other.removeprefix(PREFIX) for other in known), 0.8)
            if near:
                raise UsageFailure(f"{name} is not a known variable; did you mean {PREFIX}{near}?")


def _variable(name: str, text: str, kind: Any) -> ConfigNode:
    if get_origin(kind) in (tuple, dict) and text.startswith(("[", "{")):
        return parse_document(text, name, Path.cwd(), numbered=False)
    return _node(text.split(",") if get_origin(kind) is tuple else text, name)


def _layers(overrides: Overrides) -> Iterator[ConfigNode]:
    for key, (origin, value) in overrides.items():
        if value is not None:
            yield _nested(key, _node(value, origin))


def _node(value: Any, origin: str) -> ConfigNode:
    if isinstance(value, dict):
        return ConfigNode({key: _node(item, origin) for key, item in value.items()}, origin, Path.cwd())
    if isinstance(value, list | tuple):
        return ConfigNode([_node(item, origin) for item in value], origin, Path.cwd())
    return ConfigNode(str(value), origin, Path.cwd())


def _nested(key: str, node: ConfigNode) -> ConfigNode:
    for part in reversed(key.split(".")):
        node = dataclasses.replace(node, value={part: node})
    return node


def _merge(under: ConfigNode, over: ConfigNode, kind: Any = Config) -> ConfigNode:
    """Merge two layers. Sections merge key by key, and any other value, a map too, comes whole from one."""
    if over.value is None:
        return under
    if not (
        dataclasses.is_dataclass(kind) and isinstance(under.value, dict) and isinstance(over.value, dict)
    ):
        return over
    kinds = {field.name: without_none(field.type) for field in dataclasses.fields(kind)}
    merged = dict(under.value)
    for key, node in over.value.items():
        merged[key] = _merge(merged[key], node, kinds.get(key)) if key in merged else node
    return dataclasses.replace(over, value=merged)
