{{- $features := include "prmonitor.features" . | fromYaml }}
{{- if and (gt (int .Values.replicaCount) 1) (or $features.ingest (not $features.kafka)) }}
{{- fail "HTTP ingest reaches one replica, so each would count only a part of the events. Set replicaCount: 1, or read from kafka and set http.ingest: false in config." }}
{{- end }}
{{- include "prmonitor.checkPersistence" . }}
{{- $scheme := empty $features.tls | ternary "HTTP" "HTTPS" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "prmonitor.name" . }}
  labels: {{- include "prmonitor.labels" . | nindent 4 }}
  annotations:
    {{- /* As written, since Kubernetes respells a size such as 1024Mi. */}}
    prmonitor/persistence-size: {{ quote .Values.persistence.size }}
spec:
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ include "prmonitor.name" . }}-replicas
  # One replica's backlog must not hold back the start of the next.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "prmonitor.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "prmonitor.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum .Values.config | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: prmonitor
          {{- $repository := required "image.repository is required: no image is published, so build the Dockerfile and push it to a registry of yours" .Values.image.repository }}
          image: "{{ $repository }}:{{ include "prmonitor.tag" . }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/prmonitor/prmonitor.yaml
            - --listen=0.0.0.0:10867
            - --state-dir=/var/lib/prmonitor
          {{- with .Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 10867}
          startupProbe:
            httpGet: {path: /-/healthy, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /-/healthy, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/prmonitor, readOnly: true}
            - {name: state, mountPath: /var/lib/prmonitor}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "prmonitor.name" . }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
