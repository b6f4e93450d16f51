// A training binary of your own: softmax regression on synthetic points.
//
//   softmax_regression                                  one worker
//   peertrain-launch --workers 4 -- softmax_regression  four, with the same result

#include <peertrain/peertrain.h>

#include <iostream>

namespace {

using peertrain::AsMatrix;
using peertrain::Matrix;

constexpr int kClasses = 10;
constexpr int kWidth = 1024;
constexpr int kBatchSize = 64;

struct Examples {
  Matrix inputs = Matrix(kBatchSize, kWidth);
  Matrix targets = Matrix::Zero(kBatchSize, kClasses);
};

// A point is its class's centre plus noise. It depends on the batch number alone, so it does not
// matter which worker draws it.
Examples MakeBatch(int64_t index) {
  const peertrain::Random centres(0);
  const peertrain::Random random = peertrain::Random(1).Fork(index);
  Examples examples;
  for (int row = 0; row < kBatchSize; ++row) {
    const auto label = static_cast<int>(random.Below(row, kClasses));
    const peertrain::Random centre = centres.Fork(label);
    const peertrain::Random noise = random.Fork(row);
    examples.targets(row, label) = 1;
    for (int col = 0; col < kWidth; ++col) {
      examples.inputs(row, col) = 0.2f * (centre.Uniform(col) - 0.5f) + noise.Uniform(col) - 0.5f;
    }
  }
  return examples;
}

// Returns the mean cross-entropy, and adds its gradient to `gradient`.
float ForwardBackward(const Examples& examples, const Eigen::Map<const Matrix>& weights,
                      Eigen::Map<Matrix> gradient) {
  Matrix scores = examples.inputs * weights.transpose();
  scores.colwise() -= scores.rowwise().maxCoeff().eval();
  scores.colwise() -= scores.array().exp().rowwise().sum().log().matrix().eval();
  const Matrix d_scores = (scores.array().exp().matrix() - examples.targets) / kBatchSize;
  gradient.noalias() += d_scores.transpose() * examples.inputs;
  return -scores.cwiseProduct(examples.targets).sum() / kBatchSize;
}

int Report(const absl::Status& status) {
  std::cerr << "error: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace

int main() {
  peertrain::Model model;
  const auto w = model.Add({"dense", "W"}, {kClasses, kWidth}, peertrain::GlorotUniform());

  // A fixed batches_per_update is what makes the result independent of the worker count.
  auto worker = peertrain::Worker::Join(model, peertrain::Adam({.learn_rate = 0.01}),
                                        {.batches = 400, .batches_per_update = 4});
  if (!worker.ok()) return Report(worker.status());

  float last_loss = 0;
  const absl::Status done =
      worker->Run([&](peertrain::Batch& batch) -> absl::StatusOr<peertrain::BatchResult> {
        const Examples examples = MakeBatch(batch.index());
        last_loss = ForwardBackward(examples, AsMatrix(batch.Pull(w)), AsMatrix(batch.Gradient(w)));
        if (absl::Status pushed = batch.Push(w); !pushed.ok()) return pushed;
        return peertrain::BatchResult{.loss = last_loss, .weight = kBatchSize};
      });
  if (!done.ok()) return Report(done);

  if (worker->rank() == 0) {
    std::cout << "loss " << last_loss << "\nsha256 " << worker->ParamsSha256() << "\n";
  }
}
