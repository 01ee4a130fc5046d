# What LLM servers and nginx do.
#
# No rule here reads another, because `gputally snapshot` sends the same expressions to servers with no rules.
# So each counts an exporter once by itself, in the same way:
#
#   max by (cluster, instance, ...)      merges the copies of an HA pair;
#   / ... min by (cluster, instance)     divides by the number of instances on which the same GPUs grow;
#   or ...                               keeps a host that has no GPU.
#
# The ratios take an hour, since a server is idle between requests and may count tokens only at a request's end.
groups:
  - name: gputally-serving
    rules:
      # Prompt tokens a second.
      - record: pool:gputally_prompt_tokens:rate3m
        expr: |
          sum by (cluster, pool) (
            max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m])))

      # Tokens generated a second.
      - record: pool:gputally_generated_tokens:rate3m
        expr: |
          sum by (cluster, pool) (
            max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m])))

      # Requests a second.
      - record: pool:gputally_http_requests:rate3m
        expr: |
          sum by (cluster, pool) (
            max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m])))

      # Requests a second that ended in a 5xx. Where nginx logged requests, no error is a known zero.
      - record: pool:gputally_http_errors:rate3m
        expr: |
          sum by (cluster, pool) (
            max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
          or 0 * group by (cluster, pool) (rate(gputally_http_requests_total[3m]))

      # The share of requests that ended in a 5xx. It is absent while there are no requests.
      - record: pool:gputally_http_errors_per_request:ratio_rate3m
        expr: |
          (
            sum by (cluster, pool) (
              max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
              / on (cluster, instance) group_left () min by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
                * on (cluster, uuid) group_left () count by (cluster, uuid) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
              or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
            or 0 * group by (cluster, pool) (rate(gputally_http_requests_total[3m])))
          / (sum by (cluster, pool) (
            max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))) > 0)

      # Prompt tokens a second, for each model.
      - record: model:gputally_prompt_tokens:rate3m
        expr: |
          sum by (cluster, pool, engine, model) (
            max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m])))

      # Tokens generated a second, for each model.
      - record: model:gputally_generated_tokens:rate3m
        expr: |
          sum by (cluster, pool, engine, model) (
            max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m]))
            / on (cluster, instance) group_left () min by (cluster, instance) (
              group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)
              * on (cluster, uuid) group_left () count by (cluster, uuid) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]) > 0)))
            or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m])))

      # GPU energy for each generated token, idle time included, of the servers that have both figures.
      - record: model:gputally_joules_per_token:ratio_rate1h
        expr: |
          sum by (cluster, pool, engine, model) (
            max by (cluster, instance, pool, backend, engine, model, gpu_model) (
              rate(gputally_llm_energy_joules_total[1h])
              and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_generated_tokens_total[1h]))
            / on (cluster, instance) group_left () (
              min by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
                * on (cluster, uuid) group_left () count by (cluster, uuid) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
              or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h]))))
          / (sum by (cluster, pool, engine, model) (
            max by (cluster, instance, pool, backend, engine, model) (
              rate(gputally_llm_generated_tokens_total[1h])
              and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_energy_joules_total[1h]))
            / on (cluster, instance) group_left () (
              min by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
                * on (cluster, uuid) group_left () count by (cluster, uuid) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
              or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h])))) > 0)

      # The price of the GPU time held for a million generated tokens. It is absent if any GPU has no price.
      - record: model:gputally_cost_per_million_tokens:ratio_rate1h
        expr: |
          1e6 / 3600 * sum by (cluster, pool, engine, model, currency) (
            max by (cluster, instance, pool, backend, engine, model, gpu_model) (
              rate(gputally_llm_gpu_allocated_seconds_total[1h])
              and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_generated_tokens_total[1h]))
            * on (cluster, instance, gpu_model) group_left (currency)
              topk by (cluster, instance, gpu_model) (1, gputally_gpu_price_per_hour)
            / on (cluster, instance) group_left () (
              min by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
                * on (cluster, uuid) group_left () count by (cluster, uuid) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
              or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h]))))
          / on (cluster, pool, engine, model) group_left () (sum by (cluster, pool, engine, model) (
            max by (cluster, instance, pool, backend, engine, model) (
              rate(gputally_llm_generated_tokens_total[1h])
              and on (cluster, instance, pool, backend, engine, model) rate(gputally_llm_gpu_allocated_seconds_total[1h]))
            / on (cluster, instance) group_left () (
              min by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)
                * on (cluster, uuid) group_left () count by (cluster, uuid) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]) > 0)))
              or group by (cluster, instance) (rate(gputally_llm_generated_tokens_total[1h])))) > 0)
          unless on (cluster, pool, engine, model) (
            rate(gputally_llm_gpu_allocated_seconds_total[1h])
            unless on (cluster, instance, gpu_model) gputally_gpu_price_per_hour)
