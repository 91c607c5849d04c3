#!/bin/bash
# Test the image, the Slurm script, the Kubernetes manifest and the Ray executor. Arguments go to pytest.
#
# Needs root on Debian, and VENV naming an environment with the `dev` extra. It installs the rest, and keeps
# a base system and the image's layers in ~/.cache/shardprep, which is safe to delete.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ "$(id -u)" != 0 ]; then
    echo "The cluster tests install packages and make namespaces; run them as root, on a disposable machine." >&2
    exit 1
fi
python=$(cd "${VENV:-.venv}" && pwd)/bin/python
export SHARDPREP_TEST_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/shardprep

packages=(binutils buildah debootstrap iproute2 munge slurm-client slurmctld slurmd)
if [ "$(dpkg-query --show --showformat '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
fi
if ! "$python" -m pip show --quiet ray || ! "$python" -m pip show --quiet kubernetes-validate; then
    "$python" -m pip install --editable '.[ray]' kubernetes-validate
fi

# What `debian:trixie-slim` holds, made without an image registry.
base=$SHARDPREP_TEST_CACHE/trixie
if [ ! -d "$base" ]; then
    rm -rf "$base.partial"
    mkdir -p "$base.partial"
    debootstrap --variant=minbase trixie "$base.partial"
    rm -f "$base".partial/var/cache/apt/archives/*.deb
    mv "$base.partial" "$base"
fi

# The build installs from package indexes, so it alone has the network.
status=0
"$python" -m pytest tests/cluster/test_image.py "$@" || status=$?

# A starting Ray head asks cloud metadata addresses about its host, and Slurm's daemons listen as root. In
# these namespaces there is only loopback, and every process ends with pytest. Slurm needs a second address.
unshare --net --pid --fork --mount-proc --kill-child bash -ec '
    ip link set lo up
    ip addr add 127.0.0.2/8 dev lo
    "$@" || exit' bash "$python" -m pytest tests/cluster --ignore tests/cluster/test_image.py "$@" || status=$?
exit "$status"
