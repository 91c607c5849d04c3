#!/bin/bash
# One `prep` command as a Slurm job. In an array, each task does its slice of N:
#
#     sbatch --array=0-31 slurm-job.sbatch 32 resize photos/ work/
#     sbatch --dependency=afterok:ARRAY_ID slurm-job.sbatch 32 resize photos/ work/ --commit-only
#
# slurm-submit.sh submits both, and the rest of the pipeline. Memory is not set here, since sbatch refuses
# --mem beside --mem-per-cpu: allow 1 GB a CPU. Options given to sbatch override these:
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# N is an argument because SLURM_ARRAY_TASK_COUNT is 2 when --array=1,3 repeats two failed tasks.
tasks=${1:?usage: sbatch slurm-job.sbatch N COMMAND [ARGUMENT...]}
shift

# With exec, Slurm's SIGTERM reaches prep. It takes its number of workers from SLURM_CPUS_PER_TASK.
exec prep "$@" ${SLURM_ARRAY_TASK_ID:+--task "$SLURM_ARRAY_TASK_ID/$tasks"}
