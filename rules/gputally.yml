# From gputally's own counters.
# Each step reads those above it. Those with a `source` label are public.
# An older state file sets a counter back, and `rate` would count all of it again. While such a drop is in the window,
# the last two samples stand in.
groups:
  - name: gputally-gputally
    rules:
      # The part of the time in which each GPU answered.
      - record: device:gputally_own_observed:rate3m
        expr: |
          clamp_max(max by (cluster, gpu_model, uuid) (
            rate(gputally_gpu_observed_seconds_total[3m]) unless resets(gputally_gpu_observed_seconds_total[3m]) > 0
            or irate(gputally_gpu_observed_seconds_total[3m]) unless idelta(gputally_gpu_observed_seconds_total[3m]) < 0
          ), 1)

      # The part in which it was held.
      - record: device:gputally_own_allocated:rate3m
        expr: |
          clamp_max(max by (cluster, gpu_model, uuid) (
            rate(gputally_gpu_allocated_seconds_total[3m]) unless resets(gputally_gpu_allocated_seconds_total[3m]) > 0
            or irate(gputally_gpu_allocated_seconds_total[3m]) unless idelta(gputally_gpu_allocated_seconds_total[3m]) < 0
          ), 1)

      # The part in which a kernel ran on it.
      - record: device:gputally_own_used:rate3m
        expr: |
          clamp_max(max by (cluster, gpu_model, uuid) (
            rate(gputally_gpu_used_seconds_total[3m]) unless resets(gputally_gpu_used_seconds_total[3m]) > 0
            or irate(gputally_gpu_used_seconds_total[3m]) unless idelta(gputally_gpu_used_seconds_total[3m]) < 0
          ), 1)

      # The part in which it was held with no reading.
      - record: device:gputally_own_unmeasured:rate3m
        expr: |
          clamp_max(max by (cluster, gpu_model, uuid) (
            rate(gputally_gpu_unmeasured_seconds_total[3m]) unless resets(gputally_gpu_unmeasured_seconds_total[3m]) > 0
            or irate(gputally_gpu_unmeasured_seconds_total[3m]) unless idelta(gputally_gpu_unmeasured_seconds_total[3m]) < 0
          ), 1)

      # Under how many instances each exporter is scraped: those on which the same GPUs' counters grow.
      - record: instance:gputally_own_copies:count
        expr: |
          min by (cluster, instance) (
            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
            * on (cluster, uuid) group_left () count by (cluster, uuid) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
          or group by (cluster, instance) (rate(gputally_owner_allocated_seconds_total[3m]))

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: gputally}
        expr: group by (cluster, job, instance) (gputally_gpu_observed_seconds_total or gputally_gpu_up)

      # Each holder's equal part of a card that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: gputally}
        expr: |
          topk by (cluster, uuid, owner_kind, owner, workload) (1,
            group by (cluster, gpu_model, host, gpu, uuid, owner_kind, owner, workload) (
              label_replace(gputally_gpu_holder_info, "host", "$1", "instance", "(.+?)(?::[0-9]+)?")))
          / on (cluster, uuid) group_left () count by (cluster, uuid) (
            group by (cluster, uuid, owner_kind, owner, workload) (gputally_gpu_holder_info))
          * on (cluster, uuid) group_left () max by (cluster, uuid) (
            device:gputally_own_allocated:rate3m * (device:gputally_own_used:rate3m < bool 0.01)
            unless device:gputally_own_unmeasured:rate3m > 0)

      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: gputally}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            max by (cluster, instance, gpu_model, owner_kind, owner) (
              rate(gputally_owner_allocated_seconds_total[3m]) unless resets(gputally_owner_allocated_seconds_total[3m]) > 0
              or irate(gputally_owner_allocated_seconds_total[3m]) unless idelta(gputally_owner_allocated_seconds_total[3m]) < 0)
            / on (cluster, instance) group_left () instance:gputally_own_copies:count)

      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels: {source: gputally}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            max by (cluster, instance, gpu_model, owner_kind, owner) (
              rate(gputally_owner_used_seconds_total[3m]) unless resets(gputally_owner_used_seconds_total[3m]) > 0
              or irate(gputally_owner_used_seconds_total[3m]) unless idelta(gputally_owner_used_seconds_total[3m]) < 0)
            / on (cluster, instance) group_left () instance:gputally_own_copies:count)

      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: gputally}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            max by (cluster, instance, gpu_model, owner_kind, owner) (
              rate(gputally_owner_unmeasured_seconds_total[3m]) unless resets(gputally_owner_unmeasured_seconds_total[3m]) > 0
              or irate(gputally_owner_unmeasured_seconds_total[3m]) unless idelta(gputally_owner_unmeasured_seconds_total[3m]) < 0)
            / on (cluster, instance) group_left () instance:gputally_own_copies:count)

      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: gputally}
        expr: sum by (cluster, gpu_model) (device:gputally_own_observed:rate3m)

      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: gputally}
        expr: sum by (cluster, gpu_model) (device:gputally_own_allocated:rate3m)

      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: gputally}
        expr: sum by (cluster, gpu_model) (device:gputally_own_used:rate3m)

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: gputally}
        expr: sum by (cluster, gpu_model) (device:gputally_own_unmeasured:rate3m)
