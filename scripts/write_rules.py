"""Write the recording rules from the PromQL that the report uses, then all rules as a PrometheusRule."""

from pathlib import Path

from gputally.query.bundle import OWN_SOURCE, generated_files, prometheus_rule, rule_files

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    for name, text in generated_files().items():
        (ROOT / "rules" / name).write_text(text)
    (ROOT / "deploy/kubernetes/prometheusrule.yaml").write_text(prometheus_rule(rule_files(OWN_SOURCE)))
