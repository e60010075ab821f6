#!/usr/bin/env bash
# Installs each Linux package in dist/ outside the checkout, and has it judge a kernel and explain a log.
# The arguments are processors, as for packaging/build; `git` installs from the last commit instead.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
dist=$repository/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$repository"/web/site/examples/{saxpy.ptx,new-gpu.log} .

# $1 is the exit status, $2 a text that the output must hold, and the rest is the command.
expect() {
    local status=0
    "${@:3}" >output 2>&1 || status=$?
    [ "$status" = "$1" ] && grep -qF "$2" output && return
    echo "FAILED with status $status: ${*:3}" >&2
    cat output >&2
    exit 1
}

try() {
    expect 0 '"sm_90": "jit"' "$@" scan saxpy.ptx --gpu H100 --json
    expect 1 'error[no-kernel-image]' "$@" explain new-gpu.log
    # This starts the probe. With no GPU to see, a real driver and a missing one both give an error.
    CUDA_VISIBLE_DEVICES='' expect 1 'not ready' "$@" check
    echo "ok: $*"
}

try_python() {
    try "$1/bin/cuready"
    expect 0 45 "$1/bin/python" -c 'import cuready, numpy; print(cuready.Dataset({"x": numpy.arange(10)}).sum("x"))'
    echo 'raise ImportError("broken")' >"$(echo "$1"/lib/*/site-packages/numpy)/__init__.py"
    try "$1/bin/python" -m cuready
}

for processor; do
    if [ "$processor" = git ]; then
        cargo install --quiet --locked --root cargo --git "file://$repository"
        try cargo/bin/cuready
        python3 -m venv from-git
        from-git/bin/pip install --quiet "git+file://$repository"
        try_python from-git
        continue
    fi
    case $processor in
    x86_64) debian=amd64 under=() ;;
    aarch64) debian=arm64 under=("$repository/tests/on-aarch64") ;;
    *) echo "error: $processor is none of x86_64, aarch64 and git" >&2; exit 2 ;;
    esac
    tar -xzf "$dist"/cuready-*-linux-"$processor".tar.gz
    try "${under[@]}" cuready-*-linux-"$processor"/cuready

    mkdir -p "$debian"/var/lib/dpkg
    dpkg --root "$debian" --log /dev/null --force-not-root,architecture,depends \
        --install "$dist"/cuready_*_"$debian".deb >/dev/null 2>&1
    try "${under[@]}" "$debian/usr/bin/cuready"

    if [ "$processor" = x86_64 ]; then
        python3 -m venv environment
        environment/bin/pip install --quiet "$dist"/cuready-*manylinux*_x86_64.whl
        try_python environment
    else
        python3 -m pip install --quiet --no-deps --no-index --find-links "$dist" --target arm \
            --platform manylinux2014_aarch64 cuready
        try "${under[@]}" arm/bin/cuready
    fi
done
