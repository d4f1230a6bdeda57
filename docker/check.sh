#!/usr/bin/env bash
# As root on Debian, with buildah, mmdebstrap and crun: docker/check.sh SCRATCH
# Builds the image with no container engine or registry, on a base made here, and runs the demo in it.
set -euo pipefail
scratch=$(realpath -m -- "$1") source=$(realpath -- "$(dirname "$0")/..")
mkdir -p "$scratch/data" && chown 1000 "$scratch/data" && cd "$scratch"
build=(buildah --root "$scratch/store" --runroot "$scratch/run" --storage-driver vfs)

[[ -f base.tar ]] || mmdebstrap --quiet --variant=essential --include=python3-venv,ca-certificates,passwd,libstdc++6 \
    bookworm base.tar /etc/apt/sources.list.d/debian.sources
base=$("${build[@]}" from scratch)
"${build[@]}" add "$base" base.tar /
# The build trusts what this machine trusts, which a package mirror may need.
"${build[@]}" copy "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
"${build[@]}" config --env={SSL_CERT_FILE,PIP_CERT}=/etc/ssl/certs/ca-certificates.crt "$base"
"${build[@]}" commit --rm "$base" localhost/base
"${build[@]}" bud --isolation chroot --pull-never --build-arg BASE=localhost/base -t localhost/bigtsne \
    -f "$source/docker/Dockerfile" "$source"

container=$("${build[@]}" from --pull-never localhost/bigtsne)
inside=("${build[@]}" run --isolation chroot -v "$scratch/data:/data" "$container" --)
[[ $("${inside[@]}" id -u) == 1000 ]]
kernels() { "${inside[@]}" find /home/bigtsne/.cache -name '*.nbc' | wc -l; }
before=$(kernels)
"${inside[@]}" bigtsne demo
[[ -s data/bigtsne-demo/picture.png && $before -gt 0 && $(kernels) == "$before" ]]
echo "the demo ran as user 1000, and compiled nothing"
