# A lab's own machines, for `ray up`. Copy this file, and replace each word in capitals.
#
# Every machine needs your SSH key, rsync, and the same checkout with its .venv at the same path, as on a shared disk.
# That .venv is the one that `make install` creates, never an environment that already has Ultralytics.
# Ray's own ports are open to the lab's network, behind the token that `ray up` sends. Keep them off the internet.
# `ray up` and `ray down` end every Ray that you have on these machines.

cluster_name: lab
auth_mode: token

provider:
  type: local
  # Names that end in .invalid lead nowhere, so this file does nothing until it is filled in.
  head_ip: HEAD.invalid
  worker_ips: [FIRST.invalid, SECOND.invalid]

auth:
  ssh_user: LOGIN
  ssh_private_key: ~/.ssh/KEY  # the head gets a copy, so make one for this purpose

setup_commands: []

# A job's driver inherits the environment of `ray start`. Begin your site file from box.yaml, with the store on the shared
# disk or in S3. Ray counts each machine's CPUs and GPUs, and the head trains too.
head_start_ray_commands:
  - &stop source /CHECKOUT/.venv/bin/activate && ray stop
  - >-
    source /CHECKOUT/.venv/bin/activate && ORCHESTRATOR_SITE=/SHARED/site.yaml
    RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - *stop
  - source /CHECKOUT/.venv/bin/activate && ray start --address="$RAY_HEAD_IP:6379"
