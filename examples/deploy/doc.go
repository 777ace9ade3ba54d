// Package deploy holds files that run Fleet Manager as a container, on Kubernetes,
// under systemd and with Compose. Its tests lint and render them.
package deploy
