# For `ray up`, on machines that you can reach by SSH and that all mount /shared.
# Replace the addresses, the user and the path of the checkout.
cluster_name: dacmva
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]
auth:
  ssh_user: USER
# A study counts its workers once, when it starts, so the cluster must not scale.
min_workers: 2
max_workers: 2
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token # make it first, with `ray get-auth-token --generate`
setup_commands:
  - pip install -c /shared/dacmva/constraints.txt /shared/dacmva
  # Without this file, a Ray head asks cloud metadata addresses who hosts it.
  - test -e ~/ray_bootstrap_config.yaml || echo '{}' > ~/ray_bootstrap_config.yaml
head_start_ray_commands:
  - ray stop
  # At Ray's own niceness of 15, any other busy process starves the workers.
  - RAY_worker_niceness=0 RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_worker_niceness=0 RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
