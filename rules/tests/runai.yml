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

  - name: The newest generation of bookings counts in each cluster, and a job that has left does not
    interval: 1m
    input_series:
      - {series: 'runai_allocated_gpu_count_per_pod{cluster="new",node="n1",pod_name="p",pod_namespace="runai-a"}', values: 0.5x10}
      - {series: 'runai_allocated_gpu_count_per_project{cluster="new",project="a"}', values: 0.5x10}
      - {series: 'runai_job_allocated_gpus{cluster="mid",job_uuid="1",project="b"}', values: 2x10}
      - {series: 'runai_job_allocated_gpus{cluster="mid",job_uuid="2",project="b"}', values: 8x8}
      - {series: 'runai_allocated_gpus{cluster="mid",pod_group_uuid="1",project="b"}', values: 2x10}
      - {series: 'runai_pod_group_phase_with_info{cluster="mid",pod_group_uuid="1",phase="Running"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * pod:gputally_runai_booked:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="new",node="n1",pod_name="p",pod_namespace="runai-a"}', value: 0.5}
      - expr: round(1000 * project:gputally_runai_booked:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="new",project="a"}', value: 0.5}
      - expr: round(1000 * job:gputally_runai_booked:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="mid",job_uuid="1",project="b"}', value: 2}
      - expr: round(1000 * group:gputally_runai_booked:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="mid",pod_group_uuid="1",project="b"}', value: 2}
      - expr: round(1000 * project_node:gputally_runai_booked:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{cluster="new",node="n1",owner_kind="kubernetes",owner="a"}', value: 0.5}
          - {labels: '{cluster="mid",owner_kind="kubernetes",owner="b"}', value: 2}

  - name: A node's newest readings count, and an impossible one leaves its pod unmeasured
    interval: 1m
    input_series:
      - {series: 'runai_gpu_utilization_per_gpu{node="n1",gpu="0"}', values: 40x10}
      - {series: 'runai_node_gpu_utilization{node="n1",gpu="0"}', values: 99x10}
      - {series: 'runai_gpu_utilization_with_pod_info{node="n2",gpu="0",pod_namespace="runai-a",pod_name="p"}', values: 999x10}
    promql_expr_test:
      - expr: round(1000 * series:gputally_runai_utilization:percent) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu="0"}', value: 40}
          - {labels: '{node="n2",gpu="0",pod_namespace="runai-a",pod_name="p"}', value: 999}
      - expr: round(1000 * device:gputally_runai_utilization:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu="0"}', value: 0.4}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",owner_kind="unknown",owner="unknown"}', value: 0.4}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",owner_kind="kubernetes",owner="a"}', value: 1}

  - name: Pods split a GPU's use by their own readings, and are named when it is idle
    interval: 1m
    input_series:
      - {series: 'runai_gpu_utilization_per_gpu{node="n1",gpu="0"}', values: 80x10}
      - {series: 'runai_gpu_utilization_per_pod_per_gpu{node="n1",gpu="0",project="a",pod_name="p"}', values: 30x10}
      - {series: 'runai_gpu_utilization_per_pod_per_gpu{node="n1",gpu="0",project="b",pod_name="q"}', values: 10x10}
      - {series: 'runai_gpu_utilization_per_gpu{node="n1",gpu="1"}', values: 0x10}
      - {series: 'runai_gpu_utilization_per_pod_per_gpu{node="n1",gpu="1",project="c",pod_name="r"}', values: 0x10}
    promql_expr_test:
      - expr: round(1000 * pod_device:gputally_runai_claim:max{gpu="0"}) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu="0",project="a",pod_name="p"}', value: 30}
          - {labels: '{node="n1",gpu="0",project="b",pod_name="q"}', value: 10}
      - expr: round(1000 * holder:gputally_runai_claim:sum{owner="a"}) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu="0",owner_kind="kubernetes",owner="a",workload="p"}', value: 30}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",owner_kind="kubernetes",owner="a"}', value: 0.6}
          - {labels: '{source="runai",owner_kind="kubernetes",owner="b"}', value: 0.2}
          - {labels: '{source="runai",owner_kind="kubernetes",owner="c"}', value: 0}
      - expr: round(1000 * (holder:gputally_gpus_idle:sum > 0)) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",host="n1",gpu="1",owner_kind="kubernetes",owner="c",workload="r"}', value: 1}

  - name: Nodes have their count and model, and a scheduler with no bookings gives a zero
    interval: 1m
    input_series:
      - {series: 'runai_gpu_count_per_node{node="n1",modelName="L4",job="runai",instance="i"}', values: 8x10}
      - {series: 'runai_mig_mode_gpu_count{node="n2"}', values: 2x10}
      - {series: 'runai_gpu_last_active_time{node="n3",gpu="0"}', values: 1x10}
      - {series: 'runai_project_info{project="a"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * node:gputally_runai_gpus:count) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1"}', value: 8}
          - {labels: '{node="n2"}', value: 2}
          - {labels: '{node="n3"}', value: 1}
      - expr: round(1000 * node:gputally_runai_model:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{node="n1",gpu_model="L4"}', value: 1}
          - {labels: '{node="n2"}', value: 1}
          - {labels: '{node="n3"}', value: 1}
      - expr: round(1000 * cluster:gputally_runai_scheduler:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",gpu_model="L4"}', value: 0}
          - {labels: '{source="runai"}', value: 0}
      - expr: round(1000 * target:gputally_gpus:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="runai",job="runai",instance="i"}', value: 1}
