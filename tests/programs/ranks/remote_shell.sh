#!/bin/sh
# Stands in for ssh, so that mpirun starts its daemon in the namespace that namespaces.sh has made.
shift
exec ip netns exec other unshare --uts sh -c "hostname other; $*"
