# From other exporters' own series to the alerts.
rule_files: [../dcgm.yml, ../kubernetes.yml, ../amd.yml, ../alerts-usage.yml]
evaluation_interval: 4m
group_eval_order: [gputally-dcgm, gputally-kubernetes, gputally-amd, gputally-alerts-usage]
tests:
  - name: An idle card names its pod or job once, though the pod works on another and its neighbour is busy
    interval: 4m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",gpu="0",Hostname="n1",namespace="ml",pod="train"}', values: 0x61}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",gpu="1",Hostname="n1",namespace="ml",pod="train"}', values: 90x61}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="C",gpu="2",Hostname="n1",namespace="ml",pod="busy"}', values: 90x61}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="D",gpu="3",Hostname="n1",namespace="ml",pod="once"}', values: 0x30 50 0x30}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="E",gpu="4",Hostname="n1",namespace="ml",pod="unread"}', values: 218322032x61}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="F",gpu="5",Hostname="n1"}', values: 0x61}
      - {series: 'amd_gpu_gfx_activity{hostname="n2",gpu_id="0",job_id="7",job_user="bo"}', values: 0x30 stale 0x30}
    alert_rule_test:
      - {alertname: GputallyWorkloadHoldsIdleGpu, eval_time: 236m}
      - {alertname: GputallyOwnerHoldsIdleGpus, eval_time: 240m}
      - alertname: GputallyWorkloadHoldsIdleGpu
        eval_time: 240m
        exp_alerts:
          - exp_labels: {host: n1, gpu: "0", uuid: A, owner_kind: kubernetes, owner: ml, workload: train, severity: info}
            exp_annotations:
              summary: A workload has held a GPU and left it idle for four hours.
              description: GPU 0 on n1 is held by ml (train), and does no work.
              runbook: docs/runbook.md#gputallyworkloadholdsidlegpu
          - exp_labels: {host: n2, gpu: "0", owner_kind: slurm, owner: bo, workload: job 7, severity: info}
            exp_annotations:
              summary: A workload has held a GPU and left it idle for four hours.
              description: GPU 0 on n2 is held by bo (job 7), and does no work.
              runbook: docs/runbook.md#gputallyworkloadholdsidlegpu

  - name: A target that had GPUs fires for as long as it is down, but not one that had none or that has left
    interval: 4m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="A",job="dcgm",instance="dead"}', values: 0 stale}
      - {series: 'up{job="dcgm",instance="dead"}', values: 1 0x29 1}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{UUID="B",job="dcgm",instance="left"}', values: 0 stale}
      - {series: 'up{job="dcgm",instance="left"}', values: 1 0 stale}
      - {series: 'up{job="web",instance="other"}', values: 1 0x30}
    alert_rule_test:
      - {alertname: GputallyExporterDown, eval_time: 12m}
      - alertname: GputallyExporterDown
        eval_time: 16m
        exp_alerts: &down
          - exp_labels: {job: dcgm, instance: dead, severity: warning}
            exp_annotations:
              summary: An exporter is down.
              description: The target dead of the job dcgm cannot be scraped, so nothing is known of any GPUs or servers that it watches.
              runbook: docs/runbook.md#gputallyexporterdown
      - {alertname: GputallyExporterDown, eval_time: 120m, exp_alerts: *down}
      - {alertname: GputallyExporterDown, eval_time: 124m}

  - name: A target that ran gputally fires for as long as it is down, though it never showed a GPU
    interval: 4m
    input_series:
      - {series: 'gputally_build_info{version="1",job="gputally",instance="gateway"}', values: 1 stale}
      - {series: 'up{job="gputally",instance="gateway"}', values: 1 0x29 1}
      - {series: 'gputally_build_info{version="1",job="gputally",instance="well"}', values: 1x31}
      - {series: 'up{job="gputally",instance="well"}', values: 1x31}
    alert_rule_test:
      - {alertname: GputallyExporterDown, eval_time: 12m}
      - alertname: GputallyExporterDown
        eval_time: 16m
        exp_alerts: &gateway
          - exp_labels: {job: gputally, instance: gateway, severity: warning}
            exp_annotations:
              summary: An exporter is down.
              description: The target gateway of the job gputally cannot be scraped, so nothing is known of any GPUs or servers that it watches.
              runbook: docs/runbook.md#gputallyexporterdown
      - {alertname: GputallyExporterDown, eval_time: 120m, exp_alerts: *gateway}
      - {alertname: GputallyExporterDown, eval_time: 124m}

  - name: A target that has never answered fires only if `gputally up` lists it, whatever its job is called
    interval: 4m
    input_series:
      - {series: 'up{job="gputally",instance="listed"}', values: 0x30 1}
      - {series: 'target:gputally_listed:info{job="gputally",instance="listed"}', values: 1x31}
      - {series: 'up{job="gputally",instance="discovered"}', values: 0x31}
    alert_rule_test:
      - {alertname: GputallyExporterDown, eval_time: 8m}
      - alertname: GputallyExporterDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: gputally, instance: listed, severity: warning}
            exp_annotations:
              summary: An exporter is down.
              description: The target listed of the job gputally cannot be scraped, so nothing is known of any GPUs or servers that it watches.
              runbook: docs/runbook.md#gputallyexporterdown
      - {alertname: GputallyExporterDown, eval_time: 124m}
