# Your own machines. Fill in the two addresses and the user, then from the root of the checkout:
#
#   ray up cluster/on-prem.yaml
#   ray attach cluster/on-prem.yaml
#   python -m search.run --space spaces/rpoly.yaml --gpus 8
#
# Each machine needs SSH on port 22, rsync, and the same minor version of Python, 3.11 or later.
# `ray up` stops any Ray that the user already runs on them. The head holds the run folder, which is
# the workers' shared storage.
cluster_name: polynas
auth_mode: token

provider:
  type: local
  # Ray listens on these, so use a private network's addresses.
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]

auth:
  ssh_user: USER
  # The head sets up the workers, so this key is copied to it.
  ssh_private_key: ~/.ssh/id_ed25519

# Add any files of your own. With all of `.` here, `ray up` would read through .venv each time.
file_mounts:
  ~/polynas/cluster: cluster
  ~/polynas/spaces: spaces
  ~/polynas/constraints.txt: constraints.txt
  # polynas itself
  ~/polynas/baselines: baselines
  ~/polynas/weights: weights
  ~/polynas/polynas: polynas
  ~/polynas/polynas_cli: polynas_cli
  ~/polynas/search: search
  ~/polynas/workers: workers
  ~/polynas/LICENSE: LICENSE
  ~/polynas/pyproject.toml: pyproject.toml
  ~/polynas/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/polynas/cluster/setup.sh

head_start_ray_commands:
  - ray stop
  # With a list of addresses, Ray 2.61's newer autoscaler never starts a worker.
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
