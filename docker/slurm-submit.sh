#!/bin/bash
# Submit `prep` commands to Slurm, each to start when the one before has succeeded:
#
#     slurm-submit.sh 32 --partition=cpu --cpus-per-task=16 \
#         -- resize photos/ work/ -- dedupe work/ -- split work/ -- shard work/ data/ -- verify data/
#
# resize, dedupe and shard each become an array of N tasks and a job that commits it. If a job fails, those
# after it are cancelled; submit the same again, and only what is missing is done. Prints the jobs' ids.
set -euo pipefail

usage() {
    echo "usage: $0 N [SBATCH_OPTION...] -- COMMAND [ARGUMENT...] [-- COMMAND [ARGUMENT...]]..." >&2
    exit 2
}

submit() { # NAME ARRAY COMMAND..., where ARRAY is empty for a single job
    local name=prep-$1 shape=(--output=%x-%j.log)
    [ -z "$2" ] || shape=(--output=%x-%A_%a.log --array="$2")
    shift 2
    previous=$(sbatch --parsable --job-name="$name" "${shape[@]}" "${options[@]}" \
        ${previous:+--dependency="afterok:$previous"} --kill-on-invalid-dep=yes "$script" "$tasks" "$@")
    previous=${previous%%;*} # A federation appends the cluster's name.
    echo "$previous $name"
}

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage
tasks=$1
shift
script=$(dirname "$(realpath "$0")")/slurm-job.sbatch
previous=
unset SLURM_ARRAY_TASK_ID # If this script runs in an array itself, single jobs would inherit it.

options=()
while (($#)) && [ "$1" != -- ]; do
    options+=("$1")
    shift
done
# sbatch refuses two ways of asking for memory, so ours is only for want of the user's.
[[ " ${options[*]}" =~ \ --mem(-per-[cg]pu)?(=|\ ) ]] || options+=(--mem-per-cpu=1G)

# The whole line is checked first, so that a slip at its end does not leave half a pipeline queued.
(($#)) || usage
words=("$@")
for i in "${!words[@]}"; do
    [ "${words[i]}" != -- ] || [[ ${words[i + 1]:-} =~ ^[a-z]+$ ]] || usage
done

while (($#)); do
    shift
    command=()
    while (($#)) && [ "$1" != -- ]; do
        command+=("$1")
        shift
    done
    case ${command[0]} in
        resize | dedupe | shard)
            submit "${command[0]}" "0-$((tasks - 1))" "${command[@]}"
            submit "${command[0]}-commit" "" "${command[@]}" --commit-only
            ;;
        *) submit "${command[0]}" "" "${command[@]}" ;;
    esac
done
