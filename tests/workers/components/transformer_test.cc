#include "components/pipeline_model.h"
#include "components/transformer_encoder.h"
#include "nn/cpu/cpu_device.h"
#include "support/synthetic_transformer.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

using Ranges = std::vector<TokenRange>;

Ranges Spans(int32_t window, int32_t stride, int32_t length, TokenRange wanted) {
  return SpansOver({.window = window, .stride = stride, .most_pieces = 512}, length, wanted);
}

TEST_CASE("Spans stride over a document until one reaches its end") {
  CHECK(Spans(4, 3, 0, {0, 0}).empty());
  CHECK(Spans(4, 3, 2, {0, 2}) == Ranges{{0, 2}});
  CHECK(Spans(4, 3, 7, {0, 7}) == Ranges{{0, 4}, {3, 7}});
  CHECK(Spans(4, 3, 8, {0, 8}) == Ranges{{0, 4}, {3, 7}, {6, 8}});
  CHECK(Spans(2, 5, 9, {0, 9}) == Ranges{{0, 2}, {5, 9}});
  CHECK(Spans(0, 0, 9, {3, 4}) == Ranges{{0, 9}});
}

TEST_CASE("A part of a document has those of its spans that it shares a word with") {
  for (int32_t n = 0; n < 7 * 7 * 15 * 15; ++n) {
    const int32_t window = n % 7 + 1, stride = n / 7 % 7 + 1, start = n / 49 % 15;
    const int32_t length = start + 1 + n / (49 * 15);
    Ranges expected = Spans(window, stride, length, {0, length});
    std::erase_if(expected,
                  [&](TokenRange span) { return span.start > start || span.end <= start; });
    if (Spans(window, stride, length, {start, start + 1}) == expected) continue;
    FAIL("window " << window << ", stride " << stride << ", word " << start << " of " << length);
  }
}

TEST_CASE("A piece stands for each word that it has a character of") {
  const ModelSpec spec = synthetic::TransformerPipeline();
  const WordTable words = synthetic::SpelledWords();
  SpanSplitter splitter(*spec.transformer(), words, 0);
  // "37 100"
  const std::span<const Subword> pieces = splitter.Split(std::vector<WordId>{3, 7, 100});
  REQUIRE(pieces.size() == 5);
  CHECK(splitter.WordsOf(pieces[0]) == TokenRange{});
  CHECK(splitter.WordsOf(pieces[1]) == TokenRange{0, 2});
  CHECK(splitter.WordsOf(pieces[3]) == TokenRange{2, 3});
  CHECK(splitter.WordsOf({.begin = 2, .end = 3}) == TokenRange{1, 2});
  CHECK(splitter.Split(std::vector<WordId>(6, 100)).size() == 11);
}

// The encoder alone, on one doc.
struct Encoding {
  Encoding(const ModelSpec& spec, TransformerBudget budget, int size)
      : doc(synthetic::MakeDoc(size, Random(3))),
        encoder(device, model, spec, 0, words, {}, budget),
        params(model),
        weights(RandomMatrix(size, spec.encoders[0].width, 1)) {
    encoder.LayOut(TokenRows(words, 0), {{{&doc, 0, 0, size, 0}}, size}, 0, {}, layout);
    encoder.Upload(layout);
  }

  double Objective() { return Dot(encoder.Forward(params, {}, 0, Random(9)), weights.view()); }
  void Train() {
    Objective();
    std::ranges::copy(weights.values, encoder.OutputGradient().data);
    encoder.Backward(params);
  }

  CpuDevice device{ReferenceKernels(), 1};
  WordTable words = synthetic::SpelledWords();
  Doc doc;
  Model model;
  TransformerEncoder encoder;
  TestParams params;
  HostMatrix<float> weights;
  EncoderLayout layout;
};

TEST_CASE("A transformer's gradient is its slope, through dropout, spans and several packs") {
  using enum TransformerShape::Kind;
  ModelSpec spec = synthetic::TransformerPipeline(GENERATE(kRoberta, kDistilBert));
  spec.encoders[0].transformer->shape.depth = 2;
  Encoding encoding(spec, {.rows = 11, .kept_layers = 1}, 9);
  REQUIRE(encoding.layout.packs.size() > 1);
  encoding.Train();
  encoding.params.CheckEachPushedOnceAndComplete();
  for (size_t i = 0; i < encoding.params.values.size(); ++i) {
    INFO(encoding.model.params()[i].key.ToString());
    CheckGradient(
        encoding.params.values[i], encoding.params.gradients[i],
        [&] { return encoding.Objective(); }, 0.002f, 0.01);
  }
}

TEST_CASE("Computing layers again changes no bit") {
  const ModelSpec spec = synthetic::TransformerPipeline();
  Encoding keeping(spec, {.rows = 40}, 50);
  Encoding sparing(spec, {.rows = 40, .kept_layers = GENERATE(1, 2)}, 50);
  keeping.Train();
  sparing.Train();
  CHECK((sparing.params.gradients == keeping.params.gradients));
  CHECK(keeping.params.gradients[0] != std::vector<float>(keeping.params.gradients[0].size()));
}

TEST_CASE("A word's vector is the chosen pooling of its pieces in all spans") {
  const auto shares = [](PiecePooling pooling) {
    ModelSpec spec = synthetic::TransformerPipeline();
    spec.encoders[0].transformer->pooling = pooling;
    spec.encoders[0].transformer->split = [](std::string_view text, std::vector<Subword>& pieces) {
      pieces = {{.begin = 0, .end = static_cast<int32_t>(text.size())}};
    };
    // The fifth word is in both spans.
    const HostSparseRows rows = Encoding(spec, {}, 8).layout.packs[0].word_shares;
    return std::vector(rows.values.begin() + rows.starts[4], rows.values.begin() + rows.starts[5]);
  };
  CHECK(shares(PiecePooling::kMean) == std::vector{0.5f, 0.5f});
  CHECK(shares(PiecePooling::kSum) == std::vector{1.0f, 1.0f});
  CHECK(shares(PiecePooling::kFirst) == std::vector{1.0f, 0.0f});
  CHECK(shares(PiecePooling::kLast) == std::vector{0.0f, 1.0f});
}

// A whole pipeline, on three docs.
struct TransformerRig {
  TransformerRig(const ModelSpec& spec, const ModelOptions& options)
      : network(device, spec, words, model, options), params(model) {}

  void Train() {
    BatchLayout layout;
    network.LayOut(refs, Random(0), layout);
    network.Train(layout, 0, params);
  }

  CpuDevice device{ReferenceKernels(), 1};
  WordTable words = synthetic::SpelledWords();
  std::vector<Doc> docs = {
      synthetic::MakeFullDoc(90, Random(1)), {}, synthetic::MakeFullDoc(5, Random(2))};
  std::vector<const Doc*> refs = {&docs[0], &docs[1], &docs[2]};
  Model model;
  PipelineModel network;
  TestParams params;
};

TEST_CASE("Predictions over a transformer do not depend on slices and packs") {
  const ModelSpec spec = synthetic::TransformerPipeline();
  TransformerRig whole(spec, {});
  TransformerRig cut(spec, {.slice_rows = 7, .transformer = {.rows = 1}});
  const std::vector<Prediction> expected = whole.network.Predict(whole.refs, whole.params);
  const std::vector<Prediction> found = cut.network.Predict(cut.refs, cut.params);
  REQUIRE(expected[0].classes[kTagTask].size() == 90);
  for (size_t i = 0; i < found.size(); ++i) {
    CHECK(found[i].entities == expected[i].entities);
    CHECK(found[i].classes == expected[i].classes);
    CHECK(found[i].categories[0] == Approx(expected[i].categories[0]).margin(1e-5));
  }
}

TEST_CASE("A listener's grad_factor scales only what it gives the transformer") {
  ModelSpec spec = synthetic::TransformerPipeline();
  spec.heads.resize(1);
  TransformerRig halved(spec, {});
  spec.heads[0].grad_factor = 1;
  TransformerRig plain(spec, {});
  halved.Train();
  plain.Train();
  halved.params.CheckEachPushedOnceAndComplete();
  for (size_t i = 0; i < plain.params.gradients.size(); ++i) {
    std::vector<float> expected = plain.params.gradients[i];
    if (!HuggingFaceName(plain.model.params()[i].key).empty()) {
      for (float& value : expected) value /= 2;
    }
    CHECK((halved.params.gradients[i] == expected));
  }
}

}  // namespace
}  // namespace peertrain::trainer
