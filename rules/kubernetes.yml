# From kube-state-metrics, with use from dcgm-exporter where that is there. A slot is one unit of a GPU resource.
# Each step reads those above it. Those with a `source` label are public.
groups:
  - name: gputally-kubernetes
    rules:
      # ---- dcgm-exporter: the steps of dcgm.yml under names of their own, so that either file works alone.

      # Each series' utilisation, from 0 to 1, in any generation's names. Under MIG only the profiling field is true.
      # Percentages are whole numbers, so a fraction is one that a collector divided by 100, and 1 may be either.
      - record: series:gputally_kubernetes_dcgm_utilization:ratio
        expr: |
          (
            (DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} > 1) / 100
            or DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} < 1
            or DCGM_FI_DEV_GPU_UTIL_RATIO{GPU_I_ID=""}
            or dcgm_gpu_utilization{GPU_I_ID=""} / 100
            or dcgm_fi_dev_gpu_util{GPU_I_ID=""} / 100
            or DCGM_FI_PROF_GR_ENGINE_ACTIVE >= 0 <= 1
            or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
            or dcgm_fi_prof_gr_engine_active
            or DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} / 100
          ) >= 0 < 100

      # Seconds since each series was scraped. Memory shows the MIG instances that have no profiling field.
      - record: series:gputally_kubernetes_dcgm_sample:age
        expr: |
          time() - (
            timestamp(DCGM_FI_DEV_GPU_UTIL)
            or timestamp(DCGM_FI_DEV_GPU_UTIL_RATIO)
            or timestamp(dcgm_gpu_utilization)
            or timestamp(dcgm_fi_dev_gpu_util)
            or timestamp(DCGM_FI_PROF_GR_ENGINE_ACTIVE)
            or timestamp(DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO)
            or timestamp(dcgm_fi_prof_gr_engine_active)
            or timestamp(DCGM_FI_DEV_FB_USED{GPU_I_ID!=""})
            or timestamp(DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID!=""})
            or timestamp(dcgm_fb_used{GPU_I_ID!=""})
            or timestamp(dcgm_fi_dev_fb_used{GPU_I_ID!=""}))

      # The series of each card's latest scrape, with `uuid`, `gpu_model` and `host`. -1 stands for no reading.
      - record: series:gputally_kubernetes_dcgm_latest:ratio
        expr: |
          label_replace(label_join(label_replace(label_replace(
            (series:gputally_kubernetes_dcgm_utilization:ratio or 0 * series:gputally_kubernetes_dcgm_sample:age - 1)
            and series:gputally_kubernetes_dcgm_sample:age
              < on (cluster, UUID, uuid) group_left () min by (cluster, UUID, uuid) (series:gputally_kubernetes_dcgm_sample:age) + 0.5,
            "uuid", "$1", "UUID", "(.+)"),
            "gpu_model", "$1", "modelName", "(.+)"),
            "host", " ", "node", "kubernetes_node", "hostname", "Hostname", "host", "instance"),
            "host", "$1", "host", " *([^ ]*?)(?::[0-9]+)?(?: .*)?")

      # Each MIG instance's compute slices.
      - record: device:gputally_kubernetes_dcgm_slices:count
        expr: |
          max by (cluster, uuid, GPU_I_ID, gpu_model, host, gpu) (
            0 * series:gputally_kubernetes_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?1g[.].*"} + 1
            or 0 * series:gputally_kubernetes_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?2g[.].*"} + 2
            or 0 * series:gputally_kubernetes_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?3g[.].*"} + 3
            or 0 * series:gputally_kubernetes_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?4g[.].*"} + 4
            or 0 * series:gputally_kubernetes_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?7g[.].*"} + 7)

      # Each device's share of its card: its slices, of the two, four or seven that the card has, or else all of it.
      - record: device:gputally_kubernetes_dcgm_weight:ratio
        expr: |
          topk by (cluster, uuid, GPU_I_ID) (1,
            device:gputally_kubernetes_dcgm_slices:count{gpu_model=~".*RTX.PRO.(4500|5000)\\b.*"} / 2
            or device:gputally_kubernetes_dcgm_slices:count{gpu_model=~".*\\b(A30|RTX.PRO.6000)\\b.*"} / 4
            or device:gputally_kubernetes_dcgm_slices:count / 7
            or group by (cluster, uuid, GPU_I_ID, gpu_model, host, gpu) (series:gputally_kubernetes_dcgm_latest:ratio)
              unless on (cluster, uuid) device:gputally_kubernetes_dcgm_slices:count)

      # Each device's utilisation: its own reading, else the one copied to its pods. An impossible one is left out.
      - record: device:gputally_kubernetes_dcgm_utilization:ratio
        expr: |
          (
            max by (cluster, uuid, GPU_I_ID) (series:gputally_kubernetes_dcgm_latest:ratio{vgpu=""})
            or max by (cluster, uuid, GPU_I_ID) (series:gputally_kubernetes_dcgm_latest:ratio{vgpu!=""})
          ) >= 0 <= 1

      # A holder's claim on a device's use is its own reading, and at least a trace. First, the Slurm jobs.
      - record: holder:gputally_kubernetes_dcgm_claim:ratio
        labels: {owner_kind: slurm}
        expr: |
          clamp_min(max by (cluster, uuid, GPU_I_ID, owner, workload) (
            label_replace(label_replace(label_replace(label_replace(
              series:gputally_kubernetes_dcgm_latest:ratio{hpc_job!=""} or series:gputally_kubernetes_dcgm_latest:ratio{userid!=""},
              "workload", "job $1", "jobid", "(.+)"),
              "workload", "job $1", "hpc_job", "(.+)"),
              "owner", "$1", "hpc_job", "(.+)"),
              "owner", "$1", "userid", "(.+)")
          ), 1e-9)

      # Pods, once for each time-slice. `pod` is the exporter's own, and holds nothing, if it is named like the exporter,
      # if `up` has the same `pod`, or if other series of its job and namespace have an `exported_pod`.
      - record: holder:gputally_kubernetes_dcgm_claim:ratio
        labels: {owner_kind: kubernetes}
        expr: |
          clamp_min(max by (cluster, uuid, GPU_I_ID, owner, workload, vgpu) (
            label_replace(label_replace(
              series:gputally_kubernetes_dcgm_latest:ratio{exported_namespace!=""},
              "owner", "$1", "exported_namespace", "(.*)"), "workload", "$1", "exported_pod", "(.*)")
            or label_replace(label_replace(
              series:gputally_kubernetes_dcgm_latest:ratio{pod_namespace!=""},
              "owner", "$1", "pod_namespace", "(.*)"), "workload", "$1", "pod_name", "(.*)")
            or label_replace(label_replace(
              series:gputally_kubernetes_dcgm_latest:ratio{exported_namespace="", namespace!="", pod_name="", pod!~"|.*dcgm.*exporter.*"}
              unless on (cluster, job, instance, namespace, pod) up{pod!=""}
              unless on (cluster, job, namespace) series:gputally_kubernetes_dcgm_latest:ratio{exported_pod!="", pod!~".*dcgm.*exporter.*"},
              "owner", "$1", "namespace", "(.*)"), "workload", "$1", "pod", "(.*)")
          ), 1e-9)
          unless on (cluster, uuid, GPU_I_ID) holder:gputally_kubernetes_dcgm_claim:ratio{owner_kind="slurm"}

      # The other devices: 1 while over 1.5% used or over 1 GiB full, and 0 while free.
      - record: holder:gputally_kubernetes_dcgm_claim:ratio
        labels: {owner_kind: unknown, owner: unknown}
        expr: |
          (
            group by (cluster, uuid, GPU_I_ID) (
              device:gputally_kubernetes_dcgm_utilization:ratio > 0.015
              or series:gputally_kubernetes_dcgm_latest:ratio{exported_pod=""}
                and on (cluster, uuid, GPU_I_ID, pod, pod_name, hpc_job, userid) label_replace(
                  (
                    DCGM_FI_DEV_FB_USED{exported_pod=""}
                    or DCGM_FI_DEV_FB_USED_BYTES{exported_pod=""} / 2 ^ 20
                    or dcgm_fb_used{exported_pod=""}
                    or dcgm_fi_dev_fb_used{exported_pod=""}
                  ) > 1024 < 1e7,
                  "uuid", "$1", "UUID", "(.+)"))
            or 0 * device:gputally_kubernetes_dcgm_utilization:ratio
          )
          unless on (cluster, uuid, GPU_I_ID) holder:gputally_kubernetes_dcgm_claim:ratio{owner_kind!="unknown"}

      # Beside a card's own series, a pod's reading is repeated for each of its time-slices. Here it counts once.
      - record: holder:gputally_kubernetes_dcgm_own_reading:ratio
        expr: |
          holder:gputally_kubernetes_dcgm_claim:ratio{vgpu!=""}
          / ignoring (vgpu) group_left () count without (vgpu) (holder:gputally_kubernetes_dcgm_claim:ratio{vgpu!=""})
          and on (cluster, uuid, GPU_I_ID) series:gputally_kubernetes_dcgm_latest:ratio{vgpu=""}

      # The same, where pods with no reading of their own did what the others do not account for.
      - record: holder:gputally_kubernetes_dcgm_sliced_claim:ratio
        expr: |
          group without () (
            holder:gputally_kubernetes_dcgm_own_reading:ratio
            and on (cluster, uuid, GPU_I_ID, vgpu) series:gputally_kubernetes_dcgm_latest:ratio{vgpu!=""} == -1)
          * on (cluster, uuid, GPU_I_ID) group_left () (
            clamp_min(
              device:gputally_kubernetes_dcgm_utilization:ratio
              - on (cluster, uuid, GPU_I_ID) sum by (cluster, uuid, GPU_I_ID) (holder:gputally_kubernetes_dcgm_own_reading:ratio), 1e-9)
            / count by (cluster, uuid, GPU_I_ID) (series:gputally_kubernetes_dcgm_latest:ratio{vgpu!=""} == -1))
          or holder:gputally_kubernetes_dcgm_own_reading:ratio

      # GPUs that each holder uses: the device's use, split by the claims.
      - record: holder:gputally_kubernetes_dcgm_used:sum
        expr: |
          (holder:gputally_kubernetes_dcgm_sliced_claim:ratio or holder:gputally_kubernetes_dcgm_claim:ratio)
          * on (cluster, uuid, GPU_I_ID) group_left (gpu_model, host, gpu) (
            device:gputally_kubernetes_dcgm_weight:ratio
            * on (cluster, uuid, GPU_I_ID) group_left () (
              device:gputally_kubernetes_dcgm_utilization:ratio
              / clamp_min(sum by (cluster, uuid, GPU_I_ID) (
                holder:gputally_kubernetes_dcgm_sliced_claim:ratio or holder:gputally_kubernetes_dcgm_claim:ratio), 1e-9)))

      # GPUs that each holder has beyond its use: an equal part, for each claim, of the device's idle or unread time.
      - record: holder:gputally_kubernetes_dcgm_unused:sum
        expr: |
          group without () (holder:gputally_kubernetes_dcgm_claim:ratio > 0)
          * on (cluster, uuid, GPU_I_ID) group_left (gpu_model, host, gpu) (
            (
              device:gputally_kubernetes_dcgm_weight:ratio
              * on (cluster, uuid, GPU_I_ID) group_left () (1 - device:gputally_kubernetes_dcgm_utilization:ratio)
              or device:gputally_kubernetes_dcgm_weight:ratio
            )
            / on (cluster, uuid, GPU_I_ID) group_left () count by (cluster, uuid, GPU_I_ID) (holder:gputally_kubernetes_dcgm_claim:ratio > 0))

      # ---- kube-state-metrics. Scraped without honor_labels, it names a workload in `exported_*`.

      # Slots that each node offers of each resource.
      - record: node_resource:gputally_kubernetes_offered:max
        expr: |
          max by (cluster, node, resource) (label_replace(
            kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*|.px_nps.)"} <= 10000
            or kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*|.px_nps.)"} <= 10000,
            "node", "$1", "exported_node", "(.+)"))

      # Slots that each unfinished pod asks for: the sum of its containers, or its largest init container.
      # Only the latest scrape counts, since a deleted pod lingers where there are no staleness markers.
      # Where the scrape adds a `node` of its own, a pod that waits for one has no `exported_node`.
      - record: pod_resource:gputally_kubernetes_requested:max
        expr: |
          max by (cluster, node, owner, workload, resource) (
            label_replace(label_replace(label_replace(label_replace(label_replace(
              sum without (container, exported_container) (
                kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*|.px_nps.)", node!=""} <= 10000
                unless timestamp(kube_pod_container_resource_requests{resource=~"(nvidia|amd)_com_.*"})
                  < on (cluster, job, instance) group_left ()
                  max by (cluster, job, instance) (timestamp(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_.*"}))
                unless on (cluster, exported_node) group by (cluster) (kube_node_status_allocatable{exported_node!=""}))
              or kube_pod_init_container_resource_requests{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*|.px_nps.)", node!=""} <= 10000,
              "owner", "$1", "namespace", "(.*)"), "owner", "$1", "exported_namespace", "(.+)"),
              "workload", "$1", "pod", "(.*)"), "workload", "$1", "exported_pod", "(.+)"),
              "node", "$1", "exported_node", "(.+)"))
          unless on (cluster, owner, workload) label_replace(label_replace(label_replace(label_replace(
            kube_pod_status_phase{phase=~"Succeeded|Failed"} == 1,
            "owner", "$1", "namespace", "(.*)"), "owner", "$1", "exported_namespace", "(.+)"),
            "workload", "$1", "pod", "(.*)"), "workload", "$1", "exported_pod", "(.+)")

      # Slots that are asked for on each node, and 0 where none is.
      - record: node_resource:gputally_kubernetes_requested:sum
        expr: |
          sum by (cluster, node, resource) (pod_resource:gputally_kubernetes_requested:max)
          or 0 * node_resource:gputally_kubernetes_offered:max

      # ---- HAMi, which books parts of cards.

      # 1 for each card that HAMi hands out, under its present names or its earlier ones.
      - record: device:gputally_kubernetes_hami:info
        expr: |
          group by (cluster, node, uuid) (label_join(label_replace(label_replace(
            hami_gpu_core_limit_ratio or GPUDeviceCoreLimit,
            "node", "$1", "nodeid", "(.+)"),
            "node", "$1", "exported_node", "(.+)"),
            "uuid", "", "device_uuid", "deviceuuid"))

      # The percentage of each of its cards that a pod has booked, of the cores or of the memory.
      - record: pod:gputally_kubernetes_hami_percentage:max
        expr: |
          max by (cluster, owner, workload) (
            label_replace(label_replace(label_join(label_join(
              hami_vgpu_core_allocated_ratio or vGPUCoreAllocated
              or kube_pod_container_resource_requests{resource=~"nvidia_com_gpu(cores|mem_percentage)"},
              "owner", " ", "podnamespace", "exported_namespace", "namespace"),
              "workload", " ", "podname", "exported_pod", "pod"),
              "owner", "$1", "owner", " *([^ ]*).*"),
              "workload", "$1", "workload", " *([^ ]*).*")
            > 0 <= 100)

      # The bytes of each of its cards that a pod has booked.
      - record: pod:gputally_kubernetes_hami_bytes:max
        expr: |
          max by (cluster, owner, workload) (
            label_replace(label_replace(label_join(label_join(
              hami_vgpu_memory_allocated_bytes or vGPUMemoryAllocated
              or 2 ^ 20 * kube_pod_container_resource_requests{resource="nvidia_com_gpumem"},
              "owner", " ", "podnamespace", "exported_namespace", "namespace"),
              "workload", " ", "podname", "exported_pod", "pod"),
              "owner", "$1", "owner", " *([^ ]*).*"),
              "workload", "$1", "workload", " *([^ ]*).*")
            > 0)

      # The same, as a part of what its node's cards have.
      - record: pod:gputally_kubernetes_hami_memory:ratio
        expr: |
          clamp_max(max by (cluster, owner, workload) (
            group by (cluster, node, owner, workload) (pod_resource:gputally_kubernetes_requested:max)
            * on (cluster, owner, workload) group_left () pod:gputally_kubernetes_hami_bytes:max
            / on (cluster, node) group_left () max by (cluster, node) (label_replace(label_replace(
              (hami_gpu_memory_limit_bytes or GPUDeviceMemoryLimit) > 0,
              "node", "$1", "nodeid", "(.+)"),
              "node", "$1", "exported_node", "(.+)"))
          ), 1)

      # GPUs in use on each node, as HAMi reads them. It names no holder.
      - record: node:gputally_kubernetes_hami_used:sum
        expr: |
          sum by (cluster, node) (
            device:gputally_kubernetes_hami:info * on (cluster, uuid) group_left () max by (cluster, uuid) (label_join(
              (hami_host_gpu_utilization_ratio or HostCoreUtilization) >= 0 <= 100,
              "uuid", "", "device_uuid", "deviceuuid"))
          ) / 100

      # 1 for each cluster in which a slot is surely not a card.
      - record: cluster:gputally_kubernetes_shared:info
        expr: |
          group by (cluster) (
            device:gputally_kubernetes_hami:info or hami_vgpu_core_allocated_ratio or vGPUCoreAllocated
            or kube_pod_container_resource_requests{resource=~"nvidia_com_gpu(cores|mem|mem_percentage)"}
            or node_resource:gputally_kubernetes_requested:sum{resource="nvidia_com_gpu_shared"})

      # ---- From slots to GPUs.

      # Cards on each of dcgm-exporter's hosts.
      - record: host:gputally_kubernetes_dcgm_cards:count
        expr: |
          count by (cluster, host, gpu_model) (
            group by (cluster, host, gpu_model, uuid) (device:gputally_kubernetes_dcgm_weight:ratio))

      # Each host's node: by its name (3), or a pod that both name (2). With as many hosts as nodes, all are ours (1).
      - record: host:gputally_kubernetes_node:match
        expr: |
          topk by (cluster, host) (1,
            3 * group by (cluster, host, node) (
              label_replace(node_resource:gputally_kubernetes_requested:sum, "host", "$1", "node", "(.*)")
              and on (cluster, host) host:gputally_kubernetes_dcgm_cards:count)
            or 2 * group by (cluster, host, node) (
              holder:gputally_kubernetes_dcgm_unused:sum{owner_kind="kubernetes"}
              * on (cluster, owner, workload) group_left (node)
              topk by (cluster, owner, workload) (1, pod_resource:gputally_kubernetes_requested:max))
            or group by (cluster, host) (host:gputally_kubernetes_dcgm_cards:count)
              and on (cluster) count by (cluster) (group by (cluster, host) (host:gputally_kubernetes_dcgm_cards:count))
                == count by (cluster) (group by (cluster, node) (node_resource:gputally_kubernetes_requested:sum))
              unless on (cluster, host) holder:gputally_kubernetes_dcgm_unused:sum{owner_kind="slurm"})

      # Cards on each node, as dcgm-exporter, HAMi or AMD's exporter shows them.
      - record: node:gputally_kubernetes_cards:count
        expr: |
          max by (cluster, node) (
            sum by (cluster, host) (host:gputally_kubernetes_dcgm_cards:count)
            * on (cluster, host) group_left (node) (host:gputally_kubernetes_node:match{node!=""} > bool 0))
          or count by (cluster, node) (device:gputally_kubernetes_hami:info)
          or count by (cluster, node) (group by (cluster, node, gpu_id) (label_replace(
            gpu_gfx_activity{gpu_partition_id!~"[1-9][0-9]?"} or amd_gpu_gfx_activity{gpu_partition_id!~"[1-9][0-9]?"},
            "node", "$1", "hostname", "(.+)")))

      # 1 for each node, with the `gpu_model` of most of its cards where dcgm-exporter shows them.
      - record: node:gputally_kubernetes_model:info
        expr: |
          group without () (topk by (cluster, node) (1,
            max by (cluster, node, gpu_model) (
              host:gputally_kubernetes_dcgm_cards:count * on (cluster, host) group_left (node) host:gputally_kubernetes_node:match{node!=""})
            or group by (cluster, node) (node_resource:gputally_kubernetes_requested:sum or host:gputally_kubernetes_node:match)))

      # GPUs in one slot: a MIG instance's slices of seven, an AMD partition's part, or a shared node's cards over its slots.
      - record: node_resource:gputally_kubernetes_slot:ratio
        expr: |
          0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_mig_1g.*"} + 1 / 7
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_mig_2g.*"} + 2 / 7
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_mig_3g.*"} + 3 / 7
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_mig_4g.*"} + 4 / 7
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_(mig_7g|spx_).*"} + 1
          or (1 / node_resource:gputally_kubernetes_offered:max)
            * on (cluster, node) group_left () node:gputally_kubernetes_cards:count <= 0.5
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_dpx_.*"} + 1 / 2
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_tpx_.*"} + 1 / 3
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_qpx_.*"} + 1 / 4
          or 0 * node_resource:gputally_kubernetes_requested:sum{resource=~".*_cpx_.*"} + 1 / 8
          or 0 * node_resource:gputally_kubernetes_requested:sum + 1 unless on (cluster) cluster:gputally_kubernetes_shared:info
          or 0 * node_resource:gputally_kubernetes_requested:sum + 1 and on (cluster, node) node:gputally_kubernetes_cards:count

      # The part of the requests that each node has room for. Where no node lists its capacity, all of them.
      - record: node_resource:gputally_kubernetes_granted:ratio
        expr: |
          clamp_max(node_resource:gputally_kubernetes_offered:max / clamp_min(node_resource:gputally_kubernetes_requested:sum, 1), 1)
          or 0 * node_resource:gputally_kubernetes_requested:sum + 1 unless on (cluster) node_resource:gputally_kubernetes_offered:max

      # GPUs that each pod holds: its slots, times the larger of its bookings under HAMi, or else a slot's size.
      - record: pod:gputally_kubernetes_allocated:sum
        labels: {owner_kind: kubernetes}
        expr: |
          sum by (cluster, node, gpu_model, owner, workload) (
            (
              pod_resource:gputally_kubernetes_requested:max * on (cluster, owner, workload) group_left () (
                pod:gputally_kubernetes_hami_memory:ratio > pod:gputally_kubernetes_hami_percentage:max / 100
                or pod:gputally_kubernetes_hami_percentage:max / 100
                or pod:gputally_kubernetes_hami_memory:ratio)
              or pod_resource:gputally_kubernetes_requested:max
                * on (cluster, node, resource) group_left () node_resource:gputally_kubernetes_slot:ratio
            )
            * on (cluster, node, resource) group_left (gpu_model) (
              node_resource:gputally_kubernetes_granted:ratio
              * on (cluster, node) group_left (gpu_model) node:gputally_kubernetes_model:info)
          ) > 0

      # 0 for each node whose use is known, from its own host, HAMi or hosts that match no node, and 1 for the others.
      - record: node:gputally_kubernetes_unmeasured:bool
        expr: |
          0 * group by (cluster, node) (
            host:gputally_kubernetes_node:match and on (cluster, host) holder:gputally_kubernetes_dcgm_used:sum
            or node:gputally_kubernetes_hami_used:sum)
          or group by (cluster, node) (host:gputally_kubernetes_node:match)
          or 0 * group by (cluster, node) (node:gputally_kubernetes_model:info) and on (cluster) host:gputally_kubernetes_node:match{node=""}
          or group by (cluster, node) (node:gputally_kubernetes_model:info)

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: kubernetes}
        expr: |
          group by (cluster, job, instance) (
            kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*|.px_nps.)"}
            or series:gputally_kubernetes_dcgm_sample:age)

      # GPUs that each pod has on a card that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model, host, gpu, uuid, owner_kind, owner, workload) (
            holder:gputally_kubernetes_dcgm_unused:sum{owner_kind="kubernetes"}
            * on (cluster, uuid, GPU_I_ID) group_left () (device:gputally_kubernetes_dcgm_utilization:ratio < bool 0.01))

      # GPUs that each owner holds.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: kubernetes}
        expr: sum by (cluster, gpu_model, owner_kind, owner) (pod:gputally_kubernetes_allocated:sum)

      # GPUs' worth of running kernels on Kubernetes' nodes, under the model that the node's requests have.
      - record: owner:gputally_gpus_used:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_kubernetes_dcgm_used:sum * on (cluster, host) group_left (gpu_model) (
              (host:gputally_kubernetes_node:match > bool 0) * on (cluster, node) group_left (gpu_model) node:gputally_kubernetes_model:info))

      # GPUs that each owner holds with no reading: by the devices that name the pod, else by its node.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            pod:gputally_kubernetes_allocated:sum * on (cluster, owner_kind, owner, workload) group_left ()
              avg by (cluster, owner_kind, owner, workload) (
                0 * holder:gputally_kubernetes_dcgm_used:sum or 0 * holder:gputally_kubernetes_dcgm_unused:sum + 1)
            or pod:gputally_kubernetes_allocated:sum * on (cluster, node) group_left () (node:gputally_kubernetes_unmeasured:bool == 1))

      # GPUs that the nodes offer.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model) (
            node_resource:gputally_kubernetes_offered:max * node_resource:gputally_kubernetes_slot:ratio
            * on (cluster, node) group_left (gpu_model) node:gputally_kubernetes_model:info
            > 0)

      # GPUs that are held. Where nodes offer some, none is a known zero.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_allocated:sum{source="kubernetes"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="kubernetes"})

      # GPUs' worth of running kernels: the owners', and HAMi's on the nodes that dcgm-exporter does not show.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model) (
            owner:gputally_gpus_used:sum{source="kubernetes"}
            or node:gputally_kubernetes_hami_used:sum
              unless on (cluster, node) host:gputally_kubernetes_node:match
              unless on (cluster) host:gputally_kubernetes_node:match{node=""})

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: kubernetes}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_unmeasured:sum{source="kubernetes"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="kubernetes"})
