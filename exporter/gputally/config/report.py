import datetime
from pathlib import Path
from typing import Annotated

from gputally.common.values import parse_timezone
from gputally.config.rates import Amount, LabelKey, Rate, best_rates, matches, refuse_twins, word_set, words
from gputally.config.schema import Duration, section, setting

MAX_NOTICE_LENGTH = 100
DEFAULT_PRICE = "default"


def _parse_notice(text: str) -> str:
    notice = " ".join(text.split())
    if len(notice) > MAX_NOTICE_LENGTH:
        raise ValueError(f"it is longer than {MAX_NOTICE_LENGTH} characters, so shorten it")
    return notice


@section
class ReportConfig:
    timezone: Annotated[str, parse_timezone] = setting("The zone whose calendar days count.", default="UTC")
    currency: str = setting("What the prices are in.", default="USD")
    prices: dict[str, Amount] = setting(
        "Per GPU-hour. The longest key whose words are in `gpu_model` wins, then `default`.", factory=dict
    )
    rates: tuple[Rate, ...] = setting(
        "Prices by date, GPU model, host and node label, which beat `prices`. See [bills](bills.md#prices).",
        default=(),
    )
    electricity_price: Amount | None = setting("Per kWh that the GPUs draw.", default=None)
    teams: dict[str, tuple[str, ...]] = setting(
        "Each team's owners, with `*` as a wildcard. An owner belongs to the first team that matches.",
        factory=dict,
    )
    team_label: LabelKey | None = setting(
        "For owners in none of `teams`: the label of a pod, or else its namespace, that names its team.",
        default=None,
    )
    slurm_jobs: Path | None = setting(
        "Saved output of `sacct -P`, with `*` as a wildcard. A job with no other team goes to its account.",
        default=None,
    )
    spread_free_cost: bool = setting(
        "Bill a month's free time on a GPU model to the teams, by their hours on it.", default=False
    )
    budgets: dict[str, Amount] = setting("Each team's, for a month.", factory=dict)
    dormant_after: Duration = setting(
        "Idle time is dormant once the holder has not worked on that GPU for this long.", default=1800.0
    )
    notice: Annotated[str, _parse_notice] = setting(
        "A line shown on every report and page, such as `Draft` or `Simulated data`.", default=""
    )

    def __post_init__(self) -> None:
        refuse_twins(self.rates)

    @property
    def has_prices(self) -> bool:
        return bool(self.prices or self.rates)

    @property
    def is_billed(self) -> bool:
        return self.has_prices or self.electricity_price is not None

    @property
    def has_teams(self) -> bool:
        return bool(self.teams or self.team_label or self.slurm_jobs)

    @property
    def node_label_keys(self) -> list[str]:
        return sorted({key for rate in self.rates for key in rate.node_labels})

    def price_on_host(self, gpu_model: str, host: str, day: datetime.date) -> float | None:
        """A GPU's price as far as its host can tell, without its node's labels. None where rates tie."""
        best = best_rates(
            rate for rate in self.rates if rate.holds_on(day) and rate.fits(gpu_model, host, {})
        )
        return None if len(best) > 1 else best[0].price if best else self.price_of(gpu_model)

    def price_of(self, gpu_model: str) -> float | None:
        return self.prices.get(self.price_key(gpu_model))

    def price_key(self, gpu_model: str) -> str:
        """The key of `prices` that a GPU model takes, which is `default` if none names it.

        The longest key whose words stand together in the model wins. One whose words stand apart, as
        `A100 80GB` does in `NVIDIA A100-SXM4-80GB`, beats it only by having all its words and more.
        """
        keys = sorted(self.keys_naming(gpu_model), key=lambda key: -len(words(key)))
        together = next((key for key in keys if words(key) in words(gpu_model)), "")
        fuller = (key for key in keys if word_set(key) > word_set(together))
        return next(fuller, together or DEFAULT_PRICE)

    def keys_naming(self, gpu_model: str) -> list[str]:
        """The keys of `prices` whose words are all in the model: `L4` in `NVIDIA-L4`, but not in `L40S`."""
        own = word_set(gpu_model)
        return [key for key in self.prices if key != DEFAULT_PRICE and set() < word_set(key) <= own]

    def team_of(self, owner: str) -> str | None:
        for team, patterns in self.teams.items():
            if any(matches(owner, pattern) for pattern in patterns):
                return team
        return None
