#include "sim/simulator.h"

#include <deque>
#include <utility>

#include "base/status.h"
#include "sim/simulated_worker.h"

namespace peertrain::test {
namespace {

class Simulation {
 public:
  Simulation(const Scenario& scenario, Workload& workload)
      : meetings_(scenario, workload), network_(scenario), has_turn_(scenario.layout.workers) {
    for (int rank = 0; rank < scenario.layout.workers; ++rank) {
      workers_.emplace_back(scenario, rank, workload, meetings_);
      Wake(rank);
    }
  }

  absl::StatusOr<Outcome> Run() {
    while (!network_.idle()) {
      ASSIGN_OR_RETURN(Event event, network_.Next());
      RETURN_IF_ERROR(Handle(std::move(event)));
    }
    Outcome outcome{.stops = meetings_.stops(), .traffic = network_.traffic()};
    for (int rank = 0; rank < workers_.size(); ++rank) {
      const Participant& participant = workers_[rank].participant();
      if (!workers_[rank].finished()) {
        return Broken("deadlock: rank ", rank, " waits for ", participant.DescribeWait());
      }
      outcome.duplicates_dropped += participant.shared().owner().duplicates();
    }
    return outcome;
  }

 private:
  absl::Status Handle(Event event) {
    SimulatedWorker& worker = workers_[event.rank];
    Node& node = worker.participant().shared();
    const int64_t meetings_before = meetings_.held();
    if (event.message) {
      RETURN_IF_ERROR(node.Receive(*std::move(event.message)));
    } else {
      has_turn_[event.rank] = false;
      if (!worker.CanStep()) return Broken("rank ", event.rank, " was ready, and is so no longer");
      RETURN_IF_ERROR(worker.Step());
    }
    do {
      for (Message& message : node.TakeOutgoing()) network_.Send(std::move(message));
    } while (node.DeliverOwn());
    RETURN_IF_ERROR(worker.participant().halted());

    Wake(event.rank);
    if (meetings_.held() > meetings_before) {
      for (int rank = 0; rank < workers_.size(); ++rank) Wake(rank);
    }
    return worker.CheckMemory();
  }

  void Wake(int rank) {
    if (has_turn_[rank] || !workers_[rank].CanStep()) return;
    has_turn_[rank] = true;
    network_.GiveTurn(rank);
  }

  Meetings meetings_;
  std::deque<SimulatedWorker> workers_;
  Network network_;
  std::vector<bool> has_turn_;
};

}  // namespace

absl::StatusOr<Outcome> Simulate(const Scenario& scenario, Workload& workload) {
  return Simulation(scenario, workload).Run();
}

}  // namespace peertrain::test
