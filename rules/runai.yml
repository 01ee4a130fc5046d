# From Run:ai, in its three generations of names. Where a cluster has several, the newest counts.
# Each step reads those above it. Those with a `source` label are public.
# `and timestamp(...) >= ...` keeps the latest scrape alone: with no staleness marker, an ended job lingers.
groups:
  - name: gputally-runai
    rules:
      # GPUs booked by each pod, from 2.17 on.
      - record: pod:gputally_runai_booked:max
        expr: |
          topk by (cluster, pod_uuid, pod_name) (1, max by (cluster, pod_uuid, pod_name, pod_namespace, project, node) (
            runai_allocated_gpu_count_per_pod >= 0 <= 1e5
            and timestamp(runai_allocated_gpu_count_per_pod) >= on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (timestamp(runai_allocated_gpu_count_per_pod))))

      # GPUs booked by each project, where pods are not listed.
      - record: project:gputally_runai_booked:max
        expr: |
          max by (cluster, project) (
            runai_allocated_gpu_count_per_project >= 0 <= 1e5
            and timestamp(runai_allocated_gpu_count_per_project) >= on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (timestamp(runai_allocated_gpu_count_per_project)))

      # GPUs booked by each job, in the generation before.
      - record: job:gputally_runai_booked:max
        expr: |
          topk by (cluster, job_uuid) (1, max by (cluster, job_uuid, project) (
            runai_job_allocated_gpus >= 0 <= 1e5
            and timestamp(runai_job_allocated_gpus) >= on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (timestamp(runai_job_allocated_gpus))))

      # GPUs booked by each running group of pods, up to about 2.9.
      - record: group:gputally_runai_booked:max
        expr: |
          topk by (cluster, pod_group_uuid) (1, max by (cluster, pod_group_uuid, project) (runai_allocated_gpus >= 0 <= 1e5))
          and on (cluster, pod_group_uuid) (
            runai_pod_group_phase_with_info{phase="Running"} == 1
            and timestamp(runai_pod_group_phase_with_info) >= on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (timestamp(runai_pod_group_phase_with_info)))

      # GPUs booked by each project in the newest generation that the cluster has, on each node if that names it.
      - record: project_node:gputally_runai_booked:sum
        expr: |
          sum by (cluster, node, owner_kind, owner) (
            label_replace(label_replace(label_replace(label_replace(label_replace(
              pod:gputally_runai_booked:max
              or (
                project:gputally_runai_booked:max
                or (
                  job:gputally_runai_booked:max
                  or group:gputally_runai_booked:max unless on (cluster) job:gputally_runai_booked:max
                ) unless on (cluster) project:gputally_runai_booked:max
              ) unless on (cluster) pod:gputally_runai_booked:max,
              "owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
              "owner", "$1", "project", "(.+)"),
              "owner_kind", "kubernetes", "owner", ".+"),
              "owner_kind", "unknown", "owner", ""),
              "owner", "unknown", "owner", ""))

      # Each GPU's percentage in its latest scrape and its node's newest names, with the pod where a series names it.
      - record: series:gputally_runai_utilization:percent
        expr: |
          max by (cluster, node, gpu, pod_namespace, pod_name) (
            runai_gpu_utilization_per_gpu
            and timestamp(runai_gpu_utilization_per_gpu) >= on (cluster, node, gpu) group_left ()
              max by (cluster, node, gpu) (timestamp(runai_gpu_utilization_per_gpu))
            or runai_gpu_utilization_with_pod_info
            and timestamp(runai_gpu_utilization_with_pod_info) >= on (cluster, node, gpu) group_left ()
              max by (cluster, node, gpu) (timestamp(runai_gpu_utilization_with_pod_info))
            unless on (cluster, node) runai_gpu_utilization_per_gpu
            or runai_node_gpu_utilization
            and timestamp(runai_node_gpu_utilization) >= on (cluster, node, gpu) group_left ()
              max by (cluster, node, gpu) (timestamp(runai_node_gpu_utilization))
            unless on (cluster, node) (runai_gpu_utilization_per_gpu or runai_gpu_utilization_with_pod_info))

      # Each GPU's utilisation, from 0 to 1. An impossible reading is left out.
      - record: device:gputally_runai_utilization:ratio
        expr: avg by (cluster, node, gpu) (series:gputally_runai_utilization:percent >= 0 <= 100) / 100

      # Each pod's claim on a GPU: its own percentage, and at least a trace.
      - record: pod_device:gputally_runai_claim:max
        expr: |
          max by (cluster, node, gpu, pod_namespace, pod_name, project) (
            (runai_gpu_utilization_per_pod_per_gpu > 0 <= 100 or 1e-9 * (runai_gpu_utilization_per_pod_per_gpu != bool -1))
            and timestamp(runai_gpu_utilization_per_pod_per_gpu) >= on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (timestamp(runai_gpu_utilization_per_pod_per_gpu)))

      # The same with `owner` and `workload`. On a GPU that has no such claims, the pods that its own series name get 1.
      - record: holder:gputally_runai_claim:sum
        expr: |
          sum by (cluster, node, gpu, owner_kind, owner, workload) (
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              pod_device:gputally_runai_claim:max
              or group by (cluster, node, gpu, pod_namespace, pod_name) (series:gputally_runai_utilization:percent)
                unless on (cluster, node, gpu) pod_device:gputally_runai_claim:max,
              "owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
              "owner", "$1", "project", "(.+)"),
              "owner_kind", "kubernetes", "owner", ".+"),
              "owner_kind", "unknown", "owner", ""),
              "owner", "unknown", "owner", ""),
              "workload", "$1", "pod_name", "(.*)"))

      # Each node's GPUs: as Run:ai counts them, else those in MIG mode, else those that have a series.
      - record: node:gputally_runai_gpus:count
        expr: |
          max by (cluster, node) (runai_gpu_count_per_node >= 0 <= 1e5)
          or max by (cluster, node) (runai_mig_mode_gpu_count > 0 <= 1e5)
          or count by (cluster, node) (group by (cluster, node, gpu) (
            runai_last_gpu_utilization_time_per_gpu
            or runai_gpu_last_active_time
            or runai_node_gpu_last_not_idle_time
            or series:gputally_runai_utilization:percent))

      # 1 for each node, with its `gpu_model` unless the cluster has bookings that name no node to take it from.
      - record: node:gputally_runai_model:info
        expr: |
          group without () (topk by (cluster, node) (1,
            2 * group by (cluster, node, gpu_model) (
              label_replace(runai_gpu_count_per_node{modelName!=""}, "gpu_model", "$1", "modelName", "(.*)")
              unless on (cluster) project_node:gputally_runai_booked:sum{node=""} > 0)
            or group by (cluster, node) (node:gputally_runai_gpus:count or project_node:gputally_runai_booked:sum)))

      # 1 for each cluster whose scheduler is scraped, so that no booking means none.
      - record: cluster:gputally_runai_scheduler:info
        expr: |
          group by (cluster) (
            project_node:gputally_runai_booked:sum
            or runai_allocated_gpus and on (cluster) runai_pod_group_phase_with_info
            or (runai_project_info or runai_project_guaranteed_gpus or runai_allocated_gpu_count_per_node)
              unless on (cluster) runai_allocated_gpus)

      # 1 for each scrape target that shows GPUs.
      - record: target:gputally_gpus:info
        labels: {source: runai}
        expr: |
          group by (cluster, job, instance) (
            runai_gpu_count_per_node or runai_gpu_utilization_per_gpu or runai_gpu_utilization_with_pod_info
            or runai_node_gpu_utilization or runai_job_allocated_gpus or runai_allocated_gpus)

      # Each pod's equal part of a GPU that is under 1% used, and 0 while it works.
      - record: holder:gputally_gpus_idle:sum
        labels: {source: runai}
        expr: |
          sum without (node) (label_replace(
            (holder:gputally_runai_claim:sum{owner!="unknown"} > bool 0)
            / on (cluster, node, gpu) group_left () count by (cluster, node, gpu) (holder:gputally_runai_claim:sum{owner!="unknown"})
            * on (cluster, node, gpu) group_left () (device:gputally_runai_utilization:ratio < bool 0.01)
            * on (cluster, node) group_left (gpu_model) node:gputally_runai_model:info,
            "host", "$1", "node", "(.*)"))

      # GPUs that each project has booked.
      - record: owner:gputally_gpus_allocated:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            project_node:gputally_runai_booked:sum * on (cluster, node) group_left (gpu_model) node:gputally_runai_model:info)

      # GPUs' worth of running kernels, for each project: each GPU's use, split by the claims.
      - record: owner:gputally_gpus_used:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            holder:gputally_runai_claim:sum
            / on (cluster, node, gpu) group_left () sum by (cluster, node, gpu) (holder:gputally_runai_claim:sum)
            * on (cluster, node, gpu) group_left () device:gputally_runai_utilization:ratio
            * on (cluster, node) group_left (gpu_model) node:gputally_runai_model:info)

      # Bookings on a node, or in a cluster, with no readings, and the pods' GPUs whose reading is impossible.
      - record: owner:gputally_gpus_unmeasured:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (
            (
              project_node:gputally_runai_booked:sum{node!=""} unless on (cluster, node) series:gputally_runai_utilization:percent
              or project_node:gputally_runai_booked:sum{node=""} unless on (cluster) series:gputally_runai_utilization:percent
              or (holder:gputally_runai_claim:sum{owner!="unknown"} > bool 0)
                / on (cluster, node, gpu) group_left () count by (cluster, node, gpu) (holder:gputally_runai_claim:sum)
                and on (cluster, node, gpu) series:gputally_runai_utilization:percent
                unless on (cluster, node, gpu) device:gputally_runai_utilization:ratio
            )
            * on (cluster, node) group_left (gpu_model) node:gputally_runai_model:info)

      # The nodes' GPUs.
      - record: cluster:gputally_gpus_observed:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model) (
            node:gputally_runai_gpus:count * on (cluster, node) group_left (gpu_model) node:gputally_runai_model:info)

      # GPUs that are held. Where the scheduler is scraped, none is a known zero.
      - record: cluster:gputally_gpus_allocated:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_allocated:sum{source="runai"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="runai"})
            and on (cluster) cluster:gputally_runai_scheduler:info

      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels: {source: runai}
        expr: sum by (cluster, gpu_model) (owner:gputally_gpus_used:sum{source="runai"})

      # GPUs that are held with no reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels: {source: runai}
        expr: |
          sum by (cluster, gpu_model) (owner:gputally_gpus_unmeasured:sum{source="runai"})
          or 0 * sum by (cluster, gpu_model) (cluster:gputally_gpus_observed:sum{source="runai"})
            and on (cluster) cluster:gputally_runai_scheduler:info
