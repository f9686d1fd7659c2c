#!/usr/bin/env bash
# Serve a tiny random-weight model, named "tiny", with a real llama-server on
# 127.0.0.1. The first run installs it with micromamba (Linux x86-64).
#
# Usage: llama-server.sh [PORT [llama-server flags...]]
#        llama-server.sh install
#        llama-server.sh installed    succeeds if it is, and installs nothing
# ENGINES_DIR sets the install prefix.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/engines/common.sh
source "$here/common.sh"
dir=$engines_dir/llama.cpp
port=${1:-18010}

if [[ ${1:-} == installed ]]; then
  is_installed "$dir"
  exit
fi
if must_install "$dir"; then
  micromamba create -q -y -p "$dir/env" -c conda-forge \
    'llama.cpp=9222=cpu*' python=3.11 gguf tokenizers
  "$dir/env/bin/python" "$here/make_model.py" gguf "$dir/tiny.gguf"
  install_done "$dir"
fi
if [[ ${1:-} == install ]]; then
  exit 0
fi

exec "$dir/env/bin/llama-server" --model "$dir/tiny.gguf" --alias tiny \
  --host 127.0.0.1 --port "$port" --offline --no-webui --metrics --jinja \
  --parallel 4 --ctx-size 32768 --threads 1 "${@:2}"
