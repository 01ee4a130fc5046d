rule_files: [../nvidia-smi.yml]
evaluation_interval: 5m
tests:
  - name: A process holds its GPU
    interval: 1m
    input_series:
      - series: 'nvidia_smi_gpu_info{uuid="A",name="H100"}'
        values: 1x10
      - series: 'nvidia_smi_utilization_gpu_ratio{uuid="A"}'
        values: 0.5x10
      - series: 'nvidia_smi_compute_app_info{uuid="A",pid="7",systemd_unit="vllm.service"}'
        values: 1x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100"}', value: 0.5}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100",owner_kind="service",owner="vllm"}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",gpu_model="H100",owner_kind="service",owner="vllm"}', value: 0.5}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples: []
