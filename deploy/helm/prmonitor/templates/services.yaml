# For the page, the API and HTTP ingest: only replicas that have caught up.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "prmonitor.name" . }}
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
spec:
  selector: {{- include "prmonitor.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 10867, targetPort: http}
---
# For scraping: every replica, since one that is stuck in a backlog is the one to hear from.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "prmonitor.name" . }}-replicas
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
    app.kubernetes.io/component: replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "prmonitor.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 10867, targetPort: http}
