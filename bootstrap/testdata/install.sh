#!/bin/bash
# Stands in for the runner's installer. It is careless with the token on purpose.
set -eu
echo "token: $RUNNER_REGISTRATION_TOKEN" >&2
test -x "${0%/*}/runner"
id ubuntu
echo "install.sh${*:+ $*}" >>/result/calls
env -0 >/result/installer-env
test ! -e /fail/install.sh
