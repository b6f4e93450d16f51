"""A real etcd, kube-apiserver and Job controller, on the loopback of a Cluster's first host. There
is no kubelet, so `container_of` does its part."""

import base64
import json
import os
import re
import secrets
import subprocess

from cluster_support import need
from container_support import Container
from launch_support import wait_until


class ControlPlane:
    def __init__(self, cluster):
        need("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
        self.cluster = cluster
        folder = cluster.folder / "kubernetes"
        folder.mkdir()
        token, key = secrets.token_hex(), folder / "accounts.key"
        (folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
        cluster.run(1, "openssl", "genrsa", "-out", key)
        cluster.start(1, "etcd", "--data-dir", folder / "etcd", "--unsafe-no-fsync")
        server = cluster.start(
            *(1, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
            *("--bind-address=127.0.0.1", f"--advertise-address={cluster.network.address(1)}"),
            *(f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens"),
            *("--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        )
        server.wait_for("Serving securely")

        self.config = folder / "kubeconfig"
        ends = [
            "--server=https://127.0.0.1:6443",
            f"--certificate-authority={folder}/apiserver.crt",
        ]
        self.kubectl("config", "set-cluster", "test", *ends)
        self.kubectl("config", "set-credentials", "tester", f"--token={token}")
        self.kubectl("config", "set-context", "test", "--cluster=test", "--user=tester")
        self.kubectl("config", "use-context", "test")
        wait_until(lambda: self.try_kubectl("get", "--raw=/readyz").returncode == 0)
        controllers = [
            "--controllers=job,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        cluster.start(1, "kube-controller-manager", f"--kubeconfig={self.config}", *controllers)
        wait_until(lambda: self.try_kubectl("get", "serviceaccount/default").returncode == 0)

    def try_kubectl(self, *arguments):
        command = [self.cluster.entrance(1), "kubectl", f"--kubeconfig={self.config}", *arguments]
        env = self.cluster.launcher.env
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    def kubectl(self, *arguments):
        done = self.try_kubectl(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def names_of(self, pod):
        """Those that the cluster's DNS would give it, in its namespace."""
        spec = pod["spec"]
        service = self.get("service", spec["subdomain"])["spec"]
        selected = service["selector"].items() <= pod["metadata"]["labels"].items()
        headless = service["clusterIP"] == "None"
        return [f"{spec['hostname']}.{spec['subdomain']}"] if selected and headless else []

    def container_of(self, pod, claims, scratch):
        """`claims` has each claim's folder. The pod's other volumes are made in `scratch`."""
        spec = pod["spec"]
        [container] = spec["containers"]
        assert "command" not in container, "it would take the place of the image's entrypoint"
        security = spec["securityContext"]
        assert security["fsGroup"] == security["runAsGroup"]
        folders = {}
        for volume in spec["volumes"]:
            folder = scratch / volume["name"]
            if claim := volume.get("persistentVolumeClaim"):
                folder = claims[self.get("pvc", claim["claimName"])["metadata"]["name"]]
            folder.mkdir(parents=True, exist_ok=True)
            if secret := volume.get("secret"):
                self._write_secret(secret, folder, security["fsGroup"])
            os.chown(folder, 0, security["fsGroup"])
            folder.chmod(0o2775)
            folders[volume["name"]] = folder
        return Container(
            hostname=spec["hostname"],
            arguments=container["args"],
            env={each["name"]: value_of(each, pod) for each in container["env"]},
            volumes={
                mount["mountPath"]: (folders[mount["name"]], mount.get("readOnly", False))
                for mount in container["volumeMounts"]
            },
            user=security["runAsUser"],
            group=security["runAsGroup"],
        )

    def _write_secret(self, volume, folder, group):
        """Each is a link to a file of root's."""
        (folder / "..data").mkdir()
        for name, data in self.get("secret", volume["secretName"])["data"].items():
            file = folder / "..data" / name
            file.write_bytes(base64.b64decode(data))
            os.chown(file, 0, group)
            file.chmod(volume["defaultMode"])
            (folder / name).symlink_to(f"..data/{name}")


def value_of(variable, pod):
    if "value" in variable:
        return variable["value"]
    path = variable["valueFrom"]["fieldRef"]["fieldPath"]
    kind, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path).groups()
    return pod["metadata"][kind][key]
