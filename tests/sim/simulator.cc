#include "sim/simulator.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status.h"

namespace peertrain::test {
namespace {

std::vector<std::byte> BytesOf(const Message& message) {
  std::vector<std::byte> bytes;
  if (const Payload* payload = PayloadOf(message.body)) {
    for (const auto& part : payload->parts) bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

struct InFlight {
  Message message;
  std::vector<std::byte> bytes_when_sent;
};

struct SimulatedWorker {
  std::unique_ptr<Node> node;
  Agenda agenda;
  std::optional<Task> running;
  std::optional<Task> next;
  // Backward goes from the last tensor to the first.
  int tensors_left = 0;
  std::vector<float> values_at_begin;
  bool at_barrier = false;
};

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario) : scenario_(scenario), random_(scenario.seed) {
    const UpdateRule rule(Adam({.learn_rate = 0.05, .clip_norm = 9, .weight_decay = 0.1}));
    for (int rank = 0; rank < scenario.layout.workers; ++rank) {
      JobLayout layout = scenario.layout;
      layout.rank = rank;
      workers_.push_back({.node = std::make_unique<Node>(layout, scenario.job.model.params(), rule,
                                                         /*seed=*/7, *device_, kSimulatedLimits),
                          .agenda = Agenda(layout)});
      PrepareNext(workers_.back());
      // Speeds differ by up to a hundredfold, between workers and between their inbound links.
      paces_.push_back(std::pow(100.0, -Draw()));
      link_paces_.push_back(std::pow(100.0, -Draw()));
    }
  }

  absl::StatusOr<Outcome> Run() {
    for (;;) {
      std::vector<double> chances;
      for (int rank = 0; rank < workers_.size(); ++rank) {
        RETURN_IF_ERROR(Flush(*workers_[rank].node));
        chances.push_back(CanAdvance(workers_[rank]) ? paces_[rank] : 0);
      }
      for (const InFlight& flight : network_) chances.push_back(link_paces_[flight.message.to]);
      const std::optional<size_t> choice = Choose(chances);
      if (!choice) break;
      RETURN_IF_ERROR(*choice < workers_.size() ? Advance(workers_[*choice])
                                                : Deliver(*choice - workers_.size()));
    }
    for (const SimulatedWorker& worker : workers_) {
      RETURN_IF_ERROR(worker.node->owner().halted());
      if (worker.next && !worker.running) {
        return absl::InternalError("deadlock, waiting for " + worker.node->DescribeWait());
      }
      outcome_.duplicates_dropped += worker.node->owner().inbox().duplicates();
    }
    return outcome_;
  }

 private:
  double Draw() { return random_.Uniform(draws_++); }

  std::optional<size_t> Choose(const std::vector<double>& chances) {
    double total = 0;
    for (const double chance : chances) total += chance;
    double left = Draw() * total;
    std::optional<size_t> choice;
    for (size_t i = 0; i < chances.size() && left >= 0; ++i) {
      if (chances[i] > 0) choice = i;
      left -= chances[i];
    }
    return choice;
  }

  absl::Status Flush(Node& node) {
    do {
      for (Message& message : node.TakeOutgoing()) Launch(std::move(message));
    } while (node.DeliverOwn());
    if (node.owner().inbox().buffers() > node.layout().credit || node.pusher().buffers() > 2) {
      return absl::InternalError("a worker holds more buffers than its credit allows");
    }
    return absl::OkStatus();
  }

  void Launch(Message message) {
    if (scenario_.tamper && !scenario_.tamper(message)) return;
    outcome_.credits_sent += std::holds_alternative<Credit>(message.body);
    const std::vector<std::byte> bytes = BytesOf(message);
    const bool may_repeat = std::holds_alternative<Gradient>(message.body) ||
                            std::holds_alternative<Seal>(message.body);
    if (may_repeat && Draw() < scenario_.duplicates) {
      network_.push_back({message, bytes});
      ++outcome_.duplicates_sent;
    }
    network_.push_back({std::move(message), bytes});
  }

  absl::Status Deliver(size_t index) {
    std::swap(network_[index], network_.back());
    InFlight flight = std::move(network_.back());
    network_.pop_back();
    // With repeats, the copy can free the sender's memory before the original arrives.
    if (scenario_.duplicates == 0 && BytesOf(flight.message) != flight.bytes_when_sent) {
      return absl::InternalError("a payload changed in flight");
    }
    if (Payload* payload = PayloadOf(flight.message.body)) {
      const auto bytes = std::make_shared<std::vector<std::byte>>(flight.bytes_when_sent);
      const auto cut = static_cast<size_t>(Draw() * static_cast<double>(bytes->size()));
      *payload = {{std::span(*bytes).first(cut), std::span(*bytes).subspan(cut)}, bytes};
    }
    const int to = flight.message.to;
    return workers_[to].node->Receive(std::move(flight.message));
  }

  static bool CanAdvance(const SimulatedWorker& worker) {
    return worker.running ? !worker.at_barrier : worker.node->ready();
  }

  void PrepareNext(SimulatedWorker& worker) const {
    worker.next = worker.agenda.Next();
    if (!worker.next) return;
    RowSets rows(ToyJob::kTensors);
    if (worker.next->batch) rows[ToyJob::kTable] = scenario_.job.Rows(*worker.next->batch);
    worker.node->Prepare(*worker.next, std::move(rows));
  }

  // What the running task may read.
  std::vector<float> VisibleValues(const SimulatedWorker& worker) const {
    std::vector<float> visible;
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      const float* values = worker.node->ValuesOf(tensor);
      if (const auto batch = worker.running->batch) {
        scenario_.job.ForEachUsed(*batch, tensor, [&](int64_t i) { visible.push_back(values[i]); });
      } else {
        visible.insert(visible.end(), values, values + scenario_.job.model.params()[tensor].size());
      }
    }
    return visible;
  }

  absl::Status Advance(SimulatedWorker& worker) {
    Node& node = *worker.node;
    if (!worker.running) {
      node.Begin();
      worker.running = worker.next;
      worker.tensors_left = ToyJob::kTensors;
      worker.values_at_begin = VisibleValues(worker);
      PrepareNext(worker);
      return worker.running->batch ? absl::OkStatus() : ArriveAtPause(worker);
    }
    if (!worker.running->batch) {
      node.EndPause();
      worker.running.reset();
      return absl::OkStatus();
    }
    const ToyJob& job = scenario_.job;
    const int64_t batch = *worker.running->batch;
    if (worker.tensors_left > 0) {
      const int tensor = --worker.tensors_left;
      if (!job.Uses(batch, tensor)) return absl::OkStatus();
      job.AddGradient(batch, tensor, node.ValuesOf(tensor), node.GradientOf(tensor));
      if (Draw() < 0.8) node.Push(tensor);
      return absl::OkStatus();
    }
    if (VisibleValues(worker) != worker.values_at_begin) {
      return absl::InternalError("values changed within a batch");
    }
    node.PushRest();
    node.EndBatch(job.Loss(batch), job.Weight(batch));
    worker.running.reset();
    return absl::OkStatus();
  }

  absl::Status ArriveAtPause(SimulatedWorker& arrived) {
    arrived.at_barrier = true;
    if (!std::all_of(workers_.begin(), workers_.end(), [](auto& w) { return w.at_barrier; })) {
      return absl::OkStatus();
    }
    outcome_.values = arrived.values_at_begin;
    outcome_.stats = arrived.node->owner().stats();
    outcome_.pause_versions.push_back(arrived.running->version);
    for (SimulatedWorker& worker : workers_) {
      const JobStats& stats = worker.node->owner().stats();
      if (VisibleValues(worker) != outcome_.values || stats.loss != outcome_.stats.loss ||
          stats.gradients_used != outcome_.stats.gradients_used) {
        return absl::InternalError("workers disagree at a pause");
      }
      worker.at_barrier = false;
    }
    return absl::OkStatus();
  }

  const Scenario& scenario_;
  const Random random_;
  uint64_t draws_ = 0;
  const std::unique_ptr<Device> device_ = MakeCpuDevice();
  std::vector<SimulatedWorker> workers_;
  std::vector<double> paces_;
  std::vector<double> link_paces_;
  std::vector<InFlight> network_;
  Outcome outcome_;
};

}  // namespace

absl::StatusOr<Outcome> Simulate(const Scenario& scenario) { return Simulation(scenario).Run(); }

}  // namespace peertrain::test
