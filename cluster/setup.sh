#!/usr/bin/env bash
# Installs polynas on a node, from the folder where `ray up` ran: a checkout, or one with a wheel.
# `ray up` runs this on each node, and again whenever the files that it sends change.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
environment="$HOME/polynas-env"

# Triton compiles against Python's headers, and the CPU kernels need C++.
has_tools() {
  command -v c++ >/dev/null && python3 -c '
import ensurepip, pathlib, sysconfig
assert pathlib.Path(sysconfig.get_path("include"), "Python.h").exists()' 2>/dev/null
}
if ! has_tools; then
  # A new cloud machine holds apt's locks while it updates itself.
  for _ in {1..30}; do
    sudo -n true 2>/dev/null && command -v apt-get >/dev/null || break
    sudo apt-get update -q && sudo apt-get install -qy g++ python3-dev python3-venv && break
    sleep 10
  done
  if ! has_tools; then
    echo "Error: install g++, python3-dev and python3-venv on $(hostname), or their like." >&2
    exit 2
  fi
fi

if [ ! -f "$checkout/constraints.txt" ]; then
  echo "Error: constraints.txt is missing beside cluster/. \`polynas init\` writes it." >&2
  exit 2
fi
[ -x "$environment/bin/python" ] || python3 -m venv "$environment"
# Nodes start days apart, and Ray refuses one whose version is not the head's.
install=("$environment/bin/python" -m pip install --quiet --constraint "$checkout/constraints.txt")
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

# Ray's own commands, and `ray attach`, run in shells that read this file. Left to itself, Ray
# refuses a node with Python 3.12.4 where the head has 3.12.3.
line='export PATH="$HOME/polynas-env/bin:$PATH" RAY_AUTH_MODE=token'
line+=' RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor'
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >> ~/.bashrc
