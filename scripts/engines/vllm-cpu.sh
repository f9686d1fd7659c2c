#!/usr/bin/env bash
# Serve a tiny random-weight model, named "tiny", with a real vLLM on 127.0.0.1,
# without a GPU. The first run installs it with micromamba (Linux x86-64).
# vllm_cpu_shim.py says what differs from a stock install.
#
# Usage: vllm-cpu.sh [PORT [vllm serve flags...]]
#        vllm-cpu.sh install
#        vllm-cpu.sh installed    succeeds if it is, and installs nothing
# ENGINES_DIR sets the install prefix. MODEL names a trained ChatML model on Hugging
# Face, such as HuggingFaceTB/SmolLM2-1.7B-Instruct, to download and serve in its place.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/engines/common.sh
source "$here/common.sh"
dir=$engines_dir/vllm
port=${1:-18000}
python=$dir/env/bin/python

if [[ ${1:-} == installed ]]; then
  is_installed "$dir"
  exit
fi
if must_install "$dir"; then
  micromamba create -q -y -p "$dir/env" -c conda-forge \
    python=3.11 'pytorch=2.8.0=cpu*' 'torchvision=0.23.0=cpu*' transformers=4.56.2 \
    numba=0.61.2 fastapi=0.136 openai=2.29 llguidance=1.7 lark=1.2.2 \
    aiohttp blake3 cachetools cbor2 cloudpickle diskcache einops filelock gguf \
    msgspec openai-harmony partial-json-parser pillow prometheus_client protobuf \
    psutil py-cpuinfo pybase64 python-json-logger pyyaml pyzmq regex requests \
    scipy sentencepiece setproctitle tiktoken uvloop watchfiles

  # Installing by URL skips the solver, and with it the CUDA dependencies.
  for spec in 'vllm=0.10.2=*py311*' compressed-tensors=0.14; do
    url=$(micromamba search -c conda-forge --json "$spec" |
      "$python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')
    micromamba install -q -y -p "$dir/env" "$url"
  done

  site=$dir/env/lib/python3.11/site-packages
  mkdir -p "$site/cpu_shim-0.dist-info"
  printf 'Name: cpu_shim\nVersion: 0\n' >"$site/cpu_shim-0.dist-info/METADATA"
  printf '[vllm.platform_plugins]\ncpu_shim = cpu_shim_entry:platform\n' \
    >"$site/cpu_shim-0.dist-info/entry_points.txt"
  echo 'def platform(): return "vllm_cpu_shim.Platform"' >"$site/cpu_shim_entry.py"
  # Imported but not needed: video input, and the http_* (not vllm:*) metrics.
  : >"$site/cv2.py"
  echo 'from unittest.mock import MagicMock as Instrumentator' \
    >"$site/prometheus_fastapi_instrumentator.py"

  "$python" "$here/make_model.py" hf "$dir/tiny"
  install_done "$dir"
fi
# Copied only when it differs, since another replica may be importing it.
shim=$dir/env/lib/python3.11/site-packages/vllm_cpu_shim.py
cmp -s "$here/vllm_cpu_shim.py" "$shim" || cp "$here/vllm_cpu_shim.py" "$shim"
if [[ ${1:-} == install ]]; then
  exit 0
fi

model=("$dir/tiny" --served-model-name tiny --dtype float32)
if [[ -n ${MODEL:-} ]]; then
  weights=$("$dir/env/bin/hf" download --quiet "$MODEL" config.json tokenizer.json tokenizer_config.json model.safetensors)
  # A small model's own chat template may leave the tools out.
  model=("$weights" --served-model-name "$MODEL" --dtype bfloat16 --chat-template "$here/chatml.jinja")
fi

export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1
export VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo VLLM_CACHE_ROOT=$dir/cache
export VLLM_CPU_KVCACHE_SPACE=${VLLM_CPU_KVCACHE_SPACE:-1} VLLM_CPU_OMP_THREADS_BIND=all
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} TORCHDYNAMO_DISABLE=1

exec "$python" -m vllm.entrypoints.cli.main serve "${model[@]}" \
  --host 127.0.0.1 --port "$port" --enforce-eager \
  --distributed-executor-backend uni --max-num-seqs 16 \
  --enable-prefix-caching --enable-prompt-tokens-details \
  --enable-auto-tool-choice --tool-call-parser hermes \
  --guided-decoding-backend guidance --guided-decoding-disable-any-whitespace "${@:2}"
