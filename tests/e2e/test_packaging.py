"""The installed package and the .deb, as a program outside the checkout uses them."""

import re
import shutil
from pathlib import Path

import pytest
from package_support import (
    PROGRAM,
    ROOT,
    attempt,
    check_trains_on_four_workers,
    cmake_cache,
    loaded_module,
    needed_libraries,
    run,
    without,
    write_project,
)

MODULE = "lib/peertrain/libpeertrain_cuda.so"
PRIVATE_DEPENDENCIES = ("gRPC", "Protobuf", "hwy", "OpenSSL")


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """An installation that has since been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(build_dir, prefix):
    return prefix / cmake_cache(build_dir)["CMAKE_INSTALL_LIBDIR"]


def configure(folder, prefix, *options):
    options = ["-G", "Ninja", f"-Dpeertrain_ROOT={prefix}", *options]
    return attempt("cmake", "-S", folder, "-B", folder / "build", *options)


def build(folder, prefix, *options):
    configured = configure(folder, prefix, *options)
    assert configured.returncode == 0, configured.stderr
    run("cmake", "--build", folder / "build")
    return folder / "build/user"


def build_with_shared_library(folder, prefix):
    write_project(
        folder,
        """
        find_package(peertrain REQUIRED)
        add_executable(user main.cc)
        target_link_libraries(user PRIVATE peertrain::peertrain)
        file(GENERATE OUTPUT launcher CONTENT $<TARGET_FILE:peertrain::launch>)
        """,
    )
    return build(folder, prefix, *without(*PRIVATE_DEPENDENCIES))


@pytest.fixture(scope="module")
def shared_user(prefix, tmp_path_factory):
    return build_with_shared_library(tmp_path_factory.mktemp("shared"), prefix)


@pytest.fixture(scope="module")
def static_user(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    write_project(
        folder,
        """
        find_package(peertrain REQUIRED COMPONENTS static)
        add_executable(user main.cc)
        target_link_libraries(user PRIVATE peertrain::static)
        """,
    )
    return build(folder, prefix)


def links_shared_library(program):
    return any(re.fullmatch(r"libpeertrain\.so\.[\d.]+", n) for n in needed_libraries(program))


def test_the_shared_library_needs_no_development_files_of_grpc(prefix, shared_user):
    assert links_shared_library(shared_user)
    launcher = Path((shared_user.parent / "launcher").read_text())
    assert launcher == prefix / "bin/peertrain-launch"
    check_trains_on_four_workers(launcher, shared_user)


def test_the_static_library_stands_alone(prefix, static_user):
    assert not links_shared_library(static_user)
    check_trains_on_four_workers(prefix / "bin/peertrain-launch", static_user)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [("COMPONENTS statik", "no component 'statik'"), ("0.0.1", 'requested version "0.0.1"')],
)
def test_what_the_package_is_not_is_refused(prefix, tmp_path, asked, cause):
    write_project(tmp_path, f"find_package(peertrain {asked} REQUIRED)")
    refused = configure(tmp_path, prefix)
    assert refused.returncode != 0
    assert cause in " ".join(refused.stderr.split())


def test_pkg_config_links_either_library(build_dir, prefix, libdir, tmp_path):
    def flags(*query):
        env = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig")}
        return run("pkg-config", *query, "peertrain", env=env).split()

    assert flags("--print-requires-private") == []
    assert not re.search("grpc|protobuf|hwy", " ".join(flags("--libs")))

    compiler = cmake_cache(build_dir)["CMAKE_CXX_COMPILER"]
    source, compiled, program = tmp_path / "main.cc", tmp_path / "main.o", tmp_path / "user"
    source.write_text(PROGRAM)
    run(compiler, "-std=c++20", *flags("--cflags"), "-c", source, "-o", compiled)
    shared = [*flags("--libs"), f"-Wl,-rpath,{libdir}"]
    static = ["-l:libpeertrain.a", "-Wl,--as-needed", *flags("--static", "--libs")]
    for libraries in (shared, static):
        run(compiler, compiled, *libraries, "-o", program)
        assert links_shared_library(program) == (libraries is shared)
        check_trains_on_four_workers(prefix / "bin/peertrain-launch", program)


def symbols(*nm_arguments):
    """Pairs of nm's letter for the kind, and the C++ name."""
    listed = run("nm", "--defined-only", "--demangle", *nm_arguments)
    return re.findall(r"^[0-9a-f]+ (\w) (.*)", listed, re.MULTILINE)


def test_the_public_api_is_exported_and_nothing_else(prefix, libdir):
    headers = "".join(path.read_text() for path in (prefix / "include/peertrain").glob("*.h"))
    classes = re.findall(r"^(?:class|struct) (?:\w+ )?(\w+)(?: : .*)? \{", headers, re.MULTILINE)
    functions = re.findall(r"^[\w\[][^(=/;{]*?(\w+)\(", headers, re.MULTILINE)
    member = rf"({'|'.join(classes)})::(~?\w+|operator.+?)"
    public = re.compile(rf"peertrain::({member}|{'|'.join(functions)})(\[abi:\w+\])?\(.*")

    exported = {name for _, name in symbols("--dynamic", libdir / "libpeertrain.so")}
    tables = re.compile(rf"(vtable|typeinfo|typeinfo name) for peertrain::({'|'.join(classes)})")
    assert {
        name for name in exported if not (public.match(name) or tables.fullmatch(name))
    } == set()

    defined = {name for kind, name in symbols(libdir / "libpeertrain.a") if kind == "T"}
    promised = set(filter(public.match, defined))
    assert "peertrain::UsableCores()" in promised
    assert any(name.startswith("peertrain::Worker::Join(") for name in promised)
    assert promised - exported == set()


def test_every_program_finds_the_installed_cuda_module(
    prefix, shared_user, static_user, emulator, tmp_path
):
    launcher = [prefix / "bin/peertrain-launch", "--workers", 1]
    for command in ([shared_user, "gpu"], [static_user, "gpu"], launcher):
        assert loaded_module(command, emulator, tmp_path) == prefix / MODULE


@pytest.mark.parametrize("folder", ["lib64", "lib/x86_64-linux-gnu"])
def test_the_shared_library_finds_the_module_from_any_usual_folder(
    prefix, libdir, shared_user, emulator, tmp_path, folder
):
    for path in (folder, "lib/peertrain"):
        (tmp_path / path).mkdir(parents=True)
    shutil.copy(prefix / MODULE, tmp_path / MODULE)
    for library in libdir.glob("libpeertrain.so.*"):
        shutil.copy(library, tmp_path / folder, follow_symlinks=False)
    # Some linkers write a run path that outranks LD_LIBRARY_PATH.
    env = {"LD_PRELOAD": str(min((tmp_path / folder).iterdir()))}
    assert loaded_module([shared_user, "gpu"], emulator, tmp_path, env) == tmp_path / MODULE


def test_the_examples_build_against_the_installed_package(build_dir, prefix, emulator, tmp_path):
    nvcc = cmake_cache(build_dir)["CMAKE_CUDA_COMPILER"]
    options = ["-G", "Ninja", f"-Dpeertrain_ROOT={prefix}", f"-DCMAKE_CUDA_COMPILER={nvcc}"]
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build", "--target", "cuda_softmax_regression")
    example = tmp_path / "build/cuda_softmax_regression"
    without_gpu = attempt(example)
    assert without_gpu.returncode == 2
    assert without_gpu.stderr.startswith("error: this program needs a GPU, but ")
    assert loaded_module([example], emulator, tmp_path) == prefix / MODULE


@pytest.fixture(scope="module")
def deb(build_dir, tmp_path_factory):
    """The package's file. Beside it, root/ holds its contents."""
    system_grpc = cmake_cache(build_dir)["gRPC_DIR"].startswith("/usr/lib/")
    if not system_grpc or not shutil.which("dpkg-shlibdeps"):
        pytest.skip("needs dpkg-dev, and a build against the system's packages")
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("peertrain_*.deb")
    run("dpkg-deb", "--extract", package, folder / "root")
    return package


def test_the_deb_holds_the_installation_and_names_what_it_needs(prefix, deb):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*")}

    usr = deb.parent / "root/usr"
    # Debian's zsh has a folder of its own for packages.
    moved = {
        Path(str(path).replace("site-functions", "vendor-completions")) for path in files(prefix)
    }
    assert files(usr) == moved
    assert (usr / "share/zsh/vendor-completions/_peertrain").read_text().startswith("#compdef")

    field = run("dpkg-deb", "--field", deb, "Depends")
    depends = {entry.split()[0] for entry in field.split(",")}
    assert {name for name in depends if name.endswith("-dev")} == {"libabsl-dev", "libeigen3-dev"}
    assert not re.search("cuda|cublas", field)
    provided = {Path(path).name for path in run("dpkg-query", "--listfiles", *depends).split()}
    for binary in [*usr.glob("bin/*"), *usr.rglob("libpeertrain.so")]:
        assert set(needed_libraries(binary)) - provided == set()


@pytest.fixture(scope="module")
def deb_user(deb, tmp_path_factory):
    return build_with_shared_library(tmp_path_factory.mktemp("deb_user"), deb.parent / "root/usr")


def test_a_program_builds_against_the_deb(deb, deb_user):
    check_trains_on_four_workers(deb.parent / "root/usr/bin/peertrain-launch", deb_user)


def test_a_program_finds_the_debs_cuda_module(deb, deb_user, emulator, tmp_path):
    assert loaded_module([deb_user, "gpu"], emulator, tmp_path) == deb.parent / "root/usr" / MODULE


ECHO_PROTO = """
syntax = "proto3";
message Note { string text = 1; }
service Echo { rpc Say(Note) returns (Note); }
"""

# A server of the program's own, which answers a call before the job and one after it.
ECHO_SERVER = """
#include <grpcpp/grpcpp.h>

#include "echo.grpc.pb.h"

struct OwnServer : Echo::Service {
  OwnServer() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    server = builder.RegisterService(this).BuildAndStart();
  }
  grpc::Status Say(grpc::ServerContext*, const Note* note, Note* reply) override {
    *reply = *note;
    return grpc::Status::OK;
  }
  void Call(const std::string& text) {
    const std::string address = "127.0.0.1:" + std::to_string(port);
    grpc::ClientContext context;
    Note note, reply;
    note.set_text(text);
    Echo::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()))
        ->Say(&context, note, &reply);
    if (reply.text() != text) std::abort();
  }
  int port = 0;
  std::unique_ptr<grpc::Server> server;
};

int main(int argc, char** argv) {
  OwnServer own;
  own.Call("before");
  const int status = Train(argc, argv);
  own.Call("after");
  return status;
}
"""


@pytest.mark.full
def test_a_program_may_use_grpc_and_protobuf_itself(prefix, tmp_path):
    write_project(
        tmp_path,
        """
        find_package(peertrain REQUIRED COMPONENTS static)
        set(generated echo.pb.cc echo.grpc.pb.cc)
        add_custom_command(OUTPUT ${generated} COMMAND protobuf::protoc -I ${CMAKE_SOURCE_DIR}
          --cpp_out . --grpc_out . --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${CMAKE_SOURCE_DIR}/echo.proto)
        add_library(own OBJECT main.cc ${generated})
        target_include_directories(own PRIVATE ${CMAKE_BINARY_DIR})
        target_link_libraries(own PUBLIC gRPC::grpc++ protobuf::libprotobuf
                              PRIVATE peertrain::peertrain)
        foreach(library peertrain static)
          add_executable(with_${library} $<TARGET_OBJECTS:own>)
          target_link_libraries(with_${library} peertrain::${library} gRPC::grpc++
                                protobuf::libprotobuf)
        endforeach()
        """,
    )
    (tmp_path / "echo.proto").write_text(ECHO_PROTO)
    (tmp_path / "main.cc").write_text(PROGRAM.replace("int main(", "int Train(") + ECHO_SERVER)
    build(tmp_path, prefix)
    for program in ("with_peertrain", "with_static"):
        check_trains_on_four_workers(prefix / "bin/peertrain-launch", tmp_path / "build" / program)
