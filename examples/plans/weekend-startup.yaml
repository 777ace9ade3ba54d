# Undoes weekend-shutdown.yaml. One fleet that fails does not keep the others off.
name: weekend-startup
targets:
  labels: {tier: ci}
batchSize: 20
operations:
  - name: switch-on
    deploy: true
    continueOnFailure: true
