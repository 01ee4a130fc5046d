rule_files: [../gputally.yml]
evaluation_interval: 5m
tests:
  - name: Two nodes that are scraped each minute add up
    interval: 1m
    input_series:
      - series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+60x10
      - series: 'gputally_gpu_allocated_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_owner_allocated_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_gpu_used_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+15x10
      - series: 'gputally_owner_used_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+15x10
      - series: 'gputally_gpu_unmeasured_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+7.5x10
      - series: 'gputally_owner_unmeasured_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+7.5x10
      - series: 'gputally_gpu_observed_seconds_total{instance="n2",uuid="B",gpu_model="L4"}'
        values: 0+60x10
      - series: 'gputally_gpu_allocated_seconds_total{instance="n2",uuid="B",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_owner_allocated_seconds_total{instance="n2",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_gpu_used_seconds_total{instance="n2",uuid="B",gpu_model="L4"}'
        values: 0+15x10
      - series: 'gputally_owner_used_seconds_total{instance="n2",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+15x10
      - series: 'gputally_gpu_unmeasured_seconds_total{instance="n2",uuid="B",gpu_model="L4"}'
        values: 0+7.5x10
      - series: 'gputally_owner_unmeasured_seconds_total{instance="n2",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+7.5x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 2}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 1.5}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 0.5}
      - expr: round(1000 * cluster:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 0.25}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4",owner_kind="user",owner="alice"}', value: 1.5}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4",owner_kind="user",owner="alice"}', value: 0.5}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4",owner_kind="user",owner="alice"}', value: 0.25}

  - name: Scrapes each second give the same
    interval: 1s
    input_series:
      - series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+1x600
      - series: 'gputally_gpu_allocated_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+0.75x600
      - series: 'gputally_owner_allocated_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+0.75x600
      - series: 'gputally_gpu_used_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+0.25x600
      - series: 'gputally_owner_used_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+0.25x600
      - series: 'gputally_gpu_unmeasured_seconds_total{instance="n1",uuid="A",gpu_model="L4"}'
        values: 0+0.125x600
      - series: 'gputally_owner_unmeasured_seconds_total{instance="n1",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+0.125x600
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 0.75}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4",owner_kind="user",owner="alice"}', value: 0.75}

  - name: Copies count once, under one instance or two
    interval: 1m
    input_series:
      - series: 'gputally_gpu_observed_seconds_total{instance="n1",replica="a",uuid="A",gpu_model="L4"}'
        values: 0+60x10
      - series: 'gputally_gpu_allocated_seconds_total{instance="n1",replica="a",uuid="A",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_owner_allocated_seconds_total{instance="n1",replica="a",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_gpu_observed_seconds_total{instance="n1",replica="b",uuid="A",gpu_model="L4"}'
        values: 0+60x10
      - series: 'gputally_gpu_allocated_seconds_total{instance="n1",replica="b",uuid="A",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_owner_allocated_seconds_total{instance="n1",replica="b",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_gpu_observed_seconds_total{instance="10.0.0.1:10476",uuid="A",gpu_model="L4"}'
        values: 0+60x10
      - series: 'gputally_gpu_allocated_seconds_total{instance="10.0.0.1:10476",uuid="A",gpu_model="L4"}'
        values: 0+45x10
      - series: 'gputally_owner_allocated_seconds_total{instance="10.0.0.1:10476",owner_kind="user",owner="alice",gpu_model="L4"}'
        values: 0+45x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4"}', value: 0.75}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",gpu_model="L4",owner_kind="user",owner="alice"}', value: 0.75}

  - name: No data is no series
    interval: 1m
    input_series:
      - series: 'up'
        values: 1x10
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples: []
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples: []
