#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hosts/fleet.h"
#include "hosts/stage.h"

namespace peertrain::server {

// Gets every host ready, all at once and before any worker starts: copies the stage, starts the
// agent, and has it check its folder, program and GPUs. Destroying it ends the agents.
class Muster {
 public:
  // `signals` is a signalfd. Threads that nobody chose become the least share of any host's cores.
  Muster(Plan& plan, int signals) : plan_(plan), signals_(signals) {}
  ~Muster();

  // An error names the host and its ranks.
  absl::Status Run();
  // The one that cut Run short, or 0.
  int signal() const { return signal_; }

  std::vector<Outpost>& outposts() { return outposts_; }
  // This host's, on the route to the others.
  absl::StatusOr<std::string> OwnAddress() const;
  // The folder in which the first host's workers run.
  const std::string& home_folder() const { return greetings_.front().folder; }

 private:
  struct Greeting {
    bool heard = false;
    int cores = 0;
    std::string folder;
    std::string ip;
  };
  // Whether the host with this index is through.
  using Step = std::function<absl::StatusOr<bool>(size_t)>;

  absl::Status CopyStages();
  absl::Status StartAgents();
  absl::StatusOr<bool> HearHello(size_t index);
  absl::Status Assign();
  // Repeats the step until all hosts are through. `late` says whether the timeout applies to one.
  absl::Status AwaitAll(const Step& step, const std::function<bool(size_t)>& late);

  Plan& plan_;
  const int signals_;
  int signal_ = 0;
  Cargo cargo_;
  std::vector<Outpost> outposts_;
  std::vector<Greeting> greetings_;
};

}  // namespace peertrain::server
