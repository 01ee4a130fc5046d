rule_files: [../kubernetes.yml]
evaluation_interval: 5m
tests:
  - name: A running pod has its use, and a finished one holds nothing
    interval: 1m
    input_series:
      - series: 'kube_node_status_allocatable{resource="nvidia_com_gpu",node="n1"}'
        values: 2x10
      - series: 'kube_pod_container_resource_requests{resource="nvidia_com_gpu",node="n1",container="main",namespace="a",pod="a-0"}'
        values: 1x10
      - series: 'kube_pod_container_resource_requests{resource="nvidia_com_gpu",node="n1",container="main",namespace="b",pod="b-0"}'
        values: 4x10
      - series: 'kube_pod_status_phase{phase="Succeeded",namespace="b",pod="b-0"}'
        values: 1x10
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",modelName="H100",Hostname="n1",namespace="a",pod="a-0"}'
        values: 50x10
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",modelName="H100",Hostname="n1"}'
        values: 0x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100"}', value: 2}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100"}', value: 0.5}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100",owner_kind="kubernetes",owner="a"}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100",owner_kind="kubernetes",owner="a"}', value: 0.5}
          - {labels: '{source="kubernetes",gpu_model="H100",owner_kind="unknown",owner="unknown"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="H100",owner_kind="kubernetes",owner="a"}', value: 0}

  - name: Without honor_labels a workload is in the exported labels, and a waiting, finished or deleted pod holds nothing
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="ops",exported_node="n1",resource="nvidia_com_gpu",job="ksm",instance="i"}', values: 4x10}
      - {series: 'kube_node_status_capacity{node="n2",resource="nvidia_com_gpu"}', values: 2x10}
      - {series: 'kube_pod_container_resource_requests{job="ksm",instance="i",node="ops",exported_node="n1",resource="nvidia_com_gpu",namespace="ops",pod="ksm",exported_namespace="a",exported_pod="p",exported_container="x"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{job="ksm",instance="i",node="ops",exported_node="n1",resource="nvidia_com_gpu",namespace="ops",pod="ksm",exported_namespace="a",exported_pod="p",exported_container="y"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{job="ksm",instance="i",node="ops",exported_node="n1",resource="nvidia_com_gpu",namespace="ops",pod="ksm",exported_namespace="a",exported_pod="done",exported_container="x"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{job="ksm",instance="i",node="ops",exported_node="n1",resource="nvidia_com_gpu",namespace="ops",pod="ksm",exported_namespace="a",exported_pod="gone",exported_container="x"}', values: 1x8}
      - {series: 'kube_pod_container_resource_requests{node="n1",resource="nvidia_com_gpu",exported_namespace="a",exported_pod="waiting"}', values: 1x10}
      - {series: 'kube_pod_status_phase{phase="Failed",namespace="ops",pod="ksm",exported_namespace="a",exported_pod="done"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * node_resource:gputally_kubernetes_offered:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",resource="nvidia_com_gpu"}', value: 4}
          - {labels: '{node="n2",resource="nvidia_com_gpu"}', value: 2}
      - expr: round(1000 * pod_resource:gputally_kubernetes_requested:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",resource="nvidia_com_gpu",owner="a",workload="p"}', value: 2}
      - expr: round(1000 * node_resource:gputally_kubernetes_requested:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",resource="nvidia_com_gpu"}', value: 2}
          - {labels: '{node="n2",resource="nvidia_com_gpu"}', value: 0}
      - expr: round(1000 * target:gputally_gpus:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",job="ksm",instance="i"}', value: 1}

  - name: Requests beyond a node's room are cut to it
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="n1",resource="nvidia_com_gpu"}', values: 2x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",resource="nvidia_com_gpu",namespace="a",pod="p"}', values: 3x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",resource="nvidia_com_gpu",namespace="b",pod="q"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{node="gone",resource="nvidia_com_gpu",namespace="c",pod="r"}', values: 8x10}
    promql_expr_test:
      - expr: round(1000 * node_resource:gputally_kubernetes_granted:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",resource="nvidia_com_gpu"}', value: 0.5}
      - expr: round(1000 * pod:gputally_kubernetes_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",owner_kind="kubernetes",owner="a",workload="p"}', value: 1.5}
          - {labels: '{node="n1",owner_kind="kubernetes",owner="b",workload="q"}', value: 0.5}

  - name: Under HAMi a booking is the larger of its shares of cores and of memory
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="n1",resource="nvidia_com_gpu"}', values: 10x10}
      - {series: 'GPUDeviceCoreLimit{nodeid="n1",deviceuuid="A"}', values: 100x10}
      - {series: 'GPUDeviceMemoryLimit{nodeid="n1",deviceuuid="A"}', values: 10485760000x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="a",pod="p",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="a",pod="p",resource="nvidia_com_gpucores"}', values: 10x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="a",pod="p",resource="nvidia_com_gpumem"}', values: 5000x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="b",pod="p",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="b",pod="p",resource="nvidia_com_gpucores"}', values: 30x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="b",pod="p",resource="nvidia_com_gpumem"}', values: 1000x10}
    promql_expr_test:
      - expr: round(1000 * pod:gputally_kubernetes_hami_percentage:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{owner="a",workload="p"}', value: 10}
          - {labels: '{owner="b",workload="p"}', value: 30}
      - expr: round(1000 * device:gputally_kubernetes_hami:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",uuid="A"}', value: 1}
      - expr: round(1000 * pod:gputally_kubernetes_hami_bytes:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{owner="a",workload="p"}', value: 5242880000}
          - {labels: '{owner="b",workload="p"}', value: 1048576000}
      - expr: round(1000 * pod:gputally_kubernetes_hami_memory:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{owner="a",workload="p"}', value: 0.5}
          - {labels: '{owner="b",workload="p"}', value: 0.1}
      - expr: round(1000 * cluster:gputally_kubernetes_shared:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",owner_kind="kubernetes",owner="a"}', value: 0.5}
          - {labels: '{source="kubernetes",owner_kind="kubernetes",owner="b"}', value: 0.3}
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes"}', value: 1}

  - name: HAMi's own bookings count too, and its use counts for the cluster and makes no owner idle
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="n1",resource="nvidia_com_gpu"}', values: 10x10}
      - {series: 'hami_gpu_core_limit_ratio{node="n1",device_uuid="A"}', values: 100x10}
      - {series: 'hami_host_gpu_utilization_ratio{device_uuid="A"}', values: 20x10}
      - {series: 'kube_pod_container_resource_requests{node="n1",namespace="a",pod="p",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'vGPUCoreAllocated{namespace="ops",pod="hami",podnamespace="a",podname="p"}', values: 25x10}
    promql_expr_test:
      - expr: round(1000 * node:gputally_kubernetes_hami_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1"}', value: 0.2}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",owner_kind="kubernetes",owner="a"}', value: 0.25}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes"}', value: 0.2}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples: []
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples: []

  - name: A slot is a MIG instance's slices, an AMD partition's part, or a node's cards over its slots
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="mig",resource="nvidia_com_mig_3g_40gb"}', values: 2x10}
      - {series: 'kube_node_status_allocatable{node="mixed",resource="amd_com_cpx_nps4"}', values: 8x10}
      - {series: 'kube_node_status_allocatable{node="amd",resource="amd_com_gpu"}', values: 8x10}
      - {series: 'amd_gpu_gfx_activity{hostname="amd",gpu_id="0"}', values: 0x10}
      - {series: 'kube_node_status_allocatable{node="sliced",resource="nvidia_com_gpu"}', values: 4x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",Hostname="sliced"}', values: 0x10}
      - {series: 'kube_node_status_allocatable{node="plain",resource="nvidia_com_gpu"}', values: 8x10}
    promql_expr_test:
      - expr: round(1000 * node:gputally_kubernetes_cards:count) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="amd"}', value: 1}
          - {labels: '{node="sliced"}', value: 1}
      - expr: round(1000 * node_resource:gputally_kubernetes_slot:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="mig",resource="nvidia_com_mig_3g_40gb"}', value: 0.429}
          - {labels: '{node="mixed",resource="amd_com_cpx_nps4"}', value: 0.125}
          - {labels: '{node="amd",resource="amd_com_gpu"}', value: 0.125}
          - {labels: '{node="sliced",resource="nvidia_com_gpu"}', value: 0.25}
          - {labels: '{node="plain",resource="nvidia_com_gpu"}', value: 1}

  - name: A host is a node by its name or by a pod, and the use of Slurm's host is left out
    interval: 1m
    input_series:
      - {series: 'kube_node_status_allocatable{node="n1",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'kube_node_status_allocatable{node="n2",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'kube_node_status_allocatable{node="dark",resource="nvidia_com_gpu"}', values: 1x10}
      - {series: 'kube_pod_container_resource_requests{node="n2",resource="nvidia_com_gpu",namespace="a",pod="p"}', values: 1x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",modelName="L4",Hostname="n1"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",modelName="T4",Hostname="dcgm-x",namespace="a",pod="p"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",modelName="H100",Hostname="hpc",hpc_job="7"}', values: 90x10}
    promql_expr_test:
      - expr: round(1000 * host:gputally_kubernetes_dcgm_cards:count) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{host="n1",gpu_model="L4"}', value: 1}
          - {labels: '{host="dcgm-x",gpu_model="T4"}', value: 1}
          - {labels: '{host="hpc",gpu_model="H100"}', value: 1}
      - expr: round(1000 * host:gputally_kubernetes_node:match) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{host="n1",node="n1"}', value: 3}
          - {labels: '{host="dcgm-x",node="n2"}', value: 2}
      - expr: round(1000 * node:gputally_kubernetes_model:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu_model="L4"}', value: 1}
          - {labels: '{node="n2",gpu_model="T4"}', value: 1}
          - {labels: '{node="dark"}', value: 1}
      - expr: round(1000 * node:gputally_kubernetes_unmeasured:bool) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1"}', value: 0}
          - {labels: '{node="n2"}', value: 0}
          - {labels: '{node="dark"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",gpu_model="L4"}', value: 0}
          - {labels: '{source="kubernetes",gpu_model="T4"}', value: 0}
      - expr: round(1000 * holder:gputally_gpus_idle:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="kubernetes",host="dcgm-x",uuid="B",gpu_model="T4",owner_kind="kubernetes",owner="a",workload="p"}', value: 1}
