rule_files: [../amd.yml]
evaluation_interval: 5m
tests:
  - name: A Slurm job holds its GPU, under any prefix
    interval: 1m
    input_series:
      - series: 'amd_gpu_gfx_activity{hostname="n1",gpu_id="0",card_series="MI300X",job_id="7",job_user="alice"}'
        values: 50x10
      - series: 'amd_gpu_gfx_activity{hostname="n1",gpu_id="1",card_series="MI300X"}'
        values: 0x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X"}', value: 2}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X"}', value: 0.5}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X",owner_kind="slurm",owner="alice"}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu_model="MI300X",owner_kind="slurm",owner="alice"}', value: 0.5}
          - {labels: '{source="amd",gpu_model="MI300X",owner_kind="unknown",owner="unknown"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples: []
