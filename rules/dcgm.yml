# From NVIDIA's dcgm-exporter.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-dcgm
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model) (label_replace(
            group by (cluster, UUID, uuid, modelName) ((
              count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
              or (
                (
                  count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                  or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
              or (
                count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                unless on (cluster, UUID, uuid) (
                  count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                  or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
              or (
                count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
            "gpu_model", "$1", "modelName", "(.+)"))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                (
                  sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                  + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6)
                / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) ((
                  sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                  + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6))
                * on (cluster, UUID, uuid) group_left () (
                  avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                  / 100
                  and (
                    (
                      max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                      == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                    or (
                      max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                      == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                  and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))
              + (
                count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))
                * on (cluster, UUID, uuid) group_left () clamp_min(
                  clamp_max(
                    sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))
                    / sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m])), 1)
                  - avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                  / 100, 0)))
            or (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    unless (
                      count_over_time(
                        {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                  or (
                    (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or (
                          (
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                          unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) (
                            count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                      and (
                        count_over_time(
                          {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                    * on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                      group by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or min_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        or (
                          min_over_time(
                            {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                          > 1024 < 10000000)))
                      or max by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                            / 100)
                          or avg_over_time(
                            {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                        / (
                          (
                            (
                              max_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or max_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        > 0))))
                / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                  label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                    sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                    "slices", "all", "", ""),
                  "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                  "of", ":", "slices", "modelName"),
                  "part", "1", "", ""),
                  "part", "$1/7", "of", "(.):.*"),
                  "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                  "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                  / on (part) group_left () (
                    label_replace(vector(1), "part", "1", "", "")
                    or label_replace(vector(1/7), "part", "1/7", "", "")
                    or label_replace(vector(2/7), "part", "2/7", "", "")
                    or label_replace(vector(3/7), "part", "3/7", "", "")
                    or label_replace(vector(4/7), "part", "4/7", "", "")
                    or label_replace(vector(7/7), "part", "7/7", "", "")
                    or label_replace(vector(1/4), "part", "1/4", "", "")
                    or label_replace(vector(2/4), "part", "2/4", "", "")
                    or label_replace(vector(3/4), "part", "3/4", "", "")
                    or label_replace(vector(4/4), "part", "4/4", "", "")
                    or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
              unless on (cluster, UUID, uuid) (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              group by (cluster, UUID, uuid, modelName) ((
                count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                or (
                  (
                    count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                    or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                  unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                or (
                  count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                  unless on (cluster, UUID, uuid) (
                    count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                    or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                or (
                  count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                  unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
              "gpu_model", "$1", "modelName", "(.+)")))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6)
              / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) ((
                sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6))
              * on (cluster, UUID, uuid) group_left () (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))
            or (
              (
                (
                  (
                    (
                      sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    >= 0)
                  and (
                    (
                      max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    <= 1))
                / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                  label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                    sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                    "slices", "all", "", ""),
                  "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                  "of", ":", "slices", "modelName"),
                  "part", "1", "", ""),
                  "part", "$1/7", "of", "(.):.*"),
                  "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                  "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                  / on (part) group_left () (
                    label_replace(vector(1), "part", "1", "", "")
                    or label_replace(vector(1/7), "part", "1/7", "", "")
                    or label_replace(vector(2/7), "part", "2/7", "", "")
                    or label_replace(vector(3/7), "part", "3/7", "", "")
                    or label_replace(vector(4/7), "part", "4/7", "", "")
                    or label_replace(vector(7/7), "part", "7/7", "", "")
                    or label_replace(vector(1/4), "part", "1/4", "", "")
                    or label_replace(vector(2/4), "part", "2/4", "", "")
                    or label_replace(vector(3/4), "part", "3/4", "", "")
                    or label_replace(vector(4/4), "part", "4/4", "", "")
                    or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
              unless on (cluster, UUID, uuid) (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))),
          "gpu_model", "$1", "modelName", "(.+)"))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    unless (
                      count_over_time(
                        {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                  or (
                    (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or (
                          (
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                          unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) (
                            count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                      and (
                        count_over_time(
                          {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                    * on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                      group by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or min_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        or (
                          min_over_time(
                            {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                          > 1024 < 10000000)))
                      or max by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                            / 100)
                          or avg_over_time(
                            {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                        / (
                          (
                            (
                              max_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or max_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        > 0))))
                unless (
                  (
                    (
                      sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    >= 0)
                  and (
                    (
                      max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    <= 1)))
              / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                  sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                    count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                    or (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                        or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                      unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                    or (
                      count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                      unless on (cluster, UUID, uuid) (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                    or (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                      unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                  "slices", "all", "", ""),
                "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                "of", ":", "slices", "modelName"),
                "part", "1", "", ""),
                "part", "$1/7", "of", "(.):.*"),
                "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                / on (part) group_left () (
                  label_replace(vector(1), "part", "1", "", "")
                  or label_replace(vector(1/7), "part", "1/7", "", "")
                  or label_replace(vector(2/7), "part", "2/7", "", "")
                  or label_replace(vector(3/7), "part", "3/7", "", "")
                  or label_replace(vector(4/7), "part", "4/7", "", "")
                  or label_replace(vector(7/7), "part", "7/7", "", "")
                  or label_replace(vector(1/4), "part", "1/4", "", "")
                  or label_replace(vector(2/4), "part", "2/4", "", "")
                  or label_replace(vector(3/4), "part", "3/4", "", "")
                  or label_replace(vector(4/4), "part", "4/4", "", "")
                  or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
            unless on (cluster, UUID, uuid) (
              avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
              / 100
              and (
                (
                  max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                  == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                or (
                  max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                  == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
              and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(
              group by (cluster, UUID, uuid, modelName) ((
                count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                or (
                  (
                    count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                    or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                  unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                or (
                  count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                  unless on (cluster, UUID, uuid) (
                    count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                    or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                or (
                  count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                  unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
              "gpu_model", "$1", "modelName", "(.+)")))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                (
                  sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                  + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6)
                / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) ((
                  sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                  + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6))
                * on (cluster, UUID, uuid) group_left () (
                  avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                  / 100
                  and (
                    (
                      max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                      == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                    or (
                      max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                      == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                  and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))
              + (
                count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))
                * on (cluster, UUID, uuid) group_left () clamp_min(
                  clamp_max(
                    sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))
                    / sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m])), 1)
                  - avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                  / 100, 0)))
            or (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    unless (
                      count_over_time(
                        {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                  or (
                    (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or (
                          (
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                          unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) (
                            count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                      and (
                        count_over_time(
                          {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                    * on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                      group by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or min_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        or (
                          min_over_time(
                            {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                          > 1024 < 10000000)))
                      or max by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                            / 100)
                          or avg_over_time(
                            {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                        / (
                          (
                            (
                              max_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or max_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        > 0))))
                / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                  label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                    sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                    "slices", "all", "", ""),
                  "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                  "of", ":", "slices", "modelName"),
                  "part", "1", "", ""),
                  "part", "$1/7", "of", "(.):.*"),
                  "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                  "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                  / on (part) group_left () (
                    label_replace(vector(1), "part", "1", "", "")
                    or label_replace(vector(1/7), "part", "1/7", "", "")
                    or label_replace(vector(2/7), "part", "2/7", "", "")
                    or label_replace(vector(3/7), "part", "3/7", "", "")
                    or label_replace(vector(4/7), "part", "4/7", "", "")
                    or label_replace(vector(7/7), "part", "7/7", "", "")
                    or label_replace(vector(1/4), "part", "1/4", "", "")
                    or label_replace(vector(2/4), "part", "2/4", "", "")
                    or label_replace(vector(3/4), "part", "3/4", "", "")
                    or label_replace(vector(4/4), "part", "4/4", "", "")
                    or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
              unless on (cluster, UUID, uuid) (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))),
          "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*dcgm.*exporter.*"),
          "owner", "$1", "pod_namespace", "(.+)"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "hpc_job", "(.+)"),
          "owner_kind", "slurm", "hpc_job", ".+"),
          "owner", "$1", "userid", "(.+)"),
          "owner_kind", "slurm", "userid", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6)
              / on (cluster, UUID, uuid) group_left () sum by (cluster, UUID, uuid) ((
                sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])
                + count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]) / 1e6))
              * on (cluster, UUID, uuid) group_left () (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))
            or (
              (
                (
                  (
                    (
                      sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    >= 0)
                  and (
                    (
                      max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    <= 1))
                / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                  label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                    sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                    "slices", "all", "", ""),
                  "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                  "of", ":", "slices", "modelName"),
                  "part", "1", "", ""),
                  "part", "$1/7", "of", "(.):.*"),
                  "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                  "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                  / on (part) group_left () (
                    label_replace(vector(1), "part", "1", "", "")
                    or label_replace(vector(1/7), "part", "1/7", "", "")
                    or label_replace(vector(2/7), "part", "2/7", "", "")
                    or label_replace(vector(3/7), "part", "3/7", "", "")
                    or label_replace(vector(4/7), "part", "4/7", "", "")
                    or label_replace(vector(7/7), "part", "7/7", "", "")
                    or label_replace(vector(1/4), "part", "1/4", "", "")
                    or label_replace(vector(2/4), "part", "2/4", "", "")
                    or label_replace(vector(3/4), "part", "3/4", "", "")
                    or label_replace(vector(4/4), "part", "4/4", "", "")
                    or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
              unless on (cluster, UUID, uuid) (
                avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
                / 100
                and (
                  (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                  or (
                    max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                    == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
                and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m]))))),
          "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*dcgm.*exporter.*"),
          "owner", "$1", "pod_namespace", "(.+)"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "hpc_job", "(.+)"),
          "owner_kind", "slurm", "hpc_job", ".+"),
          "owner", "$1", "userid", "(.+)"),
          "owner_kind", "slurm", "userid", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels:
          source: dcgm
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                        unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    unless (
                      count_over_time(
                        {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                      or count_over_time(
                        {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                  or (
                    (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or (
                          (
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                          unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) (
                            count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                        or (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                          unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                      and (
                        count_over_time(
                          {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                        or count_over_time(
                          {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])))
                    * on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                      group by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or min_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        or (
                          min_over_time(
                            {__name__=~"(?i)DCGM_FI_DEV_FB_USED",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                          > 1024 < 10000000)))
                      or max by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                            / 100)
                          or avg_over_time(
                            {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                        / (
                          (
                            (
                              max_over_time(
                                {__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m])
                              / 100)
                            or max_over_time(
                              {__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",pod=~"|.*dcgm.*exporter.*",exported_namespace="",pod_namespace="",hpc_job="",userid=""}[2m]))
                          > 0.015 <= 1)
                        > 0))))
                unless (
                  (
                    (
                      sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (sum_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        sum_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    >= 0)
                  and (
                    (
                      max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                      or (
                        (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) / 100)
                        unless on (cluster, UUID, uuid) (
                          count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                      or (
                        max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                        unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))
                    <= 1)))
              / on (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) group_left () (
                label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(
                  sum by (cluster, UUID, uuid, modelName, GPU_I_ID, GPU_I_PROFILE) ((
                    count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                    or (
                      (
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])
                        or count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID!=""}[2m]))
                      unless on (cluster, UUID, uuid, GPU_I_ID) count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m]))
                    or (
                      count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])
                      unless on (cluster, UUID, uuid) (
                        count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID!=""}[2m])
                        or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED",GPU_I_ID!=""}[2m])))
                    or (
                      count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE",GPU_I_ID=""}[2m])
                      unless on (cluster, UUID, uuid) count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m])))),
                  "slices", "all", "", ""),
                "slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*"),
                "of", ":", "slices", "modelName"),
                "part", "1", "", ""),
                "part", "$1/7", "of", "(.):.*"),
                "part", "$1/4", "of", "(.):.*\\b(?:A30|RTX.PRO.6000)\\b.*"),
                "part", "$1/2", "of", "(.):.*\\b(?:RTX.PRO.(?:5000|4500))\\b.*")
                / on (part) group_left () (
                  label_replace(vector(1), "part", "1", "", "")
                  or label_replace(vector(1/7), "part", "1/7", "", "")
                  or label_replace(vector(2/7), "part", "2/7", "", "")
                  or label_replace(vector(3/7), "part", "3/7", "", "")
                  or label_replace(vector(4/7), "part", "4/7", "", "")
                  or label_replace(vector(7/7), "part", "7/7", "", "")
                  or label_replace(vector(1/4), "part", "1/4", "", "")
                  or label_replace(vector(2/4), "part", "2/4", "", "")
                  or label_replace(vector(3/4), "part", "3/4", "", "")
                  or label_replace(vector(4/4), "part", "4/4", "", "")
                  or label_replace(vector(1/2), "part", "1/2", "", "") or label_replace(vector(2/2), "part", "2/2", "", ""))))
            unless on (cluster, UUID, uuid) (
              avg by (cluster, UUID, uuid) (avg_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}[2m]) >= 0 <= 100)
              / 100
              and (
                (
                  max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""}))
                  == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""})))
                or (
                  max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu=""} offset 2m))
                  == max by (cluster, UUID, uuid) (timestamp({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""} offset 2m))))
              and sum by (cluster, UUID, uuid) (count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",vgpu!=""}[2m])))),
          "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*dcgm.*exporter.*"),
          "owner", "$1", "pod_namespace", "(.+)"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "hpc_job", "(.+)"),
          "owner_kind", "slurm", "hpc_job", ".+"),
          "owner", "$1", "userid", "(.+)"),
          "owner_kind", "slurm", "userid", ".+"),
          "gpu_model", "$1", "modelName", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
