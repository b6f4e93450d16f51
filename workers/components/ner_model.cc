#include "components/ner_model.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/status.h"
#include "components/entity_recognizer.h"
#include "components/spacy_layout.h"
#include "components/tok2vec.h"
#include "components/token_rows.h"
#include "components/training_walks.h"
#include "nn/cpu/cpu_device.h"

namespace peertrain::trainer {
namespace {

// spaCy's, whatever the config says.
constexpr float kHiddenDropout = 0.1f;

// The rows that Predict takes at a time for each thread, so that they stay in the cache.
constexpr int64_t kSliceRows = 560;

// A token among the docs that are being predicted.
struct Place {
  size_t doc = 0;
  int64_t token = 0;

  bool operator==(const Place&) const = default;
};

}  // namespace

struct NerModel::Parts {
  Parts(const ModelSpec& spec, const std::vector<Tag>& classes, const WordTable& words,
        Model& model, const NerOptions& options)
      : words(words),
        oracle_cut_size(spec.oracle_cut_size),
        threads(options.threads),
        first_param(static_cast<int>(model.params().size())),
        device(options.reference_kernels ? ReferenceKernels() : TunedKernels(), options.threads),
        tok2vec(device, model, spec, words, {.row_transport = options.row_transport}),
        ner(device, model, spec, classes),
        params(model.params().begin() + first_param, model.params().end()),
        rows(words, tok2vec.margin()),
        row_seen(*std::max_element(spec.rows.begin(), spec.rows.end())) {
    for (const HashEmbed& table : tok2vec.tables()) touched.push_back({table.param()});
  }

  // Predicts about `size` rows from `from` on, and returns the place to go on from.
  Place PredictSlice(DocRefs docs, Place from, int64_t size, ParamValues& values,
                     std::vector<std::vector<Entity>>& entities);

  const WordTable& words;
  int oracle_cut_size;
  int threads;
  int first_param;
  CpuDevice device;
  Tok2Vec tok2vec;
  EntityRecognizer ner;
  std::vector<ParamSpec> params;

  TokenRows rows;
  std::vector<Walk> walks;
  std::vector<Place> walk_starts;
  std::vector<Step> steps;
  std::vector<TableRows> touched;
  // All zero between calls.
  std::vector<uint8_t> row_seen;
};

NerModel::NerModel(const ModelSpec& spec, const std::vector<Tag>& classes, const WordTable& words,
                   Model& model, const NerOptions& options)
    : parts_(std::make_unique<Parts>(spec, classes, words, model, options)) {}

NerModel::~NerModel() = default;

const std::vector<TableRows>& NerModel::TouchedRows(DocRefs docs) {
  Parts& p = *parts_;
  p.rows.Clear();
  for (const Doc* doc : docs) {
    if (!doc->words.empty()) p.rows.Add(*doc, 0, std::ssize(doc->words));
  }
  for (int64_t i = 0; i < std::ssize(p.touched); ++i) {
    const HashEmbed& table = p.tok2vec.tables()[i];
    std::vector<uint32_t>& named = p.touched[i].rows;
    named.clear();
    for (const int64_t word : p.rows.distinct()) {
      for (const uint32_t row : table.RowsOf(p.words.features[word * p.words.attrs + i])) {
        if (std::exchange(p.row_seen[row], 1) == 0) named.push_back(row);
      }
    }
    for (const uint32_t row : named) p.row_seen[row] = 0;
  }
  return p.touched;
}

double NerModel::Train(DocRefs docs, float dropout, Random random, ParamGradients& params) {
  Parts& p = *parts_;
  p.rows.Clear();
  p.walks.clear();
  const int64_t walk_length = DrawWalkLength(p.oracle_cut_size, random.Fork("cut"));
  for (const Doc* doc : docs) {
    const auto size = static_cast<int32_t>(doc->words.size());
    if (size == 0) continue;
    const int32_t first = p.rows.Add(*doc, 0, size);
    AddTrainingWalks(p.rows.tokens(), first, first + size, walk_length, p.walks);
  }
  if (p.walks.empty()) {
    for (int i = 0; i < std::ssize(p.params); ++i) params.Push({p.first_param + i});
    return 0;
  }

  const ConstMatrix vectors = p.tok2vec.Forward(params, p.rows, dropout, random.Fork("tok2vec"));
  p.ner.Forward(params, vectors, p.rows.tokens(), p.walks,
                Dropout::EachElement(kHiddenDropout, random.Fork("ner")));
  p.ner.Backward(params, p.tok2vec.OutputGradient());
  p.tok2vec.Backward(params);
  return p.ner.ReadLoss();
}

std::vector<std::vector<Entity>> NerModel::Predict(DocRefs docs, ParamValues& params) {
  std::vector<std::vector<Entity>> entities(docs.size());
  const int64_t usual_size = kSliceRows * parts_->threads;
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

  ner.Forward(values, tok2vec.Predict(values, rows), rows.tokens(), walks, {});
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

SpacyTensors NerModel::ToSpacy(ParamValues& params) const {
  SpacyTensors tensors;
  int index = parts_->first_param;
  for (const ParamSpec& param : parts_->params) {
    tensors[param.key.ToString()] = ToSpacyLayout(param, params.Values({index++}));
  }
  return tensors;
}

absl::StatusOr<LoadedWeights> NerModel::FromSpacy(const SpacyTensors& tensors) const {
  LoadedWeights weights;
  weights.tensors.resize(parts_->first_param);
  for (const ParamSpec& param : parts_->params) {
    ASSIGN_OR_RETURN(weights.tensors.emplace_back(), FromSpacyLayout(param, tensors));
  }
  return weights;
}

}  // namespace peertrain::trainer
