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

  - name: A card counts with a description or without, and an impossible reading is left out
    interval: 1m
    input_series:
      - {series: 'nvidia_smi_gpu_info{uuid="A",name="L4",index="0",job="smi",instance="n1:9835"}', values: 1x10}
      - {series: 'nvidia_smi_utilization_gpu_ratio{uuid="A",job="smi",instance="n1:9835"}', values: 7x10}
      - {series: 'nvidia_smi_utilization_gpu_ratio{uuid="B"}', values: 0.5x10}
    promql_expr_test:
      - expr: round(1000 * device:gputally_nvidia_smi:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",gpu_model="L4",gpu="0",host="n1"}', value: 1}
          - {labels: '{uuid="B"}', value: 1}
      - expr: round(1000 * device:gputally_nvidia_smi_utilization:ratio) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="B"}', value: 0.5}
      - expr: round(1000 * target:gputally_gpus:info) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi"}', value: 1}
          - {labels: '{source="nvidia-smi",job="smi",instance="n1:9835"}', value: 1}

  - name: Processes split an idle card by their memory, and one that has left gets nothing
    interval: 1m
    input_series:
      - {series: 'nvidia_smi_gpu_info{uuid="A"}', values: 1x10}
      - {series: 'nvidia_smi_utilization_gpu_ratio{uuid="A"}', values: 0x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="A",pid="1",process_name="/bin/python"}', values: 1x10}
      - {series: 'nvidia_smi_compute_app_used_memory_bytes{uuid="A",pid="1"}', values: 300x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="A",pid="2",container_id="0123456789abcdef"}', values: 1x10}
      - {series: 'nvidia_smi_compute_app_used_memory_bytes{uuid="A",pid="2"}', values: 100x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="A",pid="3"}', values: 1x8}
    promql_expr_test:
      - expr: round(1000 * process:gputally_nvidia_smi_claim:max) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",pid="1",process_name="/bin/python"}', value: 300}
          - {labels: '{uuid="A",pid="2",container_id="0123456789abcdef"}', value: 100}
      - expr: round(1000 * holder:gputally_nvidia_smi_allocated:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="unknown",owner="unknown",workload="python"}', value: 0.75}
          - {labels: '{uuid="A",owner_kind="container",owner="0123456789ab"}', value: 0.25}
      - expr: round(1000 * holder:gputally_gpus_idle:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{source="nvidia-smi",uuid="A",owner_kind="unknown",owner="unknown",workload="python"}', value: 0.75}
          - {labels: '{source="nvidia-smi",uuid="A",owner_kind="container",owner="0123456789ab"}', value: 0.25}

  - name: A Slurm job goes before its processes, memory with no process is held, and a desktop is free
    interval: 1m
    input_series:
      - {series: 'nvidia_smi_gpu_info{uuid="A"}', values: 1x10}
      - {series: 'nvidia_smi_slurm_job_info{uuid="A",job_id="7",user="bo"}', values: 1x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="A",pid="1"}', values: 1x10}
      - {series: 'nvidia_smi_gpu_info{uuid="B"}', values: 1x10}
      - {series: 'nvidia_smi_memory_used_bytes{uuid="B"}', values: 2000000000x10}
      - {series: 'nvidia_smi_gpu_info{uuid="C",driver_model_current="WDDM"}', values: 1x10}
      - {series: 'nvidia_smi_utilization_gpu_ratio{uuid="C"}', values: 0x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="C",pid="1"}', values: 1x10}
      - {series: 'nvidia_smi_gpu_info{uuid="D"}', values: 1x10}
      - {series: 'nvidia_smi_utilization_gpu_ratio{uuid="D"}', values: 0x10}
      - {series: 'nvidia_smi_compute_app_info{uuid="D",pid="1",process_name="/usr/lib/Xorg"}', values: 1x10}
    promql_expr_test:
      - expr: round(1000 * holder:gputally_nvidia_smi_claim:sum) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{uuid="A",owner_kind="slurm",owner="bo",workload="job 7"}', value: 1}
          - {labels: '{uuid="B",owner_kind="unknown",owner="unknown"}', value: 1}
          - {labels: '{uuid="C",owner_kind="unknown",owner="unknown"}', value: 0}
          - {labels: '{uuid="D",owner_kind="unknown",owner="unknown"}', value: 0}
