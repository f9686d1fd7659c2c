#!/usr/bin/env bash
# Run Claude Code, Codex CLI and opencode through a gateway, against the simulated
# engine, and print how much of each new conversation's first prompt was cached.
# The first run installs them with micromamba (Linux x86-64).
#
# Usage: run.sh [go test flags...]
# ENGINES_DIR sets the install prefix. AGENTS_DIR names a folder whose node_modules
# has the agents already; nothing is then installed, and node must be on PATH.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/engines/common.sh
source "$here/../engines/common.sh"

claude_code=2.1.358 codex=0.177.4 opencode=1.19.5

if [[ -n ${AGENTS_DIR:-} ]]; then
  dir=$(cd "$AGENTS_DIR" && pwd)
else
  dir=$engines_dir/agents-$claude_code-$codex-$opencode
  PATH=$dir/env/bin:$PATH
  if must_install "$dir"; then
    micromamba create -q -y -p "$dir/env" -c conda-forge nodejs=22
    npm install --prefix "$dir" --no-package-lock --ignore-scripts --no-audit --no-fund \
      "@anthropic-ai/claude-code@$claude_code" "@openai/codex@$codex" "opencode-ai@$opencode"
    install_done "$dir"
  fi
fi

cd "$here/../.."
# The test builds the program where no module can be fetched.
go list -deps ./cmd/sluice >/dev/null
SLUICE_TEST_AGENTS=$dir exec go test ./e2e -exec "'$here/loopback-only.sh'" -run TestCodingAgents -count=1 -timeout 30m -v "$@"
