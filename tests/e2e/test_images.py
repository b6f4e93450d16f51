"""Builds the Dockerfiles with buildah. A clean Debian root stands in for each base image, so
nothing is pulled; for CUDA, this machine's toolkit is mounted where NVIDIA's images have theirs."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from cluster_support import ROOT, SAMPLE, hash_in, on_one_host
from container_support import ENTRYPOINT, USER
from package_support import cmake_cache, run

pytestmark = pytest.mark.skipif(
    os.environ.get("PEERTRAIN_IMAGE_TESTS") != "1", reason="slow: run ./dev test-images"
)

BASE = "localhost/clean-debian"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """Runs it with a store of its own, which holds BASE."""
    folder = tmp_path_factory.mktemp("images")
    store = ["--root", folder / "store", "--runroot", folder / "run", "--storage-driver", "vfs"]

    def buildah(*arguments):
        # Its mounts go with this namespace.
        command = ["unshare", "--mount", "buildah", *store, *arguments]
        return run(*command, env={"BUILDAH_ISOLATION": "chroot", "TMPDIR": str(folder)}).strip()

    run("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", folder / "debian")
    # The build finds its packages where this machine does.
    for file in Path("/etc/apt/sources.list.d").glob("debian.sources"):
        shutil.copy(file, folder / "debian" / file.relative_to("/"))
        (folder / "debian/etc/apt/sources.list").unlink()
    empty = buildah("from", "scratch")
    buildah("add", empty, folder / "debian", "/")
    buildah("commit", "--rm", empty, BASE)
    yield buildah
    shutil.rmtree(folder)


def build(buildah, dockerfile, *options):
    """Returns a container of the image."""
    cache = run("ccache", "--get-config", "cache_dir").strip()
    values = [f"BASE={BASE}", "CCACHE_DIR=/ccache", "CMAKE_OPTIONS=-DPEERTRAIN_WERROR=ON"]
    values.append(f"CMAKE_BUILD_PARALLEL_LEVEL={os.environ.get('CMAKE_BUILD_PARALLEL_LEVEL', 1)}")
    options = [*options, f"--volume={cache}:/ccache", *(f"--build-arg={each}" for each in values)]
    buildah(
        "build", "--pull-never", *options, "-f", ROOT / "docker" / dockerfile, "-t", "built", ROOT
    )
    return buildah("from", "--pull-never", "built")


def check_trains(buildah, container, bin_dir, tmp_path):
    config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    assert (config["Entrypoint"], config["User"]) == (ENTRYPOINT, f"{USER}:{USER}")

    def inside(*command):
        return buildah("run", f"--volume={SAMPLE}:/data:ro", container, *ENTRYPOINT, *command)

    def job(data, output):
        paths = [f"--paths.{name}={data}/{name}.spacy" for name in ("train", "dev")]
        options = ["--output", output, "--batches-per-update", 4, "--threads", 1]
        return ["peertrain", "train", f"{data}/config.cfg", *paths, *options]

    assert inside("id", "-u") == str(USER)
    assert "train" in inside(*config["Cmd"])
    assert inside("sh", "-c", "command -v g++ cmake; ls -d /src 2>/dev/null; true") == ""
    inside(*job("/data", "out"), "--workers", 2)
    on_one_host(bin_dir, *job(SAMPLE, tmp_path))
    assert json.loads(inside("cat", "/work/out/summary.json"))["params_sha256"] == hash_in(tmp_path)
    return inside


def test_the_cpu_image_trains(buildah, bin_dir, tmp_path):
    check_trains(buildah, build(buildah, "Dockerfile"), bin_dir, tmp_path)


def test_the_cuda_image_has_its_modules_and_trains_without_a_gpu(buildah, build_dir, tmp_path):
    nvcc = cmake_cache(build_dir).get("CMAKE_CUDA_COMPILER", "")
    if not re.fullmatch(r"/usr/local/cuda[^/]*/bin/nvcc", nvcc):
        pytest.skip("needs a build with the CUDA toolkit of /usr/local/cuda")
    toolkit = f"--volume={Path(nvcc).resolve().parents[1]}:/usr/local/cuda:ro"
    container = build(buildah, "Dockerfile.cuda", toolkit, f"--build-arg=BUILD_BASE={BASE}")
    inside = check_trains(buildah, container, build_dir / "bin", tmp_path)
    modules = inside("ls", "/usr/lib/peertrain").split()
    assert modules == ["libpeertrain_cuda.so", "libpeertrain_cuda_layers.so"]
