image:
  # Required. No image is published: build the Dockerfile and push it to a registry of yours.
  repository: ""
  tag: ""  # the chart's appVersion if empty; quote one such as 1.10
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each replica is a full copy. More than one needs Kafka, and HTTP ingest off.
replicaCount: 1

# The text of prmonitor's config file: --set-file config=prmonitor.yaml. It is text because Helm
# would read classes such as 007 and no as a number and a boolean. The chart sets the listening
# address and the state folder. Write secrets as ${NAME}, and list their Secrets below.
config: |
  kafka:
    brokers: [kafka:9092]
    topics: [predictions]

# Names of existing Secrets. Each of their keys becomes an environment variable.
envFromSecrets: []
# For certificates and reference files.
extraVolumes: []
extraVolumeMounts: []

# Kubernetes fixes these at install. An upgrade that changes one stops, and gives the steps.
persistence:
  size: 5Gi
  storageClass: ""  # the cluster's default if empty

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10867
  runAsGroup: 10867
  fsGroup: 10867
  fsGroupChangePolicy: OnRootMismatch  # or each start opens the state file to the group
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountName: ""  # an existing one, for example for MSK IAM
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator. Its Prometheus may select them by `labels`.
serviceMonitor:
  enabled: false
  labels: {}
  # Further fields of the endpoint, such as interval, authorization, basicAuth or tlsConfig.
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
  # For group_by, alerts.notify or http.external_url: the text that
  # `prmonitor generate rules -c FILE --job NAMESPACE/NAME` writes.
  rules: ""

# A ConfigMap for the sidecar of Grafana's chart.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  # For group_by: the text that `prmonitor generate dashboard -c FILE` writes.
  json: ""
