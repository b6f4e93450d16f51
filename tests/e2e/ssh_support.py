"""Hosts with a real sshd each, and with the traps of real ones: a name that resolves to loopback, a
container bridge that leads nowhere, proxy variables and a login script that talks."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from launch_support import wait_until
from network_support import ip

SSHD = "/usr/sbin/sshd"
DEAD_PROXY = "http://127.0.0.1:9"
PROXIES = dict.fromkeys(["grpc_proxy", "https_proxy", "http_proxy"], DEAD_PROXY)


class SshCluster:
    """The launcher runs on host1, whose ssh config knows the others as beta and gamma."""

    ALIASES = {2: "beta", 3: "gamma"}

    def __init__(self, network, folder, launcher):
        self.network = network
        self.folder = folder
        self.servers = {}
        self.base = launcher
        self.launcher = self.on(1)

    def __enter__(self):
        if not (os.path.exists(SSHD) and shutil.which("ssh")):
            pytest.skip("needs OpenSSH's server and client")
        self.folder.mkdir()
        key = self.folder / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        for host in self.network.hosts:
            self._furnish(host)
        public = key.with_suffix(".pub").read_text()
        (self.home(1) / ".ssh" / "known_hosts").write_text(f"* {public}")
        self.configure_ssh(self.network.address)
        return self

    def __exit__(self, *exception):
        for host in self.network.hosts:
            self.kill(host)

    def _furnish(self, host):
        name, home = self.network.name(host), self.home(host)
        ip("-n", name, "link", "add", "docker0", "up", "type", "bridge")
        ip("-n", name, "address", "add", "172.17.0.1/16", "dev", "docker0")
        (home / ".ssh").mkdir(parents=True)
        shutil.copy(self.folder / "key.pub", home / ".ssh" / "authorized_keys")
        (home / ".bashrc").write_text("echo Welcome; printf 'no newline'; echo tip >&2\n")
        users = f"root:*:0:0::{home}:/bin/bash\nsshd:*:100:100::/run/sshd:/bin/false\n"
        (home / "passwd").write_text(users)
        (home / "shadow").write_text("root:*:::::::\n")
        names = [f"{self.network.address(h)} host{h}" for h in self.network.hosts if h != host]
        names = ["127.0.0.1 localhost", f"127.0.1.1 host{host}", *names]
        (home / "hosts").write_text("\n".join(names) + "\n")

    def configure_ssh(self, address_of):
        entries = [f"Host {name}\nHostName {address_of(h)}\n" for h, name in self.ALIASES.items()]
        common = f"Host *\nIdentityFile {self.folder / 'key'}\nRequestTTY force\n"
        (self.home(1) / ".ssh" / "config").write_text("".join(entries) + common)

    def home(self, host):
        return self.folder / f"home{host}"

    def _entering(self, host, *steps):
        home = shlex.quote(str(self.home(host)))
        steps = [
            f"hostname host{host}",
            f"mount --bind {home}/passwd /etc/passwd",
            f"mount --bind {home}/hosts /etc/hosts",
            f"mount --bind {home}/shadow /etc/shadow",
            *steps,
            'exec "$@"',
        ]
        inside = ["unshare", "--uts", "sh", "-c", " && ".join(steps), "sh"]
        return ["ip", "netns", "exec", self.network.name(host), *inside]

    def on(self, host):
        launcher = self.base.like(*self._entering(host), *self.base.command)
        # The hosts have one kernel, and would otherwise share memory.
        launcher.env = launcher.env | PROXIES | {"PEERTRAIN_SHARED_MEMORY": "0"}
        return launcher

    def start_sshd(self, hidden=()):
        """The folders in `hidden` are empty on these hosts."""
        variables = PROXIES | {"CUDA_VISIBLE_DEVICES": ""}
        settings = ["StrictModes no", "PidFile none", "PermitRootLogin prohibit-password"]
        settings.append("SetEnv " + " ".join(f"{k}={v}" for k, v in variables.items()))
        hiding = [f"mount -t tmpfs none {shlex.quote(str(path))}" for path in hidden]
        steps = ["mount -t tmpfs -o mode=755 none /run", "mkdir /run/sshd", *hiding]
        for host in self.ALIASES:
            log = self.home(host) / "sshd.log"
            command = [SSHD, "-D", "-f", "/dev/null", "-h", self.folder / "key", "-E", log]
            command += [f"-o{setting}" for setting in settings]
            self.servers[host] = subprocess.Popen(
                [*self._entering(host, *steps), *command], cwd="/"
            )
            wait_until(lambda log=log: log.exists() and "listening on ::" in log.read_text())

    def processes(self, host):
        """All but its sshd."""
        command = ["ip", "netns", "pids", self.network.name(host)]
        pids = subprocess.run(command, check=True, capture_output=True).stdout.split()
        server = self.servers.get(host)
        return [pid for pid in map(int, pids) if server is None or pid != server.pid]

    def named(self, host, name):
        found = []
        for pid in self.processes(host):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                    found.append(pid)
        return found

    def kill(self, host):
        for pid in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if server := self.servers.pop(host, None):
            server.kill()
            server.wait()

    def await_quiet(self, *hosts):
        wait_until(lambda: not any(map(self.processes, hosts or self.network.hosts)))
