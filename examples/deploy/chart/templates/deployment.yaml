apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "fleet-manager.labels" . | nindent 4 }}
spec:
  # Two managers of one fleet would both launch for the same demand.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "fleet-manager.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "fleet-manager.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "fleet-manager.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "fleet-manager.serviceAccount" . }}
      {{- include "fleet-manager.pod" (dict "Values" .Values "secret" (printf "%s-config" .Release.Name)) | nindent 6 }}
        {{- if .Values.state.enabled }}
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.state.existingClaim | default (printf "%s-state" .Release.Name) | quote }}
        {{- end }}
      containers:
        - name: fleet-manager
          {{- include "fleet-manager.container" . | nindent 10 }}
            {{- if .Values.state.enabled }}
            - name: state
              mountPath: /var/lib/fleet-manager
            {{- end }}
          ports:
            - name: status
              containerPort: {{ .Values.status.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 5
            timeoutSeconds: 5
