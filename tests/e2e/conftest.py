"""Fixtures that all end-to-end tests share."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from fault_support import Steady
from launch_support import Launcher
from network_support import Network
from ssh_support import SshCluster

ROOT = Path(__file__).resolve().parents[2]

# Tests run on the CPU, even where there is a GPU, unless they ask for the emulator.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ.pop("PEERTRAIN_GPUS", None)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if os.environ.get("PEERTRAIN_FULL_TESTS") == "1" or "full" in config.getoption("markexpr"):
        return
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.skip(reason="slow: run ./dev test --full"))


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """$PEERTRAIN_BUILD, or build/. Helper programs are in its tests/bin."""
    return Path(os.environ.get("PEERTRAIN_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def bin_dir(build_dir: Path) -> Path:
    """The folder of the programs under test."""
    folder = build_dir / "bin"
    if not folder.is_dir():
        pytest.fail(f"{folder} does not exist: run ./dev build, or set PEERTRAIN_BUILD")
    return folder


@pytest.fixture(scope="session")
def shared() -> Path:
    """The real corpora and the reference config, which are kept beside the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"needs the corpora in {folder}")
    return folder


@pytest.fixture(scope="session")
def sample() -> Path:
    """The folder with the synthetic sample: config.cfg, train.spacy and dev.spacy."""
    return ROOT / "examples" / "sample"


@pytest.fixture(scope="session")
def annotated(sample: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder like the sample's with every kind of annotation, and with a pipeline `vectors`."""
    from component_support import annotate, write_vectors  # spaCy takes a second to import.

    folder = tmp_path_factory.mktemp("annotated")
    annotate(sample / "dev.spacy", folder / "dev.spacy", limit=80)
    train = annotate(sample / "train.spacy", folder / "train.spacy", limit=300)
    write_vectors(train, folder / "vectors")
    return folder


@pytest.fixture
def launcher(bin_dir: Path) -> Iterator[Launcher]:
    """Runs peertrain-launch, and checks that each finished run has left no process behind."""
    with Launcher(bin_dir / "peertrain-launch") as launcher:
        yield launcher


@pytest.fixture
def cluster(launcher: Launcher, tmp_path: Path) -> Iterator[SshCluster]:
    """Three hosts, whose sshd is yet to be started."""
    with (
        Network(hosts=3) as network,
        SshCluster(network, tmp_path / "cluster", launcher) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="session")
def scripted_worker(build_dir: Path) -> Path:
    """The program of tests/server/programs/scripted_worker.cc."""
    return build_dir / "tests" / "bin" / "scripted_worker"


@pytest.fixture(scope="session")
def steady_worker(build_dir: Path) -> Path:
    """The program of tests/server/programs/steady_worker.cc."""
    return build_dir / "tests" / "bin" / "steady_worker"


@pytest.fixture
def steady(launcher: Launcher, steady_worker: Path, tmp_path: Path) -> Steady:
    return Steady(launcher, steady_worker, tmp_path)


@pytest.fixture(scope="session")
def undisturbed(
    bin_dir: Path, steady_worker: Path, tmp_path_factory: pytest.TempPathFactory
) -> str:
    """What steady_worker's job gives when nothing happens to it."""
    with Launcher(bin_dir / "peertrain-launch") as launcher:
        steady = Steady(launcher, steady_worker, tmp_path_factory.mktemp("undisturbed"))
        steady.hurry()
        run = steady.start()
        result = steady.finish(run)
    assert run.find("restored|warning") == []
    return result


@pytest.fixture
def emulator(build_dir: Path) -> dict[str, str]:
    """The variables that give a process one emulated GPU. Add them to os.environ's."""
    folder = build_dir / "tests" / "emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip(f"needs the CUDA emulator in {folder}, which is built only with the toolkit")
    libraries = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {
        "LD_LIBRARY_PATH": ":".join(libraries),
        "PEERTRAIN_MODULE_PATH": str(folder),
        # As in CUDA, the list ends at the first device that is not there.
        "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7",
    }
