# From Run:ai.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-runai
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            ((
              max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
              or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
              or count by (cluster, node) (
                group by (cluster, node, gpu) ((
                  count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                  or count_over_time(runai_gpu_last_active_time[2m])
                  or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                  or count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))))
            * on (cluster, node) group_left (modelName) (
              (
                topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                unless on (cluster) (
                  (
                    max_over_time(runai_allocated_gpu_count_per_project[2m])
                    or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                  > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
              or on (cluster, node) group by (cluster, node) ((
                max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
                or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
                or count by (cluster, node) (
                  group by (cluster, node, gpu) ((
                    count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                    or count_over_time(runai_gpu_last_active_time[2m])
                    or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                    or count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m])))))))),
          "gpu_model", "$1", "modelName", "(.+)"))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                topk by (cluster, pod_uuid, pod_name) (
                  1,
                  avg by (cluster, pod_uuid, pod_name, pod_namespace, project, node) (avg_over_time(runai_allocated_gpu_count_per_pod[2m]) >= 0 <= 100000))
                * on (cluster, pod_uuid, pod_name) group_left () (
                  group by (cluster, pod_uuid, pod_name) (
                    min by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[4m]))
                    >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_pod[4m])))
                  or (
                    max by (cluster, pod_uuid, pod_name) (
                      sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                    / on (cluster) group_left () max by (cluster) (
                      sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))))
              * on (cluster, node) group_left (modelName) (
                (
                  topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                  unless on (cluster) (
                    (
                      max_over_time(runai_allocated_gpu_count_per_project[2m])
                      or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                    > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                or on (cluster, node) group by (cluster, node) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))
            or (
              (
                (
                  topk by (cluster, project) (
                    1, avg by (cluster, project) (avg_over_time(runai_allocated_gpu_count_per_project[2m]) >= 0 <= 100000))
                  * on (cluster, project) group_left () (
                    group by (cluster, project) (
                      min by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_project[4m])))
                    or (
                      max by (cluster, project) (
                        sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m])))
                      / on (cluster) group_left () max by (cluster) (sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m]))))))
                or (
                  (
                    topk by (cluster, job_uuid) (
                      1, avg by (cluster, job_uuid, project) (avg_over_time(runai_job_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, job_uuid) group_left () (
                      group by (cluster, job_uuid) (
                        min by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[4m]))
                        >= on (cluster) group_left () max by (cluster) (count_over_time(runai_job_allocated_gpus[4m])))
                      or (
                        max by (cluster, job_uuid) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m])))
                        / on (cluster) group_left () max by (cluster) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m]))))))
                  unless on (cluster) count_over_time(runai_allocated_gpu_count_per_project[2m]))
                or (
                  (
                    topk by (cluster, pod_group_uuid) (
                      1, max by (cluster, pod_group_uuid, project) (max_over_time(runai_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, pod_group_uuid) group_left () (
                      sum by (cluster, pod_group_uuid, phase) (
                        sum_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      / sum by (cluster, pod_group_uuid, phase) (
                        count_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      * (
                        group by (cluster, pod_group_uuid, phase) (
                          min by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[4m]))
                          >= on (cluster) group_left () max by (cluster) (count_over_time(runai_pod_group_phase_with_info[4m])))
                        or (
                          max by (cluster, pod_group_uuid, phase) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))
                          / on (cluster) group_left () max by (cluster) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))))))
                  unless on (cluster) (count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m]))))
              unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m]))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              (
                ((
                  max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
                  or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
                  or count by (cluster, node) (
                    group by (cluster, node, gpu) ((
                      count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                      or count_over_time(runai_gpu_last_active_time[2m])
                      or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                      or count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))))
                * on (cluster, node) group_left (modelName) (
                  (
                    topk by (cluster, node) (
                      1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                    unless on (cluster) (
                      (
                        max_over_time(runai_allocated_gpu_count_per_project[2m])
                        or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                      > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                  or on (cluster, node) group by (cluster, node) ((
                    max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
                    or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
                    or count by (cluster, node) (
                      group by (cluster, node, gpu) ((
                        count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                        or count_over_time(runai_gpu_last_active_time[2m])
                        or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                        or count_over_time(runai_gpu_utilization_per_gpu[2m])
                        or count_over_time(runai_gpu_utilization_with_pod_info[2m])
                        or count_over_time(runai_node_gpu_utilization[2m]))))))))
              and on (cluster) (
                group by (cluster) ((
                  count_over_time(runai_allocated_gpu_count_per_pod[2m])
                  or count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m])))
                or (
                  group by (cluster) (count_over_time(runai_allocated_gpus[2m]))
                  and group by (cluster) (count_over_time(runai_pod_group_phase_with_info[2m])))
                or (
                  group by (cluster) ((
                    count_over_time(runai_project_info[2m])
                    or count_over_time(runai_project_guaranteed_gpus[2m]) or count_over_time(runai_allocated_gpu_count_per_node[2m])))
                  unless group by (cluster) (count_over_time(runai_allocated_gpus[2m])))),
              "gpu_model", "$1", "modelName", "(.+)")))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                (
                  (sum_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) > 0 < 100000)
                  or (count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) / 1e6))
                or (
                  (
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))
                  unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])))
              / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                (
                  (sum_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) > 0 < 100000)
                  or (count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) / 1e6))
                or (
                  (
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))
                  unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]))))
              * on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) (
                (
                  (
                    (
                      sum_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        sum_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        sum_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    >= 0)
                  and (
                    (
                      max_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        max_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        max_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    <= 100))
                / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or (
                    count_over_time(runai_gpu_utilization_with_pod_info[2m])
                    unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                  or (
                    count_over_time(runai_node_gpu_utilization[2m])
                    unless on (cluster, node) (
                      count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info[2m])))))
                / 100))
            * on (cluster, node) group_left (modelName) (
              (
                topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                unless on (cluster) (
                  (
                    max_over_time(runai_allocated_gpu_count_per_project[2m])
                    or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                  > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
              or on (cluster, node) group by (cluster, node) ((
                count_over_time(runai_gpu_utilization_per_gpu[2m])
                or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))),
          "gpu_model", "$1", "modelName", "(.+)"))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                (
                  topk by (cluster, pod_uuid, pod_name) (
                    1,
                    avg by (cluster, pod_uuid, pod_name, pod_namespace, project, node) (avg_over_time(runai_allocated_gpu_count_per_pod[2m]) >= 0 <= 100000))
                  * on (cluster, pod_uuid, pod_name) group_left () (
                    group by (cluster, pod_uuid, pod_name) (
                      min by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_pod[4m])))
                    or (
                      max by (cluster, pod_uuid, pod_name) (
                        sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                      / on (cluster) group_left () max by (cluster) (
                        sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))))
                * on (cluster, node) group_left (modelName) (
                  (
                    topk by (cluster, node) (
                      1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                    unless on (cluster) (
                      (
                        max_over_time(runai_allocated_gpu_count_per_project[2m])
                        or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                      > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                  or on (cluster, node) group by (cluster, node) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))
              unless on (cluster, node) (
                count_over_time(runai_gpu_utilization_per_gpu[2m])
                or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m])))
            or (
              (
                (
                  topk by (cluster, project) (
                    1, avg by (cluster, project) (avg_over_time(runai_allocated_gpu_count_per_project[2m]) >= 0 <= 100000))
                  * on (cluster, project) group_left () (
                    group by (cluster, project) (
                      min by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_project[4m])))
                    or (
                      max by (cluster, project) (
                        sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m])))
                      / on (cluster) group_left () max by (cluster) (sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m]))))))
                or (
                  (
                    topk by (cluster, job_uuid) (
                      1, avg by (cluster, job_uuid, project) (avg_over_time(runai_job_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, job_uuid) group_left () (
                      group by (cluster, job_uuid) (
                        min by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[4m]))
                        >= on (cluster) group_left () max by (cluster) (count_over_time(runai_job_allocated_gpus[4m])))
                      or (
                        max by (cluster, job_uuid) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m])))
                        / on (cluster) group_left () max by (cluster) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m]))))))
                  unless on (cluster) count_over_time(runai_allocated_gpu_count_per_project[2m]))
                or (
                  (
                    topk by (cluster, pod_group_uuid) (
                      1, max by (cluster, pod_group_uuid, project) (max_over_time(runai_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, pod_group_uuid) group_left () (
                      sum by (cluster, pod_group_uuid, phase) (
                        sum_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      / sum by (cluster, pod_group_uuid, phase) (
                        count_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      * (
                        group by (cluster, pod_group_uuid, phase) (
                          min by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[4m]))
                          >= on (cluster) group_left () max by (cluster) (count_over_time(runai_pod_group_phase_with_info[4m])))
                        or (
                          max by (cluster, pod_group_uuid, phase) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))
                          / on (cluster) group_left () max by (cluster) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))))))
                  unless on (cluster) (count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m]))))
              unless on (cluster) (
                count_over_time(runai_allocated_gpu_count_per_pod[2m])
                or (
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))
            or (
              (
                (
                  count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])
                  or (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu{pod_namespace!=""}[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info{pod_namespace!=""}[2m])
                      or count_over_time(runai_node_gpu_utilization{pod_namespace!=""}[2m]))
                    unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])))
                / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                  count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])
                  or (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu{pod_namespace!=""}[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info{pod_namespace!=""}[2m])
                      or count_over_time(runai_node_gpu_utilization{pod_namespace!=""}[2m]))
                    unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]))))
                * on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) (
                  (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        count_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        count_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    unless (
                      (
                        (
                          sum_over_time(runai_gpu_utilization_per_gpu[2m])
                          or (
                            sum_over_time(runai_gpu_utilization_with_pod_info[2m])
                            unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                          or (
                            sum_over_time(runai_node_gpu_utilization[2m])
                            unless on (cluster, node) (
                              count_over_time(runai_gpu_utilization_per_gpu[2m])
                              or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                        >= 0)
                      and (
                        (
                          max_over_time(runai_gpu_utilization_per_gpu[2m])
                          or (
                            max_over_time(runai_gpu_utilization_with_pod_info[2m])
                            unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                          or (
                            max_over_time(runai_node_gpu_utilization[2m])
                            unless on (cluster, node) (
                              count_over_time(runai_gpu_utilization_per_gpu[2m])
                              or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                        <= 100)))
                  / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or (
                      count_over_time(runai_gpu_utilization_with_pod_info[2m])
                      unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                    or (
                      count_over_time(runai_node_gpu_utilization[2m])
                      unless on (cluster, node) (
                        count_over_time(runai_gpu_utilization_per_gpu[2m])
                        or count_over_time(runai_gpu_utilization_with_pod_info[2m])))))))
              * on (cluster, node) group_left (modelName) (
                (
                  topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                  unless on (cluster) (
                    (
                      max_over_time(runai_allocated_gpu_count_per_project[2m])
                      or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                    > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                or on (cluster, node) group by (cluster, node) ((
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m])))))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              (
                ((
                  max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
                  or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
                  or count by (cluster, node) (
                    group by (cluster, node, gpu) ((
                      count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                      or count_over_time(runai_gpu_last_active_time[2m])
                      or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                      or count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))))
                * on (cluster, node) group_left (modelName) (
                  (
                    topk by (cluster, node) (
                      1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                    unless on (cluster) (
                      (
                        max_over_time(runai_allocated_gpu_count_per_project[2m])
                        or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                      > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                  or on (cluster, node) group by (cluster, node) ((
                    max by (cluster, node) (max_over_time(runai_gpu_count_per_node[2m]) >= 0 <= 100000)
                    or (max by (cluster, node) (max_over_time(runai_mig_mode_gpu_count[2m]) >= 0 <= 100000) > 0)
                    or count by (cluster, node) (
                      group by (cluster, node, gpu) ((
                        count_over_time(runai_last_gpu_utilization_time_per_gpu[2m])
                        or count_over_time(runai_gpu_last_active_time[2m])
                        or count_over_time(runai_node_gpu_last_not_idle_time[2m])
                        or count_over_time(runai_gpu_utilization_per_gpu[2m])
                        or count_over_time(runai_gpu_utilization_with_pod_info[2m])
                        or count_over_time(runai_node_gpu_utilization[2m]))))))))
              and on (cluster) (
                group by (cluster) ((
                  count_over_time(runai_allocated_gpu_count_per_pod[2m])
                  or count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m])))
                or (
                  group by (cluster) (count_over_time(runai_allocated_gpus[2m]))
                  and group by (cluster) (count_over_time(runai_pod_group_phase_with_info[2m])))
                or (
                  group by (cluster) ((
                    count_over_time(runai_project_info[2m])
                    or count_over_time(runai_project_guaranteed_gpus[2m]) or count_over_time(runai_allocated_gpu_count_per_node[2m])))
                  unless group by (cluster) (count_over_time(runai_allocated_gpus[2m])))),
              "gpu_model", "$1", "modelName", "(.+)")))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                topk by (cluster, pod_uuid, pod_name) (
                  1,
                  avg by (cluster, pod_uuid, pod_name, pod_namespace, project, node) (avg_over_time(runai_allocated_gpu_count_per_pod[2m]) >= 0 <= 100000))
                * on (cluster, pod_uuid, pod_name) group_left () (
                  group by (cluster, pod_uuid, pod_name) (
                    min by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[4m]))
                    >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_pod[4m])))
                  or (
                    max by (cluster, pod_uuid, pod_name) (
                      sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                    / on (cluster) group_left () max by (cluster) (
                      sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))))
              * on (cluster, node) group_left (modelName) (
                (
                  topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                  unless on (cluster) (
                    (
                      max_over_time(runai_allocated_gpu_count_per_project[2m])
                      or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                    > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                or on (cluster, node) group by (cluster, node) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))
            or (
              (
                (
                  topk by (cluster, project) (
                    1, avg by (cluster, project) (avg_over_time(runai_allocated_gpu_count_per_project[2m]) >= 0 <= 100000))
                  * on (cluster, project) group_left () (
                    group by (cluster, project) (
                      min by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_project[4m])))
                    or (
                      max by (cluster, project) (
                        sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m])))
                      / on (cluster) group_left () max by (cluster) (sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m]))))))
                or (
                  (
                    topk by (cluster, job_uuid) (
                      1, avg by (cluster, job_uuid, project) (avg_over_time(runai_job_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, job_uuid) group_left () (
                      group by (cluster, job_uuid) (
                        min by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[4m]))
                        >= on (cluster) group_left () max by (cluster) (count_over_time(runai_job_allocated_gpus[4m])))
                      or (
                        max by (cluster, job_uuid) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m])))
                        / on (cluster) group_left () max by (cluster) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m]))))))
                  unless on (cluster) count_over_time(runai_allocated_gpu_count_per_project[2m]))
                or (
                  (
                    topk by (cluster, pod_group_uuid) (
                      1, max by (cluster, pod_group_uuid, project) (max_over_time(runai_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, pod_group_uuid) group_left () (
                      sum by (cluster, pod_group_uuid, phase) (
                        sum_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      / sum by (cluster, pod_group_uuid, phase) (
                        count_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      * (
                        group by (cluster, pod_group_uuid, phase) (
                          min by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[4m]))
                          >= on (cluster) group_left () max by (cluster) (count_over_time(runai_pod_group_phase_with_info[4m])))
                        or (
                          max by (cluster, pod_group_uuid, phase) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))
                          / on (cluster) group_left () max by (cluster) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))))))
                  unless on (cluster) (count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m]))))
              unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m]))),
          "owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
          "owner", "$1", "project", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                (
                  (sum_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) > 0 < 100000)
                  or (count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) / 1e6))
                or (
                  (
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))
                  unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])))
              / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                (
                  (sum_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) > 0 < 100000)
                  or (count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]) / 1e6))
                or (
                  (
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))
                  unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]))))
              * on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) (
                (
                  (
                    (
                      sum_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        sum_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        sum_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    >= 0)
                  and (
                    (
                      max_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        max_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        max_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    <= 100))
                / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or (
                    count_over_time(runai_gpu_utilization_with_pod_info[2m])
                    unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                  or (
                    count_over_time(runai_node_gpu_utilization[2m])
                    unless on (cluster, node) (
                      count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info[2m])))))
                / 100))
            * on (cluster, node) group_left (modelName) (
              (
                topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                unless on (cluster) (
                  (
                    max_over_time(runai_allocated_gpu_count_per_project[2m])
                    or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                  > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
              or on (cluster, node) group by (cluster, node) ((
                count_over_time(runai_gpu_utilization_per_gpu[2m])
                or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))),
          "owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
          "owner", "$1", "project", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels:
          source: runai
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                (
                  topk by (cluster, pod_uuid, pod_name) (
                    1,
                    avg by (cluster, pod_uuid, pod_name, pod_namespace, project, node) (avg_over_time(runai_allocated_gpu_count_per_pod[2m]) >= 0 <= 100000))
                  * on (cluster, pod_uuid, pod_name) group_left () (
                    group by (cluster, pod_uuid, pod_name) (
                      min by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_pod[4m])))
                    or (
                      max by (cluster, pod_uuid, pod_name) (
                        sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                      / on (cluster) group_left () max by (cluster) (
                        sum by (cluster, pod_uuid, pod_name) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))))
                * on (cluster, node) group_left (modelName) (
                  (
                    topk by (cluster, node) (
                      1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                    unless on (cluster) (
                      (
                        max_over_time(runai_allocated_gpu_count_per_project[2m])
                        or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                      > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                  or on (cluster, node) group by (cluster, node) (count_over_time(runai_allocated_gpu_count_per_pod[2m]))))
              unless on (cluster, node) (
                count_over_time(runai_gpu_utilization_per_gpu[2m])
                or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m])))
            or (
              (
                (
                  topk by (cluster, project) (
                    1, avg by (cluster, project) (avg_over_time(runai_allocated_gpu_count_per_project[2m]) >= 0 <= 100000))
                  * on (cluster, project) group_left () (
                    group by (cluster, project) (
                      min by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[4m]))
                      >= on (cluster) group_left () max by (cluster) (count_over_time(runai_allocated_gpu_count_per_project[4m])))
                    or (
                      max by (cluster, project) (
                        sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m])))
                      / on (cluster) group_left () max by (cluster) (sum by (cluster, project) (count_over_time(runai_allocated_gpu_count_per_project[2m]))))))
                or (
                  (
                    topk by (cluster, job_uuid) (
                      1, avg by (cluster, job_uuid, project) (avg_over_time(runai_job_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, job_uuid) group_left () (
                      group by (cluster, job_uuid) (
                        min by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[4m]))
                        >= on (cluster) group_left () max by (cluster) (count_over_time(runai_job_allocated_gpus[4m])))
                      or (
                        max by (cluster, job_uuid) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m])))
                        / on (cluster) group_left () max by (cluster) (sum by (cluster, job_uuid) (count_over_time(runai_job_allocated_gpus[2m]))))))
                  unless on (cluster) count_over_time(runai_allocated_gpu_count_per_project[2m]))
                or (
                  (
                    topk by (cluster, pod_group_uuid) (
                      1, max by (cluster, pod_group_uuid, project) (max_over_time(runai_allocated_gpus[2m]) >= 0 <= 100000))
                    * on (cluster, pod_group_uuid) group_left () (
                      sum by (cluster, pod_group_uuid, phase) (
                        sum_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      / sum by (cluster, pod_group_uuid, phase) (
                        count_over_time(runai_pod_group_phase_with_info{phase="Running"}[2m]))
                      * (
                        group by (cluster, pod_group_uuid, phase) (
                          min by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[4m]))
                          >= on (cluster) group_left () max by (cluster) (count_over_time(runai_pod_group_phase_with_info[4m])))
                        or (
                          max by (cluster, pod_group_uuid, phase) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))
                          / on (cluster) group_left () max by (cluster) (
                            sum by (cluster, pod_group_uuid, phase) (count_over_time(runai_pod_group_phase_with_info[2m])))))))
                  unless on (cluster) (count_over_time(runai_allocated_gpu_count_per_project[2m]) or count_over_time(runai_job_allocated_gpus[2m]))))
              unless on (cluster) (
                count_over_time(runai_allocated_gpu_count_per_pod[2m])
                or (
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m]))))
            or (
              (
                (
                  count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])
                  or (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu{pod_namespace!=""}[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info{pod_namespace!=""}[2m])
                      or count_over_time(runai_node_gpu_utilization{pod_namespace!=""}[2m]))
                    unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])))
                / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                  count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m])
                  or (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu{pod_namespace!=""}[2m])
                      or count_over_time(runai_gpu_utilization_with_pod_info{pod_namespace!=""}[2m])
                      or count_over_time(runai_node_gpu_utilization{pod_namespace!=""}[2m]))
                    unless on (cluster, node, gpu) count_over_time(runai_gpu_utilization_per_pod_per_gpu[2m]))))
                * on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) (
                  (
                    (
                      count_over_time(runai_gpu_utilization_per_gpu[2m])
                      or (
                        count_over_time(runai_gpu_utilization_with_pod_info[2m])
                        unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                      or (
                        count_over_time(runai_node_gpu_utilization[2m])
                        unless on (cluster, node) (
                          count_over_time(runai_gpu_utilization_per_gpu[2m])
                          or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                    unless (
                      (
                        (
                          sum_over_time(runai_gpu_utilization_per_gpu[2m])
                          or (
                            sum_over_time(runai_gpu_utilization_with_pod_info[2m])
                            unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                          or (
                            sum_over_time(runai_node_gpu_utilization[2m])
                            unless on (cluster, node) (
                              count_over_time(runai_gpu_utilization_per_gpu[2m])
                              or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                        >= 0)
                      and (
                        (
                          max_over_time(runai_gpu_utilization_per_gpu[2m])
                          or (
                            max_over_time(runai_gpu_utilization_with_pod_info[2m])
                            unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                          or (
                            max_over_time(runai_node_gpu_utilization[2m])
                            unless on (cluster, node) (
                              count_over_time(runai_gpu_utilization_per_gpu[2m])
                              or count_over_time(runai_gpu_utilization_with_pod_info[2m]))))
                        <= 100)))
                  / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) ((
                    count_over_time(runai_gpu_utilization_per_gpu[2m])
                    or (
                      count_over_time(runai_gpu_utilization_with_pod_info[2m])
                      unless on (cluster, node) count_over_time(runai_gpu_utilization_per_gpu[2m]))
                    or (
                      count_over_time(runai_node_gpu_utilization[2m])
                      unless on (cluster, node) (
                        count_over_time(runai_gpu_utilization_per_gpu[2m])
                        or count_over_time(runai_gpu_utilization_with_pod_info[2m])))))))
              * on (cluster, node) group_left (modelName) (
                (
                  topk by (cluster, node) (1, group by (cluster, node, modelName) (count_over_time(runai_gpu_count_per_node[2m])))
                  unless on (cluster) (
                    (
                      max_over_time(runai_allocated_gpu_count_per_project[2m])
                      or max_over_time(runai_job_allocated_gpus[2m]) or max_over_time(runai_allocated_gpus[2m]))
                    > 0 unless on (cluster) count_over_time(runai_allocated_gpu_count_per_pod[2m])))
                or on (cluster, node) group by (cluster, node) ((
                  count_over_time(runai_gpu_utilization_per_gpu[2m])
                  or count_over_time(runai_gpu_utilization_with_pod_info[2m]) or count_over_time(runai_node_gpu_utilization[2m])))))),
          "owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
          "owner", "$1", "project", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
