#!/usr/bin/env bash
# Run a command in a network namespace of its own, where it can reach nothing but loopback.
#
# Usage: loopback-only.sh COMMAND [ARGUMENT...]
set -euo pipefail

PATH=$PATH:/usr/sbin:/sbin
if ! unshare --map-root-user --net ip link set lo up; then
  echo "${0##*/}: this needs unshare, ip, and the right to make a user namespace" >&2
  exit 1
fi
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
