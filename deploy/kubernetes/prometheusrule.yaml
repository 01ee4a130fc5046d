apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: gputally
  labels:
    app.kubernetes.io/name: gputally
spec:
  groups:
  - name: gputally-alerts-archive
    rules:
    - alert: GputallyExportFailing
      expr: |
        time() - gputally_export_last_success_timestamp_seconds > 50 * 3600
        or (gputally_export_up == 0 unless gputally_export_last_success_timestamp_seconds)
      for: 2h
      labels:
        severity: warning
      annotations:
        summary: The daily export does not succeed.
        description: The export on {{ $labels.instance }} has not ended well for two days, or ever.
        runbook: docs/runbook.md#gputallyexportfailing
    - alert: GputallyArchiveBehind
      expr: |
        time() - gputally_export_newest_day_timestamp_seconds > 50 * 3600
        and time() - gputally_export_last_success_timestamp_seconds < 26 * 3600
      for: 2h
      labels:
        severity: warning
      annotations:
        summary: The archive has had no new day for two days.
        description: The export on {{ $labels.instance }} succeeds, but finds no GPU data to archive.
        runbook: docs/runbook.md#gputallyarchivebehind
    - alert: GputallyNotifyFailing
      expr: |
        min by (cluster, instance, destination, scheme) (gputally_notify_up) == 0
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: Notifications are not being delivered.
        description: Messages from {{ $labels.instance }} to notify {{ $labels.destination }} ({{ $labels.scheme
          }}) fail.
        runbook: docs/runbook.md#gputallynotifyfailing
  - name: gputally-alerts-gpus
    rules:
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
        description: GPU {{ $labels.gpu }} on {{ $labels.instance }} is held by {{ $labels.owner }} ({{ $labels.workload
          }}), and does no work.
        runbook: docs/runbook.md#gputallygpuheldidle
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
    - alert: GputallyGpuCriticalXid
      expr: |
        time() - max by (cluster, instance, gpu, uuid, xid) (gputally_gpu_xid_last_timestamp_seconds{xid=~"48|62|64|74|79|95|119|120"})
        < 3600
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: A GPU has reported a critical XID error.
        description: GPU {{ $labels.gpu }} on {{ $labels.instance }} reported XID {{ $labels.xid }} in the last
          hour.
        runbook: docs/runbook.md#gputallygpucriticalxid
    - alert: GputallyGpuUncorrectableEcc
      expr: |
        max by (cluster, instance, gpu, uuid) (increase(gputally_gpu_ecc_errors_total{error="uncorrected"}[1h])) > 0
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: A GPU has had a memory error that it could not correct.
        description: GPU {{ $labels.gpu }} on {{ $labels.instance }} had an uncorrectable ECC error in the last
          hour.
        runbook: docs/runbook.md#gputallygpuuncorrectableecc
    - alert: GputallyGpuThermalSlowdown
      expr: |
        max by (cluster, instance, gpu, uuid) (avg_over_time(gputally_gpu_clocks_slowed{reason="thermal"}[5m])) > 0.5
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: A GPU is slowed by heat.
        description: GPU {{ $labels.gpu }} on {{ $labels.instance }} has had its clocks held down by heat for 15
          minutes.
        runbook: docs/runbook.md#gputallygputhermalslowdown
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
  - name: gputally-alerts-jobs
    rules:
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
  - name: gputally-alerts-serving
    rules:
    - alert: GputallyBackendDown
      expr: |
        max by (cluster, instance, pool, backend) (gputally_llm_up) == 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: An LLM server is down.
        description: The server {{ $labels.backend }} in the pool {{ $labels.pool }} on {{ $labels.instance }} does
          not serve.
        runbook: docs/runbook.md#gputallybackenddown
    - alert: GputallyRequestsQueueing
      expr: |
        max by (cluster, instance, pool) (gputally_pool_requests_waiting) > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Requests have been waiting for 15 minutes.
        description: The pool {{ $labels.pool }} on {{ $labels.instance }} has {{ $value }} request(s) in its queues.
        runbook: docs/runbook.md#gputallyrequestsqueueing
    - alert: GputallyHighErrorRate
      expr: |
        pool:gputally_http_errors_per_request:ratio_rate3m > 0.05
        and pool:gputally_http_requests:rate3m > 0.05
      for: 10m
      labels:
        severity: critical
      annotations:
        summary: Over 5% of requests fail.
        description: In the pool {{ $labels.pool }}, {{ $value | humanizePercentage }} of requests end in a 5xx.
        runbook: docs/runbook.md#gputallyhigherrorrate
  - name: gputally-alerts-usage
    rules:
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
    - alert: GputallyWorkloadHoldsIdleGpu
      expr: |
        max without (source) (min_over_time(holder:gputally_gpus_idle:sum{source!="gputally"}[5m])) > 0
      for: 4h
      labels:
        severity: info
      annotations:
        summary: A workload has held a GPU and left it idle for four hours.
        description: GPU {{ $labels.gpu }} on {{ $labels.host }} is held by {{ $labels.owner }}{{ with $labels.workload
          }} ({{ . }}){{ end }}, and does no work.
        runbook: docs/runbook.md#gputallyworkloadholdsidlegpu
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
        description: The target {{ $labels.instance }} of the job {{ $labels.job }} cannot be scraped, so nothing
          is known of any GPUs or servers that it watches.
        runbook: docs/runbook.md#gputallyexporterdown
  - name: gputally-gputally
    rules:
    - record: device:gputally_own_observed:rate3m
      expr: |
        clamp_max(max by (cluster, gpu_model, uuid) (
          rate(gputally_gpu_observed_seconds_total[3m]) unless resets(gputally_gpu_observed_seconds_total[3m]) > 0
          or irate(gputally_gpu_observed_seconds_total[3m]) unless idelta(gputally_gpu_observed_seconds_total[3m]) < 0
        ), 1)
    - record: device:gputally_own_allocated:rate3m
      expr: |
        clamp_max(max by (cluster, gpu_model, uuid) (
          rate(gputally_gpu_allocated_seconds_total[3m]) unless resets(gputally_gpu_allocated_seconds_total[3m]) > 0
          or irate(gputally_gpu_allocated_seconds_total[3m]) unless idelta(gputally_gpu_allocated_seconds_total[3m]) < 0
        ), 1)
    - record: device:gputally_own_used:rate3m
      expr: |
        clamp_max(max by (cluster, gpu_model, uuid) (
          rate(gputally_gpu_used_seconds_total[3m]) unless resets(gputally_gpu_used_seconds_total[3m]) > 0
          or irate(gputally_gpu_used_seconds_total[3m]) unless idelta(gputally_gpu_used_seconds_total[3m]) < 0
        ), 1)
    - record: device:gputally_own_unmeasured:rate3m
      expr: |
        clamp_max(max by (cluster, gpu_model, uuid) (
          rate(gputally_gpu_unmeasured_seconds_total[3m]) unless resets(gputally_gpu_unmeasured_seconds_total[3m]) > 0
          or irate(gputally_gpu_unmeasured_seconds_total[3m]) unless idelta(gputally_gpu_unmeasured_seconds_total[3m]) < 0
        ), 1)
    - record: instance:gputally_own_copies:count
      expr: |
        min by (cluster, instance) (
          group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
          * on (cluster, uuid) group_left () count by (cluster, uuid) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
        or group by (cluster, instance) (rate(gputally_owner_allocated_seconds_total[3m]))
    - record: target:gputally_gpus:info
      labels:
        source: gputally
      expr: group by (cluster, job, instance) (gputally_gpu_observed_seconds_total or gputally_gpu_up)
    - record: holder:gputally_gpus_idle:sum
      labels:
        source: gputally
      expr: |
        topk by (cluster, uuid, owner_kind, owner, workload) (1,
          group by (cluster, gpu_model, host, gpu, uuid, owner_kind, owner, workload) (
            label_replace(gputally_gpu_holder_info, "host", "$1", "instance", "(.+?)(?::[0-9]+)?")))
        / on (cluster, uuid) group_left () count by (cluster, uuid) (
          group by (cluster, uuid, owner_kind, owner, workload) (gputally_gpu_holder_info))
        * on (cluster, uuid) group_left () max by (cluster, uuid) (
          device:gputally_own_allocated:rate3m * (device:gputally_own_used:rate3m < bool 0.01)
          unless device:gputally_own_unmeasured:rate3m > 0)
    - record: owner:gputally_gpus_allocated:sum
      labels:
        source: gputally
      expr: |
        sum by (cluster, gpu_model, owner_kind, owner) (
          max by (cluster, instance, gpu_model, owner_kind, owner) (
            rate(gputally_owner_allocated_seconds_total[3m]) unless resets(gputally_owner_allocated_seconds_total[3m]) > 0
            or irate(gputally_owner_allocated_seconds_total[3m]) unless idelta(gputally_owner_allocated_seconds_total[3m]) < 0)
          / on (cluster, instance) group_left () instance:gputally_own_copies:count)
    - record: owner:gputally_gpus_used:sum
      labels:
        source: gputally
      expr: |
        sum by (cluster, gpu_model, owner_kind, owner) (
          max by (cluster, instance, gpu_model, owner_kind, owner) (
            rate(gputally_owner_used_seconds_total[3m]) unless resets(gputally_owner_used_seconds_total[3m]) > 0
            or irate(gputally_owner_used_seconds_total[3m]) unless idelta(gputally_owner_used_seconds_total[3m]) < 0)
          / on (cluster, instance) group_left () instance:gputally_own_copies:count)
    - record: owner:gputally_gpus_unmeasured:sum
      labels:
        source: gputally
      expr: |
        sum by (cluster, gpu_model, owner_kind, owner) (
          max by (cluster, instance, gpu_model, owner_kind, owner) (
            rate(gputally_owner_unmeasured_seconds_total[3m]) unless resets(gputally_owner_unmeasured_seconds_total[3m]) > 0
            or irate(gputally_owner_unmeasured_seconds_total[3m]) unless idelta(gputally_owner_unmeasured_seconds_total[3m]) < 0)
          / on (cluster, instance) group_left () instance:gputally_own_copies:count)
    - record: cluster:gputally_gpus_observed:sum
      labels:
        source: gputally
      expr: sum by (cluster, gpu_model) (device:gputally_own_observed:rate3m)
    - record: cluster:gputally_gpus_allocated:sum
      labels:
        source: gputally
      expr: sum by (cluster, gpu_model) (device:gputally_own_allocated:rate3m)
    - record: cluster:gputally_gpus_used:sum
      labels:
        source: gputally
      expr: sum by (cluster, gpu_model) (device:gputally_own_used:rate3m)
    - record: cluster:gputally_gpus_unmeasured:sum
      labels:
        source: gputally
      expr: sum by (cluster, gpu_model) (device:gputally_own_unmeasured:rate3m)
  - name: gputally-serving
    rules:
    - record: pool:gputally_prompt_tokens:rate3m
      expr: |
        sum by (cluster, pool) (
          max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m])))
    - record: pool:gputally_generated_tokens:rate3m
      expr: |
        sum by (cluster, pool) (
          max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m])))
    - record: pool:gputally_http_requests:rate3m
      expr: |
        sum by (cluster, pool) (
          max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m])))
    - record: pool:gputally_http_errors:rate3m
      expr: |
        sum by (cluster, pool) (
          max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
        or 0 * group by (cluster, pool) (rate(gputally_http_requests_total[3m]))
    - record: pool:gputally_http_errors_per_request:ratio_rate3m
      expr: |
        (
          sum by (cluster, pool) (
            max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
          or 0 * group by (cluster, pool) (rate(gputally_http_requests_total[3m])))
        / (sum by (cluster, pool) (
          max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))) > 0)
    - record: model:gputally_prompt_tokens:rate3m
      expr: |
        sum by (cluster, pool, engine, model) (
          max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m])))
    - record: model:gputally_generated_tokens:rate3m
      expr: |
        sum by (cluster, pool, engine, model) (
          max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m]))
          / on (cluster, instance) group_left () min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m])))
    - record: model:gputally_joules_per_token:ratio_rate1h
      expr: |
        sum by (cluster, pool, engine, model) (
          max by (cluster, instance, pool, backend, engine, model, gpu_model) (
            rate(gputally_llm_energy_joules_total[1h])
            and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_generated_tokens_total[1h]))
          / on (cluster, instance) group_left () (
            min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
            or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h]))))
        / (sum by (cluster, pool, engine, model) (
          max by (cluster, instance, pool, backend, engine, model) (
            rate(gputally_llm_generated_tokens_total[1h])
            and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_energy_joules_total[1h]))
          / on (cluster, instance) group_left () (
            min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
            or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h])))) > 0)
    - record: model:gputally_cost_per_million_tokens:ratio_rate1h
      expr: |
        1e6 / 3600 * sum by (cluster, pool, engine, model, currency) (
          max by (cluster, instance, pool, backend, engine, model, gpu_model) (
            rate(gputally_llm_gpu_allocated_seconds_total[1h])
            and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_generated_tokens_total[1h]))
          * on (cluster, instance, gpu_model) group_left (currency)
            topk by (cluster, instance, gpu_model) (1, gputally_gpu_price_per_hour)
          / on (cluster, instance) group_left () (
            min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
            or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h]))))
        / on (cluster, pool, engine, model) group_left () (sum by (cluster, pool, engine, model) (
          max by (cluster, instance, pool, backend, engine, model) (
            rate(gputally_llm_generated_tokens_total[1h])
            and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_gpu_allocated_seconds_total[1h]))
          / on (cluster, instance) group_left () (
            min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
            or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h])))) > 0)
        unless on (cluster, pool, engine, model) (
          rate(gputally_llm_gpu_allocated_seconds_total[1h])
          unless on (cluster, instance, gpu_model) gputally_gpu_price_per_hour)
