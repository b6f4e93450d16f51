// own_loop.cc for machines that die: it loses none of its data when workers come and go, and goes
// on from its checkpoint when it is run again.
//
//   peertrain-launch --workers 3 -- survivor CHECKPOINT_FOLDER

#include <peertrain/peertrain.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <sstream>
#include <thread>

#include "errors.h"

namespace {

constexpr int kFiles = 12;
constexpr int kLinesPerFile = 100;

// How many lines of each file have been trained on, as far as this worker knows.
using Places = std::array<int, kFiles>;

// Stands for a slow reader.
float ReadLine(int file, int line) {
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return peertrain::Random(0).Fork(file).Normal(line);
}

peertrain::Recovery RecoveryOf(Places& places, const std::string& folder) {
  peertrain::Recovery recovery{.checkpoint_folder = folder,
                               .start = peertrain::Recovery::Start::kResume,
                               .leave_on_signal = true};
  recovery.save = [&] {
    std::string text;
    for (const int place : places) text += std::to_string(place) + " ";
    return text;
  };
  recovery.restore = [&](const peertrain::Restart& restart) {
    places = {};
    for (const std::string& state : restart.states) {  // A lost worker's is among them.
      std::istringstream text(state);
      for (int file = 0, place = 0; file < kFiles && text >> place; ++file) {
        places[file] = std::max(places[file], place);
      }
    }
    return absl::OkStatus();
  };
  return recovery;
}

absl::Status ReadOn(peertrain::Worker& worker, peertrain::Param line, Places& places) {
  const int workers = static_cast<int>(worker.workers().size());
  for (int file = worker.rank(); file < kFiles; file += workers) {
    // The place moves only after the batch, since BeginBatch may call `save`.
    for (; places[file] < kLinesPerFile; ++places[file]) {
      const float x = ReadLine(file, places[file]);
      auto batch = worker.BeginBatch();
      if (!batch.ok()) return batch.status();
      const float error = batch->Pull(line)[0] * x + batch->Pull(line)[1] - (3 * x + 2);
      RETURN_IF_ERROR(batch->SetGradient(line, std::array{error * x, error}));
      RETURN_IF_ERROR(batch->End({.loss = error * error / 2}));
    }
  }
  return worker.Finish();
}

absl::Status Train(const std::string& folder) {
  peertrain::Model model;
  const auto line = model.Add({"line", "weight"}, {2}, peertrain::Constant(0));
  Places places = {};
  peertrain::JobOptions options{.recovery = RecoveryOf(places, folder)};
  options.warn = [](const std::string& text) { std::cerr << "warning: " << text << "\n"; };
  auto worker = peertrain::Worker::Join(model, peertrain::Sgd({.learn_rate = 0.1}), options);
  if (!worker.ok()) return worker.status();

  absl::Status status;
  do {
    status = ReadOn(*worker, line, places);
  } while (peertrain::IsRollback(status));

  if (status.ok() && worker->rank() == 0) {
    std::cout << worker->job_stats().batches << " lines\n";
    std::cout << "y = " << worker->Pull(line)[0] << "x + " << worker->Pull(line)[1] << "\n";
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const bool usable = argc == 2 && argv[1][0] != '-';
  const int status =
      Report(usable ? Train(argv[1]) : absl::InvalidArgumentError("usage: survivor FOLDER"));
  // So that the launcher does not replace a worker that was asked to leave.
  return peertrain::CaughtSignal() != 0 ? 128 + peertrain::CaughtSignal() : status;
}
