{{- if .Values.serviceMonitor.enabled }}
{{- $features := include "prmonitor.features" . | fromYaml }}
{{- $endpoint := deepCopy .Values.serviceMonitor.endpoint }}
{{- if and $features.auth (not (or $endpoint.authorization $endpoint.basicAuth)) }}
{{- fail "config protects /metrics, so serviceMonitor.endpoint needs authorization or basicAuth" }}
{{- end }}
{{- $labels := list
  (dict "action" "replace" "targetLabel" "job" "replacement" (include "prmonitor.job" .))
  (dict "action" "replace" "targetLabel" "instance" "sourceLabels" (list "__meta_kubernetes_pod_name"))
}}
{{- $_ := set $endpoint "relabelings" (concat $labels ($endpoint.relabelings | default list)) }}
{{- /* The Operator labels each target with service, container and endpoint, which may be groups. */}}
{{- if not (hasKey $endpoint "honorLabels") }}{{ $_ := set $endpoint "honorLabels" true }}{{ end }}
{{- $defaults := dict "port" "http" "scheme" (empty $features.tls | ternary "http" "https") -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "prmonitor.name" . }}
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "prmonitor.selector" . | nindent 6 }}
      app.kubernetes.io/component: replicas
  endpoints: {{- list (merge $endpoint $defaults) | toYaml | nindent 4 }}
{{- end }}
