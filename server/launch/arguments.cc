#include "launch/arguments.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "flags/declare.h"

namespace peertrain::server {
namespace {

using Words = std::vector<std::string>;

constexpr char kDescription[] = "Runs a peertrain job on several workers of this host.";

constexpr char kUsage[] = R"(Usage:
  peertrain-launch --workers N [OPTIONS] CONFIG [ARGS]
      runs `peertrain train CONFIG ARGS` on N workers
  peertrain-launch --workers N [OPTIONS] -- PROGRAM [ARGS]
      runs N copies of a program that uses libpeertrain
  peertrain-launch --workers N [OPTIONS]
      a self-check: binds and connects N workers, trains a tiny model and times the links
  peertrain-launch --join ADDRESS --workers N [OPTIONS] [CONFIG [ARGS] | -- PROGRAM [ARGS]]
      adds N workers to a running job; by default they run the job's own command
)";

constexpr char kFooter[] = R"(
Each line of output starts with its worker's rank. A worker that dies is replaced, and the
job goes on. Ctrl-C or SIGTERM stops the job, after a checkpoint if it has a folder for them.
Exit status: 0 done; 2 bad usage, config or data; 1 any other failure; 128 + the signal
when interrupted.
)";

// The launcher's own options end at "--" or at the config. What follows is never parsed here.
size_t CountOwnWords(const Words& words, const CLI::App& app) {
  size_t count = 0;
  while (count < words.size() && words[count] != "--" && absl::StartsWith(words[count], "-")) {
    const CLI::Option* option = app.get_option_no_throw(words[count]);
    count += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
  }
  return std::min(count, words.size());
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(const Words& words) {
  CLI::App app;
  app.allow_extras();
  Arguments arguments;
  std::optional<std::string> workers, hosts;
  app.set_version_flag("--version", "peertrain-launch " PEERTRAIN_VERSION, "Print the version");
  Declare(app, "-w,--workers,--n-workers", "N", workers, "How many workers to start");
  Declare(app, "--gpus", "LIST", arguments.gpus,
          "Ids or UUIDs such as 0,2,5, or all, or none; by default any there are");
  Declare(app, "--threads", "T", arguments.threads,
          "Threads per worker; by default an equal share of the cores");
  app.add_flag("--no-bind", arguments.no_bind, "Do not give each worker cores of its own");
  Declare(app, "--max-restarts", "R", arguments.max_restarts,
          "How many lost workers to replace in all; by default 3");
  DeclareJobFlags(app, arguments.job);
  Declare(app, "--join", "ADDRESS", arguments.join,
          "Add the workers to the job that listens on this host:port");
  Declare(app, "--hosts", "", hosts, "")->group("");

  const auto rest = words.begin() + CountOwnWords(words, app);
  try {
    app.parse(Words(std::make_reverse_iterator(rest), words.rend()));
  } catch (const CLI::CallForHelp&) {
    const std::string options = CLI::Formatter().make_groups(&app, CLI::AppFormatMode::Normal);
    return Arguments{.answer = absl::StrCat(kDescription, "\n\n", kUsage, options, kFooter)};
  } catch (const CLI::CallForVersion& version) {
    return Arguments{.answer = absl::StrCat(version.what(), "\n")};
  } catch (const CLI::Error& error) {
    return BadInput(absl::Utf8SafeCEscape(error.what()), "; see peertrain-launch --help");
  }
  if (const Words unknown = app.remaining(); !unknown.empty()) {
    return BadInput("unknown option ", absl::Utf8SafeCEscape(unknown.front()),
                    ": the trainer's options go after the config; see peertrain-launch --help");
  }
  if (hosts) {
    return BadInput(
        "this version starts workers on its own host only: leave out --hosts, give --listen, and "
        "run peertrain-launch --join on the others");
  }
  if (!workers) {
    return BadInput(
        "--workers N is required, before the config or program; see peertrain-launch --help");
  }
  arguments.workers = *workers;
  arguments.rest.assign(rest, words.end());
  return arguments;
}

}  // namespace peertrain::server
