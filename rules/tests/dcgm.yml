rule_files: [../dcgm.yml]
evaluation_interval: 5m
tests:
  - name: A held GPU with two copies, one with garbage, a free one and a MIG instance
    interval: 1m
    input_series:
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",modelName="H100",Hostname="n1",namespace="a",pod="a-0",replica="1"}'
        values: 50x10
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",modelName="H100",Hostname="n1",namespace="a",pod="a-0",replica="2"}'
        values: 50x10
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",modelName="H100",Hostname="n1",namespace="b",pod="b-0"}'
        values: 218322032x10
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",modelName="H100",Hostname="n1"}'
        values: 0x10
      - series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID="D",modelName="H100",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb",namespace="c",pod="c-0"}'
        values: 0.7x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100"}', value: 4}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100"}', value: 2.429}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100"}', value: 0.8}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100"}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="a"}', value: 1}
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="b"}', value: 1}
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="c"}', value: 0.429}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="a"}', value: 0.5}
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="c"}', value: 0.3}
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="unknown",owner="unknown"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100",owner_kind="kubernetes",owner="b"}', value: 1}

  - name: A free fleet has none allocated
    interval: 1m
    input_series:
      - series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",modelName="H100",Hostname="n1"}'
        values: 0x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="H100"}', value: 0}
