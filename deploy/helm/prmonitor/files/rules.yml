# Written by `prmonitor generate rules`. docs/runbook.md explains each alert.
groups:
- name: prmonitor-classes
  rules:
  - alert: PrmonitorFloor
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="floor"}
        or ALERTS{job="JOB", alertname="PrmonitorFloor", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="floor"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorFloor", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: critical
    annotations:
      summary: A class is below its floor.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorfloor
  - alert: PrmonitorDrop
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="drop"}
        or ALERTS{job="JOB", alertname="PrmonitorDrop", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="drop"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorDrop", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: A class is worse than it was.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitordrop
  - alert: PrmonitorMix
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="mix"}
        or ALERTS{job="JOB", alertname="PrmonitorMix", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="mix"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorMix", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: info
    annotations:
      summary: A class is worse than it was, since the class mix has changed.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitormix
  - alert: PrmonitorWeighted
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="weighted"}
        or ALERTS{job="JOB", alertname="PrmonitorWeighted", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="weighted"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorWeighted", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: By weight, a class is worse than it was.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorweighted
  - alert: PrmonitorSegment
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="segment"}
        or ALERTS{job="JOB", alertname="PrmonitorSegment", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="segment"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorSegment", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: Accuracy has fallen for one value of an attribute, or for the whole model.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorsegment
  - alert: PrmonitorEstimate
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="estimate"}
        or ALERTS{job="JOB", alertname="PrmonitorEstimate", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="estimate"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorEstimate", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: By its scores or a judge, a class is worse than it was.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorestimate
  - alert: PrmonitorPredictionRate
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="prediction_rate"}
        or ALERTS{job="JOB", alertname="PrmonitorPredictionRate", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="prediction_rate"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorPredictionRate", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: A class is predicted far less often than it was.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorpredictionrate
  - alert: PrmonitorNoData
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="no_data"}
        or ALERTS{job="JOB", alertname="PrmonitorNoData", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="no_data"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorNoData", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: Events have stopped arriving, so a broken class would go unseen.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitornodata
  - alert: PrmonitorInput
    expr: |-
      max by (job, namespace, model, version, class, rule, metric, further_fall) (
        prmonitor_alert{job="JOB", rule="input"}
        or ALERTS{job="JOB", alertname="PrmonitorInput", alertstate="firing"} and on (job, namespace, model, version, class, rule, metric, further_fall) (
          last_over_time(prmonitor_alert{job="JOB", rule="input"}[5m])
          unless on (job, namespace, instance) prmonitor_backlog{job="JOB"} == 0
        )
        or ALERTS{job="JOB", alertname="PrmonitorInput", alertstate="firing"} and on (job, namespace) (
          last_over_time(prmonitor_build_info{job="JOB"}[1d])
          unless on (job, namespace) prmonitor_backlog{job="JOB"} == 0
        )
      )
    labels:
      severity: warning
    annotations:
      summary: Many more messages than before cannot be counted.
      description: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "message" }}
        {{- else -}}
        {{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported.
        {{- end }}
      diagnosis: |-
        {{ $info := printf "prmonitor_alert_info{job=%+q,namespace=%+q,model=%+q,version=%+q,class=%+q,rule=%+q,metric=%+q,further_fall=%+q}"
          $labels.job $labels.namespace $labels.model $labels.version $labels.class $labels.rule $labels.metric $labels.further_fall -}}
        {{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}
        {{ . | first | label "diagnosis" }}
        {{- else -}}
        unclear
        {{- end }}
      runbook: docs/runbook.md#prmonitorinput
- name: prmonitor-self
  rules:
  - alert: PrmonitorDown
    expr: absent(prmonitor_build_info{job="JOB"})
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No prmonitor is being scraped.
      description: No replica has answered a scrape for 5 minutes, so no model is watched.
      runbook: docs/runbook.md#prmonitordown
  - alert: PrmonitorReplicaDown
    expr: |-
      max by (job, namespace, instance) (up{job="JOB"}) == 0
      and on (job, namespace, instance) last_over_time(prmonitor_build_info{job="JOB"}[1d])
      and on () last_over_time(prmonitor_build_info{job="JOB"}[5m])
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A prmonitor replica is not answering.
      description: Scrapes of {{ $labels.instance }} have failed for 15 minutes.
      runbook: docs/runbook.md#prmonitorreplicadown
  - alert: PrmonitorTopicMissing
    expr: min by (job, namespace, topic) (last_over_time(prmonitor_kafka_partitions{job="JOB"}[5m])) ==
      0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A configured topic cannot be found.
      description: prmonitor has seen no partition of {{ $labels.topic }} for 15 minutes.
      runbook: docs/runbook.md#prmonitortopicmissing
  - alert: PrmonitorLagGrowing
    expr: |-
      max by (job, namespace, topic) (
        sum by (job, namespace, instance, topic) (min_over_time(prmonitor_kafka_consumer_lag{job="JOB"}[10m]))
        - sum by (job, namespace, instance, topic) (min_over_time(prmonitor_kafka_consumer_lag{job="JOB"}[10m] offset 10m))
      ) > 1000
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: prmonitor is falling behind.
      description: The lag on {{ $labels.topic }} grows by {{ printf "%.0f" $value }} messages every 10
        minutes.
      runbook: docs/runbook.md#prmonitorlaggrowing
  - alert: PrmonitorStuckInBacklog
    expr: max by (job, namespace) (last_over_time(prmonitor_backlog{job="JOB"}[5m])) == 1
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: prmonitor has not caught up.
      description: A replica has been reading a backlog for 30 minutes. It raises and resolves no alert
        until it is done.
      runbook: docs/runbook.md#prmonitorstuckinbacklog
  - alert: PrmonitorInputMisread
    expr: max by (job, namespace, kind) (last_over_time(prmonitor_input_warnings{job="JOB", kind!="limit"}[5m]))
      > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The input may not mean what prmonitor takes it to.
      description: The input has shown the sign {{ $labels.kind }} for 15 minutes. /api/v1/rejects says
        what to change.
      runbook: docs/runbook.md#prmonitorinputmisread
  - alert: PrmonitorLimitReached
    expr: |-
      max by (job, namespace, limit) (increase(prmonitor_limit_exceeded_total{job="JOB"}[1h])) > 0
      or max by (job, namespace, limit) (last_over_time(prmonitor_limit_exceeded_total{job="JOB"}[5m])) > 0
      unless max by (job, namespace, limit) (last_over_time(prmonitor_limit_exceeded_total{job="JOB"}[5m]))
      <= max by (job, namespace, limit) (last_over_time(prmonitor_limit_exceeded_total{job="JOB"}[1d] offset 1h))
    labels:
      severity: warning
    annotations:
      summary: A limit is keeping data out.
      description: Within the last hour, limits.{{ $labels.limit }} left no room for something new.
      runbook: docs/runbook.md#prmonitorlimitreached
  - alert: PrmonitorEventsSetAside
    expr: |-
      max by (job, namespace, reason) (increase(prmonitor_events_rejected_total{job="JOB", reason="internal"}[1h])) > 0
      or max by (job, namespace, reason) (last_over_time(prmonitor_events_rejected_total{job="JOB", reason="internal"}[5m])) > 0
      unless max by (job, namespace, reason) (last_over_time(prmonitor_events_rejected_total{job="JOB", reason="internal"}[5m]))
      <= max by (job, namespace, reason) (last_over_time(prmonitor_events_rejected_total{job="JOB", reason="internal"}[1d] offset 1h))
    labels:
      severity: warning
    annotations:
      summary: An event showed a fault in prmonitor.
      description: Within the last hour, events were set aside uncounted. /api/v1/rejects shows them.
      runbook: docs/runbook.md#prmonitoreventssetaside
  - alert: PrmonitorOffsetsSkipped
    expr: |-
      max by (job, namespace, topic) (increase(prmonitor_kafka_skipped_offsets_total{job="JOB"}[1h])) > 0
      or max by (job, namespace, topic) (last_over_time(prmonitor_kafka_skipped_offsets_total{job="JOB"}[5m])) > 0
      unless max by (job, namespace, topic) (last_over_time(prmonitor_kafka_skipped_offsets_total{job="JOB"}[5m]))
      <= max by (job, namespace, topic) (last_over_time(prmonitor_kafka_skipped_offsets_total{job="JOB"}[1d] offset 1h))
    labels:
      severity: warning
    annotations:
      summary: Kafka deleted messages before they were read.
      description: Within the last hour, prmonitor found a gap in {{ $labels.topic }}. Its counts lack
        those messages.
      runbook: docs/runbook.md#prmonitoroffsetsskipped
  - alert: PrmonitorStateWritesFailing
    expr: min by (job, namespace) (last_over_time(prmonitor_state_healthy{job="JOB"}[5m])) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: prmonitor cannot save its state.
      description: A replica's writes to its state file have failed for 5 minutes.
      runbook: docs/runbook.md#prmonitorstatewritesfailing
  - alert: PrmonitorReloadFailed
    expr: min by (job, namespace) (last_over_time(prmonitor_config_last_reload_successful{job="JOB"}[5m]))
      == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: prmonitor refused its new config.
      description: A replica still runs on its old config, and may not start with the new one.
      runbook: docs/runbook.md#prmonitorreloadfailed
  - alert: PrmonitorAlertmanagerDeliveryFailing
    expr: min by (job, namespace, url) (last_over_time(prmonitor_alertmanager_up{job="JOB"}[5m])) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: prmonitor cannot deliver alerts.
      description: Deliveries to {{ $labels.url }} have failed for 10 minutes.
      runbook: docs/runbook.md#prmonitoralertmanagerdeliveryfailing
  - alert: PrmonitorNotificationsFailing
    expr: min by (job, namespace, destination) (last_over_time(prmonitor_notification_up{job="JOB"}[5m]))
      == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: prmonitor cannot send its messages.
      description: Messages to {{ $labels.destination }} have failed for 10 minutes.
      runbook: docs/runbook.md#prmonitornotificationsfailing
