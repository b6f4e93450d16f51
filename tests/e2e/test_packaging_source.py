"""peertrain's sources as a part of another project's build."""

import os
import shutil
from pathlib import Path

import pytest
from package_support import (
    ROOT,
    check_trains_on_four_workers,
    cmake_cache,
    loaded_module,
    run,
    without,
    write_project,
)

NOT_NEEDED = without("Catch2", "nlohmann_json", "OpenMP")
CUDA_OPTIONAL = {"PEERTRAIN_REQUIRE_CUDA": ""}
PROGRAMS = """
add_executable(user main.cc)
target_link_libraries(user PRIVATE peertrain::peertrain)
add_executable(static_user main.cc)
target_link_libraries(static_user PRIVATE peertrain::static)
add_dependencies(user peertrain::launch)
file(GENERATE OUTPUT launcher CONTENT $<TARGET_FILE:peertrain::launch>)
"""


@pytest.fixture(scope="module")
def fetch_content(tmp_path_factory):
    """The commands that fetch these sources, as they are now, from a git URL."""
    repository = tmp_path_factory.mktemp("git") / "peertrain"
    ignored = shutil.ignore_patterns(".*", "build", "build-*", "out", "__pycache__")
    shutil.copytree(ROOT, repository, ignore=ignored)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=All")
    return f"""
        include(FetchContent)
        FetchContent_Declare(peertrain GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(peertrain)
    """


def build_and_train(folder, *options, env=None):
    build = folder / "build"
    run("cmake", "-S", folder, "-B", build, *NOT_NEEDED, *options, env=env)
    run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
    for program in ("user", "static_user"):
        check_trains_on_four_workers(Path((build / "launcher").read_text()), build / program)


def test_the_enclosing_project_is_left_as_it_was(build_dir, fetch_content, tmp_path):
    build = tmp_path / "build"
    own = "add_library(own main.cc)\n"
    write_project(tmp_path, own)
    run("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja")
    settings, command = cmake_cache(build), run("ninja", "-C", build, "-t", "commands", "own")

    commands, options = fetch_content + own + PROGRAMS, NOT_NEEDED
    if nvcc := cmake_cache(build_dir).get("CMAKE_CUDA_COMPILER"):
        # After peertrain has enabled it, in its own folder.
        commands += "enable_language(CUDA)\nadd_library(own_kernel kernel.cu)"
        options = [*options, f"-DCMAKE_CUDA_COMPILER={nvcc}"]
        (tmp_path / "kernel.cu").touch()
    write_project(tmp_path, commands)
    run("cmake", build, *options)

    now = cmake_cache(build)
    changed = {name for name in settings if now[name] != settings[name]}
    assert changed == {"CMAKE_NUMBER_OF_MAKEFILES"}
    assert [name for name in now if name.startswith(("CPACK", "CMAKE_INSTALL_LIBDIR"))] == []
    assert run("ninja", "-C", build, "-t", "commands", "own") == command
    assert not (build / "compile_commands.json").exists()

    steps = run("ninja", "-C", build, "-t", "commands")
    assert "/bin/peertrain-launch " in steps
    assert [f for f in ("tests", "workers", "examples") if f"peertrain-src/{f}/" in steps] == []
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


@pytest.mark.full
def test_a_program_builds_with_fetch_content(fetch_content, tmp_path):
    write_project(tmp_path, fetch_content + PROGRAMS)
    build_and_train(tmp_path, "-G", "Ninja", "-DPEERTRAIN_CUDA=OFF", env=CUDA_OPTIONAL)


@pytest.mark.full
def test_a_program_builds_with_add_subdirectory_and_make(build_dir, request, tmp_path):
    write_project(tmp_path, f'add_subdirectory("{ROOT}" peertrain EXCLUDE_FROM_ALL)' + PROGRAMS)
    nvcc = cmake_cache(build_dir).get("CMAKE_CUDA_COMPILER")
    cuda = f"-DCMAKE_CUDA_COMPILER={nvcc}" if nvcc else "-DPEERTRAIN_CUDA=OFF"
    build_and_train(tmp_path, "-G", "Unix Makefiles", "-DCMAKE_CUDA_ARCHITECTURES=80", cuda)
    if nvcc:
        module = tmp_path / "build/peertrain/lib/peertrain/libpeertrain_cuda.so"
        for program in ("user", "static_user"):
            command = [tmp_path / "build" / program, "gpu"]
            assert loaded_module(command, request.getfixturevalue("emulator"), tmp_path) == module
