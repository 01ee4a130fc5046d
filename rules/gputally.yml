# From gputally's own counters.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-gputally
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model) (max by (cluster, gpu_model, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model) (max by (cluster, gpu_model, uuid) (rate(gputally_gpu_allocated_seconds_total[3m])))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model) (max by (cluster, gpu_model, uuid) (rate(gputally_gpu_used_seconds_total[3m])))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model) (max by (cluster, gpu_model, uuid) (rate(gputally_gpu_unmeasured_seconds_total[3m])))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            (
              max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_allocated_seconds_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_allocated_seconds_total[3m])))
      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            (
              max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_used_seconds_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_used_seconds_total[3m])))
      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels:
          source: gputally
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            (
              max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_unmeasured_seconds_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, gpu_model, owner_kind, owner) (rate(gputally_owner_unmeasured_seconds_total[3m])))
