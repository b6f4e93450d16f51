"""docker/compose.yaml, as the real Compose reads it. That takes no Docker engine."""

import json
import os
from pathlib import Path

import pytest
from cluster_support import ROOT, SAMPLE, Cluster, hash_in, need, on_one_host, workers_in
from container_support import USER, Container, publish

pytestmark = pytest.mark.full


def container_of(service, volumes):
    mounts = {
        mount["target"]: (
            Path(mount["source"]) if mount["type"] == "bind" else volumes[mount["source"]],
            mount.get("read_only", False),
        )
        for mount in service["volumes"]
    }
    return Container(service["hostname"], service["command"], service["environment"], mounts)


def test_the_services_end_as_on_one_host(bin_dir, tmp_path):
    need("docker-compose")
    with Cluster(2, bin_dir) as cluster:
        reading = ["--file", ROOT / "docker" / "compose.yaml", "config", "--format", "json"]
        services = json.loads("".join(cluster.run(1, "docker-compose", *reading).lines))["services"]
        build = services["worker0"]["build"]
        assert Path(build["context"], build["dockerfile"]) == ROOT / "docker" / "Dockerfile"

        # A new volume takes its owner from the image's folder.
        work = tmp_path / "work"
        work.mkdir()
        os.chown(work, USER, USER)
        names = {name: host for host, name in enumerate(services, start=1)}
        publish(cluster, names)
        runs = {
            name: container_of(services[name], {"work": work}).start(cluster, names[name])
            for name in reversed(services)
        }
        for run in runs.values():
            run.finish()
    assert [host for _, host in workers_in(runs["worker0"])] == ["worker0", "worker1"]

    command = services["worker0"]["command"]
    outside = [
        word.replace("/work/", f"{tmp_path}/").replace("/data/", f"{SAMPLE}/") for word in command
    ]
    on_one_host(bin_dir, *outside)
    assert hash_in(work / "out") == hash_in(tmp_path / "out")
