#include <algorithm>
#include <set>

#include "components/pipeline_model.h"
#include "components/size_buckets.h"
#include "components/spacy_layout.h"
#include "components/tok2vec.h"
#include "components/training_walks.h"
#include "nn/cpu/cpu_device.h"
#include "support/synthetic_pipelines.h"
#include "workers/components/plain_model.h"
#include "workers/nn/fixtures.h"

namespace peertrain::trainer {
namespace {

constexpr int kWords = 40;
constexpr WordId kSpace = 0;

NerSizes SmallSpec() {
  return {.attrs = {"ORTH", "SHAPE"},
          .rows = {11, 5},
          .width = 5,
          .depth = 2,
          .window_size = 1,
          .maxout_pieces = 2,
          .hidden_width = 4,
          .hidden_pieces = 2,
          .oracle_cut_size = 0};
}

NerSizes ReferenceSpec() { return {.attrs = {"ORTH", "SHAPE"}, .rows = {500, 250}}; }

void AddWords(WordTable& words, int count) {
  for (int i = 0; i < count; ++i) {
    for (int attr = 0; attr < words.attrs; ++attr) {
      words.features.push_back(Random(attr).Bits(words.size() / (attr + 1)));
    }
    words.is_space.push_back(words.size() == kSpace);
  }
}

std::vector<Tag> Classes(int16_t labels) {
  std::vector<Tag> classes;
  for (const Move move : {Move::kBegin, Move::kIn, Move::kLast, Move::kUnit}) {
    for (int16_t label = 0; label < labels; ++label) classes.push_back({move, label});
  }
  classes.insert(classes.end(), {{Move::kUnit}, {Move::kOut}});
  return classes;
}

// Random words, with entities of one to three tokens, and some tokens of unknown tag.
Doc RandomDoc(int size, uint64_t seed) {
  const Random random(seed);
  Doc doc;
  while (doc.gold.size() < size) {
    const uint64_t draw = random.Fork("tags").Below(doc.gold.size(), 14);
    const auto label = static_cast<int16_t>(draw % 2);
    const uint64_t length = std::min<uint64_t>(draw / 2 + 1, size - doc.gold.size());
    if (draw >= 6) {
      doc.gold.push_back({draw == 6 ? Move::kMissing : Move::kOut});
    } else if (length == 1) {
      doc.gold.push_back({Move::kUnit, label});
    } else {
      doc.gold.push_back({Move::kBegin, label});
      doc.gold.insert(doc.gold.end(), length - 2, {Move::kIn, label});
      doc.gold.push_back({Move::kLast, label});
    }
  }
  for (const Tag tag : doc.gold) {
    const WordId word = 1 + random.Below(doc.words.size(), kWords - 1);
    doc.words.push_back(tag.move == Move::kOut && word % 4 == 0 ? kSpace : word);
  }
  return doc;
}

std::vector<const Doc*> Refs(const std::vector<Doc>& docs) {
  std::vector<const Doc*> refs(docs.size());
  for (size_t i = 0; i < docs.size(); ++i) refs[i] = &docs[i];
  return refs;
}

struct RigOptions {
  int threads = 1;
  bool row_transport = false;
  bool reference_kernels = false;
  std::span<const int64_t> word_counts;
};

struct Rig {
  explicit Rig(const NerSizes& spec, const RigOptions& options = {}, int16_t labels = 2)
      : spec(spec),
        classes(Classes(labels)),
        words{.attrs = static_cast<int>(spec.attrs.size())},
        device(options.reference_kernels ? ReferenceKernels() : TunedKernels(), options.threads),
        ner(device, spec.With(classes), words, model,
            {.row_transport = options.row_transport, .word_counts = options.word_counts}),
        params(model) {
    AddWords(words, kWords);
  }

  double Train(const std::vector<Doc>& docs, float dropout = 0.1f, uint64_t seed = 0) {
    params.Reset();
    ner.LayOut(Refs(docs), Random(seed), layout);
    ner.Train(layout, dropout, params);
    return ner.TakeLoss();
  }

  PlainModel Plain() { return {spec, classes, words, ToSpacy({}, model, params)}; }

  std::vector<float>& Values(const std::string& key) {
    const auto& all = model.params();
    const auto named = [&](const ParamSpec& param) { return param.key.ToString() == key; };
    return params.values.at(std::find_if(all.begin(), all.end(), named) - all.begin());
  }

  NerSizes spec;
  std::vector<Tag> classes;
  WordTable words;
  Model model;
  CpuDevice device;
  PipelineModel ner;
  BatchLayout layout;
  TestParams params;
};

TEST_CASE("The model's loss and gradient are those of the plain model") {
  NerSizes spec = SmallSpec();
  // Walks of one token each start in the gold state.
  const bool forced = GENERATE(false, true);
  spec.oracle_cut_size = forced ? 1 : 0;
  Rig rig(spec, {.reference_kernels = GENERATE(false, true)});
  const std::vector<Doc> docs = {RandomDoc(9, 1), RandomDoc(1, 2), RandomDoc(6, 3)};
  PlainModel plain = rig.Plain();
  const auto run_plain = [&] {
    PlainModel::Result total;
    Dropout dropout = Dropout::EachElement(0.1f, Random(0).Fork("ner"));
    for (const Doc& doc : docs) {
      const PlainModel::Result result = plain.Run(doc, dropout, forced);
      total.objective += result.objective;
      total.reported_loss += result.reported_loss;
      dropout = dropout.From(std::ssize(doc.words) + spec.depth * spec.window_size);
    }
    return total;
  };

  CHECK(rig.Train(docs, 0) == Approx(run_plain().reported_loss).epsilon(1e-4));
  rig.params.CheckEachPushedOnceAndComplete();
  LoadedWeights gradients;
  gradients.tensors = rig.params.gradients;
  for (const auto& [key, gradient] : ToSpacy({}, rig.model, gradients)) {
    INFO(key);
    // The plain model's doubles allow a small step; what is left is the floats' rounding.
    CheckGradient(
        plain.tensors.at(key).values, gradient.values, [&] { return run_plain().objective; }, 1e-6f,
        2e-4);
  }
}

TEST_CASE("A word is hidden the more seldom, the more often the corpus has it") {
  const std::vector<int64_t> counts = {1, 2, 1'000'000};
  constexpr int kBatches = 6000;
  const auto share_hidden = [&](WordId word) {
    int hidden = 0;
    for (int batch = 0; batch < kBatches; ++batch) {
      hidden += WordDropout(counts, Random(batch)).StandIn(word) ? 1 : 0;
    }
    return static_cast<double>(hidden) / kBatches;
  };
  CHECK(share_hidden(0) == Approx(1.0 / 3).margin(0.02));
  CHECK(share_hidden(1) == Approx(1.0 / 5).margin(0.02));
  CHECK(share_hidden(2) == 0);
  CHECK(share_hidden(3) == 0);
}

TEST_CASE("Word dropout changes the rows that name a word, and only in training") {
  NerSizes spec = SmallSpec();
  spec.attrs = {"ORTH", "SHAPE"};
  // A word that was never counted is always hidden.
  const std::vector<int64_t> counts(kWords, 0);
  Rig plain(spec);
  Rig hiding(spec, {.word_counts = counts});
  const std::vector<Doc> docs = {RandomDoc(40, 1)};
  plain.Train(docs);
  hiding.Train(docs);
  const auto rows = [](const Rig& rig, int table) {
    return rig.layout.encoders[0].tables[table].lookups.indices;
  };
  CHECK(rows(hiding, 0) != rows(plain, 0));
  CHECK(rows(hiding, 1) == rows(plain, 1));
  hiding.params.CheckEachPushedOnceAndComplete();

  const std::vector<Entity> found = plain.ner.Predict(Refs(docs), plain.params)[0].entities;
  REQUIRE(!found.empty());
  CHECK(hiding.ner.Predict(Refs(docs), hiding.params)[0].entities == found);
}

TEST_CASE("Tok2vec's gradients match finite differences, with dropout") {
  const Rig rig(SmallSpec());
  CpuDevice device(TunedKernels(), 1);
  Model model;
  ModelSpec spec = rig.spec.With(rig.classes);
  spec.vectors = synthetic::SmallVectors();
  spec.encoders[0].static_vectors = GENERATE(false, true);
  // Another encoder may widen the margins.
  spec.encoders.push_back({.depth = GENERATE(1, 3)});
  Tok2Vec tok2vec(device, model, spec, 0, rig.words, {});
  TestParams params(model);
  TokenRows rows(rig.words, spec.margin());
  rows.Clear();
  rows.Add(std::vector<WordId>{1, 2, 1}, 0, 3);
  rows.Add(std::vector<WordId>{2, 3}, 0, 2);
  EncoderLayout layout;
  tok2vec.LayOut(rows, {}, std::ssize(rows.distinct()), {}, layout);
  tok2vec.Upload(layout);
  const Lookups slots{{rows.slots().data(), std::ssize(rows.slots()), 1}};
  auto dy = RandomMatrix(rows.output_rows(), rig.spec.width, 1);
  const auto objective = [&] {
    return Dot(tok2vec.Forward(params, slots, 0.2f, Random(1)), dy.view());
  };

  objective();
  std::copy(dy.values.begin(), dy.values.end(), tok2vec.OutputGradient().data);
  tok2vec.Backward(params);
  for (size_t i = 0; i < params.values.size(); ++i) {
    INFO(model.params()[i].key.ToString());
    CheckGradient(params.values[i], params.gradients[i], objective, 1e-3f, 1e-2);
  }
}

TEST_CASE("Predictions are the plain model's, at any size and across slices") {
  NerSizes spec = SmallSpec();
  int16_t labels = 2;
  const int threads = GENERATE(1, 2);
  SECTION("small") {}
  SECTION("one table and one piece") {
    spec.attrs = {"ORTH"};
    spec.rows = {30};
    spec.maxout_pieces = spec.hidden_pieces = 1;
  }
  SECTION("wide windows and odd widths") {
    spec.window_size = 3;
    spec.width = 19;
    spec.hidden_width = 17;
    spec.hidden_pieces = 3;
  }
  SECTION("no encoder") { spec.depth = 0; }
  SECTION("many labels") { labels = 200; }
  Rig rig(spec, {.threads = threads}, labels);
  std::vector<Doc> docs;
  for (const int size : {0, 1, 2, 30, 0, 1300, 7, 0}) docs.push_back(RandomDoc(size, docs.size()));

  const auto predicted = rig.ner.Predict(Refs(docs), rig.params);
  const PlainModel plain = rig.Plain();
  REQUIRE(predicted.size() == docs.size());
  for (size_t i = 0; i < docs.size(); ++i) {
    CHECK((predicted[i].entities == plain.Run(docs[i], {}, false).entities));
  }
  CHECK_FALSE(predicted[5].entities.empty());
}

TEST_CASE("An entity may be longer than a slice") {
  Rig rig(SmallSpec());
  // B and I of label 1 outscore all else.
  rig.Values("ner.upper/b")[1] = rig.Values("ner.upper/b")[3] = 1000;
  rig.Values("ner.upper/b")[5] = 500;
  const std::vector<Doc> docs = {{.words = {1, 2}}, {.words = std::vector<WordId>(5000, 1)}};
  CHECK(rig.ner.Predict(Refs(docs), rig.params) ==
        std::vector<Prediction>{{.entities = {{0, 2, 1}}}, {.entities = {{0, 5000, 1}}}});
}

TEST_CASE("A batch with nothing to learn from has no loss, and still pushes") {
  Rig rig(SmallSpec());
  const auto zero = rig.params.gradients;
  const Doc unknown{.words = {1, 2}, .gold = {{}, {}}};
  for (const std::vector<Doc>& docs : {std::vector<Doc>{}, {Doc{}}, {unknown, {.words = {3}}}}) {
    CHECK(rig.Train(docs) == 0);
    CHECK((rig.params.gradients == zero));
    rig.params.CheckEachPushedOnceAndComplete();
  }
  CHECK(rig.ner.Predict({}, rig.params).empty());
}

TEST_CASE("Gradients and losses are added to what is there") {
  Rig rig(SmallSpec());
  const std::vector<Doc> docs = {RandomDoc(30, 1)};
  const double loss = rig.Train(docs);
  const auto once = rig.params.gradients;
  rig.ner.Train(rig.layout, 0.1f, rig.params);
  rig.ner.Train(rig.layout, 0.1f, rig.params);
  CHECK(rig.ner.TakeLoss() == 2 * loss);
  CHECK(rig.ner.TakeLoss() == 0);
  for (size_t i = 0; i < once.size(); ++i) {
    for (size_t j = 0; j < once[i].size(); ++j) {
      REQUIRE(rig.params.gradients[i][j] == Approx(3 * once[i][j]).margin(1e-4));
    }
  }
}

TEST_CASE("The loss is not finite when a score is not") {
  Rig rig(SmallSpec());
  rig.Values("ner.upper/b")[GENERATE(0, 9)] = GENERATE(NAN, INFINITY, -INFINITY);
  CHECK_FALSE(std::isfinite(rig.Train({RandomDoc(20, 1)})));
}

TEST_CASE("A batch's gradient depends on its random numbers, and not on what came before") {
  const RigOptions options{.threads = GENERATE(1, 3)};
  const std::vector<Doc> docs = {RandomDoc(150, 1), RandomDoc(31, 2)};
  Rig fresh(ReferenceSpec(), options);
  const double loss = fresh.Train(docs);

  // Fill all working memory with NaN, in larger buffers.
  Rig used(ReferenceSpec(), options);
  for (auto& tensor : used.params.values) std::fill(tensor.begin(), tensor.end(), NAN);
  const std::vector<Doc> others = {RandomDoc(700, 3)};
  used.Train(others);
  used.ner.Predict(Refs(others), used.params);
  AddWords(used.words, 1000);
  used.params.values = fresh.params.values;

  CHECK(used.Train(docs) == loss);
  CHECK((used.params.gradients == fresh.params.gradients));
  CHECK(used.Train(docs, 0.1f, 1) != loss);
}

TEST_CASE("Threads and reference kernels change a gradient only by rounding") {
  NerSizes spec = SmallSpec();
  spec.width = 37;
  spec.hidden_width = 21;
  spec.oracle_cut_size = 20;
  const std::vector<Doc> docs = {RandomDoc(90, 1), RandomDoc(31, 2)};
  Rig one(spec);
  Rig other(spec, GENERATE(RigOptions{.threads = 2}, RigOptions{.threads = 7},
                           RigOptions{.reference_kernels = true}));
  CHECK(other.Train(docs) == Approx(one.Train(docs)).epsilon(1e-4));
  for (size_t i = 0; i < one.params.gradients.size(); ++i) {
    double size = 0, error = 0;
    for (size_t j = 0; j < one.params.gradients[i].size(); ++j) {
      size += std::abs(one.params.gradients[i][j]);
      error += std::abs(one.params.gradients[i][j] - other.params.gradients[i][j]);
    }
    INFO(one.model.params()[i].key.ToString());
    CHECK(error < 1e-4 * size);
  }
}

TEST_CASE("The touched rows are exactly those that a batch reads and writes") {
  Rig rig(ReferenceSpec(), {.row_transport = true});
  const int64_t width = rig.spec.width;
  const std::vector<Doc> docs = {RandomDoc(12, 1), {}, RandomDoc(5, 2)};
  rig.Train({RandomDoc(50, 3)});
  const double loss = rig.Train(docs);
  REQUIRE(rig.layout.encoders[0].tables.size() == 2);

  for (const TableLayout& table : rig.layout.encoders[0].tables) {
    CHECK(rig.model.params()[table.param.index].options.row_transport);
    std::multiset<uint32_t> written;
    for (uint32_t row = 0; row < rig.model.params()[table.param.index].rows(); ++row) {
      const float* gradient = rig.params.Gradient(table.param) + row * width;
      if (std::count(gradient, gradient + width, 0) < width) {
        written.insert(row);
      } else {
        std::fill_n(&rig.params.values[table.param.index][row * width], width, NAN);
      }
    }
    CHECK(std::multiset<uint32_t>(table.touched.begin(), table.touched.end()) == written);
  }
  CHECK(rig.Train(docs) == loss);
}

TEST_CASE("A GPU's batches are padded to few sizes, and large ones by under a quarter") {
  std::set<int64_t> sizes;
  int wrong = 0;
  for (int64_t rows = 0; rows <= 131072; ++rows) {
    const int64_t padded = *sizes.insert(PaddedRows(rows)).first;
    wrong +=
        padded < rows || (rows > 4096 && 4 * padded > 5 * rows) || PaddedRows(padded) != padded;
    wrong += PaddedWords(rows, padded) != padded && 2 * rows > padded;
  }
  CHECK(wrong == 0);
  CHECK(sizes.size() == 25);
  CHECK(PaddedWords(0, 5120) == 640);
  CHECK(PaddedWords(641, 5120) == 1280);
}

TEST_CASE("Weights go to spaCy's shapes and back") {
  Rig rig(SmallSpec());
  SpacyTensors tensors = ToSpacy({}, rig.model, rig.params);
  CHECK(tensors.size() == 21);
  CHECK(tensors["embed.1/E"].shape == Shape{5, 5});
  CHECK(tensors["mix/W"].shape == Shape{5, 3, 10});
  CHECK(tensors["encode.1/b"].shape == Shape{5, 2});
  CHECK(tensors["ner.reduce/W"].shape == Shape{4, 5});
  CHECK(tensors["ner.lower/W"].shape == Shape{3, 4, 2, 4});
  CHECK(tensors["ner.lower/b"].shape == Shape{4, 2});
  CHECK(tensors["ner.lower/pad"].shape == Shape{1, 3, 4, 2});
  CHECK(tensors["ner.upper/W"].shape == Shape{10, 4});
  CHECK((test::Unwrap(FromSpacy({}, rig.model, tensors)).tensors == rig.params.values));

  tensors["ner.upper/W"].shape = {4, 10};
  test::CheckBadInput(FromSpacy({}, rig.model, tensors), "ner.upper/W has shape [4, 10]");
  tensors.erase("mix.norm/G");
  test::CheckBadInput(FromSpacy({}, rig.model, tensors), "no tensor mix.norm/G");
}

TEST_CASE("Training walks start in the gold state, and skip stretches with no gold") {
  std::vector<Token> tokens;
  for (const Move move : {Move::kOut, Move::kBegin, Move::kIn, Move::kLast, Move::kMissing,
                          Move::kMissing, Move::kOut}) {
    tokens.push_back({.gold = {move, 1}, .continues = tokens.size() < 6});
  }
  std::vector<Walk> walks;
  AddTrainingWalks(tokens, 0, 7, 2, walks);
  REQUIRE(walks.size() == 3);
  CHECK((walks[0].begin == 0 && walks[0].end == 2 && walks[0].state == State{}));
  CHECK((walks[1].begin == 2 && walks[1].end == 4 && walks[1].state == State{1, 1}));
  CHECK((walks[2].begin == 6 && walks[2].end == 7 && walks[2].state == State{}));

  std::set<int64_t> lengths;
  for (int seed = 0; seed < 200; ++seed) lengths.insert(DrawWalkLength(4, Random(seed)));
  CHECK(lengths == std::set<int64_t>{2, 3, 4, 5, 6, 7});
}

}  // namespace
}  // namespace peertrain::trainer
