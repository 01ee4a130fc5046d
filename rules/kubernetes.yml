# From kube-state-metrics, with use from dcgm-exporter where that is there.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-kubernetes
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            ((
              (
                sum by (cluster, node) (
                  label_replace(label_replace((
                    max by (cluster, node, resource) (
                      max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                      <= 10000)
                    or max by (cluster, node, resource) (
                      max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)),
                  "part", "7", "", ""),
                  "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                  * on (part) group_left () (
                    label_replace(vector(1/7), "part", "1", "", "")
                    or label_replace(vector(2/7), "part", "2", "", "")
                    or label_replace(vector(3/7), "part", "3", "", "")
                    or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                > 0)
              * (
                (
                  (
                    count by (cluster, node) (
                      group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                        count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                        or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                      "node", "$1", "Hostname", "(.+)"),
                      "node", "$1", "hostname", "(.+)")))
                    or count by (cluster, node) (
                      group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                        count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                        "node", "$1", "nodeid", "(.+)"))))
                  / sum by (cluster, node) ((
                    max by (cluster, node, resource) (
                      max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                    or max by (cluster, node, resource) (
                      max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                  <= 0.5)
                or (
                  group by (cluster, node) ((
                    max by (cluster, node, resource) (
                      max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                      <= 10000)
                    or max by (cluster, node, resource) (
                      max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))
                  unless on (cluster) group by (cluster) ((
                    (
                      count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                      or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                    or count_over_time(
                      {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m])))))))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) ((
                max by (cluster, node, resource) (
                  max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)
                or max by (cluster, node, resource) (
                  max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000))))),
          "gpu_model", "$1", "modelName", "(.+)"))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            ((
              (
                (
                  sum by (cluster, namespace, pod, node) (
                    label_replace(label_replace(
                      max by (cluster, namespace, pod, node, resource) ((
                        sum by (cluster, namespace, pod, node, resource) (
                          max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))
                        or max by (cluster, namespace, pod, node, container, resource) (
                          max_over_time(
                            kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                          <= 10000))),
                      "part", "7", "", ""),
                    "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                    * on (part) group_left () (
                      label_replace(vector(1/7), "part", "1", "", "")
                      or label_replace(vector(2/7), "part", "2", "", "")
                      or label_replace(vector(3/7), "part", "3", "", "")
                      or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                  * (
                    group by (cluster, namespace, pod, node) (
                      min by (cluster, namespace, pod, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                      >= on (cluster) group_left () max by (cluster) ((
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                        or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                    or (
                      max by (cluster, namespace, pod, node) (
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      / on (cluster) group_left () max by (cluster) ((
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                        or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                  * on (cluster, namespace, pod) group_left () (
                    (
                      1
                      - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                      / max by (cluster, namespace, pod) (
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                    or group by (cluster, namespace, pod) (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                  > 0)
                * on (cluster, node) group_left () clamp_max(
                  (
                    sum by (cluster, node) (
                      label_replace(label_replace((
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)),
                      "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    or (
                      (
                        10000
                        * group by (cluster, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      unless on (cluster) (
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000))))
                  / sum by (cluster, node) ((
                    sum by (cluster, namespace, pod, node) (
                      label_replace(label_replace(
                        max by (cluster, namespace, pod, node, resource) ((
                          sum by (cluster, namespace, pod, node, resource) (
                            max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))
                          or max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))),
                        "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    * (
                      group by (cluster, namespace, pod, node) (
                        min by (cluster, namespace, pod, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                        >= on (cluster) group_left () max by (cluster) ((
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                      or (
                        max by (cluster, namespace, pod, node) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        / on (cluster) group_left () max by (cluster) ((
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                    * on (cluster, namespace, pod) group_left () (
                      (
                        1
                        - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                        / max by (cluster, namespace, pod) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                      or group by (cluster, namespace, pod) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                    > 0)),
                  1)
                > 0)
              * on (cluster, namespace, pod) group_left () (
                (
                  avg by (cluster, namespace, pod) (
                    (
                      label_replace(label_replace(
                        max_over_time(hami_vgpu_core_allocated_ratio[2m]), "namespace", "$1", "exported_namespace", "(.+)"),
                      "pod", "$1", "exported_pod", "(.+)")
                      or max_over_time(kube_pod_container_resource_requests{resource="nvidia_com_gpucores"}[2m]))
                    > 0 <= 100)
                  / 100)
                or max by (cluster, namespace, pod) (
                  (
                    count_over_time(
                      {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                    > bool 0)
                  * on (cluster, node) group_left () (
                    (
                      (
                        count by (cluster, node) (
                          group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                          "node", "$1", "Hostname", "(.+)"),
                          "node", "$1", "hostname", "(.+)")))
                        or count by (cluster, node) (
                          group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                            count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                            "node", "$1", "nodeid", "(.+)"))))
                      / sum by (cluster, node) ((
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                      <= 0.5)
                    or (
                      group by (cluster, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                      unless on (cluster) group by (cluster) ((
                        (
                          count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                          or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                        or count_over_time(
                          {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m])))))))))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (
                count_over_time(
                  {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace((
              ((
                (
                  sum by (cluster, node) (
                    label_replace(label_replace((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)),
                    "part", "7", "", ""),
                    "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                    * on (part) group_left () (
                      label_replace(vector(1/7), "part", "1", "", "")
                      or label_replace(vector(2/7), "part", "2", "", "")
                      or label_replace(vector(3/7), "part", "3", "", "")
                      or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                  > 0)
                * (
                  (
                    (
                      count by (cluster, node) (
                        group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                        "node", "$1", "Hostname", "(.+)"),
                        "node", "$1", "hostname", "(.+)")))
                      or count by (cluster, node) (
                        group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                          count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                          "node", "$1", "nodeid", "(.+)"))))
                    / sum by (cluster, node) ((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                    <= 0.5)
                  or (
                    group by (cluster, node) ((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)))
                    unless on (cluster) group by (cluster) ((
                      (
                        count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                        or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                      or count_over_time(
                        {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m])))))))
              * on (cluster, node) group_left (modelName) (
                topk by (cluster, node) (
                  1,
                  group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
                or on (cluster, node) group by (cluster, node) ((
                  max by (cluster, node, resource) (
                    max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)
                  or max by (cluster, node, resource) (
                    max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000))))),
            "gpu_model", "$1", "modelName", "(.+)")))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (label_replace(label_replace((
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
            "node", "$1", "Hostname", "(.+)"),
            "node", "$1", "hostname", "(.+)"))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (label_replace(label_replace((
                count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
              "node", "$1", "Hostname", "(.+)"),
              "node", "$1", "hostname", "(.+)")))),
          "gpu_model", "$1", "modelName", "(.+)"))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model) (label_replace((
            (
              (
                (
                  (
                    sum by (cluster, namespace, pod, node) (
                      label_replace(label_replace(
                        max by (cluster, namespace, pod, node, resource) ((
                          sum by (cluster, namespace, pod, node, resource) (
                            max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))
                          or max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))),
                        "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    * (
                      group by (cluster, namespace, pod, node) (
                        min by (cluster, namespace, pod, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                        >= on (cluster) group_left () max by (cluster) ((
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                      or (
                        max by (cluster, namespace, pod, node) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        / on (cluster) group_left () max by (cluster) ((
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                    * on (cluster, namespace, pod) group_left () (
                      (
                        1
                        - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                        / max by (cluster, namespace, pod) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                      or group by (cluster, namespace, pod) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                    > 0)
                  * on (cluster, node) group_left () clamp_max(
                    (
                      sum by (cluster, node) (
                        label_replace(label_replace((
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)),
                        "part", "7", "", ""),
                        "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                        * on (part) group_left () (
                          label_replace(vector(1/7), "part", "1", "", "")
                          or label_replace(vector(2/7), "part", "2", "", "")
                          or label_replace(vector(3/7), "part", "3", "", "")
                          or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                      or (
                        (
                          10000
                          * group by (cluster, node) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        unless on (cluster) (
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000))))
                    / sum by (cluster, node) ((
                      sum by (cluster, namespace, pod, node) (
                        label_replace(label_replace(
                          max by (cluster, namespace, pod, node, resource) ((
                            sum by (cluster, namespace, pod, node, resource) (
                              max by (cluster, namespace, pod, node, container, resource) (
                                max_over_time(
                                  kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                                <= 10000))
                            or max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))),
                          "part", "7", "", ""),
                        "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                        * on (part) group_left () (
                          label_replace(vector(1/7), "part", "1", "", "")
                          or label_replace(vector(2/7), "part", "2", "", "")
                          or label_replace(vector(3/7), "part", "3", "", "")
                          or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                      * (
                        group by (cluster, namespace, pod, node) (
                          min by (cluster, namespace, pod, node) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                          >= on (cluster) group_left () max by (cluster) ((
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                            or count_over_time(
                              kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                        or (
                          max by (cluster, namespace, pod, node) (
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                          / on (cluster) group_left () max by (cluster) ((
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                            or count_over_time(
                              kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                      * on (cluster, namespace, pod) group_left () (
                        (
                          1
                          - sum by (cluster, namespace, pod) (
                            sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                          / max by (cluster, namespace, pod) (
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                        or group by (cluster, namespace, pod) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      > 0)),
                    1)
                  > 0)
                * on (cluster, namespace, pod) group_left () (
                  (
                    avg by (cluster, namespace, pod) (
                      (
                        label_replace(label_replace(
                          max_over_time(hami_vgpu_core_allocated_ratio[2m]), "namespace", "$1", "exported_namespace", "(.+)"),
                        "pod", "$1", "exported_pod", "(.+)")
                        or max_over_time(kube_pod_container_resource_requests{resource="nvidia_com_gpucores"}[2m]))
                      > 0 <= 100)
                    / 100)
                  or max by (cluster, namespace, pod) (
                    (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                      > bool 0)
                    * on (cluster, node) group_left () (
                      (
                        (
                          count by (cluster, node) (
                            group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                              count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                              or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                            "node", "$1", "Hostname", "(.+)"),
                            "node", "$1", "hostname", "(.+)")))
                          or count by (cluster, node) (
                            group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                              count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                              "node", "$1", "nodeid", "(.+)"))))
                        / sum by (cluster, node) ((
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                        <= 0.5)
                      or (
                        group by (cluster, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                        unless on (cluster) group by (cluster) ((
                          (
                            count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                            or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                          or count_over_time(
                            {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m]))))))))
              * on (cluster, namespace, pod) group_left () (
                avg by (cluster, namespace, pod) (label_replace(label_replace((
                  (
                    0
                    * (
                      (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                      or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1)))
                  or (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                      or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED"}[2m]))
                    > bool 0)),
                "namespace", "$1", "exported_namespace", "(.+)"),
                "pod", "$1", "exported_pod", "(.+)"))
                or max by (cluster, namespace, pod) (
                  (
                    count_over_time(
                      {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                    > bool 0)
                  * on (cluster, node) group_left () (
                    avg by (cluster, node) (label_replace(label_replace((
                      (
                        0
                        * (
                          (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                          or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1)))
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED"}[2m]))
                        > bool 0)),
                    "node", "$1", "Hostname", "(.+)"),
                    "node", "$1", "hostname", "(.+)"))
                    or (
                      0
                      * group by (cluster, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                      and on (cluster) (
                        (
                          (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                          or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1))
                        unless on (cluster) (
                          label_replace(label_replace((
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                          "node", "$1", "Hostname", "(.+)"),
                          "node", "$1", "hostname", "(.+)")
                          and on (cluster, node) count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]))))
                    or group by (cluster, node) (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (
                count_over_time(
                  {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))),
          "gpu_model", "$1", "modelName", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace((
              ((
                (
                  sum by (cluster, node) (
                    label_replace(label_replace((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)),
                    "part", "7", "", ""),
                    "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                    * on (part) group_left () (
                      label_replace(vector(1/7), "part", "1", "", "")
                      or label_replace(vector(2/7), "part", "2", "", "")
                      or label_replace(vector(3/7), "part", "3", "", "")
                      or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                  > 0)
                * (
                  (
                    (
                      count by (cluster, node) (
                        group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                        "node", "$1", "Hostname", "(.+)"),
                        "node", "$1", "hostname", "(.+)")))
                      or count by (cluster, node) (
                        group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                          count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                          "node", "$1", "nodeid", "(.+)"))))
                    / sum by (cluster, node) ((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                    <= 0.5)
                  or (
                    group by (cluster, node) ((
                      max by (cluster, node, resource) (
                        max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)
                      or max by (cluster, node, resource) (
                        max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                        <= 10000)))
                    unless on (cluster) group by (cluster) ((
                      (
                        count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                        or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                      or count_over_time(
                        {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m])))))))
              * on (cluster, node) group_left (modelName) (
                topk by (cluster, node) (
                  1,
                  group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
                or on (cluster, node) group by (cluster, node) ((
                  max by (cluster, node, resource) (
                    max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)
                  or max by (cluster, node, resource) (
                    max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000))))),
            "gpu_model", "$1", "modelName", "(.+)")))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            ((
              (
                (
                  sum by (cluster, namespace, pod, node) (
                    label_replace(label_replace(
                      max by (cluster, namespace, pod, node, resource) ((
                        sum by (cluster, namespace, pod, node, resource) (
                          max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))
                        or max by (cluster, namespace, pod, node, container, resource) (
                          max_over_time(
                            kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                          <= 10000))),
                      "part", "7", "", ""),
                    "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                    * on (part) group_left () (
                      label_replace(vector(1/7), "part", "1", "", "")
                      or label_replace(vector(2/7), "part", "2", "", "")
                      or label_replace(vector(3/7), "part", "3", "", "")
                      or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                  * (
                    group by (cluster, namespace, pod, node) (
                      min by (cluster, namespace, pod, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                      >= on (cluster) group_left () max by (cluster) ((
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                        or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                    or (
                      max by (cluster, namespace, pod, node) (
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      / on (cluster) group_left () max by (cluster) ((
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                        or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                  * on (cluster, namespace, pod) group_left () (
                    (
                      1
                      - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                      / max by (cluster, namespace, pod) (
                        sum by (cluster, namespace, pod, node, container, resource) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                    or group by (cluster, namespace, pod) (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                  > 0)
                * on (cluster, node) group_left () clamp_max(
                  (
                    sum by (cluster, node) (
                      label_replace(label_replace((
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)),
                      "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    or (
                      (
                        10000
                        * group by (cluster, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      unless on (cluster) (
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                          <= 10000))))
                  / sum by (cluster, node) ((
                    sum by (cluster, namespace, pod, node) (
                      label_replace(label_replace(
                        max by (cluster, namespace, pod, node, resource) ((
                          sum by (cluster, namespace, pod, node, resource) (
                            max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))
                          or max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))),
                        "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    * (
                      group by (cluster, namespace, pod, node) (
                        min by (cluster, namespace, pod, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                        >= on (cluster) group_left () max by (cluster) ((
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                      or (
                        max by (cluster, namespace, pod, node) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        / on (cluster) group_left () max by (cluster) ((
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                    * on (cluster, namespace, pod) group_left () (
                      (
                        1
                        - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                        / max by (cluster, namespace, pod) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                      or group by (cluster, namespace, pod) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                    > 0)),
                  1)
                > 0)
              * on (cluster, namespace, pod) group_left () (
                (
                  avg by (cluster, namespace, pod) (
                    (
                      label_replace(label_replace(
                        max_over_time(hami_vgpu_core_allocated_ratio[2m]), "namespace", "$1", "exported_namespace", "(.+)"),
                      "pod", "$1", "exported_pod", "(.+)")
                      or max_over_time(kube_pod_container_resource_requests{resource="nvidia_com_gpucores"}[2m]))
                    > 0 <= 100)
                  / 100)
                or max by (cluster, namespace, pod) (
                  (
                    count_over_time(
                      {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                    > bool 0)
                  * on (cluster, node) group_left () (
                    (
                      (
                        count by (cluster, node) (
                          group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                          "node", "$1", "Hostname", "(.+)"),
                          "node", "$1", "hostname", "(.+)")))
                        or count by (cluster, node) (
                          group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                            count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                            "node", "$1", "nodeid", "(.+)"))))
                      / sum by (cluster, node) ((
                        max by (cluster, node, resource) (
                          max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                        or max by (cluster, node, resource) (
                          max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                      <= 0.5)
                    or (
                      group by (cluster, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                      unless on (cluster) group by (cluster) ((
                        (
                          count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                          or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                        or count_over_time(
                          {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m])))))))))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (
                count_over_time(
                  {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))),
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
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (label_replace(label_replace((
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
            "node", "$1", "Hostname", "(.+)"),
            "node", "$1", "hostname", "(.+)"))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (label_replace(label_replace((
                count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
              "node", "$1", "Hostname", "(.+)"),
              "node", "$1", "hostname", "(.+)")))),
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
          source: kubernetes
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace((
            (
              (
                (
                  (
                    sum by (cluster, namespace, pod, node) (
                      label_replace(label_replace(
                        max by (cluster, namespace, pod, node, resource) ((
                          sum by (cluster, namespace, pod, node, resource) (
                            max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))
                          or max by (cluster, namespace, pod, node, container, resource) (
                            max_over_time(
                              kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                            <= 10000))),
                        "part", "7", "", ""),
                      "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                      * on (part) group_left () (
                        label_replace(vector(1/7), "part", "1", "", "")
                        or label_replace(vector(2/7), "part", "2", "", "")
                        or label_replace(vector(3/7), "part", "3", "", "")
                        or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                    * (
                      group by (cluster, namespace, pod, node) (
                        min by (cluster, namespace, pod, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                        >= on (cluster) group_left () max by (cluster) ((
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                      or (
                        max by (cluster, namespace, pod, node) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        / on (cluster) group_left () max by (cluster) ((
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                          or count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                    * on (cluster, namespace, pod) group_left () (
                      (
                        1
                        - sum by (cluster, namespace, pod) (sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                        / max by (cluster, namespace, pod) (
                          sum by (cluster, namespace, pod, node, container, resource) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                      or group by (cluster, namespace, pod) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                    > 0)
                  * on (cluster, node) group_left () clamp_max(
                    (
                      sum by (cluster, node) (
                        label_replace(label_replace((
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)),
                        "part", "7", "", ""),
                        "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                        * on (part) group_left () (
                          label_replace(vector(1/7), "part", "1", "", "")
                          or label_replace(vector(2/7), "part", "2", "", "")
                          or label_replace(vector(3/7), "part", "3", "", "")
                          or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                      or (
                        (
                          10000
                          * group by (cluster, node) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                        unless on (cluster) (
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])
                            <= 10000))))
                    / sum by (cluster, node) ((
                      sum by (cluster, namespace, pod, node) (
                        label_replace(label_replace(
                          max by (cluster, namespace, pod, node, resource) ((
                            sum by (cluster, namespace, pod, node, resource) (
                              max by (cluster, namespace, pod, node, container, resource) (
                                max_over_time(
                                  kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                                <= 10000))
                            or max by (cluster, namespace, pod, node, container, resource) (
                              max_over_time(
                                kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                              <= 10000))),
                          "part", "7", "", ""),
                        "part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
                        * on (part) group_left () (
                          label_replace(vector(1/7), "part", "1", "", "")
                          or label_replace(vector(2/7), "part", "2", "", "")
                          or label_replace(vector(3/7), "part", "3", "", "")
                          or label_replace(vector(4/7), "part", "4", "", "") or label_replace(vector(7/7), "part", "7", "", "")))
                      * (
                        group by (cluster, namespace, pod, node) (
                          min by (cluster, namespace, pod, node) (
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m]))
                          >= on (cluster) group_left () max by (cluster) ((
                            count_over_time(
                              {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[4m])
                            or count_over_time(
                              kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[4m]))))
                        or (
                          max by (cluster, namespace, pod, node) (
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                          / on (cluster) group_left () max by (cluster) ((
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                            or count_over_time(
                              kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m])))))
                      * on (cluster, namespace, pod) group_left () (
                        (
                          1
                          - sum by (cluster, namespace, pod) (
                            sum_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed"}[2m]) > 0)
                          / max by (cluster, namespace, pod) (
                            sum by (cluster, namespace, pod, node, container, resource) (
                              count_over_time(
                                {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))
                        or group by (cluster, namespace, pod) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))
                      > 0)),
                    1)
                  > 0)
                * on (cluster, namespace, pod) group_left () (
                  (
                    avg by (cluster, namespace, pod) (
                      (
                        label_replace(label_replace(
                          max_over_time(hami_vgpu_core_allocated_ratio[2m]), "namespace", "$1", "exported_namespace", "(.+)"),
                        "pod", "$1", "exported_pod", "(.+)")
                        or max_over_time(kube_pod_container_resource_requests{resource="nvidia_com_gpucores"}[2m]))
                      > 0 <= 100)
                    / 100)
                  or max by (cluster, namespace, pod) (
                    (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                      > bool 0)
                    * on (cluster, node) group_left () (
                      (
                        (
                          count by (cluster, node) (
                            group by (cluster, UUID, uuid, node) (label_replace(label_replace((
                              count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                              or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                            "node", "$1", "Hostname", "(.+)"),
                            "node", "$1", "hostname", "(.+)")))
                          or count by (cluster, node) (
                            group by (cluster, node, device_uuid, deviceuuid) (label_replace(
                              count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m]),
                              "node", "$1", "nodeid", "(.+)"))))
                        / sum by (cluster, node) ((
                          max by (cluster, node, resource) (
                            max_over_time(kube_node_status_allocatable{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)
                          or max by (cluster, node, resource) (
                            max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu(_shared)?"}[2m]) <= 10000)))
                        <= 0.5)
                      or (
                        group by (cluster, node) (
                          count_over_time(
                            {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                        unless on (cluster) group by (cluster) ((
                          (
                            count_over_time({__name__=~"hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"}[2m])
                            or count_over_time({__name__=~"hami_vgpu_core_allocated_ratio|vGPUCoreAllocated"}[2m]))
                          or count_over_time(
                            {__name__=~"kube_pod_container_resource_requests|kube_node_status_allocatable",resource=~"nvidia_com_gpu(cores|mem.*|_shared)"}[2m]))))))))
              * on (cluster, namespace, pod) group_left () (
                avg by (cluster, namespace, pod) (label_replace(label_replace((
                  (
                    0
                    * (
                      (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                      or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1)))
                  or (
                    (
                      count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                      or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED"}[2m]))
                    > bool 0)),
                "namespace", "$1", "exported_namespace", "(.+)"),
                "pod", "$1", "exported_pod", "(.+)"))
                or max by (cluster, namespace, pod) (
                  (
                    count_over_time(
                      {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])
                    > bool 0)
                  * on (cluster, node) group_left () (
                    avg by (cluster, node) (label_replace(label_replace((
                      (
                        0
                        * (
                          (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                          or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1)))
                      or (
                        (
                          count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                          or count_over_time({__name__=~"(?i)DCGM_FI_DEV_FB_USED"}[2m]))
                        > bool 0)),
                    "node", "$1", "Hostname", "(.+)"),
                    "node", "$1", "hostname", "(.+)"))
                    or (
                      0
                      * group by (cluster, node) (
                        count_over_time(
                          {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))
                      and on (cluster) (
                        (
                          (max_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""}[2m]) <= 100)
                          or (max_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m]) <= 1))
                        unless on (cluster) (
                          label_replace(label_replace((
                            count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m])
                            or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])),
                          "node", "$1", "Hostname", "(.+)"),
                          "node", "$1", "hostname", "(.+)")
                          and on (cluster, node) count_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]))))
                    or group by (cluster, node) (
                      count_over_time(
                        {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m]))))))
            * on (cluster, node) group_left (modelName) (
              topk by (cluster, node) (
                1,
                group by (cluster, node, modelName) ((label_replace(label_replace((count_over_time({__name__=~"(?i)DCGM_FI_DEV_GPU_UTIL"}[2m]) or count_over_time({__name__=~"(?i)DCGM_FI_PROF_GR_ENGINE_ACTIVE"}[2m])), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)") and on (cluster, node) (max by (cluster, node, resource) (max_over_time(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000) or max by (cluster, node, resource) (max_over_time(kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"}[2m]) <= 10000)))))
              or on (cluster, node) group by (cluster, node) (
                count_over_time(
                  {__name__=~"kube_pod(_init)?_container_resource_requests",resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)",node!=""}[2m])))),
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
