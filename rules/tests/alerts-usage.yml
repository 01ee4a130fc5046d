rule_files: [../alerts-usage.yml]
evaluation_interval: 1m
tests:
  - name: An idle owner fires after four hours, but not one who works or whose use is unknown
    interval: 1m
    input_series:
      - series: 'owner:gputally_gpus_allocated:sum{source="dcgm",owner_kind="kubernetes",owner="idle"}'
        values: 2x250
      - series: 'owner:gputally_gpus_used:sum{source="dcgm",owner_kind="kubernetes",owner="idle"}'
        values: 0x250
      - series: 'owner:gputally_gpus_allocated:sum{source="dcgm",owner_kind="kubernetes",owner="busy"}'
        values: 2x250
      - series: 'owner:gputally_gpus_used:sum{source="dcgm",owner_kind="kubernetes",owner="busy"}'
        values: 1x250
      - series: 'owner:gputally_gpus_allocated:sum{source="dcgm",owner_kind="kubernetes",owner="blank"}'
        values: 2x250
      - series: 'owner:gputally_gpus_allocated:sum{source="gputally",owner_kind="kubernetes",owner="ours"}'
        values: 2x250
      - series: 'owner:gputally_gpus_used:sum{source="gputally",owner_kind="kubernetes",owner="ours"}'
        values: 0x250
    alert_rule_test:
      - {alertname: GputallyOwnerHoldsIdleGpus, eval_time: 239m}
      - alertname: GputallyOwnerHoldsIdleGpus
        eval_time: 240m
        exp_alerts:
          - exp_labels: {source: "dcgm", owner_kind: "kubernetes", owner: "idle", severity: "info"}
            exp_annotations:
              summary: An owner's GPUs have all been idle for four hours.
              description: The owner idle holds 2 GPU(s), and does no work on them.
              runbook: docs/runbook.md#gputallyownerholdsidlegpus
