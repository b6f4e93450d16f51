"""The manifests of docker/kubernetes, and the pods that a real control plane makes of them."""

import os
import shutil
import signal

import pytest
from cluster_support import ROOT, SAMPLE, WATCH, Cluster, hash_in, on_one_host, workers_in
from container_support import publish
from kubernetes_support import ControlPlane
from launch_support import wait_until

pytestmark = pytest.mark.full

WORKERS = 3
STEPS = 3000


@pytest.fixture(scope="module")
def plane(bin_dir):
    """Has been given the manifests, in the way that kustomization.yaml tells."""
    with Cluster(WORKERS + 1, bin_dir) as cluster:
        plane = ControlPlane(cluster)
        folder = shutil.copytree(ROOT / "docker" / "kubernetes", cluster.home / "manifests")
        making = ["--workers", 1, "--gpus", "none", "--credentials", "job.credentials"]
        cluster.run(1, "peertrain-launch", *making, cwd=folder)
        strictest = [
            f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")
        ]
        plane.kubectl("label", "namespace", "default", *strictest)
        plane.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", folder)
        wait_until(lambda: len(plane.get("pods")["items"]) == WORKERS)
        yield plane


def fill(volume):
    """With a job that is long enough to strike in."""
    shutil.copytree(SAMPLE, volume)
    config = (volume / "config.cfg").read_text().replace("width = 64", "width = 16")
    longer = f"max_steps = {STEPS}\npatience = 0"
    (volume / "config.cfg").write_text(config.replace("max_steps = 600", longer))
    return volume


@pytest.fixture(scope="module")
def expected(plane, bin_dir, tmp_path_factory):
    volume = fill(tmp_path_factory.mktemp("alone") / "data")
    arguments = plane.get("job", "peertrain")["spec"]["template"]["spec"]["containers"][0]["args"]
    on_one_host(bin_dir, *(word.replace("/data/", f"{volume}/") for word in arguments))
    return hash_in(volume / "out")


class Pods:
    def __init__(self, plane, folder):
        self.cluster = plane.cluster
        self.volume = fill(folder / "volume")
        self.output = self.volume / "out"
        self.containers, self.names = {}, {}
        for pod in plane.get("pods")["items"]:
            index = int(pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])
            claims = {"peertrain-data": self.volume}
            self.containers[index] = plane.container_of(pod, claims, folder / f"pod{index}")
            self.names[index] = plane.names_of(pod)
        self.hosts = {}

    def start(self, index, host=None):
        """Only now do its names resolve."""
        self.hosts[index] = host or index + 1
        known = {name: at for each, at in self.hosts.items() for name in self.names[each]}
        publish(self.cluster, known)
        return self.containers[index].start(self.cluster, self.hosts[index])

    def start_all(self):
        return [self.start(index) for index in reversed(range(WORKERS))][::-1]

    def signal(self, index, number):
        os.kill(self.cluster.workers("PEERTRAIN_RANK")[index], number)

    def await_training(self):
        metrics = self.output / "metrics.jsonl"
        wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") >= 2)

    def finish(self, runs):
        for run in runs:
            run.finish()
        return hash_in(self.output)


@pytest.fixture
def pods(plane, tmp_path):
    return Pods(plane, tmp_path)


def test_the_server_keeps_what_the_job_relies_on(plane):
    job = plane.get("job", "peertrain")["spec"]
    assert job["successPolicy"]["rules"] == [{"succeededIndexes": "0"}]
    # Two pods with one index would both claim its rank.
    assert job["podReplacementPolicy"] == "Failed"
    for pod in plane.get("pods")["items"]:
        [container] = pod["spec"]["containers"]
        assert container["image"] == "peertrain:cuda"
        assert container["resources"]["requests"]["nvidia.com/gpu"] == "1"


def test_the_pods_end_as_on_one_host(pods, expected):
    runs = pods.start_all()
    assert pods.finish(runs) == expected
    assert [host for _, host in workers_in(runs[0])] == [f"peertrain-{i}" for i in range(WORKERS)]
    assert runs[0].wait_for(WATCH).groups() == (
        "peertrain-0.peertrain:7070",
        "/secrets/job.credentials",
    )
    assert (pods.output / "summary.json").stat().st_uid == pods.containers[0].user != 0
    assert runs[0].find("warning") == []


def test_a_pod_that_is_replaced_joins_the_running_job(pods, expected):
    runs = pods.start_all()
    pods.await_training()
    # It holds the job up until the replacement has come.
    pods.signal(1, signal.SIGSTOP)
    pods.signal(2, signal.SIGKILL)
    runs[2].finish(137)
    runs[2] = pods.start(2)
    wait_until(lambda: 2 in pods.cluster.workers("PEERTRAIN_RANK"))
    pods.signal(1, signal.SIGCONT)
    runs[0].wait_for("the job goes on with 3 workers")
    assert pods.finish(runs) == expected


def test_when_rank_0_is_evicted_all_save_and_then_resume(pods, expected):
    runs = pods.start_all()
    pods.await_training()
    pods.signal(0, signal.SIGTERM)
    for run in runs:
        run.finish(143)
    runs = pods.start_all()
    assert pods.finish(runs) == expected
    assert 0 < int(runs[0].wait_for(r"Resumed +from batch ([\d,]+)")[1].replace(",", "")) < STEPS


def test_when_rank_0_is_killed_the_others_fail_and_all_resume(pods, expected):
    runs = pods.start_all()
    pods.await_training()
    pods.signal(0, signal.SIGKILL)
    runs[0].finish(137)
    runs[0] = pods.start(0, host=WORKERS + 1)
    for index in 1, 2:
        # Status 2 would fail the Job.
        runs[index].finish(1)
        assert runs[index].find("the coordinator now serves another job")
        runs[index] = pods.start(index)
    assert pods.finish(runs) == expected
    assert runs[0].find("^Resumed ")
