#!/bin/sh
# namespaces.sh COMMAND...: runs it in a network namespace that a veth pair joins to a second one. The addresses
# are 10.77.0.1 and 10.77.0.2, and the second is named "other". Start it under `unshare --net --mount`.
set -e
mount -t tmpfs none /run
ip netns add other
ip link add near type veth peer name far netns other
ip address add 10.77.0.1/24 dev near
ip -n other address add 10.77.0.2/24 dev far
for link in lo near; do ip link set $link up; done
for link in lo far; do ip -n other link set $link up; done
exec "$@"
