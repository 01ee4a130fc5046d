from fnmatch import fnmatchcase
from typing import Annotated

from gputally.config.schema import section, setting
from gputally.values import parse_number, parse_timezone

MAX_NOTICE_LENGTH = 100


def _parse_price(text: str) -> float:
    price = parse_number(text)
    if price < 0:
        raise ValueError("a price cannot be negative, so give 0 or more")
    return price


def _parse_notice(text: str) -> str:
    notice = " ".join(text.split())
    if len(notice) > MAX_NOTICE_LENGTH:
        raise ValueError(f"it is longer than {MAX_NOTICE_LENGTH} characters, so shorten it")
    return notice


@section
class ReportConfig:
    timezone: Annotated[str, parse_timezone] = setting("The zone whose calendar days count.", default="UTC")
    currency: str = setting("What the prices are in.", default="USD")
    prices: dict[str, Annotated[float, _parse_price]] = setting(
        "Per GPU-hour. The longest whole-word match in `gpu_model` wins, then `default`.", factory=dict
    )
    teams: dict[str, tuple[str, ...]] = setting(
        "Each team's owners, with `*` as a wildcard. An owner belongs to the first team that matches.",
        factory=dict,
    )
    notice: Annotated[str, _parse_notice] = setting(
        "A line shown on every report and page, such as `Draft` or `Simulated data`.", default=""
    )

    def price_of(self, gpu_model: str) -> float | None:
        """`L4` matches `NVIDIA L4` and `NVIDIA-L4`, but not `NVIDIA L40S`."""
        model = _words(gpu_model)
        matches = [name for name in self.prices if _words(name).strip() and _words(name) in model]
        named = [name for name in matches if name != "default"]
        return (
            self.prices[max(named, key=lambda name: len(_words(name)))]
            if named
            else self.prices.get("default")
        )

    def team_of(self, owner: str) -> str | None:
        for team, patterns in self.teams.items():
            # Only the star is special.
            if any(fnmatchcase(owner, each.replace("[", "[[]").replace("?", "[?]")) for each in patterns):
                return team
        return None


def _words(text: str) -> str:
    words = "".join(letter if letter.isalnum() else " " for letter in text.casefold()).split()
    return f" {' '.join(words)} "
