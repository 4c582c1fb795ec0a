#!/usr/bin/env bash
# Tests and times polynas on a GPU machine that has only torch and torchvision, and no network.
#
#   benchmarks/gpu.sh prepare [CIFAR-10]          where polynas is installed: writes gpu-pack/
#   gpu-pack/benchmarks/gpu.sh PART [--cpu] ...   on the GPU machine; other flags go to the part
#
# The parts, most valuable first. Each ends within ten minutes, and writes as it goes to
# $OUT/PART.txt, or to results/ in the pack.
#
#   gradients    against the CPU's, in float32 and bfloat16
#   tests        those that need a GPU, and the two engines' agreement
#   throughput   against the plain script, with CUDA graphs
#   compiled     the same for rpolynet18, with torch.compile
#   baseline     rpolynet18 by the paper's recipe; repeat it until it prints its test accuracy
#
# $DATA replaces the pack's JPEG copy of CIFAR-10, $PYTHON the interpreter, and $SECONDS_FOR_A_PART
# the time limit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$([ -x "$root/.venv/bin/python" ] && echo "$root/.venv/bin/python" || echo python3)}
pack=$([ -d "$root/wheels" ] && echo "$root" || echo "$root/gpu-pack")
export PYTHONPATH="$root:$pack/site" PYTHONUNBUFFERED=1
part=${1:-}

fail() { echo "Error: $*" >&2; exit 2; }

case $part in
  prepare) PYTHONPATH=$root exec "$python" -m benchmarks.pack write "${2:-cifar10}" "$root/gpu-pack" ;;
  gradients | tests | throughput | compiled | baseline) shift ;;
  *) fail "choose prepare, gradients, tests, throughput, compiled or baseline." ;;
esac
[ -d "$pack/wheels" ] || fail "there is no $pack. \`benchmarks/gpu.sh prepare\` writes it."
if [ "${1:-}" = --cpu ]; then
  export CUDA_VISIBLE_DEVICES='' && shift
else
  "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
    fail "torch sees no GPU. To rehearse without one, add --cpu."
fi

if [ ! -f "$pack/site/.whole" ]; then
  "$python" -m pip install --quiet --disable-pip-version-check --no-index --no-deps --upgrade \
    --target "$pack/site" --find-links "$pack/wheels" --requirement "$pack/wheels/list.txt"
  "$python" -m benchmarks.pack unpack "$pack"
  touch "$pack/site/.whole"
fi
export POLYNAS_CACHE="$pack/cache" POLYNAS_TEST_CACHE="$pack/cache"
data=${DATA:-$pack/cifar10-jpeg.npz}
out=${OUT:-$pack/results}
mkdir -p "$out"

throughput=(-m benchmarks.throughput --data "$data" --turns 2)
case $part in
  gradients) words=(-m benchmarks.gradients) ;;
  tests) words=(-m pytest -v -p no:cacheprovider "$root/tests/workers" -k 'cuda or auto_means_deepspeed') ;;
  throughput) words=("${throughput[@]}" --set train.compile=false) ;;
  compiled) words=("${throughput[@]}" --set train.compile=true --cases rpolynet18) ;;
  baseline)
    words=(-c 'from polynas_cli import main; main()' train rpolynet18 --data "$data"
      --set data.name=cifar10 --out "$pack/rpolynet18") ;;
esac
{
  "$python" -c 'import torch
print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", torch.__version__)'
  timeout --foreground --signal INT --kill-after 10 "${SECONDS_FOR_A_PART:-520}" \
    "$python" "${words[@]}" "$@"
} 2>&1 | tee --append "$out/$part.txt"
