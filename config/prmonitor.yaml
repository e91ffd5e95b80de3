# An example to copy. Every key is optional; docs/config.md lists them all.
# Try it with: prmonitor check -c config/prmonitor.yaml

kafka:                          # leave this section out to take events over HTTP only
  brokers: [localhost:9092]
  topics: [predictions]
  start: window                 # with no saved state, read back to the longest window's start
  # tls: {ca_file: /etc/kafka/ca.pem}
  # sasl: {mechanism: SCRAM-SHA-512, username: prmonitor, password: "${KAFKA_PASSWORD}"}

events:
  fields:                       # where each field is, if not under its own name
    label: label                # for instance feedback.truth
  group_by: []                  # further fields that split the counts, such as [country]
  # attributes: [language]      # searched for where a fall lies, with no series of their own
  # examples: true              # keeps the ids of recent errors

windows: [5m, 1h, 24h]          # also "10000 events"

alerts:
  notify: incidents             # one notification for each cause, and not for each class
  drop:                         # a class is worse than it was; on unless `drop: false`
    tolerance: auto             # how far it may wander from its baseline
    false_alarm_every: 30d      # for each model, on average, at most
  floor:                        # a class is surely below what was promised; off unless given
    value: 0.7
    window: 1h
    # classes: {apple: 0.8}

# notifications:                # Slack, Teams, email, PagerDuty and more
#   - url: ${SLACK_WEBHOOK}

# join: {wait: 7d}              # when labels arrive apart from predictions, matched by id

# models:
#   fruit:
#     classes: [apple, lemon, grape, melon, orange]
#     alerts: {floor: {value: 0.9}}

# state: {dir: /var/lib/prmonitor}    # the default is prmonitor-data; `state: false` keeps nothing
