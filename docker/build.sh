#!/usr/bin/env bash
# The steps that both images' build stages share. They run in the repository's root.
#
#   build.sh tools                    installs what the build needs
#   build.sh deb [CMAKE OPTION...]    leaves the Debian package in /peertrain.deb
set -euo pipefail

root=$PWD
case ${1:-} in
  tools)
    source scripts/toolchain.sh
    apt_get update
    apt_get install -y --no-install-recommends "${build_packages[@]}" "${deb_packages[@]}"
    ;;
  deb)
    export CCACHE_BASEDIR=$root
    cmake -S . -B build -G Ninja -DPEERTRAIN_BUILD_TESTS=OFF -DPEERTRAIN_BUILD_EXAMPLES=OFF "${@:2}"
    # Ninja's own default is two more, and a compiler takes a gigabyte or two.
    cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
    cpack --config build/CPackConfig.cmake -B build
    mv build/peertrain_*.deb /peertrain.deb
    ;;
  *)
    echo "error: build.sh takes tools or deb" >&2
    exit 2
    ;;
esac
