{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "prmonitor.name" . }}-dashboard
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  prmonitor.json: {{ .Values.dashboard.json | default (.Files.Get "files/dashboard.json") | toJson }}
{{- end }}
