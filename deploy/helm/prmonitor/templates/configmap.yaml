apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "prmonitor.name" . }}
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
data:
  prmonitor.yaml: {{ toJson .Values.config }}
