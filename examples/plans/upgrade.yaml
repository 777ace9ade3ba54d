# Moves every fleet of tier "ci" to a new runner, two fleets at a time. If a canary does
# not register, that fleet gets its old version back and later batches are skipped.
#
#   fleet-manager plan preview upgrade.yaml
#   fleet-manager plan run upgrade.yaml
name: upgrade-runners
targets:
  labels: {tier: ci}
batchSize: 2
operations:
  - name: new-version
    description: Move to the new runner
    setRunnerVersion: v1.4.0
  - name: fresh-spares
    description: Replace the idle runners of the old version
    deploy: true
