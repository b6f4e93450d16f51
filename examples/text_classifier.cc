// An MLP on a bag of words, written with Eigen. It tests itself in pauses, and saves safetensors.
//
//   text_classifier TRAIN.csv TEST.csv OUT.safetensors [START.safetensors]
//   peertrain-launch --workers 2 -- text_classifier ...   the same result, bit for bit
//
// START holds initial values, such as an earlier OUT for the same words and categories.

#include <peertrain/peertrain.h>

#include <array>
#include <iostream>

#include "errors.h"
#include "labelled_texts.h"

namespace {

using peertrain::AsMatrix;
using peertrain::Matrix;

constexpr int kHidden = 128;
constexpr int kBatchSize = 32;
constexpr int kBatchesPerUpdate = 4;
constexpr int kEpochs = 12;
constexpr float kDropout = 0.5f;

using Examples = std::vector<const Example*>;

// scores = relu(Σ embed[word]) weightᵀ + bias
//   embed: [words, hidden]   weight: [labels, hidden]   bias: [labels]
struct Mlp {
  peertrain::Param embed;
  peertrain::Param weight;
  peertrain::Param bias;

  // `values` is a Batch or a Pause.
  Matrix Hidden(auto& values, const Examples& examples) const {
    const auto table = AsMatrix(values.Pull(embed));
    Matrix hidden = Matrix::Zero(std::ssize(examples), kHidden);
    for (int i = 0; i < hidden.rows(); ++i) {
      for (const uint32_t word : examples[i]->words) hidden.row(i) += table.row(word);
    }
    return hidden.cwiseMax(0);
  }

  Matrix Scores(auto& values, const Matrix& hidden) const {
    Matrix scores = hidden * AsMatrix(values.Pull(weight)).transpose();
    scores.rowwise() += AsMatrix(values.Pull(bias)).row(0);
    return scores;
  }

  // The loss is the mean cross-entropy.
  absl::StatusOr<peertrain::BatchResult> ForwardBackward(peertrain::Batch& batch,
                                                         const Examples& examples) const {
    const peertrain::Random random = peertrain::Random(0).Fork("dropout").Fork(batch.index());
    Matrix hidden = Hidden(batch, examples);
    for (int i = 0; i < hidden.size(); ++i) {
      hidden(i) *= random.Uniform(i) < kDropout ? 0 : 1 / (1 - kDropout);
    }

    const auto size = static_cast<float>(examples.size());
    Matrix d_scores = Scores(batch, hidden);
    float loss = 0;
    for (int i = 0; i < d_scores.rows(); ++i) {
      auto row = d_scores.row(i).array();
      row -= row.maxCoeff();
      row -= std::log(row.exp().sum());
      loss -= row(examples[i]->label) / size;
      row = row.exp() / size;
      row(examples[i]->label) -= 1 / size;
    }
    AsMatrix(batch.Gradient(bias)) += d_scores.colwise().sum();
    AsMatrix(batch.Gradient(weight)).noalias() += d_scores.transpose() * hidden;
    RETURN_IF_ERROR(batch.Push(weight));  // It travels while backward goes on.

    Matrix d_hidden = d_scores * AsMatrix(batch.Pull(weight));
    d_hidden = (hidden.array() > 0).select(d_hidden / (1 - kDropout), 0);
    auto d_table = AsMatrix(batch.Gradient(embed));
    for (int i = 0; i < d_hidden.rows(); ++i) {
      for (const uint32_t word : examples[i]->words) d_table.row(word) += d_hidden.row(i);
    }
    return peertrain::BatchResult{.loss = loss, .weight = size};
  }
};

// Drawn at random, from the batch's number alone.
Examples DrawBatch(const Dataset& data, int64_t index) {
  const peertrain::Random random = peertrain::Random(0).Fork("examples").Fork(index);
  Examples examples(kBatchSize);
  for (int i = 0; i < kBatchSize; ++i)
    examples[i] = &data.train[random.Below(i, data.train.size())];
  return examples;
}

// Each worker tests its share of the examples.
absl::StatusOr<double> Accuracy(const Mlp& mlp, const Dataset& data, peertrain::Worker& worker,
                                peertrain::Pause& pause) {
  std::array<double, 1> correct = {0};
  for (size_t i = worker.rank(); i < data.test.size(); i += worker.workers().size()) {
    int guess = 0;
    mlp.Scores(pause, mlp.Hidden(pause, {&data.test[i]})).row(0).maxCoeff(&guess);
    if (guess == data.test[i].label) ++correct[0];
  }
  RETURN_IF_ERROR(worker.Sum(correct));
  return correct[0] / static_cast<double>(data.test.size());
}

absl::Status Train(const Dataset& data, const std::string& out, const char* start) {
  const int64_t labels = std::ssize(data.labels);
  peertrain::Model model;
  const Mlp mlp = {
      .embed = model.Add({"embed", "weight"}, {std::ssize(data.words), kHidden},
                         peertrain::Normal(0, 0.05f), {.row_transport = true}),
      .weight = model.Add({"output", "weight"}, {labels, kHidden}, peertrain::GlorotUniform()),
      .bias = model.Add({"output", "bias"}, {labels}, peertrain::Constant(0))};
  model.SetFact("training examples", std::to_string(data.train.size()));
  if (start != nullptr) RETURN_IF_ERROR(peertrain::LoadSafetensors(model, start).status());

  const int64_t updates = 1 + std::ssize(data.train) / (kBatchSize * kBatchesPerUpdate);
  const int64_t epoch = updates * kBatchesPerUpdate;
  const int64_t batches = kEpochs * epoch;
  const auto rate = peertrain::Schedule::WarmupLinear(0.01, epoch, batches);
  auto worker = peertrain::Worker::Join(
      model, peertrain::Adam({.learn_rate = rate, .weight_decay = 0.1}),
      {.batches = batches, .batches_per_update = kBatchesPerUpdate, .pause_every = epoch});
  if (!worker.ok()) return worker.status();

  peertrain::Callbacks callbacks;
  callbacks.compute = [&](peertrain::Batch& batch) {
    return mlp.ForwardBackward(batch, DrawBatch(data, batch.index()));
  };
  callbacks.name_rows = [&](int64_t index) {
    peertrain::RowNames rows;
    for (const Example* example : DrawBatch(data, index)) rows.Add(mlp.embed, example->words);
    return rows;
  };
  callbacks.pause = [&](peertrain::Pause& pause) {
    const absl::StatusOr<double> accuracy = Accuracy(mlp, data, *worker, pause);
    if (!accuracy.ok() || worker->rank() != 0) return accuracy.status();
    std::cout << "epoch " << pause.stats().batches / epoch << " accuracy " << *accuracy
              << std::endl;
    return peertrain::SaveSafetensors(pause, out);
  };
  return worker->Run(callbacks);
}

absl::Status Main(int argc, char** argv) {
  const auto is_flag = [](const char* argument) { return argument[0] == '-'; };
  if (argc < 4 || argc > 5 || std::any_of(argv + 1, argv + argc, is_flag)) {
    return absl::InvalidArgumentError(
        "usage: text_classifier TRAIN.csv TEST.csv OUT.safetensors [START.safetensors]");
  }
  for (const char* input : {argv[1], argv[2]}) RETURN_IF_ERROR(CheckDistinct(input, argv[3]));
  const absl::StatusOr<Dataset> data = ReadDataset(argv[1], argv[2]);
  return data.ok() ? Train(*data, argv[3], argv[4]) : data.status();
}

}  // namespace

int main(int argc, char** argv) { return Report(Main(argc, argv)); }
