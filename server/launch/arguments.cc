#include "launch/arguments.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "flags/declare.h"
#include "launch/plan.h"

namespace peertrain::server {
namespace {

using Words = std::vector<std::string>;

constexpr char kDescription[] = "Runs a peertrain job on several workers, on this host or on many.";

constexpr char kUsage[] = R"(Usage:
  peertrain-launch --workers N [OPTIONS] CONFIG [ARGS]
      runs `peertrain train CONFIG ARGS` on N workers
  peertrain-launch --workers N [OPTIONS] -- PROGRAM [ARGS]
      runs N copies of a program that uses libpeertrain
  peertrain-launch --workers N [OPTIONS]
      a self-check: binds and connects N workers, trains a tiny model and times the links
  peertrain-launch --join ADDRESS --workers N [OPTIONS] [CONFIG [ARGS] | -- PROGRAM [ARGS]]
      adds N workers to a running job; by default they run the job's own command
  peertrain-launch --hosts a:4,b:4 [OPTIONS] [CONFIG [ARGS] | -- PROGRAM [ARGS]]
      any of the first three, on these hosts through ssh
  peertrain-launch --status [ADDRESS]
      shows what a job is doing; by default each of yours on this host
)";

constexpr char kFooter[] = R"(
Each line of output starts with its worker's rank. A worker that dies is replaced, and the
job goes on. Ctrl-C or SIGTERM stops the job, after a checkpoint if it has a folder for them.
Exit status: 0 done; 2 bad usage, config or data; 1 any other failure; 128 + the signal
when interrupted.
)";

// The launcher's own options end at "--" or at the config. What follows is never parsed here.
size_t CountOwnWords(Words& words, const CLI::App& app) {
  size_t count = 0;
  while (count < words.size() && words[count] != "--" && absl::StartsWith(words[count], "-")) {
    if (words[count] == "--status" &&
        (count + 1 == words.size() || absl::StartsWith(words[count + 1], "-"))) {
      absl::StrAppend(&words[count], "=", kJobsHere);
    }
    const CLI::Option* option = app.get_option_no_throw(words[count]);
    count += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
  }
  return std::min(count, words.size());
}

void DeclareRepeated(CLI::App& app, const char* name, const char* placeholder, Words& values,
                     const char* help) {
  const auto take = [&values](const std::string& text) { values.push_back(text); };
  app.add_option_function<std::string>(name, take, help)
      ->type_name(placeholder)
      ->trigger_on_parse();
}

void DeclareHostFlags(CLI::App& app, Arguments& arguments) {
  Declare(app, "--hosts", "LIST", arguments.hosts, "Hosts and their workers, such as a:4,b:4");
  Declare(app, "--hostfile", "FILE", arguments.hostfile, "The same in lines such as `a slots=4`");
  DeclareRepeated(app, "--env", "NAME[=VALUE]", arguments.variables,
                  "Give the workers this variable; may be repeated");
  Declare(app, "--ssh", "COMMAND", arguments.ssh, "What to run in place of plain ssh");
  app.add_flag("--stage", arguments.stage,
               "Copy the program, and the files that its arguments name, to each host");
  DeclareRepeated(app, "--stage-file", "PATH", arguments.stage_files,
                  "Stage this file or folder too; may be repeated");
  Declare(app, "--coordinator", "HOST:PORT", arguments.coordinator,
          "Use no ssh: this command is run on each host, and they meet at the first");
  Declare(app, "--join-timeout", "SECONDS", arguments.join_timeout,
          "How long to wait for hosts and workers at the start; by default 60");
  app.add_flag("--dry-run", arguments.dry_run, "Print the plan, and start nothing");
}

absl::Status CheckStatusStandsAlone(const CLI::App& app, const Words& rest) {
  const Words allowed = {"--status", "--credentials", "--insecure", "--metrics"};
  std::string extra = rest.empty() ? "" : absl::Utf8SafeCEscape(rest.front());
  for (const CLI::Option* option : app.parse_order()) {
    if (std::ranges::count(allowed, option->get_name()) == 0) extra = option->get_name();
  }
  if (extra.empty()) return absl::OkStatus();
  return BadInput(extra, " means nothing with --status, which starts no workers");
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(Words words) {
  CLI::App app;
  app.allow_extras();
  Arguments arguments;
  app.set_version_flag("--version", "peertrain-launch " PEERTRAIN_VERSION, "Print the version");
  Declare(app, "-w,--workers,--n-workers", "N", arguments.workers, "How many workers to start");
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
  DeclareHostFlags(app, arguments);
  Declare(app, "--status", "[ADDRESS]", arguments.status, "Show the job at this host:port");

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
    return BadInput(
        "unknown option ", absl::Utf8SafeCEscape(unknown.front()),
        ": if it is the trainer's, put it after the config; see peertrain-launch --help");
  }
  arguments.rest.assign(rest, words.end());
  if (arguments.status) RETURN_IF_ERROR(CheckStatusStandsAlone(app, arguments.rest));
  return arguments;
}

}  // namespace peertrain::server
