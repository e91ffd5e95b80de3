{{/* A StatefulSet's name must leave room, within 63 characters, for its revision's hash. */}}
{{- define "prmonitor.name" -}}
{{- $name := contains "prmonitor" .Release.Name | ternary .Release.Name (printf "%s-prmonitor" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* The `job` label. It keeps two releases of one name in two namespaces apart. */}}
{{- define "prmonitor.job" -}}
{{ .Release.Namespace }}/{{ include "prmonitor.name" . }}
{{- end -}}

{{- define "prmonitor.selector" -}}
app.kubernetes.io/name: prmonitor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "prmonitor.labels" -}}
{{ include "prmonitor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* "true" unless the config's value is missing, or is a spelling of false. */}}
{{- define "prmonitor.isOn" -}}
{{- if not (has (toJson . | lower | trimAll "\"") (list "null" "false" "no" "off" "0")) }}true{{ end -}}
{{- end -}}

{{/* What the chart must know of the config, as YAML. */}}
{{- define "prmonitor.features" -}}
{{- if not (kindIs "string" .Values.config) -}}
{{- fail "config must be the file's text: write `config: |`, or use --set-file config=FILE" -}}
{{- end -}}
{{- $config := fromYaml .Values.config -}}
{{- if $config.Error -}}
{{- fail "config is not a YAML mapping; see what `prmonitor check -c FILE` says of it" -}}
{{- end -}}
{{- $http := $config.http | default dict -}}
{{- $auth := or (not (empty $http.token)) (include "prmonitor.isOn" $http.basic_auth) -}}
{{- $writable := or $auth (include "prmonitor.isOn" $http.allow_unauthenticated_writes) -}}
{{- $allowed := or (kindIs "invalid" $http.ingest) (include "prmonitor.isOn" $http.ingest) -}}
kafka: {{ include "prmonitor.isOn" $config.kafka }}
tls: {{ include "prmonitor.isOn" $http.tls }}
auth: {{ $auth }}
ingest: {{ and $writable $allowed }}
{{- end -}}
