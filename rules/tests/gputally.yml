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

  - name: An older state file that comes back is not counted again
    interval: 1m
    input_series:
      - {series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="A"}', values: 9000000+60x8 8000000+60x3}
      - {series: 'gputally_gpu_allocated_seconds_total{instance="n1",uuid="A"}', values: 900000+30x8 800000+30x3}
      - {series: 'gputally_gpu_used_seconds_total{instance="n1",uuid="A"}', values: 900+15x8 20+15x3}
      - {series: 'gputally_gpu_unmeasured_seconds_total{instance="n1",uuid="A"}', values: 0x12}
      - {series: 'gputally_owner_allocated_seconds_total{instance="n1",owner="a"}', values: 900000+30x8 800000+30x3}
    promql_expr_test:
      - expr: round(1000 * device:gputally_own_observed:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A"}', value: 1}
      - expr: round(1000 * device:gputally_own_allocated:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A"}', value: 0.5}
      - expr: round(1000 * device:gputally_own_used:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A"}', value: 0.25}
      - expr: round(1000 * device:gputally_own_unmeasured:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A"}', value: 0}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",owner="a"}', value: 0.5}

  - name: No GPU counts for more than one when its counter leaps
    interval: 1m
    input_series:
      - {series: 'gputally_gpu_allocated_seconds_total{instance="n1",uuid="A"}', values: 0+60x8 9000000+60x3}
    promql_expr_test:
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally"}', value: 1}

  - name: A card that moved, or that a cloned state remembers, makes no two hosts copies
    interval: 1m
    input_series:
      - {series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="A"}', values: 0+60x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="moved"}', values: 600x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n2",uuid="moved"}', values: 0+60x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="builder"}', values: 5x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n2",uuid="builder"}', values: 5x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n3",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n3.example",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_owner_allocated_seconds_total{instance="n1",owner="a"}', values: 0+60x10}
      - {series: 'gputally_owner_allocated_seconds_total{instance="n2",owner="a"}', values: 0+60x10}
    promql_expr_test:
      - expr: round(1000 * instance:gputally_own_copies:count) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="n1"}', value: 1}
          - {labels: '{instance="n2"}', value: 1}
          - {labels: '{instance="n3"}', value: 2}
          - {labels: '{instance="n3.example"}', value: 2}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",owner="a"}', value: 2}

  - name: The holders of an idle card are named, but not those of one with no reading
    interval: 1m
    input_series:
      - {series: 'gputally_gpu_observed_seconds_total{job="g",instance="n1:10476",uuid="A"}', values: 0+60x10}
      - {series: 'gputally_gpu_allocated_seconds_total{job="g",instance="n1:10476",uuid="A"}', values: 0+60x10}
      - {series: 'gputally_gpu_used_seconds_total{job="g",instance="n1:10476",uuid="A"}', values: 0x10}
      - {series: 'gputally_gpu_unmeasured_seconds_total{job="g",instance="n1:10476",uuid="A"}', values: 0x10}
      - {series: 'gputally_gpu_observed_seconds_total{job="g",instance="n1:10476",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_gpu_allocated_seconds_total{job="g",instance="n1:10476",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_gpu_used_seconds_total{job="g",instance="n1:10476",uuid="B"}', values: 0x10}
      - {series: 'gputally_gpu_unmeasured_seconds_total{job="g",instance="n1:10476",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_gpu_holder_info{instance="n1:10476",uuid="A",owner="a",workload="python"}', values: 1x10}
      - {series: 'gputally_gpu_holder_info{instance="n1:10476",uuid="A",owner="b",workload="python"}', values: 1x10}
      - {series: 'gputally_gpu_holder_info{instance="n1:10476",uuid="B",owner="c",workload="python"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_gpus_idle:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",host="n1",uuid="A",owner="a",workload="python"}', value: 0.5}
          - {labels: '{source="gputally",host="n1",uuid="A",owner="b",workload="python"}', value: 0.5}
      - expr: round(1000 * target:gputally_gpus:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="gputally",job="g",instance="n1:10476"}', value: 1}
