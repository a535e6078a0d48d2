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

# Unpacks Debian's nats-server into target/, since installing it would start a service.
need_nats() {
    PATH=$PATH:/usr/sbin:$PWD/target/nats/usr/sbin
    command -v nats-server >/dev/null && return
    as_root apt-get update -qq >&2
    mkdir -p target/nats
    (cd target/nats && apt-get download -qq nats-server && dpkg-deb --extract nats-server_*.deb .) >&2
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
