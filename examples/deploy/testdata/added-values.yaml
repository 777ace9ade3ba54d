# The values that this chart adds, on top of existing-values.yaml.
installationAdminToken: ""
existingTokenSecret: {name: admin, key: api-token}
reconciliation: {pollTimeout: 20s}
status: {port: 8080, token: reader, service: true}
state: {enabled: true, storageClassName: fast}
image: {pullSecrets: [registry]}
extraConfig:
  cost: {report: weekly}
  defaults: {idleTimeout: 5m}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: pool, operator: In, values: [a]}]
        - matchExpressions: [{key: pool, operator: In, values: [b]}]
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: system, operator: Exists}]
priorityClassName: high
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy:3128"}]
extraEnvFrom: [{secretRef: {name: cloud}}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
