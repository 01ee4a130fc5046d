# The daily export, from the series that the exporter or a textfile shows for it.
groups:
  - name: gputally-alerts-archive
    rules:
      # Two nights have gone by, or it has never worked.
      - alert: GputallyExportFailing
        expr: |
          time() - gputally_export_last_success_timestamp_seconds > 50 * 3600
          or (gputally_export_up == 0 unless gputally_export_last_success_timestamp_seconds)
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: The daily export does not succeed.
          description: The export on {{ $labels.instance }} has not ended well for two days, or ever.
          runbook: docs/runbook.md#gputallyexportfailing

      # It runs well and finds no data, so the days are being lost before it.
      - alert: GputallyArchiveBehind
        expr: |
          time() - gputally_export_newest_day_timestamp_seconds > 50 * 3600
          and time() - gputally_export_last_success_timestamp_seconds < 26 * 3600
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: The archive has had no new day for two days.
          description: The export on {{ $labels.instance }} succeeds, but finds no GPU data to archive.
          runbook: docs/runbook.md#gputallyarchivebehind

      # Under `up` this reaches the URLs that still work.
      - alert: GputallyNotifyFailing
        expr: |
          min by (cluster, instance, destination, scheme) (gputally_notify_up) == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Notifications are not being delivered.
          description: Messages from {{ $labels.instance }} to notify {{ $labels.destination }} ({{ $labels.scheme }}) fail.
          runbook: docs/runbook.md#gputallynotifyfailing
