# A Ray cluster on AWS: one small head, and spot GPU workers that exist only while trials wait. See docs/aws.md.
#
# `orchestrator cloud` makes what this file names, and writes a copy with your values, which is the one to edit and to
# give to `ray up`. The template itself names no valid region, so it can launch nothing.

cluster_name: FILL_NAME
auth_mode: token  # `ray up` sends your ~/.ray/auth_token to the head, and the head sends it to the workers
max_workers: 5
idle_timeout_minutes: 5

provider:
  type: aws
  region: FILL_REGION
  cache_stopped_nodes: false  # terminate: a stopped node's disk stays on the bill
  key_pair:
    key_name: FILL_KEY_PAIR  # Ray makes it. The head gets a copy to reach the workers, so no other cluster shares it.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no trial lands here
    node_config:
      <<: &every_node
        ImageId: FILL_IMAGE  # one image, and so one Python and one NVIDIA driver
        SecurityGroupIds:  # without one, Ray makes a group that lets the world in
          - FILL_SECURITY_GROUP
        MetadataOptions: {HttpEndpoint: enabled, HttpTokens: required, HttpPutResponseHopLimit: 1}
        InstanceInitiatedShutdownBehavior: terminate
        BlockDeviceMappings:
          - DeviceName: FILL_ROOT_DEVICE
            # In GiB. Every node copies the dataset, and a worker also keeps it decoded.
            Ebs: {VolumeSize: 250, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m6i.large
      IamInstanceProfile:
        Name: FILL_HEAD_PROFILE

  # Both types have the same GPU, an A10G, so that no arm gets other hardware than its rivals.
  one_gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: &every_worker
        <<: *every_node
        IamInstanceProfile:
          Name: FILL_WORKER_PROFILE
        InstanceMarketOptions:
          MarketType: spot
          SpotOptions: {SpotInstanceType: one-time, InstanceInterruptionBehavior: terminate}
        # Only the head terminates workers, so if it died they would stay on the bill. From its first boot, a worker
        # ends itself after half an hour without Ray, which is also the time that Ray allows it for installing.
        UserData: |
          #!/bin/bash
          watch_ray() {
            minutes=0
            while ((minutes < 30)); do
              sleep 60
              if pgrep -x raylet > /dev/null; then minutes=0; else ((minutes += 1)); fi
            done
            shutdown -h now
          }
          systemd-run --unit=rgbt-watchdog --collect bash -c "$(declare -f watch_ray); watch_ray"
      InstanceType: g5.2xlarge

  four_gpus:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 48, GPU: 4}
    node_config:
      <<: *every_worker
      InstanceType: g5.12xlarge

# The package travels as its three folders, so nothing else of a checkout leaves your machine.
file_mounts:
  ~/rgbt/source/orchestrator: FILL_ORCHESTRATOR
  ~/rgbt/source/search_spaces: FILL_SEARCH_SPACES
  ~/rgbt/source/trainables: FILL_TRAINABLES
  ~/rgbt/source/pyproject.toml: FILL_PROJECT
  ~/rgbt/source/requirements.txt: FILL_REQUIREMENTS
  ~/rgbt/environment.sh: FILL_ENVIRONMENT
  ~/rgbt/site.yaml: FILL_SITE
rsync_exclude: [__pycache__, .env]

# The head notes the version of every library that it got, and a worker that starts days later gets the same.
cluster_synced_files: [~/rgbt/versions.txt]

setup_commands: []  # Ray's default would install a nightly build
# Once ~/.bashrc activates the environment, which has no pip, each of these must leave it first.
head_setup_commands:
  - &make_environment deactivate 2> /dev/null; python3.12 -m venv --without-pip ~/rgbt/venv
  - rm -rf ~/rgbt/source/build
  - deactivate 2> /dev/null; python3.12 -m pip --python ~/rgbt/venv install --no-cache-dir ~/rgbt/source
  - >-
    deactivate 2> /dev/null;
    python3.12 -m pip --python ~/rgbt/venv freeze --all --exclude rgbt-orchestrator > ~/rgbt/versions.txt
  # For `ray attach`, `ray exec` and `ray down`.
  - &prepare_shells grep -qs rgbt/environment.sh ~/.bashrc || echo 'source ~/rgbt/environment.sh' >> ~/.bashrc
worker_setup_commands:
  - *make_environment
  - >-
    deactivate 2> /dev/null;
    python3.12 -m pip --python ~/rgbt/venv install --no-cache-dir --constraint ~/rgbt/versions.txt ~/rgbt/source
  - *prepare_shells

# A job's driver and its trials inherit the environment of `ray start`, and not that of whoever submits.
head_start_ray_commands:
  - source ~/rgbt/environment.sh && ray stop
  # MLflow's token, which environment.sh gives to the server, the jobs and your shells.
  - >-
    source ~/rgbt/environment.sh && mkdir -p ~/rgbt/mlflow && chmod 700 ~/rgbt/mlflow && (umask 077;
    test -s ~/rgbt/mlflow/token || python -c 'import secrets; print(secrets.token_hex(24))' > ~/rgbt/mlflow/token)
  # The server outlives a restart of Ray, and the lock keeps a second one from starting.
  - >-
    source ~/rgbt/environment.sh && cd ~/rgbt/mlflow && nohup setsid --fork flock --nonblock lock
    python -m orchestrator.tracking.head_server . --port=5000 < /dev/null &>> server.log
  # Waits for the server, and fails if it answers without the token.
  - >-
    curl --silent --head --retry 60 --retry-delay 2 --retry-connrefused http://127.0.0.1:5000/health |
    grep '^HTTP/1.1 401'
  - >-
    source ~/rgbt/environment.sh && ulimit -n 65536 &&
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --object-store-memory=1000000000 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - source ~/rgbt/environment.sh && ray stop
  - source ~/rgbt/environment.sh && ulimit -n 65536 && ray start --address="$RAY_HEAD_IP:6379"
