# What the scripts beside this file share. They source it, and it leaves them in the checkout's top folder.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=$PWD/.venv
build=build/release
missing=()

say() { printf '==> %s\n' "$*" >&2; }
die() { printf '%s\n' "$@" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }

# need PACKAGE COMMAND...: notes the Debian package as missing unless the command succeeds.
need() {
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing+=("$package")
}

# shellcheck disable=SC2317
have_header() { "${CXX:-c++}" -std=c++20 -x c++ -E - <<<"#include <$1>"; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

can_install() { have apt-get && as_root true 2>/dev/null; }

apt_install() {
  say "Installing $*"
  # One source that cannot be reached fails the update, and the others may still have everything.
  as_root apt-get update -qq </dev/null >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" </dev/null >/dev/null
}

install_missing() {
  [ ${#missing[@]} -gt 0 ] || return 0
  can_install || die "These system packages are missing, and this script cannot install them: ${missing[*]}" \
    "On Debian or Ubuntu, run this and then try again:" "  sudo apt-get install ${missing[*]}"
  apt_install "${missing[@]}"
  missing=()
}

# install_if_possible COMMAND:PACKAGE...: for tools that the work can do without.
install_if_possible() {
  local tool package packages=()
  for tool in "$@"; do have "${tool%:*}" || packages+=("${tool#*:}"); done
  # Together is quicker, but one package that cannot be had then keeps out the rest.
  if [ ${#packages[@]} -gt 1 ] && can_install && apt_install "${packages[@]}"; then return; fi
  for package in "${packages[@]}"; do
    { can_install && apt_install "$package"; } || say "Going on without $package"
  done
}

find_python() {
  local candidate
  for candidate in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
    [ "$candidate" != "${PYTHON:-}" ] || die "PYTHON is set to '$PYTHON', which is not Python 3.11 or later."
  done
}

need_python() {
  local python package=python3
  python=$(find_python)
  if [ -z "$python" ]; then
    # An older python3 is the distribution's, which then has a newer one under its own name.
    ! have python3 || package=python3.11
    missing+=("$package" "$package-venv" "$package-dev")
    return
  fi
  package=$("$python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
  need "$package-venv" "$python" -c 'import ensurepip'
  need "$package-dev" test -f "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

# Notes what is missing of the packages that pkdb needs to build and run.
need_basics() {
  need g++ have "${CXX:-c++}"
  need cmake have cmake
  need ninja-build have ninja
  need gdb have "${GDB:-gdb}"
  need nlohmann-json3-dev have_header nlohmann/json_fwd.hpp
  need libfmt-dev have_header fmt/core.h
  need_python
}

# build_and_install TESTS [EXTRAS]: builds the wheel, with the core's tests if TESTS is ON, and puts it in .venv.
build_and_install() {
  local tests=$1 extras=${2:+[$2]} python
  install_missing
  install_if_possible ccache:ccache
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    [ -n "$python" ] || die "pkdb needs Python 3.11 or later. Install one, or set PYTHON to its path."
    say "Making $venv"
    "$python" -m venv --clear "$venv"
  fi
  # --config-settings needs pip 23.1 to be given more than once.
  pip_install 'pip>=23.1' 'scikit-build-core>=0.10' 'nanobind>=2.4'

  say "Building pkdb (a few minutes, the first time)"
  rm -rf build/wheel
  CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} \
    "$venv/bin/python" -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation \
    --wheel-dir build/wheel --config-settings=build-dir=$build \
    --config-settings=cmake.define.PKDB_TESTS="$tests" . >&2
  wheel=$(echo "$PWD"/build/wheel/*.whl)
  pip_install --force-reinstall --no-deps "$wheel"
  pip_install "$wheel$extras"
}
