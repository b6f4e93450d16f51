// Times the reference model's forward and backward passes, and prediction, on synthetic docs.
//   step_bench [THREADS]
// With one thread it counts that thread's CPU time, so other programs disturb it little.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "components/pipeline_model.h"
#include "nn/buffer.h"
#include "nn/cpu/cpu_device.h"
#include "support/synthetic_docs.h"

namespace peertrain::trainer {
namespace {

constexpr int kRounds = 7;
constexpr int kWordsPerRound = 26000;

class Tensors : public ParamGradients {
 public:
  explicit Tensors(const Model& model) {
    for (const ParamSpec& param : model.params()) {
      values_.emplace_back(device_).Resize(param.size());
      param.Initialize(0, 0, values_.back().span());
      device_.Zero(gradients_.emplace_back(device_).Resize(1, param.size()));
    }
  }

  const float* Values(Param param) override { return values_[param.index].data(); }
  float* Gradient(Param param) override { return gradients_[param.index].data(); }
  void Push(Param) override {}

  void Descend(float rate) {
    for (size_t i = 0; i < values_.size(); ++i) {
      float* value = values_[i].data();
      for (float& gradient : gradients_[i].span()) *value++ -= rate * std::exchange(gradient, 0);
    }
  }

 private:
  CpuDevice device_{TunedKernels(), 1};
  std::vector<Buffer<float>> values_;
  std::vector<Buffer<float>> gradients_;
};

double Seconds(int threads) {
  timespec now{};
  clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

void Run(int threads) {
  const WordTable words = synthetic::Words();
  Model model;
  CpuDevice device(TunedKernels(), threads);
  PipelineModel ner(device, synthetic::ReferenceSpec().With(synthetic::Classes()), words, model,
                    {.slice_rows = ModelOptions::kCachedSliceRows * threads});
  Tensors tensors(model);
  BatchLayout layout;

  // Prints the best round's speed, and leaves the model a little better trained.
  const auto measure = [&](const char* name, int doc_size, int batch_docs, bool train) {
    std::vector<Doc> docs(kWordsPerRound / doc_size);
    std::vector<const Doc*> refs;
    refs.reserve(docs.size());
    for (Doc& doc : docs)
      refs.push_back(&(doc = synthetic::MakeDoc(doc_size, Random(refs.size()))));
    double best = HUGE_VAL;
    for (int round = 0; round < kRounds; ++round) {
      double spent = 0;
      for (size_t i = 0; i < refs.size(); i += batch_docs) {
        const DocRefs batch =
            DocRefs(refs).subspan(i, std::min<size_t>(batch_docs, refs.size() - i));
        const double start = Seconds(threads);
        if (train) {
          ner.LayOut(batch, Random(round).Fork(i), layout);
          ner.Train(layout, 0.1f, tensors);
          ner.TakeLoss();
        } else {
          ner.Predict(batch, tensors);
        }
        spent += Seconds(threads) - start;
        if (train) tensors.Descend(0.03f / static_cast<float>(doc_size * batch_docs));
      }
      best = std::min(best, spent);
    }
    std::printf("%-28s %8.0f words/s\n", name, static_cast<double>(docs.size()) * doc_size / best);
  };
  measure("train, 1 doc of 260 words", 260, 1, true);
  measure("train, 4 docs of 250 words", 250, 4, true);
  measure("train, 50 docs of 20 words", 20, 50, true);
  measure("predict, docs of 260 words", 260, 100, false);
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  int threads = 1;
  if (argc > 2 || (argc == 2 && (!absl::SimpleAtoi(argv[1], &threads) || threads < 1))) {
    std::fprintf(stderr, "usage: step_bench [THREADS]\n");
    return 2;
  }
  peertrain::trainer::Run(threads);
}
