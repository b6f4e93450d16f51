"""Runs what a manifest describes as a container would: under its user and host name, as the first
process of its own, in a read-only root that has only the system's libraries and its volumes."""

from dataclasses import dataclass, field
from pathlib import Path

from cluster_support import ROOT, need

# Those of docker/Dockerfile, which test_images.py checks.
ENTRYPOINT = ["tini", "--"]
USER = 10001


def publish(cluster, names):
    """Takes the host that each name leads to. Containers that are running see it too."""
    lines = (f"{cluster.network.address(host)} {name}\n" for name, host in names.items())
    (cluster.folder / "container-names").write_text("".join(lines))


@dataclass
class Container:
    hostname: str
    arguments: list[str]
    env: dict[str, str]
    # By the path inside: the folder outside, and whether it is read-only.
    volumes: dict[str, tuple[Path, bool]] = field(default_factory=dict)
    user: int = USER
    group: int = USER

    def start(self, cluster, host):
        """Call publish first."""
        need("bwrap", "tini", "setpriv")
        hosts = cluster.folder / "container-names"
        options = ["--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", self.hostname]
        options += ["--proc", "/proc", "--dev", "/dev", "--chdir", "/", "--clearenv"]
        for path in "/usr", "/lib", "/lib64", "/etc/alternatives", ROOT / ".tools" / "conda":
            if Path(path).exists():
                options += ["--dir", Path(path).parent, "--ro-bind", path, path]
        options += ["--ro-bind", hosts, "/etc/hosts", "--ro-bind", cluster.bin_dir, "/bin"]
        for inside, (outside, read_only) in self.volumes.items():
            options += ["--dir", Path(inside).parent]
            options += ["--ro-bind" if read_only else "--bind", outside, inside]
        mark = {"LAUNCH_TEST_MARK": cluster.launcher.mark}
        for name, value in ({"PATH": "/bin"} | mark | self.env).items():
            options += ["--setenv", name, value]
        user = ["/usr/bin/setpriv", "--reuid", self.user, "--regid", self.group, "--clear-groups"]
        entrypoint = [f"/usr/bin/{ENTRYPOINT[0]}", *ENTRYPOINT[1:]]
        command = [*user, *entrypoint, *self.arguments]
        return cluster.start(host, "bwrap", *options, "--remount-ro", "/", *command)
