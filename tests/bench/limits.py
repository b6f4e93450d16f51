"""What the hardware allows, measured by limits_bench beside the figure that it bounds."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from programs import TIMEOUT, Figures, command_of, figures_in
from tables import describe_times, print_table

WITHOUT_AVX512 = {
    "PEERTRAIN_AVX512": "0",
    # For memcpy and its kin.
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD",
}


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text()


@contextmanager
def instructions(avx512: bool) -> Iterator[None]:
    """Holds for every program that is started meanwhile."""
    with mock.patch.dict(os.environ, {} if avx512 else WITHOUT_AVX512):
        yield


def measure(program: str, cores: list[int], **settings: float) -> Figures:
    command = ["taskset", "-c", ",".join(map(str, cores)), *command_of(program, settings)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT, check=True)
    return figures_in(done.stdout)[0]


def peak_flops(core: int) -> float:
    return measure("limits_bench", [core])["flops"]


def copy_seconds(size: int, core: int) -> float:
    return size / measure("limits_bench", [core], copy_bytes=size)["bytes_per_second"]


def tcp_seconds(size: int, cores: list[int]) -> float:
    """For that many bytes each way at once, on loopback."""
    return measure("limits_bench", cores, tcp_bytes=size)["seconds"]


def compare_precisions(core: int, repeats: int) -> None:
    rows = []
    for count in (268, 1028):
        runs = [measure("block_bench", [core], rows=count) for _ in range(repeats)]
        times = [[run[f"{name}_seconds"] for run in runs] for name in ("fp32", "bf16")]
        rows.append([f"{count:,}", *(describe_times(t) if any(t) else "no bf16" for t in times)])
    print_table(["a layer's rows", "the fp32 kernels", "three bare bf16 products"], rows)
