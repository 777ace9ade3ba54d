#!/bin/bash
# Turns this machine into a runner. Script puts the upper-case variables in front
# and drops comment lines, since user data is small.
set -euo pipefail
umask 022

step=start
work=
dropins=/etc/systemd/system/superplane-runner.service.d

say() { printf 'superplane-boot: %s\n' "$*"; }
begin() { step=$1; say "step $step"; }
die() { say "$*"; exit 1; }

finish() {
	local status=$? message
	set +e
	[[ -z $work ]] || rm -rf "$work"
	if [[ $step == finished ]]; then
		say finished
		return
	fi
	message="FAILED at step $step (exit $status); powering off in $HOLD_SECONDS s"
	say "$message"
	# Not every image sends cloud-init's output to the console.
	say "$message" 2>/dev/null >/dev/console
	((HOLD_SECONDS == 0)) || sleep "$HOLD_SECONDS"
	poweroff || systemctl poweroff --force
	exit 1
}
trap finish EXIT

# The caller tests the result, which turns "set -e" off in here.
start_cloudwatch() {
	local agent=/opt/aws/amazon-cloudwatch-agent log=/var/log/superplane-runner.log
	local ctl=$agent/bin/amazon-cloudwatch-agent-ctl config=$agent/etc/amazon-cloudwatch-agent.json
	[[ -x $ctl ]] &&
		touch "$log" &&
		mkdir -p "$agent/etc" "$dropins" &&
		printf '%s\n' "$CLOUDWATCH_CONFIG" >"$config" &&
		printf '[Service]\nStandardOutput=append:%s\nStandardError=append:%s\n' "$log" "$log" >"$dropins/20-cloudwatch.conf" &&
		systemctl enable amazon-cloudwatch-agent.service &&
		timeout 60 "$ctl" -a fetch-config -m ec2 -c "file:$config" -s
}

ensure_user() {
	getent group ubuntu >/dev/null || groupadd ubuntu
	getent passwd ubuntu >/dev/null || useradd --create-home --gid ubuntu --shell /bin/bash ubuntu
}

# Prints the first candidate that is a whole disk with nothing mounted from it,
# which rules out the root disk.
find_disk() {
	local pattern disk mounts
	for pattern in "${DISK_DEVICES[@]}"; do
		for disk in $pattern; do
			[[ $(lsblk -ndro TYPE "$disk" 2>/dev/null) == disk ]] || continue
			mounts=$(lsblk -nro MOUNTPOINT "$disk") || continue
			[[ -z $mounts ]] || continue
			echo "$disk"
			return
		done
	done
	return 1
}

mount_disk() {
	local disk part source='' tries=0 status=0
	until disk=$(find_disk); do
		((++tries < 60)) || die "no unused disk among ${DISK_DEVICES[*]}"
		sleep 1
	done
	for part in $(lsblk -nrpo NAME "$disk"); do
		if [[ $(blkid -p -o value -s USAGE "$part") == filesystem ]]; then
			source=$part
			break
		fi
	done
	if [[ -z $source ]]; then
		# Only exit status 2 means that the disk is blank.
		blkid -p "$disk" || status=$?
		((status == 2)) || die "$disk is not blank, but has no file system to mount"
		mkfs.ext4 -q -m 0 -E nodiscard "$disk"
		source=$disk
	fi
	mkdir -p "$DISK_PATH"
	mount -o noatime "$source" "$DISK_PATH"
	# A clone may be larger than its snapshot. Only ext file systems grow.
	((status == 2)) || resize2fs "$source" &>/dev/null || true
	chown ubuntu:ubuntu "$DISK_PATH"
	chmod u+rwx "$DISK_PATH"
	[[ $DISK_PATH/ != /tmp/ ]] || chmod 1777 /tmp
}

# Python is there wherever cloud-init is.
add_mirror() {
	mkdir -p /etc/docker
	python3 -I - "$REGISTRY_MIRROR" <<'PYTHON'
import json, os, sys
path, mirror = "/etc/docker/daemon.json", sys.argv[1]
text = open(path, "rb").read().strip() if os.path.exists(path) else b""
settings = json.loads(text or b"{}")
others = [m for m in settings.get("registry-mirrors") or [] if m.rstrip("/") != mirror.rstrip("/")]
settings["registry-mirrors"] = [mirror] + others
with open(path + ".new", "w") as file:
    json.dump(settings, file, indent=2)
os.replace(path + ".new", path)
PYTHON
}

download() {
	local tries=0
	until curl --fail --silent --show-error --location --globoff --proto '=https,http' \
		--connect-timeout 10 --speed-limit 1024 --speed-time 30 \
		--output "$work/runner.tar.gz" --url "$ARCHIVE_URL"; do
		((++tries < 6)) || die "could not download $ARCHIVE_URL"
		sleep $((1 << (tries - 1)))
	done
}

# The installer's output is held back until the token is out of it.
run_installer() {
	local status=0 output
	(
		export RUNNER_API_URL RUNNER_REGISTRATION_TOKEN RUNNER_TAGS
		[[ $CLOUD != aws ]] || export RUNNER_TAGS_FROM_EC2_METADATA=true
		cd "$work/release"
		exec ./install.sh
	) </dev/null >"$work/install.log" 2>&1 || status=$?
	output=$(<"$work/install.log")
	[[ -z $output ]] || printf '%s\n' "${output//"$RUNNER_REGISTRATION_TOKEN"/[redacted]}"
	return "$status"
}

if [[ -n $CLOUDWATCH_CONFIG ]]; then
	begin cloudwatch
	start_cloudwatch || say "warning: the CloudWatch agent is missing or did not start; going on without it"
fi

begin user
ensure_user

if [[ -n $DISK_PATH ]]; then
	begin data-disk
	mount_disk
fi

if [[ -n $REGISTRY_MIRROR ]]; then
	begin registry-mirror
	add_mirror
fi

if [[ -n $REGISTRY_MIRROR || $DISK_PATH/ == /var/lib/docker/* ]] && systemctl cat docker.service &>/dev/null; then
	begin docker-restart
	systemctl try-restart docker.service
fi

if [[ -n $SERVICE_DROPIN ]]; then
	begin service-environment
	mkdir -p "$dropins"
	(umask 077 && printf '%s' "$SERVICE_DROPIN" >"$dropins/30-environment.conf")
fi

# Made only now, since the data disk may have covered its parent.
begin workspace
work=$(mktemp -d)

if [[ -n $PRE_INSTALL ]]; then
	begin pre-install
	printf '%s\n' "$PRE_INSTALL" >"$work/pre-install"
	chmod 700 "$work/pre-install"
	"$work/pre-install" </dev/null
fi

begin download
download

begin verify
digest=$(sha256sum <"$work/runner.tar.gz")
[[ ${digest%% *} == "$ARCHIVE_SHA256" ]] || die "the archive's SHA-256 is ${digest%% *}, not $ARCHIVE_SHA256"

begin unpack
mkdir "$work/release"
tar --extract --gzip --no-same-owner --file "$work/runner.tar.gz" --directory "$work/release"

begin install
# Joined only now, since the pre-install script may have installed Docker.
if getent group docker >/dev/null; then usermod --append --groups docker ubuntu; fi
run_installer

step=finished
