# From AMD's device-metrics-exporter.
# Written by scripts/write_rules.py from exporter/gputally/query/: make changes there.
groups:
  - name: gputally-amd
    rules:
      # GPUs that answer.
      - record: cluster:gputally_gpus_observed:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model) (label_replace(label_replace(
            group by (cluster, hostname, serial_number, gpu_id, gpu_uuid, card_model, card_series) (
              count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])),
            "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"))
      # GPUs that are reserved or held.
      - record: cluster:gputally_gpus_allocated:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model) (label_replace(label_replace(
            (
              (
                (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                  or (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                unless (
                  count_over_time(
                    {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                  or count_over_time(
                    {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                  or count_over_time(
                    {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
              or (
                (
                  (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                  and (
                    count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                * on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
                  group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                    (
                      (
                        (
                          (
                            min_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            min_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      > 0.015 <= 1)
                    or (
                      min_over_time(
                        {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      > 1024 < 10000000)))
                  or max by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) (
                    (
                      (
                        (
                          avg_over_time(
                            {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                          / 100)
                        unless on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        (
                          avg_over_time(
                            {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                          / 100)
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                    / (
                      (
                        (
                          (
                            max_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            max_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      > 0.015 <= 1)
                    > 0))))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(label_replace(
              group by (cluster, hostname, serial_number, gpu_id, gpu_uuid, card_model, card_series) (
                count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])),
              "gpu_model", "$1", "card_model", "(.+)"),
            "gpu_model", "$1", "card_series", "(.+)")))
      # GPUs' worth of running kernels.
      - record: cluster:gputally_gpus_used:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model) (label_replace(label_replace(
            (
              (
                (
                  (
                    (sum_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (sum_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                >= 0)
              and (
                (
                  (
                    (max_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (max_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                <= 1))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"))
      # Allocated GPUs with no utilisation reading.
      - record: cluster:gputally_gpus_unmeasured:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model) (label_replace(label_replace(
            (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                  unless (
                    count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                or (
                  (
                    (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        unless on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                      or (
                        (
                          count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                    and (
                      count_over_time(
                        {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      or count_over_time(
                        {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      or count_over_time(
                        {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                  * on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      (
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            unless on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                          or (
                            (
                              min_over_time(
                                {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            and on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                        > 0.015 <= 1)
                      or (
                        min_over_time(
                          {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                        > 1024 < 10000000)))
                    or max by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) (
                      (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            avg_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      / (
                        (
                          (
                            (
                              max_over_time(
                                {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            unless on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                          or (
                            (
                              max_over_time(
                                {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            and on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                        > 0.015 <= 1)
                      > 0))))
              unless (
                (
                  (
                    (
                      (sum_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (sum_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                  >= 0)
                and (
                  (
                    (
                      (max_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (max_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                  <= 1)))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"))
          or (
            0
            * group by (cluster, gpu_model) (label_replace(label_replace(
              group by (cluster, hostname, serial_number, gpu_id, gpu_uuid, card_model, card_series) (
                count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])),
              "gpu_model", "$1", "card_model", "(.+)"),
            "gpu_model", "$1", "card_series", "(.+)")))
      # Each owner's part of the allocated GPUs.
      - record: owner:gputally_gpus_allocated:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              (
                (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                  or (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                unless (
                  count_over_time(
                    {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                  or count_over_time(
                    {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                  or count_over_time(
                    {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
              or (
                (
                  (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                  and (
                    count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                * on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
                  group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                    (
                      (
                        (
                          (
                            min_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            min_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      > 0.015 <= 1)
                    or (
                      min_over_time(
                        {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      > 1024 < 10000000)))
                  or max by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) (
                    (
                      (
                        (
                          avg_over_time(
                            {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                          / 100)
                        unless on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        (
                          avg_over_time(
                            {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                          / 100)
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                    / (
                      (
                        (
                          (
                            max_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            max_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      > 0.015 <= 1)
                    > 0))))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*metrics-exporter.*"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "job_user", "(.+)"),
          "owner_kind", "slurm", "job_id", ".+"),
          "owner_kind", "slurm", "job_user", ".+"),
          "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the used GPUs.
      - record: owner:gputally_gpus_used:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              (
                (
                  (
                    (sum_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (sum_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                >= 0)
              and (
                (
                  (
                    (max_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                    unless on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  or (
                    (max_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                <= 1))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*metrics-exporter.*"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "job_user", "(.+)"),
          "owner_kind", "slurm", "job_id", ".+"),
          "owner_kind", "slurm", "job_user", ".+"),
          "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
      # Each owner's part of the unmeasured GPUs.
      - record: owner:gputally_gpus_unmeasured:sum
        labels:
          source: amd
        expr: |
          sum by (cluster, gpu_model, owner_kind, owner) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            (
              (
                (
                  (
                    (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                    or (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                  unless (
                    count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                    or count_over_time(
                      {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                or (
                  (
                    (
                      (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                        unless on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                        and on (cluster, hostname, serial_number) (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                          or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                      or (
                        (
                          count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                      or (
                        (
                          count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])))
                    and (
                      count_over_time(
                        {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      or count_over_time(
                        {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                      or count_over_time(
                        {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])))
                  * on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      (
                        (
                          (
                            (
                              min_over_time(
                                {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            unless on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                          or (
                            (
                              min_over_time(
                                {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            and on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                        > 0.015 <= 1)
                      or (
                        min_over_time(
                          {__name__=~"(.+_)?gpu_used_vram",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                        > 1024 < 10000000)))
                    or max by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) (
                      (
                        (
                          (
                            avg_over_time(
                              {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          unless on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                        or (
                          (
                            avg_over_time(
                              {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                            / 100)
                          and on (cluster, hostname, serial_number) (
                            count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                            or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                      / (
                        (
                          (
                            (
                              max_over_time(
                                {__name__=~"(.+_)?gpu_gfx_activity",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            unless on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                          or (
                            (
                              max_over_time(
                                {__name__=~"(.+_)?gpu_gfx_busy_instantaneous",pod=~"|.*metrics-exporter.*",exported_namespace="",job_user="",job_id=""}[2m])
                              / 100)
                            and on (cluster, hostname, serial_number) (
                              count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                              or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                        > 0.015 <= 1)
                      > 0))))
              unless (
                (
                  (
                    (
                      (sum_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (sum_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                  >= 0)
                and (
                  (
                    (
                      (max_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m]) / 100)
                      unless on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                    or (
                      (max_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]) / 100)
                      and on (cluster, hostname, serial_number) (
                        count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                        or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m]))))
                  <= 1)))
            / on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) group_left () (
              sum by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                  unless on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m])
                  and on (cluster, hostname, serial_number) (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                    or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_used_vram"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))
                or (
                  (
                    count_over_time({__name__=~"(.+_)?gpu_gfx_activity"}[2m])
                    and on (cluster, hostname, serial_number) (
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))
                  unless on (cluster, hostname, serial_number, gpu_id, gpu_partition_id) count_over_time({__name__=~"(.+_)?gpu_gfx_busy_instantaneous"}[2m]))))
              * on (cluster, hostname, serial_number) group_left () (
                (
                  1
                  + count by (cluster, hostname, serial_number) (
                    group by (cluster, hostname, serial_number, gpu_id, gpu_partition_id) ((
                      count_over_time({__name__=~"(.+_)?gpu_used_vram",gpu_partition_id=~"[1-9][0-9]*"}[2m])
                      or count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id=~"[1-9][0-9]*"}[2m])))))
                or group by (cluster, hostname, serial_number) (
                  count_over_time({__name__=~"(.+_)?gpu_gfx_activity",gpu_partition_id!~"[1-9][0-9]*"}[2m])))),
            "owner", "$1", "namespace", "(.*)"),
          "owner", "", "pod", "|.*metrics-exporter.*"),
          "owner", "$1", "exported_namespace", "(.+)"),
          "owner_kind", "kubernetes", "owner", ".+"),
          "owner", "$1", "job_id", "(.+)"),
          "owner", "$1", "job_user", "(.+)"),
          "owner_kind", "slurm", "job_id", ".+"),
          "owner_kind", "slurm", "job_user", ".+"),
          "gpu_model", "$1", "card_model", "(.+)"),
          "gpu_model", "$1", "card_series", "(.+)"),
          "owner_kind", "unknown", "owner_kind", ""),
          "owner", "unknown", "owner", ""))
