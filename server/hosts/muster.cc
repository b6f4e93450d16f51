#include "hosts/muster.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "launch/process.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

constexpr char kCopying[] = "peertrain-stage";
constexpr char kNoLauncher[] = "peertrain-launch is missing";

absl::Status AtHost(const Host& host, const absl::Status& status) {
  return {status.code(),
          absl::StrCat("on ", host.name, " (", NameRanksOf(host), "): ", status.message())};
}

absl::StatusOr<Outpost> Call(const Host& host, std::vector<std::string> command,
                             Descriptor input = {}) {
  ASSIGN_OR_RETURN(Child process, Child::Start(std::move(command), std::move(input)));
  Channel channel(process.TakeOutput(), process.TakeInput());
  return Outpost{host, std::move(process), std::move(channel)};
}

std::string AgentScript(const Plan& plan, const Host& host, const Cargo& cargo) {
  if (!plan.stage) {
    return absl::StrCat("for p in ", ShellQuote(plan.own_path),
                        R"sh( "$(command -v peertrain-launch)"; do [ -x "$p" ] && exec "$p" )sh",
                        kAgentFlag, "; done; echo ", kNoLauncher, " >&2");
  }
  const bool has_modules = std::ranges::any_of(
      cargo.tools, [](const auto& tool) { return tool.first.starts_with("lib/peertrain/"); });
  return absl::StrCat("cd ", StageOf(host), R"( && t="$PWD"/)", kStagedTools,
                      R"( && export LD_LIBRARY_PATH="$t/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")",
                      has_modules ? R"( PEERTRAIN_MODULE_PATH="$t/lib/peertrain")" : "",
                      R"( && exec "$t/bin/peertrain-launch" )", kAgentFlag);
}

// For one whose output has ended. Its last words may come a moment later.
absl::StatusOr<bool> Unanswered(Outpost& outpost, const Plan& plan) {
  if (!outpost.process.Succeeded()) return false;
  const std::string said = outpost.process.LastWords();
  if (said.find(kNoLauncher) != std::string::npos) {
    return BadInput("there is no ", absl::Utf8SafeCEscape(plan.own_path),
                    ", and no peertrain-launch in PATH: install it there, or give --stage");
  }
  return absl::UnavailableError("cannot start the workers through ssh" + said);
}

}  // namespace

Muster::~Muster() {
  // An agent that has been hung up on leaves at once, and with its last process.
  constexpr std::chrono::seconds kToLeave(1);
  AwakeTimer timer;
  for (Outpost& outpost : outposts_) outpost.channel.HangUp();
  for (size_t i = 0; i < greetings_.size(); ++i) {
    Channel& channel = outposts_[i].channel;
    while (greetings_[i].heard && !channel.ended() && !timer.HasRun(kToLeave)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      channel.Exchange();
    }
  }
}

absl::Status Muster::Run() {
  constexpr int kPerHost = 5, kSpare = 256;
  AllowDescriptors(kPerHost * static_cast<int>(plan_.hosts.size()) + kSpare);
  if (plan_.stage) RETURN_IF_ERROR(CopyStages());
  RETURN_IF_ERROR(StartAgents());
  return Assign();
}

absl::Status Muster::CopyStages() {
  ASSIGN_OR_RETURN(cargo_, ListCargo(plan_));
  Crate crate;
  ASSIGN_OR_RETURN(const std::vector<std::string> pack, crate.Pack(cargo_));
  std::vector<Child> packers;
  for (const Host& host : plan_.hosts) {
    if (host.local) continue;
    ASSIGN_OR_RETURN(Child tar, Child::Start(pack));
    const std::string script = absl::StrCat("echo ", kCopying, " && ", UnpackScript(host));
    ASSIGN_OR_RETURN(Outpost outpost,
                     Call(host, OverSsh(plan_.ssh, host.name, script), tar.TakeOutput()));
    packers.push_back(std::move(tar));
    outposts_.push_back(std::move(outpost));
  }
  // Once ssh has connected, the copy may take as long as it needs.
  std::vector<bool> connected(outposts_.size());
  const Step copied = [&](size_t i) -> absl::StatusOr<bool> {
    Child& ssh = outposts_[i].process;
    const std::optional<bool> sent = ssh.Succeeded(), packed = packers[i].Succeeded();
    outposts_[i].channel.Exchange();
    if (outposts_[i].channel.TakeLineAfter(kCopying)) connected[i] = true;
    const std::string complaint = packers[i].LastWords();
    if (!sent || !packed) return false;
    if (*sent && *packed) return true;
    if (!connected[i]) return Unanswered(outposts_[i], plan_);
    return absl::UnavailableError(
        absl::StrCat("cannot copy to ~/", StageOf(outposts_[i].host), complaint, ssh.LastWords()));
  };
  RETURN_IF_ERROR(AwaitAll(copied, [&](size_t i) { return !connected[i]; }));
  outposts_.clear();
  return absl::OkStatus();
}

absl::Status Muster::StartAgents() {
  for (const Host& host : plan_.hosts) {
    ASSIGN_OR_RETURN(
        Outpost outpost,
        Call(host, host.local ? std::vector<std::string>{plan_.own_path, kAgentFlag}
                              : OverSsh(plan_.ssh, host.name, AgentScript(plan_, host, cargo_))));
    outposts_.push_back(std::move(outpost));
    greetings_.emplace_back();
  }
  return AwaitAll([this](size_t i) { return HearHello(i); }, [](size_t) { return true; });
}

absl::StatusOr<bool> Muster::HearHello(size_t index) {
  Channel& channel = outposts_[index].channel;
  Greeting& greeting = greetings_[index];
  if (!greeting.heard) {
    const std::optional<std::string> dialect = channel.TakeLineAfter(kGreeting);
    greeting.heard = dialect.has_value();
    if (dialect && dialect != Dialect()) {
      return BadInput("its peertrain-launch speaks protocol ", absl::Utf8SafeCEscape(*dialect),
                      ", and this one ", Dialect(), ": install the same there, or give --stage");
    }
  }
  const std::optional<Letter> hello = greeting.heard ? channel.Take() : std::nullopt;
  if (!hello) return channel.ended() ? Unanswered(outposts_[index], plan_) : false;
  const std::vector<std::string> fields = SplitFields(hello->text);
  if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &greeting.cores)) {
    return absl::InternalError("something else writes to the output of ssh");
  }
  greeting.folder = fields[1];
  greeting.ip = fields[2];
  return true;
}

absl::Status Muster::Assign() {
  if (plan_.threads_by_default) {
    plan_.threads = kMaxThreads;
    for (size_t i = 0; i < outposts_.size(); ++i) {
      plan_.threads = std::clamp(greetings_[i].cores / plan_.hosts[i].workers, 1, plan_.threads);
    }
  }
  for (size_t i = 0; i < outposts_.size(); ++i) {
    const Host& host = plan_.hosts[i];
    Assignment assignment{.plan = plan_};
    assignment.plan.first_rank = host.first_rank;
    assignment.plan.own_workers = host.workers;
    if (plan_.stage && !host.local) {
      assignment.plan.command = cargo_.command;
      assignment.plan.variables.erase("PEERTRAIN_MODULE_PATH");
    } else {
      std::error_code ignored;
      greetings_[i].folder = std::filesystem::current_path(ignored);
    }
    assignment.folder = greetings_[i].folder;
    outposts_[i].channel.Send({Letter::Kind::kAssignment, assignment.Encode()});
  }
  const Step answered = [&](size_t i) -> absl::StatusOr<bool> {
    Channel& channel = outposts_[i].channel;
    const std::optional<Letter> answer = channel.Take();
    if (!answer) return channel.ended() ? Unanswered(outposts_[i], plan_) : false;
    if (answer->text.empty()) return true;
    return BadInput(answer->text);
  };
  return AwaitAll(answered, [](size_t) { return true; });
}

absl::Status Muster::AwaitAll(const Step& step, const std::function<bool(size_t)>& late) {
  constexpr int kTickMilliseconds = 5;
  const std::chrono::milliseconds timeout = JoinTimeout(plan_);
  std::vector<bool> through(outposts_.size());
  for (AwakeTimer timer; std::find(through.begin(), through.end(), false) != through.end();) {
    signal_ = AwaitStopSignal(signals_, kTickMilliseconds);
    if (signal_ != 0) return absl::CancelledError("stopped before any worker had started");
    for (size_t i = 0; i < outposts_.size(); ++i) {
      Outpost& outpost = outposts_[i];
      outpost.channel.Exchange();
      const std::string said = outpost.process.LastWords();
      if (through[i]) continue;
      const absl::StatusOr<bool> done = step(i);
      if (!done.ok()) return AtHost(outpost.host, done.status());
      through[i] = *done;
      if (*done || !late(i) || !timer.HasRun(timeout)) continue;
      return AtHost(outpost.host,
                    absl::DeadlineExceededError(
                        absl::StrCat("no answer within ", Seconds(timeout), " s; see whether `ssh ",
                                     outpost.host.name, " true` works", said)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Muster::OwnAddress() const {
  for (size_t i = 0; i < outposts_.size(); ++i) {
    const Host& host = plan_.hosts[i];
    if (host.local) continue;
    const std::string& ip = greetings_[i].ip;
    const absl::StatusOr<Endpoint> there =
        Resolve(JoinHostAndPort(ip.empty() ? host.name.substr(host.name.rfind('@') + 1) : ip, 1));
    absl::StatusOr<std::string> own = there.ok() ? LocalHostTowards(*there) : there.status();
    if (!own.ok()) {
      return AtHost(host, BadInput(own.status().message(),
                                   "; name this host's address with --listen or --interface"));
    }
    if (!Endpoint{*own}.loopback()) return own;
  }
  return "127.0.0.1";
}

}  // namespace peertrain::server
