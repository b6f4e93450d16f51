"""Hosts made of network namespaces on one switch, whose cables a test can cut."""

import contextlib
import os
import shutil
import subprocess
import uuid

import pytest


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True, capture_output=True)


class Network:
    """Hosts count from 1. Nothing here touches the network of the tests' own process."""

    def __init__(self, hosts):
        self.hosts = range(1, hosts + 1)
        self.prefix = f"peertrain-{uuid.uuid4().hex[:8]}"
        self.switch = f"{self.prefix}-switch"
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        if os.geteuid() != 0 or not shutil.which("ip"):
            pytest.skip("needs root and iproute2, to make network namespaces")
        with contextlib.ExitStack() as cleanup:
            try:
                self._build(cleanup)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make network namespaces: {error.stderr.decode()}")
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    def _build(self, cleanup):
        for name in self.switch, *map(self.name, self.hosts):
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
        ip("-n", self.switch, "link", "add", "switch", "up", "type", "bridge")
        for host in self.hosts:
            name, port = self.name(host), f"port{host}"
            far_end = ["peer", "name", "cable", "netns", name]
            ip("-n", self.switch, "link", "add", port, "up", "type", "veth", *far_end)
            ip("-n", name, "address", "add", f"{self.address(host)}/24", "dev", "cable")
            ip("-n", name, "link", "set", "cable", "up")
            ip("-n", name, "link", "set", "lo", "up")
            self.connect(host)

    def name(self, host):
        return f"{self.prefix}-{host}"

    def address(self, host):
        return f"192.0.2.{host}"

    def on(self, host, launcher):
        """A launcher that runs there, under a host name of its own and with sockets alone."""
        script = f'hostname host{host} && PEERTRAIN_SHARED_MEMORY=0 exec "$@"'
        prefix = ["ip", "netns", "exec", self.name(host), "unshare", "--uts", "sh", "-c", script]
        return launcher.like(*prefix, "sh", *launcher.command)

    def connect(self, host):
        ip("-n", self.switch, "link", "set", f"port{host}", "master", "switch")

    def disconnect(self, host):
        """Packets vanish, and nobody is told."""
        ip("-n", self.switch, "link", "set", f"port{host}", "nomaster")

    def cut(self, one, other):
        """The same between these two alone."""
        for here, there in (one, other), (other, one):
            nowhere = ["lladdr", "02:00:00:00:00:01", "dev", "cable", "nud", "permanent"]
            ip("-n", self.name(here), "neighbour", "replace", self.address(there), *nowhere)
