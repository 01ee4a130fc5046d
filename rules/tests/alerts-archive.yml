rule_files: [../alerts-archive.yml]
evaluation_interval: 5m

tests:
  - name: an export that stops succeeding alerts after two nights, and one that succeeds hourly does not
    interval: 5m
    input_series:
      - {series: 'gputally_export_last_success_timestamp_seconds{instance="a"}', values: 0x640}
      - {series: 'gputally_export_newest_day_timestamp_seconds{instance="a"}', values: 0x640}
      - {series: 'gputally_export_up{instance="a"}', values: 1 0x639}
      - {series: 'gputally_export_last_success_timestamp_seconds{instance="b"}', values: 0+300x640}
      - {series: 'gputally_export_up{instance="b"}', values: 1x640}
    alert_rule_test:
      - {alertname: GputallyExportFailing, eval_time: 52h, exp_alerts: []}
      - alertname: GputallyExportFailing
        eval_time: 52h5m
        exp_alerts: &failing
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The daily export does not succeed.
              description: The export on a has not ended well for two days, or ever.
              runbook: docs/runbook.md#gputallyexportfailing
      - {alertname: GputallyArchiveBehind, eval_time: 53h, exp_alerts: []}

  - name: an export that has never succeeded alerts within hours
    interval: 5m
    input_series:
      - {series: 'gputally_export_up{instance="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: GputallyExportFailing, eval_time: 1h55m, exp_alerts: []}
      - {alertname: GputallyExportFailing, eval_time: 2h, exp_alerts: *failing}

  - name: an export that succeeds and archives nothing alerts after two days
    interval: 5m
    input_series:
      - {series: 'gputally_export_last_success_timestamp_seconds{instance="a"}', values: 0+300x640}
      - {series: 'gputally_export_newest_day_timestamp_seconds{instance="a"}', values: 0x640}
    alert_rule_test:
      - {alertname: GputallyArchiveBehind, eval_time: 52h, exp_alerts: []}
      - alertname: GputallyArchiveBehind
        eval_time: 52h5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The archive has had no new day for two days.
              description: The export on a succeeds, but finds no GPU data to archive.
              runbook: docs/runbook.md#gputallyarchivebehind

  - name: a URL that fails for an hour alerts once, and one that is back sooner does not
    interval: 5m
    input_series:
      - {series: 'gputally_notify_up{instance="a",destination="1.1",scheme="slack",messages="alerts"}', values: 0x15}
      - {series: 'gputally_notify_up{instance="a",destination="1.1",scheme="slack",messages="summaries"}', values: 0x15}
      - {series: 'gputally_notify_up{instance="a",destination="1.2",scheme="json",messages="alerts"}', values: 0x5 1x9}
    alert_rule_test:
      - {alertname: GputallyNotifyFailing, eval_time: 55m, exp_alerts: []}
      - alertname: GputallyNotifyFailing
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, destination: "1.1", scheme: slack}
            exp_annotations:
              summary: Notifications are not being delivered.
              description: Messages from a to notify 1.1 (slack) fail.
              runbook: docs/runbook.md#gputallynotifyfailing
