# GPUs and collectors, from gputally's own series.
groups:
  - name: gputally-alerts-gpus
    rules:
      # A GPU with no utilisation reading is not idle. The windows carry the alert across a restart.
      - alert: GputallyGpuHeldIdle
        expr: |
          max by (cluster, instance, gpu, uuid, owner_kind, owner, workload) (last_over_time(gputally_gpu_holder_info[5m]))
          and on (cluster, uuid) rate(gputally_gpu_used_seconds_total[5m]) < 0.01
          unless on (cluster, uuid) rate(gputally_gpu_unmeasured_seconds_total[5m]) > 0
          unless on (cluster, uuid) gputally_gpu_up == 0
        for: 4h
        labels:
          severity: info
        annotations:
          summary: A GPU has been held and idle for four hours.
          description: GPU {{ $labels.gpu }} on {{ $labels.instance }} is held by {{ $labels.owner }} ({{ $labels.workload }}), and does no work.
          runbook: docs/runbook.md#gputallygpuheldidle

      # A driver that reloads is back within the wait.
      - alert: GputallyGpuLost
        expr: |
          max by (cluster, instance, gpu, uuid) (gputally_gpu_up) == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: A GPU does not answer.
          description: GPU {{ $labels.gpu }} on {{ $labels.instance }} is lost or hung.
          runbook: docs/runbook.md#gputallygpulost

      # Only the codes that need a reset or a repair. Others are faults of the application.
      - alert: GputallyGpuCriticalXid
        expr: |
          time() - max by (cluster, instance, gpu, uuid, xid) (gputally_gpu_xid_last_timestamp_seconds{xid=~"48|62|64|74|79|95|119|120"})
          < 3600
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A GPU has reported a critical XID error.
          description: GPU {{ $labels.gpu }} on {{ $labels.instance }} reported XID {{ $labels.xid }} in the last hour.
          runbook: docs/runbook.md#gputallygpucriticalxid

      # Corrected errors are normal.
      - alert: GputallyGpuUncorrectableEcc
        expr: |
          max by (cluster, instance, gpu, uuid) (increase(gputally_gpu_ecc_errors_total{error="uncorrected"}[1h])) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A GPU has had a memory error that it could not correct.
          description: GPU {{ $labels.gpu }} on {{ $labels.instance }} had an uncorrectable ECC error in the last hour.
          runbook: docs/runbook.md#gputallygpuuncorrectableecc

      # A hot GPU slows in bursts, so this takes the share of the time. The power limit is normal.
      - alert: GputallyGpuThermalSlowdown
        expr: |
          max by (cluster, instance, gpu, uuid) (avg_over_time(gputally_gpu_clocks_slowed{reason="thermal"}[5m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A GPU is slowed by heat.
          description: GPU {{ $labels.gpu }} on {{ $labels.instance }} has had its clocks held down by heat for 15 minutes.
          runbook: docs/runbook.md#gputallygputhermalslowdown

      # A collector for what the host lacks has no series, and so never fires.
      - alert: GputallyCollectorStale
        expr: |
          max by (cluster, instance, collector) (gputally_collector_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A collector has had no good pass for 15 minutes.
          description: The {{ $labels.collector }} collector on {{ $labels.instance }} fails or hangs.
          runbook: docs/runbook.md#gputallycollectorstale
