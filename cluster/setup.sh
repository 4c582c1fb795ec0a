#!/usr/bin/env bash
# Installs this checkout on a node. `ray up` runs it on each, again whenever the checkout changes.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
environment="$HOME/polynas-env"

[ -x "$environment/bin/python" ] || python3 -m venv "$environment"
"$environment/bin/python" -m pip install --quiet --editable "$checkout[cluster]"

# Ray's own commands, and `ray attach`, run in shells that read this file.
line='export PATH="$HOME/polynas-env/bin:$PATH" RAY_AUTH_MODE=token'
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >> ~/.bashrc
