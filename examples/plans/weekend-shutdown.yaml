# Switches the fleets of tier "ci" off. Running tasks finish, and no new one starts until
# weekend-startup.yaml has run. The config schedules both:
#
#   stateDir: /var/lib/fleet-manager
#   plans:
#     - {file: weekend-shutdown.yaml, cron: "0 20 * * fri", timeZone: Europe/Berlin}
#     - {file: weekend-startup.yaml, cron: "0 6 * * mon", timeZone: Europe/Berlin}
name: weekend-shutdown
targets:
  labels: {tier: ci}
batchSize: 20
operations:
  - name: switch-off
    destroy: true
    continueOnFailure: true
