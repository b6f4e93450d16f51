// Times a full exchange of one dense tensor: from a finished gradient, through the push, the
// owners' SGD step and the pull, to the next batch's values and its zeroed gradient.

#include "exchange_pattern.h"
#include "peertrain/worker.h"
#include "program.h"

namespace peertrain::bench {
namespace {

// What SGD at rate 1 makes of zeros in this many rounds. The ranks' mean shift is N − 1.
Pattern ValuesAfter(int64_t rounds, int workers) {
  return {.scale = -static_cast<float>(rounds % 2),
          .shift = -static_cast<float>(rounds * (workers - 1))};
}

absl::Status Run(const Settings& settings) {
  ASSIGN_OR_RETURN(const Placement placement, Placement::FromEnvironment());
  const auto floats = static_cast<int64_t>(settings.at("bytes") / sizeof(float));
  RoundTimer timer(static_cast<int64_t>(settings.at("rounds")));
  const int64_t rounds = timer.rounds_with_warm_up();

  Model model;
  const Param tensor = model.Add({"dense", "W"}, {floats}, Constant(0));
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({.learn_rate = 1}),
                                               {.batches = (rounds + 1) * placement.workers}));
  for (int64_t round = 0; round <= rounds; ++round) {
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    const TensorView<const float> values = batch.Pull(tensor);
    const TensorView<float> gradient = batch.Gradient(tensor);
    if (round > 0) timer.Stop();

    if (values.size() != floats || !ValuesAfter(round, placement.workers).Matches(values.row(0))) {
      return absl::DataLossError(absl::StrCat("the values are wrong in round ", round));
    }
    Pattern::OfGradient(round, placement.rank).Fill(gradient.row(0));

    timer.Start();
    RETURN_IF_ERROR(batch.End({}));
  }
  RETURN_IF_ERROR(worker.Finish());
  Report({{"seconds", timer.mean_seconds()}, {"peak_bytes", ResidentBytes("VmHWM:")}});
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, {{"bytes", 5e6}, {"rounds", 100}},
                                peertrain::bench::Run);
}
