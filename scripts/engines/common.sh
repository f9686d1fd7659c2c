# What the engine scripts share. Source it; it runs nothing.
# shellcheck shell=bash

engines_dir=${ENGINES_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/inference-engines}

is_installed() { [[ -e $1/ready ]]; }

# must_install DIR succeeds when DIR holds no finished install. It locks DIR
# until install_done, since several test packages may ask for an engine at once.
must_install() {
  is_installed "$1" && return 1
  if ! command -v micromamba >/dev/null; then
    echo "${0##*/}: micromamba is needed to install the engine in $1, and is not on PATH;" \
      "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
  fi
  mkdir -p "$1" && exec 9>"$1/lock" && flock 9 || exit
  if is_installed "$1"; then
    exec 9>&-
    return 1
  fi
  echo "${0##*/}: installing in $1" >&2
}

install_done() {
  touch "$1/ready"
  exec 9>&-
}
