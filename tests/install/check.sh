#!/bin/sh
# Installs the project as its users do, then runs a graph from outside the checkout.
#
#   tests/install/check.sh BUILD [WAY...]
#
# BUILD is a finished build without sanitizers. The ways are c and wheel, which are the default, and
# subproject, git (pip install of the last commit) and root (the wheel in a minimal Debian, which
# needs debootstrap and the right to chroot). Each but c compiles the library again.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "${1:?give a build folder}" && pwd)
shift
[ $# -gt 0 ] || set -- c wheel
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset FUSEGRAPH_LIBRARY PYTHONPATH
export ORT_DISABLE_TELEMETRY=1 XDG_CACHE_HOME="$scratch/cache"
cp -r "$root/tests/install/consumer/." "$root"/examples/conv_block.c "$root"/examples/from_cxx.cpp \
    "$root"/graphs/conv_block.yaml "$root"/graphs/edges.onnx "$scratch"
cd "$scratch"

fail() {
    echo "install check: $*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$scratch/log" 2>&1 || {
        cat "$scratch/log" >&2
        fail "failed: $*"
    }
}

# Runs a build of examples/conv_block.c.
check_example() {
    printed=$("$@")
    case $printed in
    "4 nodes by "*": 0.00 2.00 8.00 11.00") ;;
    *) fail "$* printed: $printed" ;;
    esac
}

check_symbols() {
    foreign=$({
        nm -DP --defined-only "$1/libfusegraph.so"
        nm -gP --defined-only "$1/libfusegraph.a"
    } | awk 'NF > 1 && $1 !~ /^fg_/ { print $1 }')
    [ -z "$foreign" ] || fail "symbols without the prefix: $foreign"
    sed -n 's/^FG_API.*[ *]\(fg_[a-z_]*\)(.*/\1/p' "$2" | sort >declared
    nm -DP --defined-only "$1/libfusegraph.so" | cut -d' ' -f1 | sort >exported
    quietly diff declared exported
    strip -o stripped.so "$1/libfusegraph.so"
    [ "$(wc -c <stripped.so)" -le 3500000 ] || fail "the stripped library is over 3.5 MB"
}

check_provider() {
    runtime=$root/.toolchain/onnxruntime
    [ -d "$runtime" ] || fail "ONNX Runtime is missing; ./dev install gets it with micromamba"
    quietly cc -isystem "$runtime/include/onnxruntime/core/session" provider.c -o provider \
        "$runtime/lib/libonnxruntime.so" -Wl,-rpath,"$runtime/lib"
    [ "$(./provider "$1")" = 8.00 ] || fail "the provider gives another result from C"
}

check_c() {
    quietly meson install -C "$build" --no-rebuild --destdir "$scratch/stage"
    header=$(find "$scratch/stage" -name fusegraph.h)
    prefix=${header%/include/*}
    libraries=$(dirname "$(find "$prefix" -name libfusegraph.a)")
    check_symbols "$libraries" "$header"
    flags=$(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --define-variable=prefix="$prefix" \
        --cflags --libs fusegraph)
    strict="-Wall -Wextra -Wpedantic -Werror"
    # shellcheck disable=SC2086 # the flags are lists of words
    {
        quietly cc -std=c11 $strict conv_block.c $flags -o with_pkg_config
        quietly c++ -std=c++11 $strict -Wshadow from_cxx.cpp $flags -o from_cxx
        quietly c++ -std=c++20 $strict handles.cpp $flags -o handles
    }
    check_example env LD_LIBRARY_PATH="$libraries" ./with_pkg_config
    [ "$(LD_LIBRARY_PATH=$libraries ./from_cxx)" = "1 3 6 4 9 15 in 2 rows" ] || fail "from_cxx"
    quietly env LD_LIBRARY_PATH="$libraries" ./handles
    check_provider "$libraries/libfusegraph_onnxruntime.so"
    quietly cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$prefix"
    quietly cmake --build cmake
    check_example cmake/with_shared
    check_example cmake/with_static
    quietly "$prefix/bin/fusegraph" verify conv_block.yaml --device cpu
}

check_subproject() {
    mkdir subprojects
    ln -s "$root" subprojects/fusegraph
    quietly meson setup meson --force-fallback-for=fusegraph
    quietly ninja -C meson with_subproject
    check_example meson/with_subproject
}

new_environment() {
    quietly "${PYTHON:-python3}" -m venv --clear environment
}

check_package() {
    quietly environment/bin/pip install "$1"
    quietly environment/bin/fusegraph verify conv_block.yaml --device cpu
    quietly environment/bin/python -c '
import importlib.resources, numpy, fusegraph
assert importlib.resources.files("fusegraph").joinpath("py.typed").is_file()
graph = fusegraph.Graph()
graph.output(graph.node("cumsum", graph.input("x", [3]), out="y"))
y = fusegraph.Plan(graph, device="cpu").run({"x": numpy.float32([1, 2, 3])})["y"]
assert y.tolist() == [1, 3, 6], y'
}

check_wheel() {
    quietly "$root/dev" wheel "$scratch/wheels"
    new_environment
    check_package "$(echo wheels/*.whl)[onnxruntime]"
    package=$(echo environment/lib/*/site-packages/fusegraph)
    borrowed=$(ldd "$package"/*.so environment/bin/fusegraph | grep '=> /' |
        grep -Ev 'site-packages|lib[cmz]\.so') && fail "the wheel loads $borrowed"
    [ "$(find "$package"-*/licenses -name 'lib*.txt' | wc -l)" = "$(find "$package.libs" -type f | wc -l)" ] ||
        fail "a bundled library has no licence"
    quietly environment/bin/fusegraph-triton edges.onnx models/edges
    quietly environment/bin/python -c '
import numpy, fusegraph.onnxruntime
session = fusegraph.onnxruntime.session("edges.onnx", device="cpu")
(y,) = session.run(None, {"image": numpy.tile(numpy.float32([0, 1, 2]), (1, 1, 3, 1))})
assert session.get_providers()[0] == fusegraph.onnxruntime.NAME and y.item() == 8, y'
}

# Debian's apt and Python bring two of the libraries that the wheel must not need.
check_root() {
    quietly "$root/dev" wheel "$scratch/wheels"
    quietly debootstrap --variant=minbase --include=python3-venv bookworm minimal
    rm -f minimal/usr/lib/*/libsqlite3* minimal/usr/lib/*/libxxhash*
    [ -z "$(find minimal -name 'libyaml*' -o -name 'libjansson*')" ] || fail "the root is not minimal"
    new_environment
    quietly environment/bin/pip download --dest minimal/wheels --only-binary :all: \
        --python-version 3.11 wheels/*.whl
    cp edges.onnx minimal
    quietly chroot minimal sh -ec 'python3 -m venv new
        new/bin/pip install --no-index --find-links wheels fusegraph
        new/bin/fusegraph verify edges.onnx --random --device cpu
        new/bin/python -c "
import numpy, fusegraph
plan = fusegraph.Plan(fusegraph.Graph.load(\"edges.onnx\"))
(y,) = plan.run({\"image\": numpy.tile(numpy.float32([0, 1, 2]), (1, 1, 3, 1))}).values()
assert y.item() == 8, y"'
}

check_git() {
    new_environment
    check_package "git+file://$root"
}

for way; do
    case $way in
    c | wheel | subproject | git | root) "check_$way" ;;
    *) fail "unknown way '$way'" ;;
    esac
    echo "install check: $way passed"
done
