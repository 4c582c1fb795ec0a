# Eight A10G GPUs on AWS. This config has never been launched on AWS.
#
#   aws cloudformation deploy --template-file cluster/aws-roles.yaml --stack-name polynas \
#       --capabilities CAPABILITY_NAMED_IAM --region us-west-2    # once for an account
#   ray up cluster/config.yaml                                    # from the root of the checkout
#   ray attach cluster/config.yaml
#   python -m search.run --space spaces/rpoly.yaml --gpus 8
#
# The workers need a quota of 96 vCPUs for "Running On-Demand G and VT instances", where a new
# account has none: see docs/clusters.md.
#
# The head has no GPU. It holds the run folder, which is the workers' shared storage. Workers start
# when a search asks for them, and end ten minutes after it. The head runs until `ray down`.
cluster_name: polynas
max_workers: 2
idle_timeout_minutes: 10
auth_mode: token

provider:
  type: aws
  region: us-west-2
  # Without a security group here, Ray makes one that admits SSH and the cluster's own nodes.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it trains nothing
    node_config:
      InstanceType: m6i.xlarge  # a new account may run 5 vCPUs of such machines
      IamInstanceProfile: {Name: polynas-head}  # from aws-roles.yaml
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}
      MetadataOptions: &metadata {HttpTokens: required}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      IamInstanceProfile: {Name: polynas-worker}
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
      # For spot prices. A machine that is taken away costs each of its trials one epoch.
      # InstanceMarketOptions: {MarketType: spot}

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
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
