apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "fleet-manager.labels" . | nindent 4 }}
data:
  fleet-manager.yaml: {{ include "fleet-manager.config" . | printf "%s\n" | b64enc }}
