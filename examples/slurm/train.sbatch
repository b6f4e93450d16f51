#!/bin/bash
# Trains under Slurm, and goes on from its checkpoint whenever it is requeued:
#
#   sbatch train.sbatch CONFIG OUTPUT [OPTION...]
#
# The options are those of `peertrain train`. For GPUs, add sbatch's --gpus-per-task=1.

#SBATCH --job-name=peertrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the workers are told to save and stop.
#SBATCH --signal=TERM@120

output=${2:?give a config and an output folder}
most_restarts=20

# Only a cancel, a requeue or a preemption signals this shell. It stays until the job has saved.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

# With no checkpoint yet, --resume starts from the beginning. The job outlives a lost worker.
srun --kill-on-bad-exit=0 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  peertrain train "$1" --output "$output" --resume "${@:3}"
status=$?

# srun gives the highest of the workers' statuses, which is above 128 if a signal has ended one.
if ((status <= 128)) || $ended_by_slurm; then exit "$status"; fi
if [[ -e $output/summary.json ]]; then exit 0; fi
if ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
