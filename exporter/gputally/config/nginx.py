import re
from pathlib import Path
from typing import Annotated

from gputally.common.values import quoted
from gputally.config.schema import Count, section, setting

FORMAT_NAMES = ("auto", "combined", "pipe", "json")
COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent"'
)
PIPE = "$time_iso8601|$request_method|$request_uri|$status|$anything|$request_time"
MAX_FORMAT_LENGTH = 10_000
MAX_FORMAT_VARIABLES = 200
MAX_ROUTES = 200
MAX_ROUTE_LENGTH = 200

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_DIRECTIVE = re.compile(rf"(log_format\s+\S+\s+)?(escape=\w+\s+)?((?:(?:{_STRING})\s*)+);?", re.DOTALL)
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", '"': '"', "'": "'", "\\": "\\"}


def parse_format(text: str) -> str:
    """Parse a format's name, or a log_format, which may be pasted with its quotes and directive."""
    text = text.strip()
    if text.lower() in FORMAT_NAMES:
        return text.lower()
    if len(text) > MAX_FORMAT_LENGTH or text.count("$") > MAX_FORMAT_VARIABLES:
        raise ValueError(
            f"this is past the limit of {MAX_FORMAT_LENGTH:,} characters "
            f"or {MAX_FORMAT_VARIABLES} variables, so give one log_format alone"
        )
    pasted = _DIRECTIVE.fullmatch(text)
    # Without a directive, `"$request" "$status"` is a format with quotes in it, not two strings.
    if pasted and (pasted[1] or pasted[2] or text.startswith("'")):
        text = "".join(string[1:-1] for string in re.findall(_STRING, pasted[3], re.DOTALL))
    else:
        text = re.sub(r"^log_format\s+\S+\s+(?:escape=\w+\s+)?([^\s'\"]\S*?);?$|^escape=\w+\s+", r"\1", text)
    text = re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), text)
    if "$" not in text:
        raise ValueError(
            f"{quoted(text)} is not a known format, so choose from {', '.join(FORMAT_NAMES)} "
            "or paste the log_format from nginx's configuration"
        )
    if "\n" in text or text.startswith("log_format"):
        raise ValueError("this is not one log_format of one line, so paste it whole, with its quotes")
    if not re.search(r"\$status\b|\$\{status\}", text, re.ASCII):
        raise ValueError("requests cannot be counted without $status, so add it to the log_format")
    return text


def _parse_route(text: str) -> str:
    route = text.strip()
    if not re.fullmatch(r"[/*][^\s?]*", route) or len(route) > MAX_ROUTE_LENGTH or not route.isprintable():
        raise ValueError(f"{quoted(route)} is not a short path without a query, so write it like /v1/files/*")
    return route


def _parse_variable(text: str) -> str:
    # Not quoted in the error, since someone may have put a key here.
    if not (found := re.fullmatch(r"\$(\w{1,100})|\$\{(\w{1,100})\}", text.strip(), re.ASCII)):
        raise ValueError("this is not one of nginx's variables, so write it like $remote_user")
    return (found[1] or found[2]).lower()


def variables_of(log_format: str) -> set[str]:
    """The variables of a format. `auto` and `json` have none that is known beforehand."""
    text = {"combined": f"{COMBINED} $http_x_forwarded_for", "pipe": PIPE}.get(log_format, log_format)
    return set(re.findall(r"\$\{?(\w+)", text.lower(), re.ASCII))


@section
class LogConfig:
    path: Path = setting("The access log, or a glob for several. Its rotated copies need not be named.")
    format: Annotated[str, parse_format] = setting(
        "`auto`, `combined`, `pipe`, `json`, or the `log_format` itself.", default="auto"
    )
    pool: str = setting("The pool that its requests belong to.", default="default")
    routes: tuple[Annotated[str, _parse_route], ...] = setting(
        "Paths to count beside the known LLM ones, with `*` as a wildcard. Each is one `route`.", default=()
    )
    client: Annotated[str, _parse_variable] | None = setting(
        "The variable of the log's format that tells clients apart, such as `$remote_user`. "
        "A value that may be a secret is never shown.",
        default=None,
    )
    client_names: Path | None = setting(
        "A YAML map from that variable's values, such as API keys, to names. A change needs no restart.",
        default=None,
    )
    client_limit: Count = setting(
        "How many clients of the pool have series, besides the named ones. The rest add up as `others`.",
        default=500,
    )

    def __post_init__(self) -> None:
        if self.client_names and not self.client:
            raise ValueError("client_names needs client, so name the variable that holds its values")
        if (
            self.client
            and self.format not in ("auto", "json")
            and self.client not in variables_of(self.format)
        ):
            raise ValueError(
                f"the format has no ${self.client}, so add it to nginx's log_format and paste that as format"
            )
        if len(self.routes) > MAX_ROUTES:
            raise ValueError(f"this is past the limit of {MAX_ROUTES} routes, so merge some with *")
