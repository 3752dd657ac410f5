#!/usr/bin/env bash
# Prepares MinIO, Docker and the container base image under target/test-tools/. Run it while the network is reachable.
# What it cannot prepare it reports; the suites that need it are then skipped.
set -euo pipefail

tools="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/target/test-tools"
mkdir -p "$tools"

say() { echo "aws.sh: $*" >&2; }

prepare_minio() {
    [[ -x $tools/minio/bin/minio ]] && return
    if ! command -v micromamba >/dev/null; then
        say "MinIO not prepared: install micromamba, or put minio on PATH"
        return
    fi
    say "installing MinIO"
    rm -rf "$tools/minio"
    if ! micromamba create --yes --quiet --prefix "$tools/minio" --override-channels --channel conda-forge \
        minio-server=2025.01.20; then
        rm -rf "$tools/minio"
        say "MinIO not prepared: micromamba failed"
    fi
}

# The mirror that apt uses for Debian itself; nothing on other systems, where debootstrap's default serves.
debian_mirror() {
    command -v apt-get >/dev/null || return 0
    # shellcheck disable=SC2016 # apt expands the field, not the shell
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' | sed -n 1p
}

prepare_base_image() {
    local image=$tools/base-image.tar root=$tools/base-image.root log=$tools/base-image.log mirror
    [[ -s $image ]] && return
    if [[ $EUID -ne 0 ]] || ! command -v debootstrap >/dev/null; then
        say "base image not prepared: it needs root and Debian's debootstrap"
        return
    fi
    say "building the base image (about two minutes)"
    mirror=$(debian_mirror)
    # An interrupted debootstrap can leave /proc mounted in there.
    rm -rf --one-file-system "$root"
    if debootstrap --variant=minbase --include=python3,python3-venv,bash,ca-certificates \
        bookworm "$root" ${mirror:+"$mirror"} >"$log" 2>&1; then
        tar --create --file "$image.partial" --directory "$root" --one-file-system --numeric-owner \
            --exclude='./dev/*' --exclude='./var/cache/apt/*' --exclude='./var/lib/apt/lists/*' \
            --exclude='./usr/share/doc/*' --exclude='./usr/share/locale/*' --exclude='./usr/share/man/*' .
        mv "$image.partial" "$image"
    else
        say "base image not prepared: debootstrap failed, see $log"
    fi
    rm -rf --one-file-system "$root"
}

# Unpacked rather than installed, so that no daemon starts and the user's own Docker is left alone.
prepare_docker() {
    local folder=$tools/docker package
    [[ -e $folder/.ready || $EUID -ne 0 ]] && return
    mkdir -p "$folder"
    if ! (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root containerd docker.io); then
        say "Docker not prepared: it needs Debian's packages"
        return
    fi
    for package in "$folder"/*.deb; do
        dpkg --extract "$package" "$folder"
        rm "$package"
    done
    touch "$folder/.ready"
}

prepare_minio
prepare_base_image
prepare_docker
