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
