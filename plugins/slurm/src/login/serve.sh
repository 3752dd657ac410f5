#!/bin/bash
# Answers calls on a login node until its input ends. Paths are absolute, or from the home folder.

field() { IFS= read -r -d '' "$1"; }

# A call is NUL-ended fields (the size of its input, the count of its words, the words), then that input.
serve() {
    local mark=$1 bin size count word words
    field bin
    forget_preferences
    [[ -z $bin || $(type -P sbatch) -ef $bin/sbatch ]] || PATH=$bin:$PATH
    cd || exit
    printf '%s:0:%s.' "$mark" "$mark"
    while field size && field count; do
        words=()
        while ((count--)); do
            field word || exit
            words+=("$word")
        done
        if ((size)); then
            reply answer_with_input "$size" "${words[@]}"
        else
            # In one piece: sshd would hold a second small one until the first is acknowledged.
            reply answer "${words[@]}" </dev/null | dd bs=256K iflag=fullblock status=none
        fi
    done
    exit
}

# What the command prints, then its status and its complaint between marks.
reply() {
    local complaint
    { complaint=$("$@" 2>&1 >&3 3>&-); } 3>&1
    printf '%s:%d:%s%s.' "$mark" $? "$complaint" "$mark"
}

# What a profile has set must not hide a job from squeue, change a reply's form, or make sbatch wait.
forget_preferences() {
    set +euC
    unset -v "${!SQUEUE_@}" "${!SINFO_@}" "${!SCANCEL_@}" SBATCH_WAIT SBATCH_ARRAY_INX SLURM_TIME_FORMAT CDPATH TMOUT
    # These would send a job where squeue does not look, or ask for GPUs that its plan does not have.
    unset -v SBATCH_CLUSTERS SBATCH_GRES SBATCH_GPUS SBATCH_GPUS_PER_NODE SBATCH_GPUS_PER_TASK
    unset -f cat dd find ln mkdir mv rm tail
}

# Complaints are read by a program, so they are in English.
answer() {
    set -e
    LC_ALL=C "$@"
}

# Input that a function leaves unread would be taken for the next call.
answer_with_input() {
    dd bs=1M iflag=count_bytes,fullblock count="$1" status=none | {
        (answer "${@:2}")
        local status=$?
        cat >/dev/null
        return $status
    }
}

# NFS remembers for up to a minute which names a folder has. Opening the folder makes it ask again.
refresh() {
    local rest=$1 folder=
    while [[ $rest == */* ]]; do
        folder+=${rest%%/*}/
        rest=${rest#*/}
        true 2>/dev/null <"$folder" || break
    done
}
