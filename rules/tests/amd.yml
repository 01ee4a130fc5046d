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

  - name: Readings are taken under any prefix, and impossible ones are left out
    interval: 1m
    input_series:
      - {series: 'gpu_gfx_activity{gpu_id="0"}', values: 50x10}
      - {series: 'x_gpu_gfx_activity{gpu_id="1"}', values: 20x10}
      - {series: 'gpu_gfx_activity{gpu_id="2"}', values: 65535x10}
      - {series: 'x_gpu_used_vram{gpu_id="1"}', values: 9000x10}
      - {series: 'gpu_used_vram{gpu_id="2"}', values: 4294967295x10}
      - {series: 'gpu_gfx_busy_instantaneous{gpu_id="0",xcc_index="0"}', values: 10x10}
      - {series: 'gpu_gfx_busy_instantaneous{gpu_id="0",xcc_index="1"}', values: 30x10}
    promql_expr_test:
      - expr: round(1000 * series:gputally_amd_activity:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu_id="0"}', value: 0.5}
          - {labels: '{gpu_id="1"}', value: 0.2}
      - expr: round(1000 * series:gputally_amd_memory:mebibytes) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu_id="1"}', value: 9000}
      - expr: round(1000 * series:gputally_amd_busy:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu_id="0"}', value: 0.2}

  - name: A job that left with no staleness marker is not in the latest scrape
    interval: 1m
    input_series:
      - {series: 'gpu_gfx_activity{hostname="n1",gpu_id="0",job_id="7"}', values: 90x8}
      - {series: 'gpu_gfx_activity{hostname="n1",gpu_id="0"}', values: _x9 0 0}
    promql_expr_test:
      - expr: round(1000 * series:gputally_amd_sample:age) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{hostname="n1",gpu_id="0",job_id="7"}', value: 120}
          - {labels: '{hostname="n1",gpu_id="0"}', value: 0}
      - expr: round(1000 * series:gputally_amd_latest:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{hostname="n1",gpu_id="0",host="n1",gpu="0"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd"}', value: 0}

  - name: Partitions are parts of one card, by their number or by its mode, and only their own readings count
    interval: 1m
    input_series:
      - {series: 'gpu_gfx_activity{gpu_id="0",serial_number="69",gpu_partition_id="0"}', values: 45x10}
      - {series: 'gpu_used_vram{gpu_id="1",serial_number="69",gpu_partition_id="1"}', values: 10x10}
      - {series: 'gpu_gfx_busy_instantaneous{gpu_id="1",serial_number="69",gpu_partition_id="1"}', values: 90x10}
      - {series: 'gpu_gfx_activity{gpu_id="2",serial_number="70",gpu_partition_id="0",gpu_compute_partition_type="cpx"}', values: 40x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_amd_first:bool) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="0",uuid="69"}', value: 1}
          - {labels: '{gpu="1",uuid="69"}', value: 0}
          - {labels: '{gpu="2",uuid="70",gpu_compute_partition_type="cpx"}', value: 1}
      - expr: round(1000 * device:gputally_amd_weight:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="0",uuid="69"}', value: 0.5}
          - {labels: '{gpu="1",uuid="69"}', value: 0.5}
          - {labels: '{gpu="2",uuid="70"}', value: 0.125}
      - expr: round(1000 * device:gputally_amd_utilization:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="1"}', value: 0.9}
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd"}', value: 2}

  - name: Virtual cards with no identity are whole, and two
    interval: 1m
    input_series:
      - {series: 'gpu_gfx_activity{gpu_id="0",gpu_uuid="00000000-0000",gpu_partition_id="4294967295"}', values: 0x10}
      - {series: 'gpu_gfx_activity{gpu_id="1",gpu_uuid="00000000-0000",gpu_partition_id="4294967295"}', values: 0x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_amd_weight:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="0"}', value: 1}
          - {labels: '{gpu="1"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_observed:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd"}', value: 2}

  - name: Holders share a card equally, the exporter's own pod holds nothing, and an idle pod is named
    interval: 1m
    input_series:
      - {series: 'gpu_gfx_activity{gpu_id="0",job_id="7"}', values: 50x10}
      - {series: 'gpu_gfx_activity{gpu_id="0",job_id="8",job_user="bo"}', values: 50x10}
      - {series: 'gpu_gfx_activity{gpu_id="1",hostname="n1",namespace="a",pod="p"}', values: 0x10}
      - {series: 'gpu_gfx_activity{gpu_id="2",job="amd",instance="i",namespace="ops",pod="mine"}', values: 0x10}
      - {series: 'up{job="amd",instance="i",namespace="ops",pod="mine"}', values: 1x10}
      - {series: 'gpu_gfx_activity{gpu_id="3"}', values: 0x10}
      - {series: 'gpu_used_vram{gpu_id="3"}', values: 9000x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_amd_claim:bool) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="0",owner_kind="slurm",owner="7",workload="job 7"}', value: 1}
          - {labels: '{gpu="0",owner_kind="slurm",owner="bo",workload="job 8"}', value: 1}
          - {labels: '{gpu="1",host="n1",owner_kind="kubernetes",owner="a",workload="p"}', value: 1}
          - {labels: '{gpu="2",host="i",owner_kind="unknown",owner="unknown"}', value: 0}
          - {labels: '{gpu="3",owner_kind="unknown",owner="unknown"}', value: 1}
      - expr: round(1000 * holder:gputally_amd_allocated:sum{gpu="0"}) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{gpu="0",owner_kind="slurm",owner="7",workload="job 7"}', value: 0.5}
          - {labels: '{gpu="0",owner_kind="slurm",owner="bo",workload="job 8"}', value: 0.5}
      - expr: round(1000 * (holder:gputally_gpus_idle:sum > 0)) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",gpu="1",host="n1",owner_kind="kubernetes",owner="a",workload="p"}', value: 1}
          - {labels: '{source="amd",gpu="3",owner_kind="unknown",owner="unknown"}', value: 1}
      - expr: round(1000 * target:gputally_gpus:info{job="amd"}) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="amd",job="amd",instance="i"}', value: 1}
