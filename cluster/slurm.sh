#!/usr/bin/env bash
# Runs `polynas run`, `finalize`, `ablate` or `doctor` on all the nodes of a Slurm job:
#
#   sbatch --nodes 2 --gpus-per-node 4 --cpus-per-task 16 --mem 64G --time 4:00:00 \
#       cluster/slurm.sh run --space spaces/rpoly.yaml --gpus 8
#
# Submit it with polynas's environment active, from a folder that all nodes share. Two minutes
# before its time limit, the job puts itself back in the queue, and it then continues the search.
#
#SBATCH --job-name=polynas
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
most_requeues=20  # so that a job whose time is too short for an epoch comes to an end
seconds_for_nodes=600

fail() { echo "Error: $*" >&2; exit 2; }

# Ray's `symmetric-run` would end with `ray stop`, which also kills your other jobs on the node.
# So each job has its own ports, folder and token, and ends only its own processes.
run_ray() {
  local temp
  temp=$(mktemp -d /tmp/polynas-XXXXXX)  # $TMPDIR may be too long for a socket's path
  ray start --block --temp-dir "$temp" --num-cpus "$SLURM_CPUS_ON_NODE" \
    --object-store-memory $((2 ** 30)) --min-worker-port 0 --max-worker-port 0 \
    --dashboard-agent-listen-port 0 "$@" >/dev/null &
  trap 'kill $! 2>/dev/null || true' TERM
  outlast $!
  rm -rf "$temp"
}

# A signal ends a single `wait` early.
outlast() { while kill -0 "$1" 2>/dev/null; do wait "$1" || true; done; }

start_cluster() {
  local others=$((SLURM_JOB_NUM_NODES - 1)) head port client_port
  local on_others=(srun --nodes "$others" --ntasks "$others" --exclude "$SLURMD_NODENAME")
  # This node's address as the others see it, which its name may not resolve to.
  head=$("${on_others[@]}" printenv SLURM_LAUNCH_NODE_IPADDR | tail -n 1)
  read -r port client_port RAY_AUTH_TOKEN < <(python -I -c '
import secrets, socket
held = [socket.create_server(("", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held), secrets.token_hex())')
  export RAY_ADDRESS=$head:$port RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_REPORT_URL=
  export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0  # Slurm would not wait for that
  export -f run_ray outlast
  run_ray --head --node-ip-address "$head" --port "$port" --ray-client-server-port "$client_port" \
    --include-dashboard false --disable-usage-stats &
  trap "kill $! 2>/dev/null || true; outlast $!" EXIT  # not every site's Slurm would find it
  until (: <"/dev/tcp/$head/$port") 2>/dev/null; do
    kill -0 $! 2>/dev/null || fail "Ray did not start on $SLURMD_NODENAME."
    sleep 1
  done
  "${on_others[@]}" --kill-on-bad-exit=0 bash -c 'run_ray --address "$RAY_ADDRESS"' &
  timeout --foreground "$seconds_for_nodes" python -I -c '
import os, sys, time
import psutil, ray
ray.init(logging_level="error")
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    if not psutil.pid_exists(int(sys.argv[1])):
        sys.exit(1)
    time.sleep(1)' $! || fail "Ray did not start on every node."
}

[ -n "${SLURM_JOB_ID:-}" ] && [ $# -gt 0 ] ||
  fail "submit it with a command, as in: sbatch cluster/slurm.sh run --space spaces/rpoly.yaml"
command -v polynas >/dev/null || fail "polynas is not on the PATH. Activate its environment before sbatch."

driver= is_late=
trap 'is_late=yes; kill "$driver" 2>/dev/null || true' USR1
trap : TERM  # the search gets it too, and must have ended before a requeued job starts
export RAY_ADDRESS=local  # on one node, polynas starts a Ray of its own
[ "$SLURM_JOB_NUM_NODES" -eq 1 ] || start_cluster
[ -z "$is_late" ] || fail "the time limit leaves no time to train. Raise sbatch's --time."

polynas "$@" &
driver=$!
outlast "$driver"
status=0
wait "$driver" || status=$?

if [ -n "$is_late" ] && [ "$status" -ne 0 ]; then
  echo "The job's time is up."
  [ "${SLURM_RESTART_COUNT:-0}" -lt "$most_requeues" ] && scontrol requeue "$SLURM_JOB_ID" ||
    echo "It was not put back in the queue. Submit the same command to continue."
fi
exit "$status"
