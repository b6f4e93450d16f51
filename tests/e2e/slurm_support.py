"""A real Slurm, with a node on each host of a Cluster and all its files in that one's folder."""

import os
import re

from cluster_support import need
from fault_support import Run
from launch_support import wait_until

CONFIG = """\
ClusterName=test
SlurmctldHost=host1({controller})
SlurmUser=root
# A requeued job waits until its old credential has expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
MpiDefault=none
# These two leave the machine's cgroups alone.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, cluster):
        need("munged", "slurmctld", "slurmd", "srun", "sbatch", "scontrol")
        self.cluster = cluster
        folder = cluster.folder / "slurm"
        (folder / "state").mkdir(parents=True)
        hosts, address = cluster.network.hosts, cluster.network.address
        nodes = "".join(f"NodeName=host{host} NodeAddr={address(host)} CPUs=2\n" for host in hosts)
        (folder / "slurm.conf").write_text(
            nodes + CONFIG.format(controller=address(1), folder=folder)
        )
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        cluster.launcher.env["SLURM_CONF"] = str(folder / "slurm.conf")

        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = folder / "munge.socket"
        # It would insist that every user can reach its socket.
        self.daemons = [cluster.start(1, "munged", "-F", "--force", f"--socket={socket}", *files)]
        self.wait_until(socket.exists)
        self.daemons.append(cluster.start(1, "slurmctld", "-D", "-i"))
        self.daemons[-1].wait_for("Running as primary controller")
        self.daemons += [cluster.start(host, "slurmd", "-D") for host in hosts]
        self.wait_until(lambda: self.ask("sinfo", "-hN", "-o%T") == ["idle"] * len(hosts))

    def wait_until(self, condition):
        try:
            wait_until(condition)
        except AssertionError as error:
            raise AssertionError("\n".join(daemon.story() for daemon in self.daemons)) from error

    def ask(self, *command):
        return self.cluster.run(1, *command).lines

    def srun(self, *arguments, **options):
        return self.cluster.start(1, "srun", *arguments, **options)

    def sbatch(self, output, *arguments):
        """Returns the job's id, and a Run that follows its output."""
        output.touch()
        [job] = self.ask("sbatch", "--parsable", "--output", output, *arguments)
        return job, Run(self.cluster.launcher.like("tail", "-n+1", "-f"), output)

    def outcome(self, job):
        """Waits until the job has ended for good. Returns its state, and how often it restarted."""
        self.wait_until(lambda: not self.ask("squeue", "-h"))
        facts = dict(re.findall(r"(\w+)=(\S*)", " ".join(self.ask("scontrol", "show", "job", job))))
        return facts["JobState"], int(facts["Restarts"])

    def clear(self):
        self.ask("scancel", "--partition=all")
        self.wait_until(lambda: not self.ask("squeue", "-h"))
