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

{{/* YAML makes a number of an unquoted tag. A build number survives that, but not 1.10 or 2.0. */}}
{{- define "prmonitor.tag" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- if not (kindIs "float64" $tag) -}}
{{ $tag }}
{{- else if and (eq (floor $tag) $tag) (ge $tag 10.0) (lt $tag 1e15) -}}
{{ int64 $tag }}
{{- else -}}
{{- fail (printf "image.tag was read as the number %v; put it in quotes" $tag) -}}
{{- end -}}
{{- end -}}

{{/* A StatefulSet's claim template cannot change, and Kubernetes would not say what to do. */}}
{{- define "prmonitor.checkPersistence" -}}
{{- $name := include "prmonitor.name" . -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name -}}
{{- $claim := (first .spec.volumeClaimTemplates).spec -}}
{{- $size := toString $.Values.persistence.size -}}
{{- $written := dig "annotations" "prmonitor/persistence-size" "" .metadata -}}
{{- $kubectl := printf "kubectl --namespace %s" $.Release.Namespace -}}
{{- $orphan := printf "%s delete statefulset %s --cascade=orphan" $kubectl $name -}}
{{- if ne ($claim.storageClassName | default "") ($.Values.persistence.storageClass | default "") -}}
{{- fail (printf "persistence.storageClass cannot change for volumes that exist. For new replicas alone, run this and upgrade again:\n  %s" $orphan) -}}
{{- else if not (has $size (list $written $claim.resources.requests.storage)) -}}
{{- $patch := dict "spec" (dict "resources" (dict "requests" (dict "storage" $size))) | toJson -}}
{{- fail (printf "persistence.size is %s, and an upgrade cannot change it. To grow the volumes and keep their state, run these, the first for each replica, and upgrade again:\n  %s patch pvc state-%s-0 --patch '%s'\n  %s" $claim.resources.requests.storage $kubectl $name $patch $orphan) -}}
{{- end -}}
{{- end -}}
{{- end -}}
