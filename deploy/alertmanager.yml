# One notification for each incident or, without `alerts.notify: incidents`, for each model.
route:
  receiver: on-call
  group_by: [job, model, incident]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # Worth knowing, and no reason to wake anyone.
    - matchers: ['severity = "info"']
      receiver: nobody

receivers:
  # With no integration, alerts show only on Alertmanager's own page. Add yours, such as:
  #   webhook_configs:
  #     - url: https://hooks.example.com/prmonitor
  - name: on-call
  - name: nobody

inhibit_rules:
  # Send the cause, and not each thing that follows from it.
  - source_matchers: ['alertname = "PrmonitorTopicMissing"']
    target_matchers: ['alertname =~ "PrmonitorNoData|PrmonitorStuckInBacklog"']
    equal: [job, namespace]
