#!/bin/sh
# For local development only. Waits until SuperPlane has an owner, gives the owner
# an API token in the database, and writes the token to the file $1.
set -eu
file=${1:?usage: dev-token.sh FILE}
token=${INSTALLATION_ADMIN_TOKEN:-}

if [ -z "$token" ]; then
	token=${LOCAL_FLEET_MANAGER_ADMIN_TOKEN:-superplane-local-fleet-manager-token}
	hash=$(printf %s "$token" | sha256sum)
	export PGHOST="$DB_HOST" PGPORT="$DB_PORT" PGDATABASE="$DB_NAME" PGUSER="$DB_USERNAME" PGPASSWORD="$DB_PASSWORD" PGCONNECT_TIMEOUT=5
	said=
	while :; do
		# Until the migrations have run, the query fails. Each cause is said once.
		if answer=$(psql --no-psqlrc --quiet --no-align --tuples-only --single-transaction \
			--set ON_ERROR_STOP=1 --set hash="${hash%% *}" --file "$(dirname "$0")/dev-token.sql" 2>&1); then
			case $answer in *"token created"*) break ;; esac
			answer="finish the owner setup in the browser"
		fi
		[ "$answer" = "$said" ] || echo "waiting: $answer"
		said=$answer
		sleep 2
	done
fi

umask 077
printf '%s\n' "$token" >"$file.new"
mv "$file.new" "$file"
echo "the token is in $file"
