# Runs on Hugging Face Jobs.
groups:
  - name: gputally-alerts-jobs
    rules:
      # Shards are fixed, so one silent worker holds up the whole run, and is still paid for.
      - alert: GputallyRunStalled
        expr: |
          sum without (state) (gputally_run_workers{state="stale"}) > 0
          and gputally_run_active == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A run has workers that have gone silent.
          description: The run {{ $labels.run }} has {{ $value }} stale worker(s).
          runbook: docs/runbook.md#gputallyrunstalled

      # At the ceiling, the time-out ends the workers and their shards are lost.
      - alert: GputallyRunCostNearCeiling
        expr: |
          gputally_run_cost_usd / gputally_run_cost_ceiling_usd > 0.8
          and gputally_run_active == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A run's cost is near its ceiling.
          description: The run {{ $labels.run }} has spent {{ $value | humanizePercentage }} of its ceiling.
          runbook: docs/runbook.md#gputallyruncostnearceiling
