#!/bin/bash
# Builds the image on a Debian base made here, so that it needs no image registry and no container
# engine, and runs its demo until a class alerts. Needs root, buildah, debootstrap, curl and python3.
# Set ROOTFS to a folder to keep the base between runs.
set -euo pipefail
cd "$(dirname "$0")/.."

address=127.0.0.1:10867 # where the image's health check looks
fail() { echo "check-image: $*" >&2; exit 1; }
[[ $EUID == 0 ]] || fail "debootstrap and buildah's chroot isolation need root"
for program in buildah debootstrap curl python3; do
    command -v $program > /dev/null || fail "$program is not installed"
done

work=$(mktemp -d)
rootfs=${ROOTFS:-$work/rootfs}
runner=
stop() {
    [[ $runner ]] || return 0
    # buildah does not pass signals on, so the container's process has left its own id.
    kill "$(cat "$work/run/pid")" 2> /dev/null || true
    wait "$runner" || true
    runner=
}
trap 'stop; rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # OCI images have no health check
buildah=(buildah --root "$work/store" --runroot "$work/locks" --storage-driver vfs)

if [[ ! -x $rootfs/usr/bin/python3 ]]; then
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$rootfs"
fi
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$rootfs" /
# pip must trust what this machine trusts, which may include a proxy.
"${buildah[@]}" add --quiet "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
"${buildah[@]}" commit --quiet --rm "$base" localhost/base
"${buildah[@]}" bud --pull-never --build-arg BASE=localhost/base --tag localhost/prmonitor .

container=$("${buildah[@]}" from --pull-never localhost/prmonitor)
install -d -m 777 "$work/run"
inside() { "${buildah[@]}" run --volume "$work/run:/mnt" "$container" -- "$@"; }
start() {
    python3 -c "import socket; socket.create_server(('${address%:*}', ${address#*:}))" 2> /dev/null ||
        fail "$address is in use"
    # shellcheck disable=SC2016
    inside sh -c 'echo $$ > /mnt/pid && exec "$@"' sh prmonitor "$@" --listen $address &
    runner=$!
}
await() {
    for _ in $(seq 300); do
        kill -0 "$runner" 2> /dev/null || fail "the container stopped"
        if curl --silent --noproxy '*' "http://$address/metrics" | grep "$1"; then return; fi
        sleep 1
    done
    fail "/metrics never showed $1"
}
mapfile -t health < <("${buildah[@]}" inspect --type image \
    --format '{{range slice .Docker.Config.Healthcheck.Test 1}}{{println .}}{{end}}' \
    localhost/prmonitor | grep .)

[[ $(inside id -u) == 10867 ]] || fail "the image does not run as its own user"

start run
await '^prmonitor_state_healthy 1'
inside "${health[@]}" || fail "the health check fails beside a healthy daemon"
stop

start demo
await '^prmonitor_alert{.*class="apple"'
stop
echo "check-image: the image builds, can save its state, passes its health check, and its demo alerts"
