# From nvidia_gpu_exporter. A holder is a job or a program on a card, where the exporter lists them.
# Each step reads those above it. Those with a `source` label are public.
groups:
  - name: gputally-nvidia-smi
    rules:
      # Each card, with `gpu_model`, `gpu` and `host` where the exporter describes it.
      - record: device:gputally_nvidia_smi:info
        expr: |
          topk by (cluster, uuid) (1, group by (cluster, uuid, gpu_model, gpu, host) (
            label_replace(label_replace(label_replace(
              nvidia_smi_gpu_info or (nvidia_smi_utilization_gpu_ratio unless on (cluster, uuid) nvidia_smi_gpu_info),
              "gpu_model", "$1", "name", "(.+)"),
              "gpu", "$1", "index", "(.+)"),
              "host", "$1", "instance", "(.+?)(?::[0-9]+)?")))

      # Each card's utilisation in its latest scrape. An impossible reading is left out, and MIG gives none.
      - record: device:gputally_nvidia_smi_utilization:ratio
        expr: |
          max by (cluster, uuid) (
            nvidia_smi_utilization_gpu_ratio
            and timestamp(nvidia_smi_utilization_gpu_ratio)
              >= on (cluster, uuid) group_left () max by (cluster, uuid) (timestamp(nvidia_smi_utilization_gpu_ratio))
          ) >= 0 <= 1

      # The jobs and processes of each card's latest scrape: a process's bytes, else 1. Desktops are left out.
      - record: process:gputally_nvidia_smi_claim:max
        expr: |
          max by (cluster, uuid, job_id, user, pid, process_name, systemd_unit, container_id) (
            (
              nvidia_smi_slurm_job_info
              or nvidia_smi_compute_app_info * on (cluster, uuid, pid) group_left ()
                max by (cluster, uuid, pid) (nvidia_smi_compute_app_used_memory_bytes > 0)
              or nvidia_smi_compute_app_info
            )
            and (timestamp(nvidia_smi_slurm_job_info) or timestamp(nvidia_smi_compute_app_info))
              >= on (cluster, uuid) group_left ()
              max by (cluster, uuid) (timestamp(nvidia_smi_gpu_info) or timestamp(nvidia_smi_utilization_gpu_ratio)))
          unless on (cluster, uuid) nvidia_smi_gpu_info{driver_model_current="WDDM"}
          unless on (cluster, uuid, pid) (
            nvidia_smi_compute_app_info{process_name=~"(.*/)?(Xorg|Xwayland|gnome-(shell|remote-desktop.*)|kwin_.*)"}
            or nvidia_smi_compute_app_info{process_name=~"(.*/)?(plasmashell|mutter.*|nautilus)|.*--type=gpu-process.*"})

      # Each holder's claim on a card. Slurm jobs share it equally, and leave their processes out.
      - record: holder:gputally_nvidia_smi_claim:sum
        labels: {owner_kind: slurm}
        expr: |
          group by (cluster, uuid, owner, workload) (
            label_replace(label_replace(label_replace(
              process:gputally_nvidia_smi_claim:max{job_id!=""} or process:gputally_nvidia_smi_claim:max{user!=""},
              "workload", "job $1", "job_id", "(.+)"),
              "owner", "$1", "job_id", "(.+)"),
              "owner", "$1", "user", "(.+)"))

      # Other processes claim by their memory, for their container, else their service, else `unknown`.
      - record: holder:gputally_nvidia_smi_claim:sum
        expr: |
          sum by (cluster, uuid, owner_kind, owner, workload) (
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              process:gputally_nvidia_smi_claim:max,
              "workload", "$1", "process_name", "(?:.*/)?(.*)"),
              "owner_kind", "unknown", "", ""),
              "owner", "unknown", "", ""),
              "owner_kind", "service", "systemd_unit", ".+[.]service"),
              "owner", "$1", "systemd_unit", "(.+)[.]service"),
              "owner_kind", "container", "container_id", ".+"),
              "owner", "$1", "container_id", "(.{1,12}).*"))
          unless on (cluster, uuid) holder:gputally_nvidia_smi_claim:sum{owner_kind="slurm"}

      # The other cards: 1 while over 1.5% used or over 1 GiB full, and 0 while free.
      - record: holder:gputally_nvidia_smi_claim:sum
        labels: {owner_kind: unknown, owner: unknown}
        expr: |
          (
            group by (cluster, uuid) (
              device:gputally_nvidia_smi_utilization:ratio > 0.015 or nvidia_smi_memory_used_bytes > 2 ^ 30 < 1e13)
            or 0 * device:gputally_nvidia_smi_utilization:ratio
          )
          unless on (cluster, uuid) process:gputally_nvidia_smi_claim:max

      # GPUs that each holder has: the card, split by the claims.
      - record: holder:gputally_nvidia_smi_allocated:sum
        expr: |
          holder:gputally_nvidia_smi_claim:sum
          / on (cluster, uuid) group_left () clamp_min(sum by (cluster, uuid) (holder:gputally_nvidia_smi_claim:sum), 1)
          * on (cluster, uuid) group_left (gpu_model, gpu, host) device:gputally_nvidia_smi:info

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: nvidia-smi}
        expr: group by (cluster, job, instance) (nvidia_smi_gpu_info or nvidia_smi_utilization_gpu_ratio)

      # GPUs that each holder has on a card that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: nvidia-smi}
        expr: |
          (holder:gputally_nvidia_smi_allocated:sum > 0)
          * on (cluster, uuid) group_left () (device:gputally_nvidia_smi_utilization:ratio < bool 0.01)

      # GPUs that each owner holds.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: nvidia-smi}
        expr: sum by (cluster, gpu_model, owner_kind, owner) (holder:gputally_nvidia_smi_allocated:sum > 0)

      # GPUs' worth of running kernels, for each owner.
      - record: owner:gputally_gpus_used:sum
        labels: {source: nvidia-smi}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_nvidia_smi_allocated:sum
            * on (cluster, uuid) group_left () device:gputally_nvidia_smi_utilization:ratio)

      # GPUs that each owner holds with no reading.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: nvidia-smi}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_nvidia_smi_allocated:sum > 0
            unless on (cluster, uuid) device:gputally_nvidia_smi_utilization:ratio)

      # Cards that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: nvidia-smi}
        expr: sum by (cluster, gpu_model) (device:gputally_nvidia_smi:info)

      # GPUs that are held. Where cards answer, none is a known zero.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: nvidia-smi}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_allocated:sum{source="nvidia-smi"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="nvidia-smi"})

      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: nvidia-smi}
        expr: sum by (cluster, gpu_model) (owner:gputally_gpus_used:sum{source="nvidia-smi"})

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: nvidia-smi}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_unmeasured:sum{source="nvidia-smi"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="nvidia-smi"})
