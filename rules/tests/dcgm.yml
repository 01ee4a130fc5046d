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

  - name: Every generation of names gives a ratio, and so does a percentage that was divided by 100
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 50x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL_RATIO{UUID="B"}', values: 0.9x10}
      - {series: 'dcgm_gpu_utilization{UUID="C"}', values: 40x10}
      - {series: 'dcgm_fi_dev_gpu_util{uuid="D"}', values: 30x10}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{UUID="E"}', values: 0.2x10}
      - {series: 'dcgm_fi_prof_gr_engine_active{uuid="F"}', values: 0.1x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="G"}', values: 0.8x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="H"}', values: 1x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="I"}', values: 1x10}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID="I"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * series:gputally_dcgm_utilization:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{UUID="A"}', value: 0.5}
          - {labels: '{UUID="B"}', value: 0.9}
          - {labels: '{UUID="C"}', value: 0.4}
          - {labels: '{uuid="D"}', value: 0.3}
          - {labels: '{UUID="E"}', value: 0.2}
          - {labels: '{uuid="F"}', value: 0.1}
          - {labels: '{UUID="G"}', value: 0.8}
          - {labels: '{UUID="H"}', value: 0.01}
          - {labels: '{UUID="I"}', value: 1}

  - name: A pod that left with no staleness marker is not in the latest scrape, and neither is its memory
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="gone"}', values: 90x8}
      - {series: 'DCGM_FI_DEV_FB_USED{UUID="A",namespace="a",pod="gone"}', values: 9000x8}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: _x9 0 0}
    promql_expr_test:
      - expr: round(1000 * series:gputally_dcgm_sample:age) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{UUID="A",namespace="a",pod="gone"}', value: 120}
          - {labels: '{UUID="A"}', value: 0}
      - expr: round(1000 * series:gputally_dcgm_latest:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{UUID="A",uuid="A"}', value: 0}
      - expr: round(1000 * cluster:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm"}', value: 0}

  - name: The host is `node` before the exporter's own idea of it, and the instance where there is neither
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",modelName="L4",node="n1",Hostname="dcgm-x"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",hostname="n2",instance="i2"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{uuid="C",job="dcgm",instance="i3"}', values: 0x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_dcgm_weight:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",gpu_model="L4",host="n1"}', value: 1}
          - {labels: '{uuid="B",host="n2"}', value: 1}
          - {labels: '{uuid="C",host="i3"}', value: 1}
      - expr: round(1000 * target:gputally_gpus:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm"}', value: 1}
          - {labels: '{source="dcgm",instance="i2"}', value: 1}
          - {labels: '{source="dcgm",job="dcgm",instance="i3"}', value: 1}

  - name: A MIG instance weighs its slices of its own card's, and the card's zero is left out
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 0x10}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID="A",GPU_I_ID="1",GPU_I_PROFILE="1c.3g.40gb"}', values: 1x10}
      - {series: 'DCGM_FI_DEV_FB_USED{UUID="B",modelName="NVIDIA A30",GPU_I_ID="1",GPU_I_PROFILE="1g.6gb"}', values: 9000x10}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID="C",modelName="RTX PRO 5000",GPU_I_ID="1",GPU_I_PROFILE="1g.24gb"}', values: 0x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_dcgm_slices:count) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",GPU_I_ID="1"}', value: 3}
          - {labels: '{uuid="B",GPU_I_ID="1",gpu_model="NVIDIA A30"}', value: 1}
          - {labels: '{uuid="C",GPU_I_ID="1",gpu_model="RTX PRO 5000"}', value: 1}
      - expr: round(1000 * device:gputally_dcgm_weight:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",GPU_I_ID="1"}', value: 0.429}
          - {labels: '{uuid="B",GPU_I_ID="1",gpu_model="NVIDIA A30"}', value: 0.25}
          - {labels: '{uuid="C",GPU_I_ID="1",gpu_model="RTX PRO 5000"}', value: 0.5}
      - expr: round(1000 * owner:gputally_gpus_unmeasured:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",gpu_model="NVIDIA A30",owner_kind="unknown",owner="unknown"}', value: 0.25}

  - name: Pods split a time-sliced card's use by their own readings, and the rest by their slots
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 80x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="p",vgpu="0"}', values: 20x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="p",vgpu="1"}', values: 20x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="b",pod="q",vgpu="2"}', values: 60x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_dcgm_utilization:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A"}', value: 0.8}
      - expr: round(1000 * holder:gputally_dcgm_claim:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="0"}', value: 0.2}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="1"}', value: 0.2}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="b",workload="q",vgpu="2"}', value: 0.6}
      - expr: round(1000 * holder:gputally_dcgm_own_reading:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="0"}', value: 0.1}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="1"}', value: 0.1}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="b",workload="q",vgpu="2"}', value: 0.6}
      - expr: round(1000 * holder:gputally_dcgm_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="0"}', value: 0.1}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="1"}', value: 0.1}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="b",workload="q",vgpu="2"}', value: 0.6}
      - expr: round(1000 * holder:gputally_dcgm_unused:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="0"}', value: 0.067}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="1"}', value: 0.067}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="b",workload="q",vgpu="2"}', value: 0.067}

  - name: A pod whose own reading is NaN still holds its card, which keeps its use
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 60x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="p",vgpu="0"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="q",vgpu="1"}', values: 20x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_dcgm_sliced_claim:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="p",vgpu="0"}', value: 0.4}
          - {labels: '{uuid="A",owner_kind="kubernetes",owner="a",workload="q",vgpu="1"}', value: 0.2}
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",owner_kind="kubernetes",owner="a"}', value: 1}
      - expr: round(1000 * cluster:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm"}', value: 0.6}

  - name: A card that has its own series beside its one pod's is all the pod's
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 60x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",namespace="a",pod="p"}', values: 60x10}
    promql_expr_test:
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",owner_kind="kubernetes",owner="a"}', value: 1}
      - expr: round(1000 * owner:gputally_gpus_used:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",owner_kind="kubernetes",owner="a"}', value: 0.6}

  - name: A Slurm job goes before a pod, and its user before its number
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",hpc_job="41",namespace="slurm",pod="worker"}', values: 50x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",jobid="7",userid="1234"}', values: 50x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_dcgm_claim:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="slurm",owner="41",workload="job 41"}', value: 0.5}
          - {labels: '{uuid="B",owner_kind="slurm",owner="1234",workload="job 7"}', value: 0.5}

  - name: An exporter of any name is not billed for free cards, by its `up` or by its fellows
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",job="one",instance="i1",namespace="ops",pod="gpu-a"}', values: 0x10}
      - {series: 'up{job="one",instance="i1",namespace="ops",pod="gpu-a"}', values: 1x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",job="two",namespace="ops",pod="gpu-b"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",job="two",namespace="ops",pod="gpu-c",exported_namespace="a",exported_pod="p"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="D",job="three",instance="i3",namespace="b",pod="vllm"}', values: 0x10}
      - {series: 'up{job="vllm",instance="i4",namespace="b",pod="vllm"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * owner:gputally_gpus_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",owner_kind="kubernetes",owner="a"}', value: 1}
          - {labels: '{source="dcgm",owner_kind="kubernetes",owner="b"}', value: 1}

  - name: With no holder named, work or memory in any unit makes a card held
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A"}', values: 2x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL_RATIO{UUID="B"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_FB_USED_BYTES{UUID="B"}', values: 2147483648x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL_RATIO{UUID="C"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_FB_USED_BYTES{UUID="C"}', values: 400000000x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_dcgm_claim:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="unknown",owner="unknown"}', value: 1}
          - {labels: '{uuid="B",owner_kind="unknown",owner="unknown"}', value: 1}
          - {labels: '{uuid="C",owner_kind="unknown",owner="unknown"}', value: 0}

  - name: A pod is idle on the card that does no work, and not on one that works or gives no reading
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",gpu="0",Hostname="n1",namespace="a",pod="p"}', values: 0x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",gpu="1",Hostname="n1",namespace="a",pod="p"}', values: 90x10}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",gpu="2",Hostname="n1",namespace="a",pod="p"}', values: 218322032x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_gpus_idle:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="dcgm",uuid="A",gpu="0",host="n1",owner_kind="kubernetes",owner="a",workload="p"}', value: 1}
          - {labels: '{source="dcgm",uuid="B",gpu="1",host="n1",owner_kind="kubernetes",owner="a",workload="p"}', value: 0}
