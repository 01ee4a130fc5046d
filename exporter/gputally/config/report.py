from fnmatch import fnmatchcase
from typing import Annotated

from gputally.config.schema import Duration, section, setting
from gputally.values import parse_number, parse_timezone

MAX_NOTICE_LENGTH = 100
DEFAULT_PRICE = "default"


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
        "Per GPU-hour. The longest key whose words are in `gpu_model` wins, then `default`.", factory=dict
    )
    teams: dict[str, tuple[str, ...]] = setting(
        "Each team's owners, with `*` as a wildcard. An owner belongs to the first team that matches.",
        factory=dict,
    )
    dormant_after: Duration = setting(
        "Idle time is dormant once the holder has not worked on that GPU for this long.", default=1800.0
    )
    notice: Annotated[str, _parse_notice] = setting(
        "A line shown on every report and page, such as `Draft` or `Simulated data`.", default=""
    )

    def price_of(self, gpu_model: str) -> float | None:
        return self.prices.get(self.price_key(gpu_model))

    def price_key(self, gpu_model: str) -> str:
        """The key of `prices` that a GPU model takes, which is `default` if none names it.

        The longest key whose words stand together in the model wins. One whose words stand apart, as
        `A100 80GB` does in `NVIDIA A100-SXM4-80GB`, beats it only by having all its words and more.
        """
        keys = sorted(self.keys_naming(gpu_model), key=lambda key: -len(_words(key)))
        together = next((key for key in keys if _words(key) in _words(gpu_model)), "")
        fuller = (key for key in keys if _word_set(key) > _word_set(together))
        return next(fuller, together or DEFAULT_PRICE)

    def keys_naming(self, gpu_model: str) -> list[str]:
        """The keys of `prices` whose words are all in the model: `L4` in `NVIDIA-L4`, but not in `L40S`."""
        words = _word_set(gpu_model)
        return [key for key in self.prices if key != DEFAULT_PRICE and set() < _word_set(key) <= words]

    def team_of(self, owner: str) -> str | None:
        for team, patterns in self.teams.items():
            if any(owner_matches(owner, pattern) for pattern in patterns):
                return team
        return None


def owner_matches(owner: str, pattern: str) -> bool:
    """Only the star is special."""
    return fnmatchcase(owner, pattern.replace("[", "[[]").replace("?", "[?]"))


def _word_set(text: str) -> set[str]:
    return set(_words(text).split())


def _words(text: str) -> str:
    words = "".join(letter if letter.isalnum() else " " for letter in text.casefold()).split()
    return f" {' '.join(words)} "
