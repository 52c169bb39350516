# What the scripts share: installing what is missing, and building. They source it.
# shellcheck shell=bash disable=SC2034 # The variables are for them.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${GPUSTAGE_BUILD:-$root/build}")
venv=$root/.venv

say() {
    printf '==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "there is no sudo; as root, run: $*"
    fi
}

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Abbrev}' "$1" 2>/dev/null) == ?i* ]]
}

# Installs those of the Debian packages that are missing. Of `a|b` either will do, and `a` is taken
# if the distribution has it.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "Not Debian or Ubuntu, so taking it that the equivalents of these are installed: $*"
        return
    fi

    local package missing=() chosen=()
    for package; do
        is_installed "${package%|*}" || is_installed "${package#*|}" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing with apt-get: ${missing[*]}"
    as_root apt-get update -qq || say "Some package lists could not be updated; going on"
    for package in "${missing[@]}"; do
        if apt-get install --simulate "${package%|*}" &>/dev/null; then
            chosen+=("${package%|*}")
        else
            chosen+=("${package#*|}")
        fi
    done
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${chosen[@]}" >/dev/null
}

build_packages=(
    gcc g++ libc6-dev cmake ninja-build 'pkgconf|pkg-config' scdoc
    libuv1-dev 'libmsgpack-c-dev|libmsgpack-dev' libjansson-dev libbsd-dev libxxhash-dev
    zlib1g-dev libminizip-dev libcmocka-dev python3-dev
)
test_packages=(python3-venv git make dpkg-dev file systemd util-linux locales zsh tzdata gfortran clang)
lint_packages=(python3-venv git clang-format clang-tidy shellcheck)

# Some distributions ship clang's runtimes with it, and others in a package of their own.
need_fuzzer() {
    need_packages clang
    compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*" >/dev/null ||
        need_packages libclang-rt-dev
}

need_venv() {
    local requirements=$root/tests/requirements.txt python=${PYTHON:-python3}

    cmp -s "$requirements" "$venv/requirements.txt" && return
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "the tests need Python 3.11 or later; name one in \$PYTHON"
    say "Making the tests' Python environment in $venv"
    "$python" -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$requirements"
    cp "$requirements" "$venv/requirements.txt"
}

# configure FOLDER [CMAKE_OPTION]...
configure() {
    local folder=$1 generator=()
    shift

    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S "$root" -B "$folder" "${generator[@]}" \
        ${GPUSTAGE_WERROR:+"-DGPUSTAGE_WERROR=$GPUSTAGE_WERROR"} "$@"
}

# The toolkit's own installer leaves nvcc off the path.
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
    PATH=$PATH:/usr/local/cuda/bin
fi

# Sets `backend`, and says why if it is not cuda.
choose_backend() {
    backend=cpu
    if ! command -v nvcc >/dev/null; then
        say "No CUDA Toolkit: using the cpu backend"
    elif [[ $(nvidia-smi --list-gpus 2>/dev/null) != GPU* ]]; then
        say "No GPU: using the cpu backend"
    else
        backend=cuda
    fi
}
