#!/bin/bash
# Usage: sbatch --nodes=8 requeue.sbatch COMMAND...      (in a folder that all nodes share)
#SBATCH --requeue
#SBATCH --open-mode=append

most_restarts=5
attempt=${SLURM_RESTART_COUNT:-0}
dumps=dumps/$SLURM_JOB_ID-$attempt

srun postmortem run --kill -o "$dumps" -- "$@" && exit 0
status=$?

read -r action hosts < <(postmortem report "$dumps" --format json | python3 -c '
import json, sys
verdict = json.load(sys.stdin)["verdict"]
print(verdict["action"], ",".join(host.partition(".")[0] for host in verdict["hosts"]))')
[[ $action == restart* && $attempt -lt $most_restarts ]] || exit "$status"

# Slurm changes the excluded nodes of a pending job only, and signals this script as it requeues.
excluded=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%x)
trap '' TERM
scontrol requeuehold "$SLURM_JOB_ID"
[[ -n $hosts ]] && scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="$hosts${excluded:+,$excluded}"
scontrol release "$SLURM_JOB_ID"
