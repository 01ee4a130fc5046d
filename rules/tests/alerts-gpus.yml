rule_files: [../alerts-gpus.yml]
evaluation_interval: 1m
tests:
  - name: An idle GPU names its holder after four hours, and a missed scrape does not start the wait again
    interval: 1m
    input_series:
      - series: 'gputally_gpu_holder_info{instance="n1",gpu="0",uuid="A",owner_kind="user",owner="alice",workload="jupyter",basis="process"}'
        values: 1x99 stale 1x200
      - series: 'gputally_gpu_used_seconds_total{instance="n1",gpu="0",uuid="A"}'
        values: 0x300
      - series: 'gputally_gpu_unmeasured_seconds_total{instance="n1",gpu="0",uuid="A"}'
        values: 0x300
    alert_rule_test:
      - {alertname: GputallyGpuHeldIdle, eval_time: 240m}
      - alertname: GputallyGpuHeldIdle
        eval_time: 241m
        exp_alerts:
          - exp_labels: {instance: "n1", gpu: "0", uuid: "A", owner_kind: "user", owner: "alice", workload: "jupyter", severity: "info"}
            exp_annotations:
              summary: A GPU has been held and idle for four hours.
              description: GPU 0 on n1 is held by alice (jupyter), and does no work.
              runbook: docs/runbook.md#gputallygpuheldidle

  - name: A GPU that does a little work is not idle
    interval: 1m
    input_series:
      - series: 'gputally_gpu_holder_info{instance="n1",gpu="0",uuid="A",owner_kind="user",owner="alice",workload="jupyter",basis="process"}'
        values: 1x300
      - series: 'gputally_gpu_used_seconds_total{instance="n1",gpu="0",uuid="A"}'
        values: 0+3x300
    alert_rule_test:
      - {alertname: GputallyGpuHeldIdle, eval_time: 280m}

  - name: A GPU with no reading is not idle
    interval: 1m
    input_series:
      - series: 'gputally_gpu_holder_info{instance="n1",gpu="0",uuid="A",owner_kind="user",owner="alice",workload="jupyter",basis="process"}'
        values: 1x300
      - series: 'gputally_gpu_used_seconds_total{instance="n1",gpu="0",uuid="A"}'
        values: 0x300
      - series: 'gputally_gpu_unmeasured_seconds_total{instance="n1",gpu="0",uuid="A"}'
        values: 0+60x300
    alert_rule_test:
      - {alertname: GputallyGpuHeldIdle, eval_time: 280m}

  - name: A lost GPU fires once for two copies
    interval: 1m
    input_series:
      - series: 'gputally_gpu_up{instance="n1",gpu="0",uuid="A",replica="a"}'
        values: 1 0x10
      - series: 'gputally_gpu_up{instance="n1",gpu="0",uuid="A",replica="b"}'
        values: 1 0x10
    alert_rule_test:
      - {alertname: GputallyGpuLost, eval_time: 3m}
      - alertname: GputallyGpuLost
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: "n1", gpu: "0", uuid: "A", severity: "critical"}
            exp_annotations:
              summary: A GPU does not answer.
              description: GPU 0 on n1 is lost or hung.
              runbook: docs/runbook.md#gputallygpulost

  - name: A critical XID fires from its first event and clears by itself, and an application's does not fire
    interval: 1m
    input_series:
      - series: 'gputally_gpu_xid_last_timestamp_seconds{instance="n1",gpu="0",uuid="A",xid="79"}'
        values: _ _ 120x70
      - series: 'gputally_gpu_xid_last_timestamp_seconds{instance="n1",gpu="0",uuid="A",xid="31"}'
        values: _ _ 120x70
    alert_rule_test:
      - {alertname: GputallyGpuCriticalXid, eval_time: 2m}
      - alertname: GputallyGpuCriticalXid
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: "n1", gpu: "0", uuid: "A", xid: "79", severity: "critical"}
            exp_annotations:
              summary: A GPU has reported a critical XID error.
              description: GPU 0 on n1 reported XID 79 in the last hour.
              runbook: docs/runbook.md#gputallygpucriticalxid
      - {alertname: GputallyGpuCriticalXid, eval_time: 63m}

  - name: An uncorrectable error fires for an hour, and corrected ones do not fire
    interval: 1m
    input_series:
      - series: 'gputally_gpu_ecc_errors_total{instance="n1",gpu="0",uuid="A",error="uncorrected"}'
        values: 0 0 1x70
      - series: 'gputally_gpu_ecc_errors_total{instance="n1",gpu="0",uuid="A",error="corrected"}'
        values: 0+5x70
    alert_rule_test:
      - {alertname: GputallyGpuUncorrectableEcc, eval_time: 2m}
      - alertname: GputallyGpuUncorrectableEcc
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: "n1", gpu: "0", uuid: "A", severity: "critical"}
            exp_annotations:
              summary: A GPU has had a memory error that it could not correct.
              description: GPU 0 on n1 had an uncorrectable ECC error in the last hour.
              runbook: docs/runbook.md#gputallygpuuncorrectableecc
      - {alertname: GputallyGpuUncorrectableEcc, eval_time: 63m}

  - name: Heat fires after 15 minutes, and the power limit does not
    interval: 1m
    input_series:
      - series: 'gputally_gpu_clocks_slowed{instance="n1",gpu="0",uuid="A",reason="thermal"}'
        values: 1x7 0 1x20
      - series: 'gputally_gpu_clocks_slowed{instance="n1",gpu="1",uuid="B",reason="power"}'
        values: 1x30
    alert_rule_test:
      - {alertname: GputallyGpuThermalSlowdown, eval_time: 14m}
      - alertname: GputallyGpuThermalSlowdown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n1", gpu: "0", uuid: "A", severity: "warning"}
            exp_annotations:
              summary: A GPU is slowed by heat.
              description: GPU 0 on n1 has had its clocks held down by heat for 15 minutes.
              runbook: docs/runbook.md#gputallygputhermalslowdown

  - name: A collector that fails fires after 15 minutes
    interval: 1m
    input_series:
      - series: 'gputally_collector_up{instance="n1",collector="gpu"}'
        values: 1 0x20
      - series: 'gputally_collector_up{instance="n1",collector="host"}'
        values: 1x21
    alert_rule_test:
      - {alertname: GputallyCollectorStale, eval_time: 15m}
      - alertname: GputallyCollectorStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: "n1", collector: "gpu", severity: "warning"}
            exp_annotations:
              summary: A collector has had no good pass for 15 minutes.
              description: The gpu collector on n1 fails or hangs.
              runbook: docs/runbook.md#gputallycollectorstale
