"""Write the rules for gputally's own series as a PrometheusRule, after a change in rules/."""

from pathlib import Path

from gputally.rule_files import prometheus_rule, rule_files
from gputally.usage.sources import OWN_SOURCE

RESOURCE = Path(__file__).parents[1] / "deploy/kubernetes/prometheusrule.yaml"

if __name__ == "__main__":
    RESOURCE.write_text(prometheus_rule(rule_files(OWN_SOURCE)))
