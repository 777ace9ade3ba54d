{{/* The manager's config file. */}}
{{- define "fleet-manager.config" -}}
{{- if not .Values.fleets }}{{ fail "fleets must list at least one fleet" }}{{ end }}
{{- $reconciliation := .Values.reconciliation | default dict }}
{{- if $reconciliation.pollTimeout }}{{ $reconciliation = omit $reconciliation "interval" }}{{ end }}
{{- $config := dict
  "id" (required "manager.id is required" .Values.manager.id)
  "superplaneUrl" (required "superplane.url is required" .Values.superplane.url)
  "runnerReleaseBaseUrl" .Values.runner.releaseBaseUrl
  "reconciliation" $reconciliation
  "http" .Values.http
  "status" (dict "listen" (printf ":%d" (int .Values.status.port)) "token" .Values.status.token)
  "fleets" .Values.fleets }}
{{- if .Values.existingTokenSecret.name }}
  {{- if .Values.installationAdminToken }}{{ fail "set installationAdminToken or existingTokenSecret.name, not both" }}{{ end }}
  {{- $_ := set $config "installationAdminTokenFile" "/etc/superplane/token" }}
{{- else }}
  {{- $_ := set $config "installationAdminToken" (required "installationAdminToken or existingTokenSecret.name is required" .Values.installationAdminToken) }}
{{- end }}
{{- if .Values.state.enabled }}{{ $_ := set $config "stateDir" "/var/lib/fleet-manager" }}{{ end }}
{{- range $key, $value := .Values.extraConfig }}
  {{- if hasKey $config $key }}{{ fail (printf "extraConfig.%s is set by the chart: use the chart's own value for it" $key) }}{{ end }}
  {{- $_ := set $config $key $value }}
{{- end }}
{{- toYaml $config }}
{{- end }}
