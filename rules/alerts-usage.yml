# Waste, from the series that any other source's file records.
groups:
  - name: gputally-alerts-usage
    rules:
      # Other exporters do not name the workload, so this takes each owner's GPUs together.
      - alert: GputallyOwnerHoldsIdleGpus
        expr: |
          owner:gputally_gpus_allocated:sum{source!="gputally"} >= 0.5
          and owner:gputally_gpus_used:sum < 0.01 * owner:gputally_gpus_allocated:sum
          unless owner:gputally_gpus_unmeasured:sum > 0
        for: 4h
        labels:
          severity: info
        annotations:
          summary: An owner's GPUs have all been idle for four hours.
          description: The owner {{ $labels.owner }} holds {{ $value }} GPU(s), and does no work on them.
          runbook: docs/runbook.md#gputallyownerholdsidlegpus
