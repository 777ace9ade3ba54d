# Every value of SuperPlane's existing chart, and no other.
manager:
  id: prod
superplane:
  url: https://superplane.example.com
installationAdminToken: "it's: a #token"
runner:
  releaseBaseUrl: https://releases.example.com/runner%2F{version}
fleets:
  - id: linux-large
    provider: aws
    runnerVersion: v1.2.3
    warmCapacity: 2
    maxCapacity: 20
    spec: {operatingSystem: linux, architecture: amd64, cpuMillicores: 4000, memoryMb: 1048576, diskGb: 40, capabilities: [docker]}
    aws:
      region: eu-west-1
      ami: ami-0123456789abcdef0
      architecture: amd64
      instanceType: m7i.xlarge
      subnetIds: [subnet-0123456789abcdef0]
      securityGroupIds: [sg-0123456789abcdef0]
reconciliation:
  interval: 7s
  errorRetryInterval: 20s
http:
  requestTimeout: 60s
image:
  repository: registry.example.com/fleet-manager
  tag: v1.0.1
  pullPolicy: Always
  pullSecrets: [{name: registry}]
serviceAccount:
  create: true
  name: manager
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/manager"}
podLabels: {team: ci}
podAnnotations: {owner: platform}
resources:
  limits: {cpu: 100m, memory: 128Mi}
startupJob:
  activeDeadlineSeconds: 120
