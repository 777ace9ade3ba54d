#!/bin/sh
# With no argument, puts the config's fleets on the server and then runs the
# manager. Any arguments go straight to the binary.
set -eu
[ $# -gt 0 ] || /usr/local/bin/fleet-manager sync-fleets
exec /usr/local/bin/fleet-manager "$@"
