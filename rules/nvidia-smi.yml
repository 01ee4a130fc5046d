# From nvidia_gpu_exporter.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-nvidia-smi
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model) (label_replace(
            group by (cluster, uuid, name) ((
              count_over_time(nvidia_smi_gpu_info[2m])
              or (
                count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
            "gpu_model", "$1", "name", "(.+)"))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model) (label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () clamp_max(
                max by (cluster, uuid) ((
                  label_replace(
                    max by (cluster, uuid) (sum by (cluster, uuid, job_id) (count_over_time(nvidia_smi_slurm_job_info[2m])))
                    / sum by (cluster, uuid) ((
                      count_over_time(nvidia_smi_gpu_info[2m])
                      or (
                        count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                    "sign", "job", "", "")
                  or label_replace(
                    max by (cluster, uuid) (sum by (cluster, uuid, pid) (count_over_time(nvidia_smi_compute_app_info[2m])))
                    / sum by (cluster, uuid) ((
                      count_over_time(nvidia_smi_gpu_info[2m])
                      or (
                        count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                    "sign", "process", "", "")
                  or label_replace((
                    group by (cluster, uuid) ((
                      (min_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1)
                      or (min_over_time(nvidia_smi_memory_used_bytes[2m]) / 1048576 > 1024 < 10000000)))
                    or max by (cluster, uuid) (
                      avg_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                      / (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1) > 0)),
                  "sign", "activity", "", ""))),
                1)),
            "gpu_model", "$1", "name", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
              "gpu_model", "$1", "name", "(.+)")))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model) (label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () (
                sum by (cluster, uuid) ((
                  (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                  and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))
                / sum by (cluster, uuid) (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  and (
                    (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                    and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1))))),
            "gpu_model", "$1", "name", "(.+)"))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model) (label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () (
                clamp_max(
                  max by (cluster, uuid) ((
                    label_replace(
                      max by (cluster, uuid) (sum by (cluster, uuid, job_id) (count_over_time(nvidia_smi_slurm_job_info[2m])))
                      / sum by (cluster, uuid) ((
                        count_over_time(nvidia_smi_gpu_info[2m])
                        or (
                          count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                          unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                      "sign", "job", "", "")
                    or label_replace(
                      max by (cluster, uuid) (sum by (cluster, uuid, pid) (count_over_time(nvidia_smi_compute_app_info[2m])))
                      / sum by (cluster, uuid) ((
                        count_over_time(nvidia_smi_gpu_info[2m])
                        or (
                          count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                          unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                      "sign", "process", "", "")
                    or label_replace((
                      group by (cluster, uuid) ((
                        (min_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1)
                        or (min_over_time(nvidia_smi_memory_used_bytes[2m]) / 1048576 > 1024 < 10000000)))
                      or max by (cluster, uuid) (
                        avg_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        / (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1) > 0)),
                    "sign", "activity", "", ""))),
                  1)
                unless (
                  sum by (cluster, uuid) ((
                    (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                    and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))
                  / sum by (cluster, uuid) (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    and (
                      (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                      and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))))),
            "gpu_model", "$1", "name", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
              "gpu_model", "$1", "name", "(.+)")))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () clamp_max(
                max by (cluster, uuid) ((
                  label_replace(
                    max by (cluster, uuid) (sum by (cluster, uuid, job_id) (count_over_time(nvidia_smi_slurm_job_info[2m])))
                    / sum by (cluster, uuid) ((
                      count_over_time(nvidia_smi_gpu_info[2m])
                      or (
                        count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                    "sign", "job", "", "")
                  or label_replace(
                    max by (cluster, uuid) (sum by (cluster, uuid, pid) (count_over_time(nvidia_smi_compute_app_info[2m])))
                    / sum by (cluster, uuid) ((
                      count_over_time(nvidia_smi_gpu_info[2m])
                      or (
                        count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                    "sign", "process", "", "")
                  or label_replace((
                    group by (cluster, uuid) ((
                      (min_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1)
                      or (min_over_time(nvidia_smi_memory_used_bytes[2m]) / 1048576 > 1024 < 10000000)))
                    or max by (cluster, uuid) (
                      avg_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                      / (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1) > 0)),
                  "sign", "activity", "", ""))),
                1)),
            "owner", "", "", ""),
          "owner", "$1", "systemd_unit", "(.+)\\.service"),
          "owner", "$1", "container_id", "(.{1,12}).*"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "user", "(.+)"),
          "owner_kind", "service", "systemd_unit", "(.+)\\.service"),
          "owner_kind", "container", "container_id", "(.{1,12}).*"),
          "owner_kind", "slurm", "job_id", "(.+)"),
          "owner_kind", "slurm", "user", "(.+)"),
          "gpu_model", "$1", "name", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () (
                sum by (cluster, uuid) ((
                  (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                  and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))
                / sum by (cluster, uuid) (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  and (
                    (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                    and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1))))),
            "owner", "", "", ""),
          "owner", "$1", "systemd_unit", "(.+)\\.service"),
          "owner", "$1", "container_id", "(.{1,12}).*"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "user", "(.+)"),
          "owner_kind", "service", "systemd_unit", "(.+)\\.service"),
          "owner_kind", "container", "container_id", "(.{1,12}).*"),
          "owner_kind", "slurm", "job_id", "(.+)"),
          "owner_kind", "slurm", "user", "(.+)"),
          "gpu_model", "$1", "name", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels:
          source: nvidia-smi
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m]))))
            / on (cluster, uuid) group_left () sum by (cluster, uuid) ((
              count_over_time(nvidia_smi_slurm_job_info[2m])
              or (
                (
                  (sum_over_time(nvidia_smi_compute_app_used_memory_bytes[2m]) > 0)
                  or count_over_time(nvidia_smi_compute_app_info[2m]))
                unless on (cluster, uuid) count_over_time(nvidia_smi_slurm_job_info[2m]))
              or (
                group by (cluster, uuid, name) ((
                  count_over_time(nvidia_smi_gpu_info[2m])
                  or (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
                unless on (cluster, uuid) (count_over_time(nvidia_smi_slurm_job_info[2m]) or count_over_time(nvidia_smi_compute_app_info[2m])))))
            * on (cluster, uuid) group_left (name) (
              group by (cluster, uuid, name) ((
                count_over_time(nvidia_smi_gpu_info[2m])
                or (
                  count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                  unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m]))))
              * on (cluster, uuid) group_left () (
                clamp_max(
                  max by (cluster, uuid) ((
                    label_replace(
                      max by (cluster, uuid) (sum by (cluster, uuid, job_id) (count_over_time(nvidia_smi_slurm_job_info[2m])))
                      / sum by (cluster, uuid) ((
                        count_over_time(nvidia_smi_gpu_info[2m])
                        or (
                          count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                          unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                      "sign", "job", "", "")
                    or label_replace(
                      max by (cluster, uuid) (sum by (cluster, uuid, pid) (count_over_time(nvidia_smi_compute_app_info[2m])))
                      / sum by (cluster, uuid) ((
                        count_over_time(nvidia_smi_gpu_info[2m])
                        or (
                          count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                          unless on (cluster, uuid) count_over_time(nvidia_smi_gpu_info[2m])))),
                      "sign", "process", "", "")
                    or label_replace((
                      group by (cluster, uuid) ((
                        (min_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1)
                        or (min_over_time(nvidia_smi_memory_used_bytes[2m]) / 1048576 > 1024 < 10000000)))
                      or max by (cluster, uuid) (
                        avg_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                        / (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) > 0.015 <= 1) > 0)),
                    "sign", "activity", "", ""))),
                  1)
                unless (
                  sum by (cluster, uuid) ((
                    (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                    and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))
                  / sum by (cluster, uuid) (
                    count_over_time(nvidia_smi_utilization_gpu_ratio[2m])
                    and (
                      (sum_over_time(nvidia_smi_utilization_gpu_ratio[2m]) >= 0)
                      and (max_over_time(nvidia_smi_utilization_gpu_ratio[2m]) <= 1)))))),
            "owner", "", "", ""),
          "owner", "$1", "systemd_unit", "(.+)\\.service"),
          "owner", "$1", "container_id", "(.{1,12}).*"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "user", "(.+)"),
          "owner_kind", "service", "systemd_unit", "(.+)\\.service"),
          "owner_kind", "container", "container_id", "(.{1,12}).*"),
          "owner_kind", "slurm", "job_id", "(.+)"),
          "owner_kind", "slurm", "user", "(.+)"),
          "gpu_model", "$1", "name", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
