rule_files: [../alerts-jobs.yml]
evaluation_interval: 1m

tests:
  - name: a stale worker alerts while its run is active, and not after the run has ended
    interval: 1m
    input_series:
      - {series: 'gputally_run_workers{run="stuck", state="stale"}', values: 2x20}
      - {series: 'gputally_run_active{run="stuck"}', values: 1x20}
      - {series: 'gputally_run_workers{run="ended", state="stale"}', values: 2x20}
      - {series: 'gputally_run_active{run="ended"}', values: 0x20}
      - {series: 'gputally_run_workers{run="well", state="stale"}', values: 0x20}
      - {series: 'gputally_run_workers{run="well", state="running"}', values: 4x20}
      - {series: 'gputally_run_active{run="well"}', values: 1x20}
    alert_rule_test:
      - {alertname: GputallyRunStalled, eval_time: 9m, exp_alerts: []}
      - alertname: GputallyRunStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, run: stuck}
            exp_annotations:
              summary: A run has workers that have gone silent.
              description: The run stuck has 2 stale worker(s).
              runbook: docs/runbook.md#gputallyrunstalled

  - name: cost past four fifths of the ceiling alerts while the run is active
    interval: 1m
    input_series:
      - {series: 'gputally_run_cost_usd{run="dear"}', values: 8 9x5}
      - {series: 'gputally_run_cost_ceiling_usd{run="dear"}', values: 10x6}
      - {series: 'gputally_run_active{run="dear"}', values: 1x3 0x2}
    alert_rule_test:
      - {alertname: GputallyRunCostNearCeiling, eval_time: 2m, exp_alerts: []}
      - alertname: GputallyRunCostNearCeiling
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, run: dear}
            exp_annotations:
              summary: A run's cost is near its ceiling.
              description: The run dear has spent 90% of its ceiling.
              runbook: docs/runbook.md#gputallyruncostnearceiling
      - {alertname: GputallyRunCostNearCeiling, eval_time: 4m, exp_alerts: []}
