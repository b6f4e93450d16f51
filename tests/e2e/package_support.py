"""A user's project outside the checkout, and the means to build and run it."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Learns y = 3x + 2. With an argument, it only asks for a GPU.
PROGRAM = r"""
#include <peertrain/peertrain.h>

#include <cstdio>

int Fail(const absl::Status& status) {
  std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  return 1;
}

int main(int argc, char**) {
  if (argc > 1) return Fail(peertrain::WorkerDevice::Bind({}, peertrain::Runs::kOnGpu).status());
  peertrain::Model model;
  const peertrain::Param line = model.Add({"line", "weight"}, {2}, peertrain::Constant(0));
  auto worker = peertrain::Worker::Join(model, peertrain::Sgd({.learn_rate = 0.1}),
                                        {.batches = 800, .batches_per_update = 4});
  if (!worker.ok()) return Fail(worker.status());
  const absl::Status done = worker->Run([&](peertrain::Batch& batch) {
    const float x = peertrain::Random(0).Normal(batch.index());
    const float error = batch.Pull(line)[0] * x + batch.Pull(line)[1] - (3 * x + 2);
    batch.Gradient(line)[0] += error * x;
    batch.Gradient(line)[1] += error;
    return peertrain::BatchResult{.loss = error * error / 2};
  });
  if (!done.ok()) return Fail(done);
  std::printf("y = %.2fx + %.2f on %zu workers\n", worker->Pull(line)[0], worker->Pull(line)[1],
              worker->workers().size());
  return 0;
}
"""


def attempt(*command, env=None):
    words, env = list(map(str, command)), os.environ | (env or {})
    return subprocess.run(words, env=env, capture_output=True, text=True, timeout=1800)


def run(*command, env=None):
    done = attempt(*command, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake_cache(build):
    text = (build / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^([\w.+-]+):\w+=(.*)", text, re.MULTILINE))


def write_project(folder, commands):
    (folder / "main.cc").write_text(PROGRAM)
    heading = "cmake_minimum_required(VERSION 3.25)\nproject(user VERSION 7 LANGUAGES CXX)\n"
    (folder / "CMakeLists.txt").write_text(heading + commands)


def without(*packages):
    """Options under which CMake finds none of these."""
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


def needed_libraries(binary):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary))


def check_trains_on_four_workers(launcher, program, env=None):
    output = run(launcher, "--workers", 4, "--", program, env=env)
    assert output.count("y = 3.00x + 2.00 on 4 workers") == 4, output


def loaded_module(command, emulator, scratch, env=None):
    """The CUDA module that `command` finds by itself."""
    # The emulated driver alone shows a GPU, so the real module is loaded, and cannot use it.
    driver = scratch / "driver"
    if not driver.exists():
        driver.mkdir()
        (driver / "libcuda.so.1").symlink_to(f"{emulator['PEERTRAIN_MODULE_PATH']}/libcuda.so.1")
    tracing = {"LD_LIBRARY_PATH": str(driver), "PEERTRAIN_MODULE_PATH": "", "LD_DEBUG": "files"}
    traced = attempt(*command, env=emulator | tracing | (env or {})).stderr
    assert "error: cannot use gpu 0" in traced
    (module,) = set(re.findall(r"calling init: (.*/libpeertrain_cuda\.so)", traced))
    return Path(module).resolve()
