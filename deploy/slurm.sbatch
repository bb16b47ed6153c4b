#!/bin/bash
# Usage: sbatch deploy/slurm.sbatch run --data /shared/cohort --out /shared/study --mp 90
# Activate the environment first. A requeued job runs the same command, which resumes the study.
#SBATCH --job-name=dacmva
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-task=1
#SBATCH --time=08:00:00
#SBATCH --requeue
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export RAY_worker_niceness=0 # at Ray's 15, any other busy process starves the workers
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK # some versions of srun do not inherit it
head=$(hostname) # this script runs on the first node
address="$head:$((20000 + SLURM_JOB_ID % 10000))"

# A Ray head asks cloud metadata addresses who hosts it, unless its home holds this file.
home=$(mktemp -d)
echo '{}' >"$home/ray_bootstrap_config.yaml"
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")
srun --nodes=1 --ntasks=1 --nodelist="$head" env HOME="$home" \
    "${start[@]}" --head --port="${address##*:}" --include-dashboard=false &
timeout 300 bash -c "until ray health-check --address=$address 2>/dev/null; do sleep 2; done"
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes="$others" --ntasks="$others" --exclude="$head" "${start[@]}" --address="$address" &
fi

# A study counts its workers once, so wait for them all.
timeout 300 python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
import sys, time, ray
ray.init(address=sys.argv[1])
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
PYTHON
dacmva "$@" --address "$address"
