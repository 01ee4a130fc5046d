rule_files: [../serving.yml, ../alerts-serving.yml]
evaluation_interval: 1m
group_eval_order: [gputally-serving, gputally-alerts-serving]
tests:
  - name: A server that stays down fires after ten minutes
    interval: 1m
    input_series:
      - series: 'gputally_llm_up{instance="n1",pool="chat",backend="127.0.0.1:8080",engine="llama.cpp"}'
        values: 1 0x20
    alert_rule_test:
      - {alertname: GputallyBackendDown, eval_time: 10m}
      - alertname: GputallyBackendDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: "n1", pool: "chat", backend: "127.0.0.1:8080", severity: "warning"}
            exp_annotations:
              summary: An LLM server is down.
              description: The server 127.0.0.1:8080 in the pool chat on n1 does not serve.
              runbook: docs/runbook.md#gputallybackenddown

  - name: A queue fires unless it empties
    interval: 1m
    input_series:
      - series: 'gputally_pool_requests_waiting{instance="n1",pool="chat"}'
        values: 0 4x20
      - series: 'gputally_pool_requests_waiting{instance="n1",pool="embed"}'
        values: 4x7 0 4x12
    alert_rule_test:
      - {alertname: GputallyRequestsQueueing, eval_time: 15m}
      - alertname: GputallyRequestsQueueing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: "n1", pool: "chat", severity: "warning"}
            exp_annotations:
              summary: Requests have been waiting for 15 minutes.
              description: The pool chat on n1 has 4 request(s) in its queues.
              runbook: docs/runbook.md#gputallyrequestsqueueing

  - name: Errors fire in a busy pool, but not in a quiet one, and abandoned requests are no errors
    interval: 1m
    input_series:
      - series: 'gputally_http_requests_total{instance="n1",pool="chat",method="POST",route="other",status="200"}'
        values: 0+90x20
      - series: 'gputally_http_requests_total{instance="n1",pool="chat",method="POST",route="other",status="502"}'
        values: 0+10x20
      - series: 'gputally_http_requests_total{instance="n1",pool="quiet",method="POST",route="other",status="502"}'
        values: 0+1x20
      - series: 'gputally_http_requests_total{instance="n1",pool="impatient",method="POST",route="other",status="499"}'
        values: 0+100x20
    alert_rule_test:
      - {alertname: GputallyHighErrorRate, eval_time: 10m}
      - alertname: GputallyHighErrorRate
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pool: "chat", severity: "critical"}
            exp_annotations:
              summary: Over 5% of requests fail.
              description: In the pool chat, 10% of requests end in a 5xx.
              runbook: docs/runbook.md#gputallyhigherrorrate
