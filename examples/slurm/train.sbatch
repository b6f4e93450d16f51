#!/bin/bash
# Trains under Slurm, and goes on from its checkpoint whenever it is requeued:
#
#   sbatch train.sbatch config.cfg --output out
#
# The arguments are those of `peertrain train`. For GPUs, add sbatch's --gpus-per-task=1.

#SBATCH --job-name=peertrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the workers are told to save and stop.
#SBATCH --signal=TERM@120

most_restarts=20

# Only a cancel, a requeue or a preemption signals this shell. It stays until the job has saved.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

# With no checkpoint yet, --resume starts from the beginning.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" peertrain train "$@" --resume
status=$?

# Above 128, time has run out or a worker was killed. Any other failure would only come again.
if ((status > 128 && ${SLURM_RESTART_COUNT:-0} < most_restarts)) && ! $ended_by_slurm; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
