#!/bin/bash
# Checks or tests Ratewell for a host other than this x86-64 Linux: test.sh HOST [ARGUMENTS OF THE TESTS]
#
# The toolchain on PATH has the standard library's source, from which cargo builds it for the hosts that are run.
set -euo pipefail

host=$1
shift
here=$(cd "$(dirname "$0")" && pwd)
source=$(rustc --print sysroot)/lib/rustlib/src/rust
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/hosts
# For -Zbuild-std. Set for every host, or the macros that they share would be compiled again for each.
export RUSTC_BOOTSTRAP=1
parts=$CARGO_TARGET_DIR/parts/$host
mkdir -p "$parts"

# Nothing is linked, so the C of the TLS library need not be compiled.
type_check() {
  local target=$1
  env "CC_${target//-/_}=$here/empty-cc.sh" "AR_${target//-/_}=$here/empty-cc.sh" AWS_LC_SYS_PREBUILT_NASM=1 \
    PYO3_CROSS_PYTHON_VERSION=3.11 \
    cargo clippy --locked --target "$target" --all-features --lib --bins \
    --package ratewell --package ratewell-cli --package ratewell-node --package ratewell-python -- --deny warnings
}

# TARGET LINKER RUNNER FLAGS, and then the arguments of the tests.
run_tests() {
  local target=$1 name=CARGO_TARGET_$(tr a-z- A-Z_ <<<"$1")
  env "${name}_LINKER=$2" "${name}_RUNNER=$3" "${name}_RUSTFLAGS=$4" \
    cargo test --locked -Zbuild-std --config "profile.dev.package.ratewell.opt-level=${opt_level:-0}" \
    --target "$target" --package ratewell --no-default-features --features config,redis,tower \
    --lib --test suite --no-fail-fast -- "${@:5}"
}

case $host in
  macos-types) type_check aarch64-apple-darwin ;;
  windows-types) type_check x86_64-pc-windows-msvc ;;
  arm)
    # Emulating unoptimised code takes longer than optimising it.
    opt_level=1
    # qemu does not pass on the list of locks that the kernel frees when their holder dies, and it aborts if a
    # forked child of several threads starts one.
    run_tests aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc "qemu-aarch64 -L /usr/aarch64-linux-gnu" "" \
      --skip a_holder_that_dies_in_mid_write --skip a_child_forked_while_other_threads "$@"
    ;;
  musl)
    # Debian's unwinder is built for glibc. Rust needs only the C half of LLVM's, and its C++ half needs no library.
    unwind=$source/src/llvm-project/libunwind
    if [ ! -f "$parts/libunwind.a" ]; then
      (cd "$parts" && musl-gcc -c -O1 -fPIC -fno-exceptions -funwind-tables -D_LIBUNWIND_IS_NATIVE_ONLY -DNDEBUG -w \
        -I"$unwind/include" "$unwind"/src/{libunwind.cpp,UnwindLevel1*.c,UnwindRegisters*.S} -fno-rtti &&
        ar rcs libunwind.a ./*.o)
    fi
    run_tests x86_64-unknown-linux-musl musl-gcc env "-Clink-self-contained=no -Crelocation-model=static -L$parts" "$@"
    ;;
  windows)
    # Rust's random numbers come from a library that Wine has had only since version 9.
    x86_64-w64-mingw32-gcc -shared -o "$parts/bcryptprimitives.dll" "$here/bcryptprimitives.c" -ladvapi32
    # These register the unwinder's tables on 32-bit Windows alone, but the linker is always given them.
    for object in rsbegin rsend; do
      x86_64-w64-mingw32-gcc -c -x c /dev/null -o "$parts/$object.o"
    done
    # Wine can start Linux's Redis. The timeout ends one that a test has left unable to shut down.
    printf '#!/bin/sh\nexec timeout 300 redis-server "$@"\n' >"$parts/redis-server"
    chmod +x "$parts/redis-server"
    export REDIS_SERVER=Z:$parts/redis-server
    export WINEPREFIX=$parts/wine WINEPATH=$parts WINEDEBUG=-all
    run_tests x86_64-pc-windows-gnu x86_64-w64-mingw32-gcc wine "-L$parts" "$@"
    ;;
  sandboxes) pytest tests/hosts/sandboxes.py "$@" ;;
  *)
    echo "no such host: $host" >&2
    exit 2
    ;;
esac
