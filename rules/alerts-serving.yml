# LLM servers and nginx. Load serving.yml too.
groups:
  - name: gputally-alerts-serving
    rules:
      # A server that sleeps or is busy is up. The wait lets a model load.
      - alert: GputallyBackendDown
        expr: |
          max by (cluster, instance, pool, backend) (gputally_llm_up) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An LLM server is down.
          description: The server {{ $labels.backend }} in the pool {{ $labels.pool }} on {{ $labels.instance }} does not serve.
          runbook: docs/runbook.md#gputallybackenddown

      # A queue that empties now and then is a server in good use.
      - alert: GputallyRequestsQueueing
        expr: |
          max by (cluster, instance, pool) (gputally_pool_requests_waiting) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Requests have been waiting for 15 minutes.
          description: The pool {{ $labels.pool }} on {{ $labels.instance }} has {{ $value }} request(s) in its queues.
          runbook: docs/runbook.md#gputallyrequestsqueueing

      # With a request or two a minute, one failure would be a high rate.
      - alert: GputallyHighErrorRate
        expr: |
          pool:gputally_http_errors_per_request:ratio_rate3m > 0.05
          and pool:gputally_http_requests:rate3m > 0.05
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Over 5% of requests fail.
          description: In the pool {{ $labels.pool }}, {{ $value | humanizePercentage }} of requests end in a 5xx.
          runbook: docs/runbook.md#gputallyhigherrorrate
