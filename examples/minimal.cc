// The least that trains: it learns y = 3x + 2.
//
//   minimal                                  one worker
//   peertrain-launch --workers 4 -- minimal  four, with the same result

#include <peertrain/peertrain.h>

#include <iostream>

int Report(const absl::Status& status) {
  std::cerr << "error: " << status.message() << "\n";
  return 1;
}

int main(int argc, char**) {
  if (argc > 1) return Report(absl::InvalidArgumentError("minimal takes no arguments"));

  peertrain::Model model;
  const peertrain::Param line = model.Add({"line", "weight"}, {2}, peertrain::Constant(0));

  auto worker = peertrain::Worker::Join(model, peertrain::Sgd({.learn_rate = 0.1}),
                                        {.batches = 800, .batches_per_update = 4});
  if (!worker.ok()) return Report(worker.status());

  const absl::Status done = worker->Run([&](peertrain::Batch& batch) {
    // One point, drawn from the batch's number, so it does not matter which worker has it.
    const float x = peertrain::Random(0).Normal(batch.index());
    const auto w = batch.Pull(line);
    const float error = w[0] * x + w[1] - (3 * x + 2);

    const auto gradient = batch.Gradient(line);
    gradient[0] += error * x;
    gradient[1] += error;
    return peertrain::BatchResult{.loss = error * error / 2};
  });
  if (!done.ok()) return Report(done);

  const auto w = worker->Pull(line);
  if (worker->rank() == 0) std::cout << "y = " << w[0] << "x + " << w[1] << "\n";
}
