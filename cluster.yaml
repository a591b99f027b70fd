# An autoscaling cluster on AWS, for Ray's launcher. From a checkout, after `pip install build`:
#
#   python -m build --wheel
#   ray up cluster.yaml
#
# docs/clusters.md says how to make the token and submit a job. The launcher's own security group
# admits SSH from outside and all traffic between the cluster's nodes; nothing here adds to it.
cluster_name: twinwatch
max_workers: 12
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The launcher gives the head a role that can use S3. Its own choice of image is too old for the
# dependencies' wheels, so this names Canonical's latest Ubuntu 24.04, in whatever region.
head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # the driver has it to itself
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 140, Encrypted: true } }
  worker:
    min_workers: 0
    max_workers: 12
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: *image
      IamInstanceProfile: { Name: ray-autoscaler-v1 } # the head's, for S3; see docs/clusters.md
      InstanceMarketOptions: { MarketType: spot } # a lost task is run again
      BlockDeviceMappings: *disk

file_mounts:
  ~/dist: dist
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - test -d ~/env || (sudo apt-get update && sudo apt-get install -y python3-venv && python3 -m venv ~/uv && ~/uv/bin/pip install uv && ~/uv/bin/uv venv --seed --python 3.11 ~/env)
  - ~/uv/bin/uv pip install --python ~/env/bin/python --torch-backend cpu boto3 ~/dist/twinwatch-*.whl
  - grep -q env/bin ~/.bashrc || echo 'export PATH=$HOME/env/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc

head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
