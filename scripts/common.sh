# shellcheck shell=bash
# Shared by the scripts in this folder, which all run from the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# sudo and cron leave rustup's folder off the path.
PATH=$PATH:$HOME/.cargo/bin

# The earlier releases, which ALTER EXTENSION can update from.
# shellcheck disable=SC2034
declare -A RELEASE_COMMITS=([0.1.0]=95803ff40786065a2911f6b1c3cfe00a656069ce)

die() {
    echo "zscore: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# Prints the newest supported major version that Debian's packages have installed, if any.
debian_major() {
    local major
    for major in 18 17 16 15 14; do
        if [[ -x /usr/lib/postgresql/$major/bin/postgres ]]; then
            echo "$major"
            return
        fi
    done
}

# Sets PG_CONFIG, PG_MAJOR and BUILD_DIR, the folder for everything built for that PostgreSQL.
find_postgres() {
    if [[ -z ${PG_CONFIG:-} && -n $(debian_major) ]]; then
        PG_CONFIG=/usr/lib/postgresql/$(debian_major)/bin/pg_config
    fi
    PG_CONFIG=$(command -v "${PG_CONFIG:-pg_config}") ||
        die "pg_config not found: install PostgreSQL 14 to 18 with its server headers, and set PG_CONFIG"
    PG_MAJOR=$("$PG_CONFIG" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/')
    ((PG_MAJOR >= 14 && PG_MAJOR <= 18)) || die "$PG_CONFIG is PostgreSQL $PG_MAJOR, but 14 to 18 are supported"
    BUILD_DIR=target/pg$PG_MAJOR
    export PG_CONFIG BUILD_DIR
}

extension_version() {
    sed -n "s/^default_version = '\(.*\)'/\1/p" zscore.control
}

# Runs a command in which pgrx builds against the PostgreSQL that find_postgres found.
with_postgres_headers() {
    # conda-forge's headers include xlocale.h, which glibc no longer has, and its pg_config names a
    # compiler that is not installed with it.
    mkdir -p target/include
    [[ -f target/include/xlocale.h ]] || echo '#include <locale.h>' >target/include/xlocale.h
    CC=${CC:-cc} CPATH=${CPATH:+$CPATH:}$PWD/target/include PGRX_PG_CONFIG_PATH=$PG_CONFIG "$@"
}

# Runs a cargo command on the extension, for that PostgreSQL.
cargo_for_postgres() {
    local command=$1
    shift
    with_postgres_headers cargo "$command" --locked --release --package zscore --target-dir target/extension \
        --no-default-features --features "pg$PG_MAJOR" "$@"
}
