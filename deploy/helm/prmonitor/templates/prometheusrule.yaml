{{- if .Values.prometheusRule.enabled }}
{{- if not (or .Values.serviceMonitor.enabled .Values.prometheusRule.rules) }}
{{- fail "the chart's own rules read the job of its ServiceMonitor: enable that, or give prometheusRule.rules" }}
{{- end }}
{{- $job := printf "job=%q" (include "prmonitor.job" .) }}
{{- $own := .Files.Get "files/rules.yml" | replace "job=\"JOB\"" $job -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "prmonitor.name" . }}
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Values.prometheusRule.rules | default $own | nindent 2 }}
{{- end }}
