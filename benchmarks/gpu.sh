#!/usr/bin/env bash
# All that needs a GPU, in one command. It needs neither Ray nor MLflow.
#
#   benchmarks/gpu.sh [DATA]               the GPU tests, then throughput; meant to take under 10 minutes
#   benchmarks/gpu.sh DATA BASELINE [DIR]  one baseline for the paper's 120 epochs; repeat it to continue
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}"
python=${PYTHON:-$([ -x "$root/.venv/bin/python" ] && echo "$root/.venv/bin/python" || echo python3)}
data=${1:-cifar10}

"$python" - <<'END' || exit
import sys, torch
if not torch.cuda.is_available():
    sys.exit("Error: torch sees no GPU.")
print(torch.cuda.get_device_name(), "with torch", torch.__version__)
END

if [ $# -ge 2 ]; then
  exec "$python" -c 'from search.cli import main; main()' \
    train "$2" --data "$data" --set train.epochs=120 --out "${3:-runs/$2}"
fi

# A failed test should not cost the figures, since the GPU may soon be gone.
"$python" -m pytest "$root/tests/workers" -m gpu -q
tested=$?
"$python" -m benchmarks.throughput --data "$data" --turns 2 --set train.compile=false --json || exit
exit $tested
