# A CPU head with spot GPU workers that come and go with the work. Replace each CHANGE-ME, then:
#
#   ray up aws.yaml           # also gives the nodes this machine's Ray token
#   ray dashboard aws.yaml    # an SSH tunnel: the Jobs API is then at http://127.0.0.1:8265
#
# No node has a public address, so run both from inside the VPC or over a VPN.
cluster_name: insulab
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/insulab:latest  # built from the Dockerfile beside this file
  container_name: insulab
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the driver runs here, and no trial competes with it
    node_config:
      <<: &node
        ImageId: ami-CHANGE-ME  # Ubuntu with Docker, the NVIDIA driver and its container toolkit
        SubnetIds: [subnet-CHANGE-ME]  # private, with a route to S3 and to the image's registry
        # Allow all traffic within the group, and SSH from your own network. Without a group of
        # your own, Ray makes one that opens SSH to everyone.
        SecurityGroupIds: [sg-CHANGE-ME]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
      InstanceType: m6i.xlarge
      # May use the bucket, start and end instances, and pass on the workers' role.
      IamInstanceProfile: {Name: insulab-head}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: insulab-worker}  # may use the bucket, and nothing else

# The image has everything. Left out, these would be filled with Ray's own installation steps.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
