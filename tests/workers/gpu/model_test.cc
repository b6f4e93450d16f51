// The whole model on a GPU, against the CPU.

#include <cmath>

#include "components/pipeline_model.h"
#include "cuda_emulator/counts.h"
#include "nn/buffer.h"
#include "nn/cpu/cpu_device.h"
#include "support/synthetic_transformer.h"
#include "workers/gpu/test_gpu.h"

namespace peertrain::trainer {
namespace {

using Tensors = std::vector<std::vector<float>>;

// Small, which also makes a near-tie between two pieces or moves unlikely.
NerSizes SmallSizes(int window = 1, int depth = 2) {
  return {.attrs = {"ORTH", "SHAPE"},
          .rows = {37, 11},
          .width = 9,
          .depth = depth,
          .window_size = window,
          .maxout_pieces = 2,
          .hidden_width = 7,
          .oracle_cut_size = 10};
}

ModelSpec SmallSpec(int window = 1, int depth = 2) {
  return SmallSizes(window, depth).With(synthetic::Classes());
}

struct Docs {
  explicit Docs(const std::vector<int>& sizes, uint64_t seed = 0) {
    for (const int size : sizes) {
      Doc& doc = docs.emplace_back(synthetic::MakeFullDoc(size, Random(seed).Fork(docs.size())));
      for (size_t i = 6; i < doc.gold.size(); i += 7) {
        if (doc.gold[i].move == Move::kOut) doc.gold[i] = {};
      }
    }
    for (const Doc& doc : docs) refs.push_back(&doc);
  }

  std::vector<Doc> docs;
  std::vector<const Doc*> refs;
};

struct Result {
  double loss = 0;
  Tensors gradients;

  bool operator==(const Result&) const = default;
};

// A model on one device, with random values in place of the initial ones, many of which are 0.
class Rig : public ParamGradients {
 public:
  Rig(Device& device, const ModelSpec& spec, const ModelOptions& options = {})
      : device_(device),
        words_(spec.transformer() ? synthetic::SpelledWords() : synthetic::Words(4)),
        ner_(device, spec, words_, model_, options) {
    for (const ParamSpec& param : model_.params()) {
      std::vector<float> values(param.size());
      Uniform(-0.5f, 0.5f)({}, Random(values_.size()), 0, values);
      values_.emplace_back(device).Upload(values);
      device.Zero(gradients_.emplace_back(device).Resize(1, param.size()));
    }
  }

  const float* Values(Param param) override { return values_[param.index].data(); }
  float* Gradient(Param param) override { return gradients_[param.index].data(); }
  void Push(Param) override {}

  const Model& model() const { return model_; }
  PipelineModel& ner() { return ner_; }

  void Train(const Docs& docs, uint64_t seed = 0) {
    ner_.LayOut(docs.refs, Random(seed), layout_);
    ner_.Train(layout_, 0.1f, *this);
  }

  // Of the calls of Train since the last call of this.
  Result Take() {
    Result result{.loss = ner_.TakeLoss()};
    for (const Buffer<float>& gradient : gradients_) {
      gradient.Download(result.gradients.emplace_back());
      device_.Zero(gradient.view());
    }
    return result;
  }

  Result Run(const Docs& docs, uint64_t seed = 0) {
    Train(docs, seed);
    return Take();
  }

 private:
  Device& device_;
  const WordTable words_;
  Model model_;
  PipelineModel ner_;
  BatchLayout layout_;
  std::vector<Buffer<float>> values_;
  std::vector<Buffer<float>> gradients_;
};

// Each tensor's error, as a share of its norm.
void CheckClose(const Model& model, const Result& expected, const Result& actual, double share) {
  CHECK(std::abs(actual.loss - expected.loss) <= share * expected.loss);
  for (size_t i = 0; i < expected.gradients.size(); ++i) {
    double error = 0;
    double norm = 0;
    for (size_t j = 0; j < expected.gradients[i].size(); ++j) {
      error += std::pow(actual.gradients[i][j] - expected.gradients[i][j], 2);
      norm += std::pow(expected.gradients[i][j], 2);
    }
    const std::string key = model.params()[i].key.ToString();
    // A softmax ignores it, so its gradient is only rounding.
    if (key.ends_with(".key/bias")) continue;
    INFO(key);
    CHECK(std::sqrt(error) <= share * std::sqrt(norm));
  }
}

constexpr double kRounding = 1e-4;

TEST_CASE("A GPU's loss, gradients and predictions are the CPU's", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  const ModelSpec spec =
      GENERATE(SmallSpec(1, 2), SmallSpec(2, 1), SmallSpec(0, 1), SmallSpec(1, 0));
  CAPTURE(spec.encoders[0].window_size, spec.encoders[0].depth);
  CpuDevice cpu(ReferenceKernels(), 1);
  const auto device = gpu->MakeLayersDevice(Precision::kFp32, true);
  Rig expected(cpu, spec);
  Rig actual(*device, spec, {.slice_rows = 64});

  for (const std::vector<int>& sizes : {std::vector<int>{}, {0}, {1}, {97, 0, 1, 2, 31}, {}}) {
    CAPTURE(sizes);
    const Docs docs(sizes);
    CheckClose(expected.model(), expected.Run(docs), actual.Run(docs), kRounding);
    const auto entities = expected.ner().Predict(docs.refs, expected);
    CHECK(actual.ner().Predict(docs.refs, actual) == entities);
    if (sizes.size() > 1) CHECK_FALSE(entities[0].entities.empty());
  }
  CheckNone(device->failure());
}

TEST_CASE("Every head trains and predicts on a GPU as on the CPU", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  using enum PretrainingSpec::Target;
  const ModelSpec spec =
      GENERATE(synthetic::Everything(), synthetic::Pretraining(kCharacters),
               synthetic::Pretraining(kVectorByCosine),
               synthetic::Alone(synthetic::Categorizer(TextcatSpec::Kind::kMean, false)),
               synthetic::Alone(synthetic::Categorizer(TextcatSpec::Kind::kBow, true)));
  CAPTURE(spec.heads[0].name());
  CpuDevice cpu(ReferenceKernels(), 1);
  const auto device = gpu->MakeLayersDevice(Precision::kFp32, true);
  Rig expected(cpu, spec);
  Rig actual(*device, spec, {.slice_rows = 64});

  const Docs docs({77, 0, 1, 2, 21});
  const Result on_cpu = expected.Run(docs);
  CHECK(on_cpu.loss > 0);
  CheckClose(expected.model(), on_cpu, actual.Run(docs), kRounding);
  const std::vector<Prediction> wanted = expected.ner().Predict(docs.refs, expected);
  const std::vector<Prediction> found = actual.ner().Predict(docs.refs, actual);
  for (size_t i = 0; i < wanted.size(); ++i) {
    CHECK(found[i].entities == wanted[i].entities);
    CHECK(found[i].classes == wanted[i].classes);
    for (size_t label = 0; label < wanted[i].categories.size(); ++label) {
      CHECK(found[i].categories[label] == Approx(wanted[i].categories[label]).margin(kRounding));
    }
  }
  CheckNone(device->failure());
}

TEST_CASE("A transformer trains on a GPU as on the CPU, within its rehearsed memory", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  const ModelSpec spec = synthetic::TransformerPipeline();
  const ModelOptions options{.slice_rows = 64, .transformer = {.rows = 40, .kept_layers = 2}};
  CpuDevice cpu(ReferenceKernels(), 1);
  const auto device = gpu->MakeLayersDevice(Precision::kFp32, true);
  Rig expected(cpu, spec, options);
  Rig actual(*device, spec, options);
  device->Rehearse([&] { actual.ner().Rehearse(64); });

  const auto before = emulator::ReadCounts();
  const Docs docs({27, 0, 1, 9});
  CheckClose(expected.model(), expected.Run(docs), actual.Run(docs), kRounding);
  CHECK(actual.ner().Predict(docs.refs, actual)[0].classes ==
        expected.ner().Predict(docs.refs, expected)[0].classes);
  if (before) CHECK((*emulator::ReadCounts() - *before).device_allocations == 0);
  CheckNone(device->failure());
}

TEST_CASE("Micro-batches add up on a GPU as on the CPU", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  CpuDevice cpu(ReferenceKernels(), 1);
  const auto device = gpu->MakeLayersDevice(Precision::kFp32, true);
  Rig expected(cpu, SmallSpec());
  Rig actual(*device, SmallSpec());
  // Equal sizes replay a graph, and the largest makes the memory grow with work in flight.
  uint64_t seed = 0;
  for (const int size : {20, 0, 20, 20, 150, 20}) {
    const Docs docs({size}, ++seed);
    expected.Train(docs, seed);
    actual.Train(docs, seed);
  }
  CheckClose(expected.model(), expected.Take(), actual.Take(), kRounding);
  CHECK(actual.ner().TakeLoss() == 0);
  CheckNone(device->failure());
}

TEST_CASE("TF32 and bf16 round, and still point the CPU's way", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  // Multiples of 8, or cuBLAS may choose not to use tensor cores.
  NerSizes sizes = SmallSizes();
  sizes.width = sizes.hidden_width = 16;
  const ModelSpec spec = sizes.With(synthetic::Classes());
  const Docs docs({97, 31});
  CpuDevice cpu(ReferenceKernels(), 1);
  Rig expected(cpu, spec);
  std::vector<double> losses;
  for (const Precision precision : gpu->precisions()) {
    INFO(NameOf(precision));
    const auto device = gpu->MakeLayersDevice(precision, true);
    const Result result = Rig(*device, spec).Run(docs);
    // A few other winners and moves change the gradient far more than rounding does.
    CheckClose(expected.model(), expected.Run(docs), result, 0.4);
    // cuBLAS is only allowed to use TF32, but bf16 is ours to round to.
    if (precision == Precision::kBf16) CHECK(result.loss != losses.front());
    losses.push_back(result.loss);
  }
}

TEST_CASE("A batch gives the same bits with graphs or without, whatever ran before", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  const Docs docs({40, 9}, 1), alike({41, 8}, 2), larger({150, 60}, 3);
  for (const Precision precision : gpu->precisions()) {
    INFO(NameOf(precision));
    const auto plain = gpu->MakeLayersDevice(precision, false);
    const Result expected = Rig(*plain, SmallSpec()).Run(docs, 7);

    const auto device = gpu->MakeLayersDevice(precision, true);
    Rig rig(*device, SmallSpec());
    rig.Run(larger);
    rig.ner().Predict(larger.refs, rig);
    for (uint64_t seed = 0; seed < 3; ++seed) {
      CHECK_FALSE((rig.Run(alike, seed) == expected));
      CHECK((rig.Run(docs, 7) == expected));
    }
    CheckNone(device->failure());
  }
}

TEST_CASE("After a rehearsal no batch allocates, and each waits once", "[gpu]") {
  const auto gpu = OpenTestGpu();
  if (gpu == nullptr) return;
  if (!emulator::ReadCounts()) {
    WARN("skipped: only the emulator counts allocations");
    return;
  }
  constexpr int kRows = 203;
  const ModelSpec spec = GENERATE(SmallSpec(), synthetic::Everything());
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    const auto device = gpu->MakeLayersDevice(precision, true);
    Rig rig(*device, spec, {.slice_rows = kRows});
    const GpuMemory memory = device->Rehearse([&] { rig.ner().Rehearse(kRows); });
    REQUIRE(memory.needed_bytes <= memory.available_bytes);
    device->ReserveUploads(rig.ner().UploadBytes(kRows));

    const int margin = rig.ner().margin();
    const std::vector<int> one_word_docs((kRows - margin) / (1 + margin), 1);
    const emulator::Counts start = *emulator::ReadCounts();
    for (const std::vector<int>& sizes : {{1}, {kRows - 2 * margin}, one_word_docs, {60, 3}}) {
      CAPTURE(precision, sizes.size(), sizes[0]);
      const emulator::Counts before = *emulator::ReadCounts();
      rig.Train(Docs(sizes));
      CHECK(rig.ner().TakeLoss() > 0);
      CHECK((*emulator::ReadCounts() - before).host_syncs == 1);
    }
    // Several slices. Only an entity longer than one of them would need more memory.
    rig.ner().Predict(Docs({150, 1, 1, 150, 90, 150}).refs, rig);
    const emulator::Counts counts = *emulator::ReadCounts() - start;
    CHECK(counts.device_allocations == 0);
    CHECK(counts.pinned_allocations == 0);
    CheckNone(device->failure());
  }
}

}  // namespace
}  // namespace peertrain::trainer
