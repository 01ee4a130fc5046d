rule_files: [../runai.yml]
evaluation_interval: 5m
tests:
  - name: Only running groups hold GPUs, and use is in GPUs
    interval: 1m
    input_series:
      - series: 'runai_node_gpu_utilization{node="n1",gpu="0",pod_namespace="runai-a"}'
        values: 40x10
      - series: 'runai_node_gpu_last_not_idle_time{node="n1",gpu="1"}'
        values: 1x10
      - series: 'runai_allocated_gpus{pod_group_uuid="1",project="a"}'
        values: 0.5x10
      - series: 'runai_allocated_gpus{pod_group_uuid="2",project="b"}'
        values: 8x10
      - series: 'runai_pod_group_phase_with_info{pod_group_uuid="1",phase="Running"}'
        values: 1x10
      - series: 'runai_pod_group_phase_with_info{pod_group_uuid="2",phase="Pending"}'
        values: 1x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai"}', value: 2}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai"}', value: 0.5}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai"}', value: 0.4}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",owner_kind="kubernetes",owner="a"}', value: 0.5}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",owner_kind="kubernetes",owner="a"}', value: 0.4}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples: []

  - name: Without the scheduler, allocation is absent
    interval: 1m
    input_series:
      - series: 'runai_node_gpu_utilization{node="n1",gpu="0"}'
        values: 40x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples: []
