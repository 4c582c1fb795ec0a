#!/usr/bin/env bash
# Installs polynas on a node, from the folder where `ray up` ran: a checkout, or one with a wheel.
# `ray up` runs this on each node, and again whenever that folder changes.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
environment="$HOME/polynas-env"

[ -x "$environment/bin/python" ] || python3 -m venv "$environment"
install=("$environment/bin/python" -m pip install --quiet)
wheels=("$checkout"/polynas-*.whl)
if [ -d "$checkout/polynas" ]; then
  "${install[@]}" --editable "$checkout[cluster]"
elif [ -f "${wheels[-1]}" ]; then
  "${install[@]}" --force-reinstall --no-deps "${wheels[-1]}"  # its version may be the same
  "${install[@]}" "${wheels[-1]}[cluster]"
else
  echo "Error: run ray up in polynas's checkout, or put its wheel beside cluster/." >&2
  exit 2
fi

# Ray's own commands, and `ray attach`, run in shells that read this file.
line='export PATH="$HOME/polynas-env/bin:$PATH" RAY_AUTH_MODE=token'
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >> ~/.bashrc
