# shellcheck shell=bash
# Sourced by the other scripts, from the repository's root.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
    echo "installing $*" >&2
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Each argument is COMMAND:PACKAGE. Installs the Debian packages of the commands that are missing.
need_packages() {
    local pair missing=()
    for pair; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# Unpacks Debian packages into the folder $1, since installing a server would start it.
unpack_packages() {
    local file
    mkdir -p "$1"
    (cd "$1" && apt-get download -qq "${@:2}") >&2
    for file in "$1"/*.deb; do dpkg-deb --extract "$file" "$1"; done
}

need_nats() {
    PATH=$PATH:/usr/sbin:$PWD/target/nats/usr/sbin
    command -v nats-server >/dev/null && return
    as_root apt-get update -qq >&2
    unpack_packages target/nats nats-server
}

need_venv() {
    [[ -x .venv/bin/pip ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3-dev
    python3 -m venv .venv
}

# Each choice of packages gives their dependencies other features, and so builds them again.
# scripts/test therefore builds everything once, and says so.
build() {
    [[ -n ${TICKWEIR_BUILT:-} ]] || cargo build "$@"
}
