#!/bin/bash
# As root: unshare --net bash slurm.sh FOLDER. A one-node SLURM in a private network, until standard input closes.
set -eu
D=$1 H=$(hostname -s)
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # SLURM's address lookups fail without a second address
mkdir -p "$D"/{state,spool}
mungekey --create --keyfile "$D/munge.key"
cat >"$D/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$H(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$D/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ScronParameters=enable
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=20
NodeName=$H NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=ALL MaxTime=5 State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 State=UP
CONF
[[ $(slurmd -V) =~ \ 2[23]\. ]] || echo CgroupPlugin=disabled >"$D/cgroup.conf"
export SLURM_CONF=$D/slurm.conf
pids=()
stop() {
    timeout 5 scancel --user=root || true
    for _ in $(seq 100); do [ "$(timeout 2 squeue -h)" ] || break; sleep .2; done
    kill -KILL "${pids[@]}"
}
trap stop EXIT
munged -F --force --key-file="$D/munge.key" --socket="$D/munge.sock" --pid-file="$D/munged.pid" \
    --seed-file="$D/munged.seed" >"$D/munged.log" 2>&1 &
pids+=($!)
for _ in $(seq 50); do [ -S "$D/munge.sock" ] && break; sleep .1; done
slurmctld -D -c >"$D/slurmctld.log" 2>&1 &
pids+=($!)
slurmd -D >"$D/slurmd.log" 2>&1 &
pids+=($!)
for _ in $(seq 60); do [ "$(timeout 3 sinfo -h -p debug -o %t 2>/dev/null)" = idle ] && break; sleep .5; done
echo ready
cat >/dev/null
