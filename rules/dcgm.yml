# From NVIDIA's dcgm-exporter. A device is a whole card or one MIG instance, and a holder is a pod or a job on it.
# Each step reads those above it. Those with a `source` label are public.
groups:
  - name: gputally-dcgm
    rules:
      # Each series' utilisation, from 0 to 1, in any generation's names. Under MIG only the profiling field is true.
      # Percentages are whole numbers, so a fraction is one that a collector divided by 100, and 1 may be either.
      - record: series:gputally_dcgm_utilization:ratio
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
      - record: series:gputally_dcgm_sample:age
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
      - record: series:gputally_dcgm_latest:ratio
        expr: |
          label_replace(label_join(label_replace(label_replace(
            (series:gputally_dcgm_utilization:ratio or 0 * series:gputally_dcgm_sample:age - 1)
            and series:gputally_dcgm_sample:age
              < on (cluster, UUID, uuid) group_left () min by (cluster, UUID, uuid) (series:gputally_dcgm_sample:age) + 0.5,
            "uuid", "$1", "UUID", "(.+)"),
            "gpu_model", "$1", "modelName", "(.+)"),
            "host", " ", "node", "kubernetes_node", "hostname", "Hostname", "host", "instance"),
            "host", "$1", "host", " *([^ ]*?)(?::[0-9]+)?(?: .*)?")

      # Each MIG instance's compute slices.
      - record: device:gputally_dcgm_slices:count
        expr: |
          max by (cluster, uuid, GPU_I_ID, gpu_model, host, gpu) (
            0 * series:gputally_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?1g[.].*"} + 1
            or 0 * series:gputally_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?2g[.].*"} + 2
            or 0 * series:gputally_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?3g[.].*"} + 3
            or 0 * series:gputally_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?4g[.].*"} + 4
            or 0 * series:gputally_dcgm_latest:ratio{GPU_I_PROFILE=~"(.*[.])?7g[.].*"} + 7)

      # Each device's share of its card: its slices, of the two, four or seven that the card has, or else all of it.
      - record: device:gputally_dcgm_weight:ratio
        expr: |
          topk by (cluster, uuid, GPU_I_ID) (1,
            device:gputally_dcgm_slices:count{gpu_model=~".*RTX.PRO.(4500|5000)\\b.*"} / 2
            or device:gputally_dcgm_slices:count{gpu_model=~".*\\b(A30|RTX.PRO.6000)\\b.*"} / 4
            or device:gputally_dcgm_slices:count / 7
            or group by (cluster, uuid, GPU_I_ID, gpu_model, host, gpu) (series:gputally_dcgm_latest:ratio)
              unless on (cluster, uuid) device:gputally_dcgm_slices:count)

      # Each device's utilisation: its own reading, else the one copied to its pods. An impossible one is left out.
      - record: device:gputally_dcgm_utilization:ratio
        expr: |
          (
            max by (cluster, uuid, GPU_I_ID) (series:gputally_dcgm_latest:ratio{vgpu=""})
            or max by (cluster, uuid, GPU_I_ID) (series:gputally_dcgm_latest:ratio{vgpu!=""})
          ) >= 0 <= 1

      # A holder's claim on a device's use is its own reading, and at least a trace. First, the Slurm jobs.
      - record: holder:gputally_dcgm_claim:ratio
        labels: {owner_kind: slurm}
        expr: |
          clamp_min(max by (cluster, uuid, GPU_I_ID, owner, workload) (
            label_replace(label_replace(label_replace(label_replace(
              series:gputally_dcgm_latest:ratio{hpc_job!=""} or series:gputally_dcgm_latest:ratio{userid!=""},
              "workload", "job $1", "jobid", "(.+)"),
              "workload", "job $1", "hpc_job", "(.+)"),
              "owner", "$1", "hpc_job", "(.+)"),
              "owner", "$1", "userid", "(.+)")
          ), 1e-9)

      # Pods, once for each time-slice. `pod` is the exporter's own, and holds nothing, if it is named like the exporter,
      # if `up` has the same `pod`, or if other series of its job and namespace have an `exported_pod`.
      - record: holder:gputally_dcgm_claim:ratio
        labels: {owner_kind: kubernetes}
        expr: |
          clamp_min(max by (cluster, uuid, GPU_I_ID, owner, workload, vgpu) (
            label_replace(label_replace(
              series:gputally_dcgm_latest:ratio{exported_namespace!=""},
              "owner", "$1", "exported_namespace", "(.*)"), "workload", "$1", "exported_pod", "(.*)")
            or label_replace(label_replace(
              series:gputally_dcgm_latest:ratio{pod_namespace!=""},
              "owner", "$1", "pod_namespace", "(.*)"), "workload", "$1", "pod_name", "(.*)")
            or label_replace(label_replace(
              series:gputally_dcgm_latest:ratio{exported_namespace="", namespace!="", pod_name="", pod!~"|.*dcgm.*exporter.*"}
              unless on (cluster, job, instance, namespace, pod) up{pod!=""}
              unless on (cluster, job, namespace) series:gputally_dcgm_latest:ratio{exported_pod!="", pod!~".*dcgm.*exporter.*"},
              "owner", "$1", "namespace", "(.*)"), "workload", "$1", "pod", "(.*)")
          ), 1e-9)
          unless on (cluster, uuid, GPU_I_ID) holder:gputally_dcgm_claim:ratio{owner_kind="slurm"}

      # The other devices: 1 while over 1.5% used or over 1 GiB full, and 0 while free.
      - record: holder:gputally_dcgm_claim:ratio
        labels: {owner_kind: unknown, owner: unknown}
        expr: |
          (
            group by (cluster, uuid, GPU_I_ID) (
              device:gputally_dcgm_utilization:ratio > 0.015
              or series:gputally_dcgm_latest:ratio{exported_pod=""}
                and on (cluster, uuid, GPU_I_ID, pod, pod_name, hpc_job, userid) label_replace(
                  (
                    DCGM_FI_DEV_FB_USED{exported_pod=""}
                    or DCGM_FI_DEV_FB_USED_BYTES{exported_pod=""} / 2 ^ 20
                    or dcgm_fb_used{exported_pod=""}
                    or dcgm_fi_dev_fb_used{exported_pod=""}
                  ) > 1024 < 1e7,
                  "uuid", "$1", "UUID", "(.+)"))
            or 0 * device:gputally_dcgm_utilization:ratio
          )
          unless on (cluster, uuid, GPU_I_ID) holder:gputally_dcgm_claim:ratio{owner_kind!="unknown"}

      # Beside a card's own series, a pod's reading is repeated for each of its time-slices. Here it counts once.
      - record: holder:gputally_dcgm_own_reading:ratio
        expr: |
          holder:gputally_dcgm_claim:ratio{vgpu!=""}
          / ignoring (vgpu) group_left () count without (vgpu) (holder:gputally_dcgm_claim:ratio{vgpu!=""})
          and on (cluster, uuid, GPU_I_ID) series:gputally_dcgm_latest:ratio{vgpu=""}

      # The same, where pods with no reading of their own did what the others do not account for.
      - record: holder:gputally_dcgm_sliced_claim:ratio
        expr: |
          group without () (
            holder:gputally_dcgm_own_reading:ratio
            and on (cluster, uuid, GPU_I_ID, vgpu) series:gputally_dcgm_latest:ratio{vgpu!=""} == -1)
          * on (cluster, uuid, GPU_I_ID) group_left () (
            clamp_min(
              device:gputally_dcgm_utilization:ratio
              - on (cluster, uuid, GPU_I_ID) sum by (cluster, uuid, GPU_I_ID) (holder:gputally_dcgm_own_reading:ratio), 1e-9)
            / count by (cluster, uuid, GPU_I_ID) (series:gputally_dcgm_latest:ratio{vgpu!=""} == -1))
          or holder:gputally_dcgm_own_reading:ratio

      # GPUs that each holder uses: the device's use, split by the claims.
      - record: holder:gputally_dcgm_used:sum
        expr: |
          (holder:gputally_dcgm_sliced_claim:ratio or holder:gputally_dcgm_claim:ratio)
          * on (cluster, uuid, GPU_I_ID) group_left (gpu_model, host, gpu) (
            device:gputally_dcgm_weight:ratio
            * on (cluster, uuid, GPU_I_ID) group_left () (
              device:gputally_dcgm_utilization:ratio
              / clamp_min(sum by (cluster, uuid, GPU_I_ID) (
                holder:gputally_dcgm_sliced_claim:ratio or holder:gputally_dcgm_claim:ratio), 1e-9)))

      # GPUs that each holder has beyond its use: an equal part, for each claim, of the device's idle or unread time.
      - record: holder:gputally_dcgm_unused:sum
        expr: |
          group without () (holder:gputally_dcgm_claim:ratio > 0)
          * on (cluster, uuid, GPU_I_ID) group_left (gpu_model, host, gpu) (
            (
              device:gputally_dcgm_weight:ratio
              * on (cluster, uuid, GPU_I_ID) group_left () (1 - device:gputally_dcgm_utilization:ratio)
              or device:gputally_dcgm_weight:ratio
            )
            / on (cluster, uuid, GPU_I_ID) group_left () count by (cluster, uuid, GPU_I_ID) (holder:gputally_dcgm_claim:ratio > 0))

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: dcgm}
        expr: group by (cluster, job, instance) (series:gputally_dcgm_sample:age)

      # GPUs that each holder has on a card that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: dcgm}
        expr: |
          sum by (cluster, gpu_model, host, gpu, uuid, owner_kind, owner, workload) (
            holder:gputally_dcgm_unused:sum
            * on (cluster, uuid, GPU_I_ID) group_left () (device:gputally_dcgm_utilization:ratio < bool 0.01))

      # GPUs' worth of running kernels, for each owner.
      - record: owner:gputally_gpus_used:sum
        labels: {source: dcgm}
        expr: sum by (cluster, gpu_model, owner_kind, owner) (holder:gputally_dcgm_used:sum)

      # GPUs that each owner holds with no reading.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: dcgm}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_dcgm_unused:sum unless holder:gputally_dcgm_used:sum)

      # GPUs that each owner holds.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: dcgm}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_dcgm_unused:sum + holder:gputally_dcgm_used:sum or holder:gputally_dcgm_unused:sum)

      # Cards that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: dcgm}
        expr: count by (cluster, gpu_model) (group by (cluster, gpu_model, uuid) (device:gputally_dcgm_weight:ratio))

      # GPUs that are held. Where cards answer, none is a known zero.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: dcgm}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_allocated:sum{source="dcgm"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="dcgm"})

      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: dcgm}
        expr: sum by (cluster, gpu_model) (owner:gputally_gpus_used:sum{source="dcgm"})

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: dcgm}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_unmeasured:sum{source="dcgm"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="dcgm"})
