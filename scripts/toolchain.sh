# Finds or installs the compiler, the libraries and the Python tools. Sourced by ./dev, which sets
# $root and defines say and die.

build_packages=(
  g++ cmake ninja-build ccache pkg-config
  libgrpc++-dev protobuf-compiler-grpc libprotobuf-dev protobuf-compiler libabsl-dev
  catch2 libeigen3-dev libdnnl-dev libhwy-dev libcli11-dev nlohmann-json3-dev libmsgpack-cxx-dev
  zlib1g-dev libsimdjson-dev libpcre2-dev libutf8proc-dev libssl-dev prometheus-cpp-dev
)
python_packages=(python3-venv python3-dev)
deb_packages=(dpkg-dev file)
fuzz_packages=(clang libclang-rt-dev libomp-dev)
test_packages=("${python_packages[@]}" "${deb_packages[@]}" "${fuzz_packages[@]}" git make zsh fish)
# The tests of several hosts start their own sshd, and check metrics with promtool.
host_packages=(iproute2 openssh-client openssh-server prometheus)
# The real engines that the slow tests start. Some are daemons; see use_engines.
engine_packages=(
  bubblewrap tini
  slurmctld slurmd slurm-client munge openmpi-bin
)
image_packages=("${python_packages[@]}" buildah debootstrap)
bench_packages=("${python_packages[@]}" libgloo-dev)
# clang-tidy cannot read GCC's omp.h. Its plugin needs the headers of Clang and LLVM.
lint_packages=("${bench_packages[@]}" clang-format clang-tidy libomp-dev libclang-dev llvm-dev)

# Debian 12's versions.
oldest_versions=(g++=4:12 cmake=3.25 libgrpc++-dev=1.51 libhwy-dev=1.0 libdnnl-dev=2.6)

conda_prefix=$root/.tools/conda
engines_prefix=$root/.tools/engines
pipelines_prefix=$root/.tools/pipelines
venv=$root/.tools/venv

have() { command -v "$1" >/dev/null; }

# Prints nothing for a package that is not installed.
installed_version() {
  dpkg-query --show --showformat='${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
    awk '$1 == "installed" && !seen++ { print $2 }' || true
}

available_version() {
  LC_ALL=C apt-cache policy "$1" | awk '$1 == "Candidate:" && $2 != "(none)" && !seen++ { print $2 }'
}

# new_enough installed_version|available_version
new_enough() {
  local entry
  for entry in "${oldest_versions[@]}"; do
    dpkg --compare-versions "$("$1" "${entry%=*}")" ge "${entry#*=}" || return 1
  done
}

can_be_root() {
  ((EUID == 0)) || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120 "$@"; }

# use_system PACKAGE...: installs those that are missing. When the system cannot provide them, fails
# with the reason in $obstacle.
use_system() {
  obstacle="this system has no apt"
  have apt-get && have dpkg-query || return 1
  local package missing=()
  for package in "$@"; do
    [[ -n $(installed_version "$package") ]] || missing+=("$package")
  done
  if ((${#missing[@]} > 0)); then
    obstacle="it takes root to install ${missing[*]}"
    can_be_root || return 1
    say "installing ${missing[*]}"
    apt_get update || say "apt-get update failed; trying the package lists at hand"
    obstacle="this system's packages are older than Debian 12's"
    new_enough available_version || return 1
    obstacle="apt could not install ${missing[*]}"
    apt_get install -y --no-install-recommends "${missing[@]}" || return 1
  fi
  obstacle="this system's packages are older than Debian 12's"
  new_enough installed_version
}

# Prints nothing if there is none.
conda_tool() {
  local tool
  for tool in "${MAMBA_EXE:-}" micromamba "${CONDA_EXE:-}" conda; do
    if [[ -n $tool ]] && have "$tool"; then
      echo "$tool"
      return
    fi
  done
}

# conda_create PREFIX LIST [OPTION...]: the copy of the list in PREFIX says that it is complete.
conda_create() {
  local specs
  mapfile -t specs < <(grep -v '^#' "$2")
  rm -rf "$1"
  "$(conda_tool)" create --yes --prefix "$1" --override-channels --channel conda-forge "${@:3}" \
    "${specs[@]}"
  cp "$2" "$1/"
}

create_conda_environment() {
  [[ -n $(conda_tool) ]] ||
    die "$obstacle, and neither micromamba nor conda is in PATH: install one of them, which needs no root"
  say "creating $conda_prefix from conda-forge, because $obstacle"
  conda_create "$conda_prefix" "$root/scripts/conda-packages.txt"
}

# Needs no `conda activate`: CMake is told where everything is, and programs find their libraries
# through their run path.
use_conda() {
  cmp -s "$root/scripts/conda-packages.txt" "$conda_prefix/conda-packages.txt" ||
    create_conda_environment
  local triplet
  triplet=$(uname -m)-conda-linux-gnu
  export PATH=$conda_prefix/bin:$PATH
  export CC=$conda_prefix/bin/$triplet-gcc CXX=$conda_prefix/bin/$triplet-g++
  export PKG_CONFIG_LIBDIR=$conda_prefix/lib/pkgconfig:$conda_prefix/share/pkgconfig
  toolchain_options=(
    -DCMAKE_PREFIX_PATH="$conda_prefix"
    -DCMAKE_INSTALL_RPATH="$conda_prefix/lib"
    -DCMAKE_IGNORE_PREFIX_PATH="/;/usr;/usr/local"
  )
}

# use_toolchain [PACKAGE...]: the build's needs and these Debian packages, or else conda-forge's.
# Sets $toolchain to system or conda, and $toolchain_options to what CMake must be told.
use_toolchain() {
  toolchain=${PEERTRAIN_TOOLCHAIN:-}
  toolchain_options=()
  case $toolchain in
    system) use_system "${build_packages[@]}" "$@" || die "$obstacle" ;;
    conda) obstacle="PEERTRAIN_TOOLCHAIN is conda" ;;
    "") if use_system "${build_packages[@]}" "$@"; then toolchain=system; else toolchain=conda; fi ;;
    *) usage_error "PEERTRAIN_TOOLCHAIN is '$toolchain': set it to system or conda" ;;
  esac
  if [[ $toolchain == conda ]]; then use_conda; fi
}

# use_system for daemons, which Debian would start at once and at every boot. It leaves alone those
# that were installed before, and a policy of the system's own.
use_system_without_daemons() (
  local policy=/usr/sbin/policy-rc.d package units missing=()
  for package in "$@"; do
    [[ -n $(installed_version "$package") ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  have apt-get && can_be_root || return 1
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy" || return 1
  fi
  use_system "${missing[@]}" || return 1
  mapfile -t units < <(dpkg-query --listfiles "${missing[@]}" |
    sed -nE 's#.*/systemd/system/([^/@]+\.(service|socket))$#\1#p')
  if have systemctl && ((${#units[@]} > 0)); then as_root systemctl disable "${units[@]}"; fi
)

use_host_tools() {
  use_system_without_daemons "${host_packages[@]}" ||
    say "SKIPPED: the tests that need ${host_packages[*]}, which take apt and root to install"
}

# The tests that lack an engine say so, and are skipped.
use_engines() {
  use_system_without_daemons "${engine_packages[@]}" ||
    say "SKIPPED: the tests that need ${engine_packages[*]}, which take apt and root to install"
  local list=$root/scripts/conda-engines.txt
  if cmp -s "$list" "$engines_prefix/${list##*/}"; then return; fi
  if [[ -z $(conda_tool) ]]; then
    say "SKIPPED: the tests of torchrun, Kubernetes and Compose, which take micromamba or conda to install"
    return
  fi
  say "creating $engines_prefix from conda-forge"
  conda_create "$engines_prefix" "$list"
}

# Without its dependencies, since its spaCy is the venv's.
use_trained_pipeline() {
  local list=$root/scripts/conda-pipelines.txt
  if cmp -s "$list" "$pipelines_prefix/${list##*/}"; then return; fi
  if [[ -z $(conda_tool) ]]; then
    say "SKIPPED: the test of en_core_web_sm, which takes micromamba or conda to install"
    return
  fi
  conda_create "$pipelines_prefix" "$list" --no-deps
}

# Call use_toolchain first. pip leaves alone what is there, without asking the network.
use_python_tools() {
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    say "creating $venv"
    local python=/usr/bin/python3
    if [[ $toolchain == conda ]]; then python=$conda_prefix/bin/python3; fi
    "$python" -m venv --clear "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --requirement "$root/scripts/requirements.txt"
}

# use_environment NAME: .tools/NAME, of scripts/NAME-requirements.txt, on the Python of the venv.
# These hold gigabytes, so they are apart from what every test needs.
use_environment() {
  local folder=$root/.tools/$1 list=$root/scripts/$1-requirements.txt
  if cmp -s "$list" "$folder/${list##*/}"; then return; fi
  say "installing $folder"
  "$venv/bin/python" -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$list" &&
    cp "$list" "$folder/"
}
