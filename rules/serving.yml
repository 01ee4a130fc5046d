# What LLM servers and nginx do.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-serving
    rules:
      # Prompt tokens a second.
      - record: pool:gputally_prompt_tokens:rate3m
        expr: |
          sum by (cluster, pool) (
            (
              max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool) (rate(gputally_pool_prompt_tokens_total[3m])))
      # Tokens generated a second.
      - record: pool:gputally_generated_tokens:rate3m
        expr: |
          sum by (cluster, pool) (
            (
              max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool) (rate(gputally_pool_generated_tokens_total[3m])))
      # Requests a second.
      - record: pool:gputally_http_requests:rate3m
        expr: |
          sum by (cluster, pool) (
            (
              max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m])))
      # Requests a second that ended in a 5xx.
      - record: pool:gputally_http_errors:rate3m
        expr: |
          sum by (cluster, pool) (
            (
              max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
          or (
            0
            * sum by (cluster, pool) (
              (
                max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
              or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))))
      # The share of requests that ended in a 5xx. Absent while there are none at all.
      - record: pool:gputally_http_errors_per_request:ratio_rate3m
        expr: |
          (
            sum by (cluster, pool) (
              (
                max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
              or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total{status=~"5.."}[3m])))
            or (
              0
              * sum by (cluster, pool) (
                (
                  max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
                  / on (cluster, instance) group_left () max by (cluster, instance) (
                    group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                    * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
                or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m])))))
          / (
            sum by (cluster, pool) (
              (
                max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
              or max by (cluster, instance, pool, method, route, status) (rate(gputally_http_requests_total[3m])))
            > 0)
      # Prompt tokens a second.
      - record: model:gputally_prompt_tokens:rate3m
        expr: |
          sum by (cluster, pool, engine, model) (
            (
              max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_prompt_tokens_total[3m])))
      # Tokens generated a second.
      - record: model:gputally_generated_tokens:rate3m
        expr: |
          sum by (cluster, pool, engine, model) (
            (
              max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m]))
              / on (cluster, instance) group_left () max by (cluster, instance) (
                group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m]))
                * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[3m])))))
            or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[3m])))
      # GPU energy for each generated token, idle time included.
      - record: model:gputally_joules_per_token:ratio_rate1h
        expr: |
          sum by (cluster, pool, engine, model) (
            (
              (
                max by (cluster, instance, pool, backend, engine, model, gpu_model) (rate(gputally_llm_energy_joules_total[1h]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
              or max by (cluster, instance, pool, backend, engine, model, gpu_model) (rate(gputally_llm_energy_joules_total[1h])))
            and on (cluster, pool, engine, model, instance, backend) (
              (
                max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
              or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))))
          / on (cluster, pool, engine, model) group_left () (
            sum by (cluster, pool, engine, model) (
              (
                (
                  max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))
                  / on (cluster, instance) group_left () max by (cluster, instance) (
                    group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                    * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h])))
              and on (cluster, pool, engine, model, instance, backend) (
                (
                  max by (cluster, instance, pool, backend, engine, model, gpu_model) (rate(gputally_llm_energy_joules_total[1h]))
                  / on (cluster, instance) group_left () max by (cluster, instance) (
                    group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                    * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                or max by (cluster, instance, pool, backend, engine, model, gpu_model) (rate(gputally_llm_energy_joules_total[1h]))))
            > 0)
      # The price of the GPU time held for a million generated tokens. Absent if any has no price.
      - record: model:gputally_cost_per_million_tokens:ratio_rate1h
        expr: |
          (
            (
              sum by (cluster, pool, engine, model, currency) (
                (
                  (
                    (
                      max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                        rate(gputally_llm_gpu_allocated_seconds_total[1h]))
                      / on (cluster, instance) group_left () max by (cluster, instance) (
                        group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                        * on (cluster, uuid) group_left () count by (cluster, uuid) (
                          group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                    or max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                      rate(gputally_llm_gpu_allocated_seconds_total[1h])))
                  * on (cluster, instance, gpu_model) group_left (currency) topk by (cluster, instance, gpu_model) (
                    1, max by (cluster, instance, gpu_model, currency) (gputally_gpu_price_per_hour)))
                and on (cluster, pool, engine, model, instance, backend) (
                  (
                    max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))
                    / on (cluster, instance) group_left () max by (cluster, instance) (
                      group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                      * on (cluster, uuid) group_left () count by (cluster, uuid) (
                        group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                  or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))))
              / on (cluster, pool, engine, model) group_left () (
                sum by (cluster, pool, engine, model) (
                  (
                    (
                      max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h]))
                      / on (cluster, instance) group_left () max by (cluster, instance) (
                        group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                        * on (cluster, uuid) group_left () count by (cluster, uuid) (
                          group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                    or max by (cluster, instance, pool, backend, engine, model) (rate(gputally_llm_generated_tokens_total[1h])))
                  and on (cluster, pool, engine, model, instance, backend) (
                    (
                      (
                        max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                          rate(gputally_llm_gpu_allocated_seconds_total[1h]))
                        / on (cluster, instance) group_left () max by (cluster, instance) (
                          group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                          * on (cluster, uuid) group_left () count by (cluster, uuid) (
                            group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
                      or max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                        rate(gputally_llm_gpu_allocated_seconds_total[1h])))
                    * on (cluster, instance, gpu_model) group_left (currency) topk by (cluster, instance, gpu_model) (
                      1, max by (cluster, instance, gpu_model, currency) (gputally_gpu_price_per_hour))))
                > 0))
            * 1e6 / 3600)
          unless on (cluster, pool, engine, model) (
            (
              (
                max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                  rate(gputally_llm_gpu_allocated_seconds_total[1h]))
                / on (cluster, instance) group_left () max by (cluster, instance) (
                  group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h]))
                  * on (cluster, uuid) group_left () count by (cluster, uuid) (group by (cluster, instance, uuid) (rate(gputally_gpu_observed_seconds_total[1h])))))
              or max by (cluster, instance, pool, backend, engine, model, gpu_model) (
                rate(gputally_llm_gpu_allocated_seconds_total[1h])))
            unless on (cluster, instance, gpu_model) topk by (cluster, instance, gpu_model) (
              1, max by (cluster, instance, gpu_model, currency) (gputally_gpu_price_per_hour)))
