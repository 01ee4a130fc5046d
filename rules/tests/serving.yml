rule_files: [../serving.yml]
evaluation_interval: 5m
tests:
  - name: A pool's tokens add up over nodes, and copies count once
    interval: 1m
    input_series:
      - series: 'gputally_pool_generated_tokens_total{instance="n1",pool="chat",replica="a"}'
        values: 0+600x10
      - series: 'gputally_pool_generated_tokens_total{instance="n1",pool="chat",replica="b"}'
        values: 0+600x10
      - series: 'gputally_pool_generated_tokens_total{instance="n2",pool="chat"}'
        values: 0+60x10
      - series: 'gputally_pool_prompt_tokens_total{instance="n2",pool="chat"}'
        values: 0+120x10
    promql_expr_test:
      - expr: round(1000 * pool:gputally_generated_tokens:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="chat"}', value: 11}
      - expr: round(1000 * pool:gputally_prompt_tokens:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="chat"}', value: 2}

  - name: Errors are the 5xx, and a pool with no requests has no ratio
    interval: 1m
    input_series:
      - series: 'gputally_http_requests_total{instance="n1",pool="chat",method="POST",route="other",status="200"}'
        values: 0+90x20
      - series: 'gputally_http_requests_total{instance="n1",pool="chat",method="POST",route="other",status="502"}'
        values: 0+30x20
      - series: 'gputally_http_requests_total{instance="n1",pool="fine",method="POST",route="other",status="499"}'
        values: 0+60x20
      - series: 'gputally_http_requests_total{instance="n1",pool="still",method="POST",route="other",status="200"}'
        values: 0+0x20
    promql_expr_test:
      - expr: round(1000 * pool:gputally_http_requests:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="chat"}', value: 2}
          - {labels: '{pool="fine"}', value: 1}
          - {labels: '{pool="still"}', value: 0}
      - expr: round(1000 * pool:gputally_http_errors:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="chat"}', value: 0.5}
          - {labels: '{pool="fine"}', value: 0}
          - {labels: '{pool="still"}', value: 0}
      - expr: round(1000 * pool:gputally_http_errors_per_request:ratio_rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="chat"}', value: 0.25}
          - {labels: '{pool="fine"}', value: 0}

  - name: Half a GPU at 3.60 an hour and 200 W, for 50 tokens a second, is 10 a million and 4 J each; a server on no GPU is left out
    interval: 1m
    input_series:
      - series: 'gputally_llm_generated_tokens_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen"}'
        values: 0+3000x70
      - series: 'gputally_llm_prompt_tokens_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen"}'
        values: 0+6000x70
      - series: 'gputally_llm_generated_tokens_total{instance="n1",pool="chat",backend="cpu",engine="llama.cpp",model="qwen"}'
        values: 0+600x70
      - series: 'gputally_llm_energy_joules_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen",gpu_model="L4"}'
        values: 0+12000x70
      - series: 'gputally_llm_gpu_allocated_seconds_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen",gpu_model="L4"}'
        values: 0+30x70
      - series: 'gputally_gpu_price_per_hour{instance="n1",gpu_model="L4",currency="USD"}'
        values: 3.6x70
    promql_expr_test:
      - expr: round(1000 * model:gputally_generated_tokens:rate3m) / 1000
        eval_time: 70m
        exp_samples:
          - {labels: '{pool="chat",engine="llama.cpp",model="qwen"}', value: 60}
      - expr: round(1000 * model:gputally_prompt_tokens:rate3m) / 1000
        eval_time: 70m
        exp_samples:
          - {labels: '{pool="chat",engine="llama.cpp",model="qwen"}', value: 100}
      - expr: round(1000 * model:gputally_joules_per_token:ratio_rate1h) / 1000
        eval_time: 70m
        exp_samples:
          - {labels: '{pool="chat",engine="llama.cpp",model="qwen"}', value: 4}
      - expr: round(1000 * model:gputally_cost_per_million_tokens:ratio_rate1h) / 1000
        eval_time: 70m
        exp_samples:
          - {labels: '{pool="chat",engine="llama.cpp",model="qwen",currency="USD"}', value: 10}

  - name: A model with a GPU that has no price has no cost
    interval: 1m
    input_series:
      - series: 'gputally_llm_generated_tokens_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen"}'
        values: 0+3000x10
      - series: 'gputally_llm_gpu_allocated_seconds_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen",gpu_model="L4"}'
        values: 0+30x10
      - series: 'gputally_llm_gpu_allocated_seconds_total{instance="n1",pool="chat",backend="a",engine="llama.cpp",model="qwen",gpu_model="T4"}'
        values: 0+30x10
      - series: 'gputally_gpu_price_per_hour{instance="n1",gpu_model="L4",currency="USD"}'
        values: 3.6x10
    promql_expr_test:
      - expr: round(1000 * model:gputally_cost_per_million_tokens:ratio_rate1h) / 1000
        eval_time: 10m
        exp_samples: []

  - name: A card that moved does not halve its hosts' tokens, and an exporter under two instances counts once
    interval: 1m
    input_series:
      - {series: 'gputally_gpu_observed_seconds_total{instance="n1",uuid="A"}', values: 600x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n2",uuid="A"}', values: 0+60x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n3",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_gpu_observed_seconds_total{instance="n3.example",uuid="B"}', values: 0+60x10}
      - {series: 'gputally_pool_generated_tokens_total{instance="n1",pool="moved"}', values: 0+600x10}
      - {series: 'gputally_pool_generated_tokens_total{instance="n2",pool="moved"}', values: 0+600x10}
      - {series: 'gputally_pool_generated_tokens_total{instance="n3",pool="twice"}', values: 0+600x10}
      - {series: 'gputally_pool_generated_tokens_total{instance="n3.example",pool="twice"}', values: 0+600x10}
    promql_expr_test:
      - expr: round(1000 * pool:gputally_generated_tokens:rate3m) / 1000
        eval_time: 10m
        exp_samples:
          - {labels: '{pool="moved"}', value: 20}
          - {labels: '{pool="twice"}', value: 10}
