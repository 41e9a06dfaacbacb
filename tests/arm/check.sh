#!/bin/sh
# Builds for aarch64 in FOLDER, and runs the CPU's kernel tests under QEMU, on a core with plain NEON
# and on one with dot products and i8mm. Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross
# and qemu-user: tests/arm/check.sh FOLDER
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
folder=$(cd "$1" && pwd)
sysroot=$folder/sysroot
libraries=$sysroot/usr/lib/aarch64-linux-gnu

# The packages are only unpacked, and apt keeps its lists for them here.
fetch_libraries() {
    mkdir -p "$folder/apt/lists/partial" "$folder/apt/cache"
    cd "$folder/apt"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/cache"
    apt-get "$@" update
    apt-get "$@" download libyaml-0-2 libyaml-dev libsqlite3-0 libsqlite3-dev libjansson4 \
        libjansson-dev libxxhash0 libxxhash-dev zlib1g zlib1g-dev libcmocka0 libcmocka-dev
    for package in *.deb; do
        dpkg-deb -x "$package" "$sysroot"
    done
    cp -a "$sysroot"/lib/aarch64-linux-gnu/* "$libraries"
    ln -sf libz.so.1 "$libraries/libz.so"
    cd "$root"
}

[ -L "$libraries/libz.so" ] || fetch_libraries
cat >"$folder/cross.ini" <<END
[binaries]
c = [$(command -v ccache >/dev/null && echo "'ccache', ")'aarch64-linux-gnu-gcc']
ar = 'aarch64-linux-gnu-ar'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu', '-E', 'LD_LIBRARY_PATH=$libraries']

[built-in options]
c_args = ['-isystem', '$sysroot/usr/include']
c_link_args = ['-L$libraries', '-Wl,-rpath-link,$libraries']

[properties]
sys_root = '$sysroot'
pkg_config_libdir = '$libraries/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
[ -f "$folder/build/build.ninja" ] ||
    meson setup "$folder/build" "$root" --cross-file "$folder/cross.ini" --werror \
        -Donnxruntime=disabled >/dev/null
ninja -C "$folder/build" --quiet fusegraph
python3 "$root/tests/arm/registers.py" "$folder"/build/kernels/libkernels_neon.a

run_on() {
    core=$1 levels=$2
    shift 2
    QEMU_CPU=$core FUSEGRAPH_TEST_PASS_OVER=$levels \
        meson test -C "$folder/build" --print-errorlogs --timeout-multiplier 4 "$@"
}

# Only the kernels for bytes differ between the two. On the plain core the middle level would repeat
# the best one. The portable kernels are tested natively.
set -- cpu_matmul cpu_dense codes
run_on cortex-a53 'cpu:portable cpu:avx2' cpu_winograd cpu_scan cpu_grouped "$@" cpu_chain \
    cpu_attention cpu_integer cpu_lines cpu_narrow cpu_basic cpu_program
run_on max,sve=off,pauth=off cpu:portable "$@"
