# shellcheck shell=bash
# Sourced by the other scripts, from the repository's root.

install_packages() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    echo "installing $*" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Each argument is COMMAND:PACKAGE. Installs the Debian packages of the commands that are missing.
need_packages() {
    local pair missing=()
    for pair; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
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
