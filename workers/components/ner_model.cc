#include "components/ner_model.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "components/entity_recognizer.h"
#include "components/size_buckets.h"
#include "components/tok2vec.h"
#include "components/token_rows.h"
#include "components/training_walks.h"

namespace peertrain::trainer {
namespace {

// spaCy's, whatever the config says.
constexpr float kHiddenDropout = 0.1f;

// For a rehearsal, in which no kernel runs.
class NoParams : public ParamGradients {
 public:
  const float* Values(Param) override { return nullptr; }
  float* Gradient(Param) override { return nullptr; }
  void Push(Param) override {}
};

// A token among the docs that are being predicted.
struct Place {
  size_t doc = 0;
  int64_t token = 0;

  bool operator==(const Place&) const = default;
};

}  // namespace

struct NerModel::Parts {
  Parts(Device& device, const ModelSpec& spec, const std::vector<Tag>& classes,
        const WordTable& words, Model& model, const NerOptions& options)
      : device(device),
        oracle_cut_size(spec.oracle_cut_size),
        slice_rows(options.slice_rows),
        first_param(static_cast<int>(model.params().size())),
        tok2vec(device, model, spec, words, {.row_transport = options.row_transport}),
        ner(device, model, spec, classes),
        end_param(static_cast<int>(model.params().size())),
        tables(std::ssize(spec.rows)),
        rows(words, tok2vec.margin()),
        row_seen(*std::max_element(spec.rows.begin(), spec.rows.end())) {}

  // Fills in the layout's lookups and tokens from `rows`.
  void LayOutRows(BatchLayout& layout) const;
  void FindTouchedRows(BatchLayout::Table& table);
  void Upload(const BatchLayout& layout);
  // Predicts about `size` rows from `from` on, and returns the place to go on from.
  Place PredictSlice(DocRefs docs, Place from, int64_t size, ParamValues& values,
                     std::vector<std::vector<Entity>>& entities);

  Device& device;
  int oracle_cut_size;
  int64_t slice_rows;
  int first_param;
  Tok2Vec tok2vec;
  EntityRecognizer ner;
  int end_param;
  int64_t tables;

  // What UploadAhead sent, while the device still has it.
  const BatchLayout* uploaded = nullptr;
  TokenRows rows;
  BatchLayout slice;
  std::vector<Place> walk_starts;
  std::vector<Step> steps;
  // All zero between calls.
  std::vector<uint8_t> row_seen;
};

NerModel::NerModel(Device& device, const ModelSpec& spec, const std::vector<Tag>& classes,
                   const WordTable& words, Model& model, const NerOptions& options)
    : parts_(std::make_unique<Parts>(device, spec, classes, words, model, options)) {}

NerModel::~NerModel() = default;

int NerModel::margin() const { return parts_->tok2vec.margin(); }

int64_t NerModel::UploadBytes(int64_t rows) const {
  const int64_t lookups = 1 + parts_->tables * HashEmbed::kRowsPerFeature;
  return PaddedRows(rows) * (2 * lookups * sizeof(int32_t) + sizeof(Token) + sizeof(Walk));
}

void NerModel::Parts::LayOutRows(BatchLayout& layout) const {
  tok2vec.LayOut(rows, layout);
  layout.tokens = rows.tokens();
  if (!device.is_gpu()) return;
  const int64_t padded = PaddedRows(layout.slots.rows());
  layout.slots.indices.resize(padded, TokenRows::kPadding);
  layout.tokens.resize(std::max<int64_t>(0, padded - 2 * tok2vec.margin()));
  for (BatchLayout::Table& table : layout.tables) {
    HostLookups& lookups = table.lookups;
    lookups.indices.resize(PaddedWords(lookups.rows(), padded) * lookups.per_row, -1);
  }
}

void NerModel::Parts::FindTouchedRows(BatchLayout::Table& table) {
  table.touched.clear();
  for (const int32_t row : table.lookups.indices) {
    if (row >= 0 && std::exchange(row_seen[row], 1) == 0) table.touched.push_back(row);
  }
  for (const uint32_t row : table.touched) row_seen[row] = 0;
}

// All before the first kernel, since an upload would end a GPU's graph.
void NerModel::Parts::Upload(const BatchLayout& layout) {
  if (std::exchange(uploaded, nullptr) == &layout) return;
  tok2vec.Upload(layout);
  ner.Upload(layout.tokens, layout.walks);
}

void NerModel::LayOut(DocRefs docs, Random random, BatchLayout& layout) {
  Parts& p = *parts_;
  if (p.uploaded == &layout) p.uploaded = nullptr;
  p.rows.Clear();
  layout.random = random;
  layout.walks.clear();
  const int64_t walk_length = DrawWalkLength(p.oracle_cut_size, random.Fork("cut"));
  for (const Doc* doc : docs) {
    const auto size = static_cast<int32_t>(doc->words.size());
    if (size == 0) continue;
    const int32_t first = p.rows.Add(*doc, 0, size);
    AddTrainingWalks(p.rows.tokens(), first, first + size, walk_length, layout.walks);
  }
  p.LayOutRows(layout);
  for (BatchLayout::Table& table : layout.tables) p.FindTouchedRows(table);
  if (!p.device.is_gpu()) return;
  layout.slots.Sort();
  for (BatchLayout::Table& table : layout.tables) table.lookups.Sort();
}

void NerModel::Train(const BatchLayout& layout, float dropout, ParamGradients& params) {
  Parts& p = *parts_;
  if (layout.walks.empty()) {
    for (int index = p.first_param; index < p.end_param; ++index) params.Push({index});
    return;
  }
  p.Upload(layout);
  const ConstMatrix vectors = p.tok2vec.Forward(params, dropout, layout.random.Fork("tok2vec"));
  p.ner.Forward(params, vectors, Dropout::EachElement(kHiddenDropout, layout.random.Fork("ner")));
  p.ner.Backward(params, p.tok2vec.OutputGradient());
  p.tok2vec.Backward(params);
  p.device.Submit();
}

void NerModel::UploadAhead(const BatchLayout& layout) {
  parts_->Upload(layout);
  parts_->uploaded = &layout;
}

double NerModel::TakeLoss() { return parts_->ner.TakeLoss(); }

void NerModel::Rehearse(int64_t rows) {
  Parts& p = *parts_;
  const int64_t padded = PaddedRows(rows);
  const auto lookups = [padded](int per_row) {
    const std::vector<int32_t> zeros(padded * per_row);
    return HostLookups{.indices = zeros, .per_row = per_row, .order = zeros};
  };
  // At worst every row has a word and a walk of its own.
  BatchLayout largest{.slots = lookups(1)};
  largest.tables.resize(p.tables, {.lookups = lookups(HashEmbed::kRowsPerFeature)});
  largest.tokens.resize(padded);
  largest.walks.resize(padded);
  NoParams params;
  Train(largest, 0, params);
  TakeLoss();
  p.ner.ReadSteps(p.steps);
}

std::vector<std::vector<Entity>> NerModel::Predict(DocRefs docs, ParamValues& params) {
  std::vector<std::vector<Entity>> entities(docs.size());
  // A slice has a margin at either end, and one more may come before its last doc.
  const int64_t usual_size = std::max(parts_->slice_rows - 3 * margin(), parts_->slice_rows / 2);
  int64_t size = usual_size;
  for (Place place; place.doc < docs.size();) {
    const Place next = parts_->PredictSlice(docs, place, size, params, entities);
    // No progress means an entity longer than the slice.
    size = next == place ? 2 * size : usual_size;
    place = next;
  }
  return entities;
}

Place NerModel::Parts::PredictSlice(DocRefs docs, Place from, int64_t size, ParamValues& values,
                                    std::vector<std::vector<Entity>>& entities) {
  std::vector<Walk>& walks = slice.walks;
  rows.Clear();
  walks.clear();
  walk_starts.clear();
  Place next = from;
  while (next.doc < docs.size() && std::ssize(rows.tokens()) < size) {
    const Doc& doc = *docs[next.doc];
    const int64_t count =
        std::min(std::ssize(doc.words) - next.token, size - std::ssize(rows.tokens()));
    if (count > 0) {
      const int32_t first = rows.Add(doc, next.token, next.token + count);
      walks.push_back({first, static_cast<int32_t>(first + count)});
      walk_starts.push_back(next);
    }
    next.token += count;
    if (next.token == std::ssize(doc.words)) next = {next.doc + 1, 0};
  }
  if (walks.empty()) return next;

  LayOutRows(slice);
  Upload(slice);
  ner.Forward(values, tok2vec.Predict(values), {});
  ner.ReadSteps(steps);
  for (size_t i = 0; i < walks.size(); ++i) {
    const Place start = walk_starts[i];
    const auto offset = static_cast<int32_t>(start.token - walks[i].begin);
    for (int32_t row = walks[i].begin; row < walks[i].end; ++row) {
      const auto [state, taken] = steps[row];
      if (taken.move != Move::kUnit && taken.move != Move::kLast) continue;
      entities[start.doc].push_back(
          {offset + (state.open() ? state.start : row), offset + row + 1, taken.label});
    }
  }

  // An entity that the slice cuts short is begun again in the next.
  const int32_t last = walks.back().end - 1;
  const State left = Advance(steps[last].state, steps[last].taken, last);
  if (left.open()) next.token -= last + 1 - left.start;
  return next;
}

}  // namespace peertrain::trainer
