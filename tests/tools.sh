# shellcheck shell=bash
# Sourced by the CI, interop, workload and benchmark scripts. Each `need_` function installs something
# once, in a cache folder outside the clone.

REPOSITORY=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${COMBINED_MCP_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/combined-mcp-ci}
TARGET=${CARGO_TARGET_DIR:-$REPOSITORY/target}
mkdir -p "$CACHE"

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_debian PACKAGE...
need_debian() {
    local missing=() package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_unpacked PACKAGE: unpacks a Debian package into $CACHE/PACKAGE. Installing would start its service.
need_unpacked() {
    local prefix=$CACHE/$1
    [[ -e $prefix/.complete ]] || {
        rm -rf "$prefix" && mkdir "$prefix"
        as_root apt-get update -qq
        (cd "$prefix" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
        touch "$prefix/.complete"
    }
}

# need_conda FOLDER SPEC...: puts the programs on PATH.
need_conda() {
    local prefix=$CACHE/$1
    shift
    [[ -e $prefix/.complete ]] || {
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >/dev/null
        touch "$prefix/.complete"
    }
    PATH=$prefix/bin:$PATH
}

need_node() {
    (($(node -p 'parseInt(process.versions.node)' 2>/dev/null || echo 0) >= 24)) || need_conda node-24 'nodejs=24'
}

# need_npm FOLDER SPEC...: installs into $CACHE/FOLDER/node_modules.
need_npm() {
    local prefix=$CACHE/$1
    shift
    need_node
    [[ $(cat "$prefix/.complete" 2>/dev/null) == "$*" ]] || {
        npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$prefix" "$@"
        echo "$*" >"$prefix/.complete"
    }
}

# need_venv FOLDER SPEC...: installs into $CACHE/FOLDER/bin.
need_venv() {
    local prefix=$CACHE/$1
    shift
    [[ $(cat "$prefix/.complete" 2>/dev/null) == "$*" ]] || {
        python3 -m venv --clear "$prefix"
        "$prefix/bin/pip" install --quiet "$@"
        echo "$*" >"$prefix/.complete"
    }
}

# need_server [--release]: sets COMBINED_MCP to the binary, unless it names one already.
need_server() {
    [[ -n ${COMBINED_MCP:-} ]] || {
        (cd "$REPOSITORY" && cargo build --locked "$@")
        COMBINED_MCP=$TARGET/$([[ ${1:-} == --release ]] && echo release || echo debug)/combined-mcp
    }
    export COMBINED_MCP
}

# need_fixtures: sets FIXTURES to a folder with word_count.wasm, conformance.wasm, foreign.wasm
# and unruly.wasm, unless it names one already.
need_fixtures() {
    [[ -n ${FIXTURES:-} ]] || {
        (cd "$REPOSITORY" && cargo build --locked --profile plugin --target wasm32-wasip2 \
            --target-dir "$TARGET/plugins" -p word-count -p conformance -p foreign -p unruly)
        FIXTURES=$TARGET/plugins/wasm32-wasip2/plugin
    }
    export FIXTURES
}
