// peertrain-server: the coordinator alone, for workers that something else starts.

#include <CLI/CLI.hpp>
#include <iostream>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "coordinator/coordinator_server.h"

namespace peertrain::server {
namespace {

absl::Status Run(int argc, char** argv) {
  CLI::App app("Coordinates one peertrain job on this host, and exits with its outcome.",
               "peertrain-server");
  app.footer(
      "Prints its address. Start each worker with PEERTRAIN_COORDINATOR set to that,\n"
      "PEERTRAIN_WORKERS to N, and PEERTRAIN_RANK to its own number from 0 to N - 1.");
  app.set_version_flag("--version", "peertrain-server " PEERTRAIN_VERSION, "Print the version");
  int workers = 0;
  int port = 0;
  app.add_option("-w,--workers,--n-workers", workers, "How many workers the job has")
      ->type_name("N")
      ->required();
  app.add_option("--port", port, "The loopback port to listen on; by default any free one")
      ->type_name("P");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return absl::OkStatus();
  } catch (const CLI::Error& error) {
    return BadInput(absl::Utf8SafeCEscape(error.what()), "; see peertrain-server --help");
  }

  ASSIGN_OR_RETURN(
      const auto server,
      CoordinatorServer::Start({.workers = workers, .address = absl::StrCat("127.0.0.1:", port)}));
  std::cout << server->address() << "\n" << std::flush;
  return server->Wait();
}

}  // namespace
}  // namespace peertrain::server

int main(int argc, char** argv) {
  const absl::Status status = peertrain::server::Run(argc, argv);
  if (!status.ok()) std::cerr << absl::StrCat("error: ", status.message(), "\n");
  return peertrain::ExitStatus(status);
}
