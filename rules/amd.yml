# From AMD's device-metrics-exporter. A device is a whole card or one partition, and a holder is a pod or a job on it.
# Each step reads those above it. Those with a `source` label are public.
# A site may give the names any prefix. If your server refuses `__name__=~`, write your own names in the first four.
groups:
  - name: gputally-amd
    rules:
      # Each series' activity, from 0 to 1. That of a partitioned card says nothing of each partition's.
      - record: series:gputally_amd_activity:ratio
        expr: max without () ({__name__=~"(.+_)?gpu_gfx_activity"}) / 100 >= 0 <= 1

      # A partition's own activity, where the site exports it.
      - record: series:gputally_amd_busy:ratio
        expr: avg without (xcc_index) ({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}) / 100 >= 0 <= 1

      # Each series' memory in use. Drivers mark a missing reading with a huge number.
      - record: series:gputally_amd_memory:mebibytes
        expr: max without () ({__name__=~"(.+_)?gpu_used_vram"}) < 1e7

      # Seconds since each series was scraped. Memory shows the partitions after the first.
      - record: series:gputally_amd_sample:age
        expr: |
          time() - (
            timestamp(gpu_gfx_activity) or timestamp({__name__=~".+_gpu_gfx_activity"})
            or timestamp(gpu_used_vram) or timestamp({__name__=~".+_gpu_used_vram"}))

      # The series of each device's latest scrape, with `host`, `gpu`, `gpu_model`, and a `uuid` that partitions share.
      - record: series:gputally_amd_latest:info
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            0 * (
              series:gputally_amd_sample:age < on (cluster, hostname, gpu_id, gpu_uuid) group_left ()
              min by (cluster, hostname, gpu_id, gpu_uuid) (series:gputally_amd_sample:age) + 0.5
            ) + 1,
            "host", "$1", "instance", "(.+?)(?::[0-9]+)?"),
            "host", "$1", "hostname", "(.+)"),
            "gpu", "$1", "gpu_id", "(.+)"),
            "gpu_model", "$1", "card_model", "(.+)"),
            "gpu_model", "$1", "card_series", "(.+)"),
            "uuid", "$1", "gpu_uuid", "(.*[^0-].*)"),
            "uuid", "$1", "serial_number", "(.*[1-9].*)")

      # Each device, with 1 for a card or its first partition and 0 for the others. A virtual card's id is 2^32 - 1.
      - record: device:gputally_amd_first:bool
        expr: |
          topk by (cluster, host, gpu) (1,
            max by (cluster, host, gpu, uuid, gpu_model, gpu_compute_partition_type) (
              0 * series:gputally_amd_latest:info{gpu_partition_id=~"[1-9][0-9]?"} or series:gputally_amd_latest:info))

      # Each device's share of its card: by the partitions that show, else by the card's mode.
      - record: device:gputally_amd_weight:ratio
        expr: |
          max by (cluster, host, gpu, uuid, gpu_model) (
            (0 * device:gputally_amd_first:bool + 1) / on (cluster, host, uuid) group_left () (
              1 + count by (cluster, host, uuid) (device:gputally_amd_first:bool{uuid!=""} == 0))
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)dpx"} + 1 / 2
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)tpx"} + 1 / 3
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)qpx"} + 1 / 4
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)cpx", gpu_model=~".*MI300A.*"} + 1 / 6
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)cpx", gpu_model=~".*MI308.*"} + 1 / 4
            or 0 * device:gputally_amd_first:bool{gpu_compute_partition_type=~"(?i)cpx"} + 1 / 8
            or device:gputally_amd_first:bool == 1)

      # Each device's utilisation: a whole card's activity, or a partition's own.
      - record: device:gputally_amd_utilization:ratio
        expr: |
          max by (cluster, host, gpu) (
            series:gputally_amd_latest:info * ignoring (host, gpu, gpu_model, uuid) group_left () series:gputally_amd_activity:ratio)
          and on (cluster, host, gpu) device:gputally_amd_weight:ratio == 1
          or max by (cluster, host, gpu) (
            series:gputally_amd_latest:info * ignoring (host, gpu, gpu_model, uuid) group_left () series:gputally_amd_busy:ratio)
          and on (cluster, host, gpu) device:gputally_amd_weight:ratio < 1

      # 1 for each holder of a device. First, the Slurm jobs.
      - record: holder:gputally_amd_claim:bool
        labels: {owner_kind: slurm}
        expr: |
          max by (cluster, host, gpu, owner, workload) (
            label_replace(label_replace(label_replace(
              series:gputally_amd_latest:info{job_id!=""} or series:gputally_amd_latest:info{job_user!=""},
              "workload", "job $1", "job_id", "(.+)"),
              "owner", "$1", "job_id", "(.+)"),
              "owner", "$1", "job_user", "(.+)"))

      # Pods. On a free device `pod` is the exporter's own, and holds nothing, if it is named like the exporter,
      # if `up` has the same `pod`, or if other series of its job and namespace have an `exported_pod`.
      - record: holder:gputally_amd_claim:bool
        labels: {owner_kind: kubernetes}
        expr: |
          max by (cluster, host, gpu, owner, workload) (
            label_replace(label_replace(
              series:gputally_amd_latest:info{exported_namespace!=""},
              "owner", "$1", "exported_namespace", "(.*)"), "workload", "$1", "exported_pod", "(.*)")
            or label_replace(label_replace(
              series:gputally_amd_latest:info{exported_namespace="", namespace!="", pod!~"|.*metrics-exporter.*"}
              unless on (cluster, job, instance, namespace, pod) up{pod!=""}
              unless on (cluster, job, namespace) series:gputally_amd_latest:info{exported_pod!=""},
              "owner", "$1", "namespace", "(.*)"), "workload", "$1", "pod", "(.*)"))
          unless on (cluster, host, gpu) holder:gputally_amd_claim:bool{owner_kind="slurm"}

      # The other devices: 1 while over 1.5% used or over 1 GiB full, and 0 while free.
      - record: holder:gputally_amd_claim:bool
        labels: {owner_kind: unknown, owner: unknown}
        expr: |
          (
            group by (cluster, host, gpu) (
              device:gputally_amd_utilization:ratio > 0.015
              or series:gputally_amd_latest:info and ignoring (host, gpu, gpu_model, uuid) series:gputally_amd_memory:mebibytes > 1024)
            or 0 * device:gputally_amd_utilization:ratio
          )
          unless on (cluster, host, gpu) holder:gputally_amd_claim:bool{owner_kind!="unknown"}

      # GPUs that each holder has. Holders of one device get equal parts.
      - record: holder:gputally_amd_allocated:sum
        expr: |
          holder:gputally_amd_claim:bool
          / on (cluster, host, gpu) group_left () clamp_min(sum by (cluster, host, gpu) (holder:gputally_amd_claim:bool), 1)
          * on (cluster, host, gpu) group_left (uuid, gpu_model) device:gputally_amd_weight:ratio

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: amd}
        expr: group by (cluster, job, instance) (series:gputally_amd_sample:age)

      # GPUs that each holder has on a card that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: amd}
        expr: |
          (holder:gputally_amd_allocated:sum > 0)
          * on (cluster, host, gpu) group_left () (device:gputally_amd_utilization:ratio < bool 0.01)

      # GPUs that each owner holds.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: amd}
        expr: sum by (cluster, gpu_model, owner_kind, owner) (holder:gputally_amd_allocated:sum > 0)

      # GPUs' worth of running kernels, for each owner.
      - record: owner:gputally_gpus_used:sum
        labels: {source: amd}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_amd_allocated:sum * on (cluster, host, gpu) group_left () device:gputally_amd_utilization:ratio)

      # GPUs that each owner holds with no reading.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: amd}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_amd_allocated:sum > 0 unless on (cluster, host, gpu) device:gputally_amd_utilization:ratio)

      # Cards that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: amd}
        expr: sum by (cluster, gpu_model) (device:gputally_amd_first:bool)

      # GPUs that are held. Where cards answer, none is a known zero.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: amd}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_allocated:sum{source="amd"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="amd"})

      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: amd}
        expr: sum by (cluster, gpu_model) (owner:gputally_gpus_used:sum{source="amd"})

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: amd}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_unmeasured:sum{source="amd"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="amd"})
