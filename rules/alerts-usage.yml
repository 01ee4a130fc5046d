# Waste and silence, from the series that any source's file records.
groups:
  - name: gputally-alerts-usage
    rules:
      # All of an owner's GPUs together, which also works where no series ties a workload to a card.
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

      # One card of one workload. Two sources that see it make one alert, and the window carries it across a restart.
      - alert: GputallyWorkloadHoldsIdleGpu
        expr: |
          max without (source) (min_over_time(holder:gputally_gpus_idle:sum{source!="gputally"}[5m])) > 0
        for: 4h
        labels:
          severity: info
        annotations:
          summary: A workload has held a GPU and left it idle for four hours.
          description: GPU {{ $labels.gpu }} on {{ $labels.host }} is held by {{ $labels.owner }}{{ with $labels.workload }} ({{ . }}){{ end }}, and does no work.
          runbook: docs/runbook.md#gputallyworkloadholdsidlegpu

      # A target that showed GPUs, or ran gputally with none, as on a gateway. The alert's own series remembers that
      # for as long as the target stays down. Only `gputally up` records the listed targets, for `up.targets`.
      - alert: GputallyExporterDown
        expr: |
          max by (cluster, job, instance) (up == 0) unless on (cluster, job, instance) up == 1
          and on (cluster, job, instance) (
            last_over_time(target:gputally_gpus:info[1h])
            or last_over_time(gputally_build_info[1h])
            or target:gputally_listed:info
            or last_over_time(ALERTS{alertname="GputallyExporterDown", alertstate="firing"}[1d]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An exporter is down.
          description: The target {{ $labels.instance }} of the job {{ $labels.job }} cannot be scraped, so nothing is known of any GPUs or servers that it watches.
          runbook: docs/runbook.md#gputallyexporterdown
