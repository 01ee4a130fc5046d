# Shared by the scripts in this folder. Everything lands in .venv/ and .tools/: no root, no services.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
TOOLS=$ROOT/.tools
export PATH=$VENV/bin:$PATH:$TOOLS/bin
mkdir -p "$TOOLS/bin" "$TOOLS/logs"

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# quietly NAME COMMAND...: keeps the output in a log, and shows its end on failure.
quietly() {
  local log=$TOOLS/logs/$1.log
  shift
  "$@" >"$log" 2>&1 || { tail -n 15 "$log" >&2; return 1; }
}

# The empty status file makes apt fetch a package's whole closure, whatever the host has.
private_apt() {
  local apt=$TOOLS/apt
  if [ ! -f "$apt/apt.conf" ]; then
    mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
    : >"$apt/status"
    printf '%s\n' "Dir::State::Lists \"$apt/lists\";" "Dir::State::status \"$apt/status\";" \
      "Dir::Cache \"$apt/cache\";" 'Debug::NoLocking "true";' 'Acquire::Retries "3";' \
      "APT::Sandbox::User \"$(id -un)\";" '#clear APT::Update::Post-Invoke;' \
      '#clear APT::Update::Post-Invoke-Success;' >"$apt/apt.conf"
  fi
  apt-get -c "$apt/apt.conf" "$@"
}

# unpack_debian NAME PACKAGE...: unpacks into .tools/NAME. No maintainer script runs.
unpack_debian() {
  local name=$1 root=$TOOLS/$1 archives=$TOOLS/apt/cache/archives deb
  shift
  [ -f "$root/.complete" ] && return
  have apt-get || return 1
  say "Getting $name from Debian's packages..."
  if [ -z "${APT_UPDATED:-}" ]; then
    quietly apt-update private_apt update || say "Some package lists could not be read; trying the rest."
    APT_UPDATED=1
  fi
  rm -f "$archives"/*.deb
  quietly "$name" private_apt install -y --download-only --no-install-recommends "$@" || return 1
  mkdir -p "$root"
  for deb in "$archives"/*.deb; do
    # The host's loader works only with the host's own libc.
    case ${deb##*/} in libc6_*) ;; *) dpkg-deb -x "$deb" "$root" || return 1 ;; esac
  done
  rm -f "$archives"/*.deb
  touch "$root/.complete"
}

# launcher PROGRAM NAME PATH [ARGUMENT...]: puts .tools/NAME/PATH on our PATH, with its own libraries.
launcher() {
  local program=$1 root=$TOOLS/$2 path=$3 libraries
  shift 3
  libraries=$root/usr/lib/$(uname -m)-linux-gnu
  {
    echo '#!/usr/bin/env bash'
    printf 'export LD_LIBRARY_PATH=%q\n' "$libraries:$libraries/pulseaudio:$libraries/systemd:${libraries/\/usr\/lib\//\/lib\/}"
    printf 'exec'
    printf ' %q' "$root/$path" "$@"
    echo ' "$@"'
  } >"$TOOLS/bin/$program"
  chmod +x "$TOOLS/bin/$program"
}

# get_debian PROGRAM PACKAGE PATH [ARGUMENT...]
get_debian() {
  local program=$1 package=$2
  shift 2
  have "$program" || { unpack_debian "$package" "$package" && launcher "$program" "$package" "$@"; }
}

get_prometheus() {
  get_debian prometheus prometheus usr/bin/prometheus \
    "--web.local-assets=$TOOLS/prometheus/usr/share/prometheus/web"
}

# Debian 13 moved promtool into a package of its own.
get_promtool() {
  have promtool && return
  unpack_debian prometheus prometheus || return 1
  if [ -x "$TOOLS/prometheus/usr/bin/promtool" ]; then
    launcher promtool prometheus usr/bin/promtool
  else
    get_debian promtool promtool usr/bin/promtool
  fi
}

get_gcc() {
  have gcc && return
  local root=$TOOLS/gcc
  unpack_debian gcc gcc libc6-dev || return 1
  launcher gcc gcc usr/bin/gcc "-B$root/usr/bin" "-isystem$root/usr/include" \
    "-isystem$root/usr/include/$(uname -m)-linux-gnu" -nodefaultlibs
}

# get_conda PROGRAM PACKAGE: a prefix each, since Ollama crashes on llama.cpp's libggml.
get_conda() {
  local program=$1 package=$2 prefix=$TOOLS/conda/$1
  have "$program" && return
  say "Getting $package from conda-forge..."
  rm -rf "$prefix"
  if have micromamba; then
    MAMBA_ROOT_PREFIX=$TOOLS/conda/.root quietly "$program" \
      micromamba create -y -p "$prefix" --override-channels -c conda-forge "$package" || return 1
  else
    quietly rattler python -m pip install -c "$ROOT/requirements-dev.txt" py-rattler || return 1
    quietly "$program" python "$ROOT/scripts/conda_install.py" "$prefix" "$package" || return 1
  fi
  ln -sf "$prefix/bin/$program" "$TOOLS/bin/$program"
}

make_venv() {
  [ -x "$VENV/bin/pip" ] && return
  local python=${PYTHON:-python3} wheel
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    say "gputally needs Python 3.11 or later: install it, or name it in \$PYTHON."
    return 1
  fi
  say "Making a Python environment in .venv..."
  "$python" -m venv "$VENV" >/dev/null 2>&1 && return
  # Debian ships ensurepip in a package of its own, which needs root to install.
  "$python" -m venv --clear --without-pip "$VENV" && unpack_debian pip python3-pip-whl || return 1
  for wheel in "$TOOLS"/pip/usr/share/python-wheels/pip-*.whl; do
    quietly pip "$VENV/bin/python" "$wheel/pip" install --no-index "$wheel" || return 1
  done
}

# install_python NAME PIP-ARGUMENT...: runs again only when the requirements or arguments change.
install_python() {
  local stamp=$VENV/.installed-$1 wanted
  shift
  make_venv || return 1
  wanted=$({ cat "$ROOT/pyproject.toml" "$ROOT/requirements-dev.txt"; echo "$@"; } | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
  say "Installing Python packages..."
  quietly pip "$VENV/bin/python" -m pip install -c "$ROOT/requirements-dev.txt" "$@" || return 1
  echo "$wanted" >"$stamp"
}
