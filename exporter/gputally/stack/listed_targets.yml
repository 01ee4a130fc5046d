# Only the Prometheus of `up` loads this. It is not in rules/, since another server's targets may be anything.
groups:
  - name: gputally-listed-targets
    rules:
      # 1 for each target, so that GputallyExporterDown also watches one that has never answered.
      - record: target:gputally_listed:info
        expr: group by (cluster, job, instance) (up)
