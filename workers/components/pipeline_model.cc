#include "components/pipeline_model.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "components/entity_recognizer.h"
#include "components/size_buckets.h"
#include "components/tagger.h"
#include "components/text_categorizer.h"
#include "components/tok2vec.h"
#include "components/token_rows.h"
#include "components/transformer_encoder.h"
#include "components/word_guesser.h"

namespace peertrain::trainer {
namespace {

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

// An encoder or a head, and its stretch of the model's parameters.
template <typename Layers>
struct Declared {
  std::unique_ptr<Layers> layers;
  int first_param = 0;
  int end_param = 0;

  void PushAll(ParamGradients& params) const {
    for (int index = first_param; index < end_param; ++index) params.Push({index});
  }
};

// Has `make` add its parameters to a copy of `model`, so that they can be frozen on the way.
template <typename Layers, typename Make>
Declared<Layers> Declare(Model& model, bool frozen, const Make& make) {
  Model copy = model;
  Declared<Layers> declared{make(copy), static_cast<int>(model.params().size()),
                            static_cast<int>(copy.params().size())};
  for (const ParamSpec& param : std::span(copy.params()).subspan(declared.first_param)) {
    model.Add(param.key, param.shape, param.initializer,
              frozen ? ParamOptions{.frozen = true} : param.options);
  }
  return declared;
}

bool NerFollowsSenter(const ModelSpec& spec) {
  const HeadSpec* senter = spec.Find(HeadKind::kSenter);
  const HeadSpec* ner = spec.Find(HeadKind::kNer);
  return senter != nullptr && ner != nullptr && senter < ner;
}

std::unique_ptr<Head> MakeHead(Device& device, Model& model, const ModelSpec& spec,
                               const HeadSpec& head, const WordTable& words, ParamOptions tables) {
  if (head.categorizes()) {
    return std::make_unique<TextCategorizer>(device, model, spec, head, words, tables);
  }
  const int width = spec.encoders[head.encoder].width;
  if (head.tags_words()) return std::make_unique<Tagger>(device, model, head, width);
  if (head.kind == HeadKind::kPretraining) {
    return std::make_unique<WordGuesser>(device, model, spec, head, words);
  }
  return std::make_unique<EntityRecognizer>(device, model, head.ner, width, words,
                                            NerFollowsSenter(spec));
}

// The heads that predict in each pass over the docs. An NER comes first in its pass, as it may cut
// a slice short, and has a pass of its own when it needs the sentences.
std::vector<std::vector<size_t>> PredictionStages(const ModelSpec& spec) {
  std::vector<std::vector<size_t>> stages(NerFollowsSenter(spec) ? 2 : 1);
  for (size_t i = 0; i < spec.heads.size(); ++i) {
    if (spec.heads[i].kind == HeadKind::kNer) {
      stages.back().insert(stages.back().begin(), i);
    } else {
      stages.front().push_back(i);
    }
  }
  return stages;
}

int64_t BytesOf(const BatchLayout& layout) {
  int64_t bytes = 0;
  const auto add = [&](const auto&... lists) { ((bytes += std::span(lists).size_bytes()), ...); };
  add(layout.slots.indices, layout.slots.order);
  BatchLayout::ForEachTable(
      layout, [&](const TableLayout& table) { add(table.lookups.indices, table.lookups.order); });
  for (const EncoderLayout& encoder : layout.encoders) {
    add(encoder.vectors);
    if (!encoder.vectors.empty()) add(layout.slots.indices);
    for (const SpanPack& pack : encoder.packs) {
      add(pack.starts, pack.positions.indices, pack.positions.order);
      for (const HostSparseRows* shares : {&pack.word_shares, &pack.piece_shares}) {
        add(shares->starts, shares->columns, shares->values);
      }
    }
  }
  for (const HeadLayout& head : layout.heads) {
    add(head.tokens, head.classes, head.walks, head.word_ranges, head.ngram_ranges,
        head.masked.indices, head.masked.order, head.targets);
  }
  return bytes;
}

}  // namespace

struct PipelineModel::Parts {
  Parts(Device& device, const ModelSpec& spec, const WordTable& words, const ModelOptions& options)
      : device(device),
        spec(spec),
        slice_rows(options.slice_rows),
        word_counts(options.word_counts),
        rows(words, spec.margin()) {}

  // Fills in the layout's slots and encoders from `rows`, and docs.rows.
  void LayOutRows(const WordDropout& hidden_from_ner, BatchLayout& layout);
  BatchLayout Blank(int64_t padded_rows) const;
  void FindTouchedRows(TableLayout& table);
  void Upload(const BatchLayout& layout);
  // Of the heads that listen to an encoder, or to none for −1.
  void TrainHeads(int encoder, const BatchLayout& layout, HeadPass pass);
  bool AnyLearns(int encoder, const BatchLayout& layout) const;
  // Predicts about `size` rows from `from` on, and returns the place to go on from.
  Place PredictSlice(DocRefs all, Place from, int64_t size, std::span<const size_t> stage,
                     ParamValues& values, std::span<Prediction> predictions);

  Device& device;
  ModelSpec spec;
  int64_t slice_rows;
  std::span<const int64_t> word_counts;
  std::vector<Declared<Encoder>> encoders;
  // One of those, or null.
  TransformerEncoder* transformer = nullptr;
  std::vector<Declared<Head>> heads;
  LookupBuffer slots{device};
  LossSum loss{device};
  // A head's gradient before its grad_factor.
  Buffer<float> unscaled{device};

  // What UploadAhead sent, while the device still has it.
  const BatchLayout* uploaded = nullptr;
  TokenRows rows;
  DocRows docs;
  std::vector<WordId> masked;
  BatchLayout slice;
  // All zero between calls.
  std::vector<uint8_t> row_seen;
};

PipelineModel::PipelineModel(Device& device, const ModelSpec& spec, const WordTable& words,
                             Model& model, const ModelOptions& options)
    : parts_(std::make_unique<Parts>(device, spec, words, options)) {
  const ParamOptions tables{.row_transport = options.row_transport};
  for (int i = 0; i < std::ssize(spec.encoders); ++i) {
    const auto make = [&](Model& to) -> std::unique_ptr<Encoder> {
      if (!spec.encoders[i].transformer) {
        return std::make_unique<Tok2Vec>(device, to, spec, i, words, tables);
      }
      auto made = std::make_unique<TransformerEncoder>(device, to, spec, i, words, tables,
                                                       options.transformer);
      parts_->transformer = made.get();
      return made;
    };
    parts_->encoders.push_back(Declare<Encoder>(model, spec.encoders[i].frozen, make));
  }
  for (const HeadSpec& head : spec.heads) {
    parts_->heads.push_back(Declare<Head>(
        model, false, [&](Model& to) { return MakeHead(device, to, spec, head, words, tables); }));
  }
}

PipelineModel::~PipelineModel() = default;

int PipelineModel::margin() const { return parts_->spec.margin(); }

int64_t PipelineModel::SizeOf(const Doc& doc) {
  TransformerEncoder* transformer = parts_->transformer;
  return std::max(std::ssize(doc.words), transformer ? transformer->CountPieces(doc) : 0);
}

int64_t PipelineModel::UploadBytes(int64_t rows) const {
  constexpr int64_t kSample = PaddedRows(1024);
  return (PaddedRows(rows) + kSample - 1) / kSample * BytesOf(parts_->Blank(kSample));
}

void PipelineModel::Parts::LayOutRows(const WordDropout& hidden_from_ner, BatchLayout& layout) {
  layout.slots.indices = rows.slots();
  int64_t words = std::ssize(rows.distinct());
  if (device.is_gpu()) {
    layout.slots.indices.resize(PaddedRows(layout.slots.rows()), TokenRows::kPadding);
    words = PaddedWords(words, layout.slots.rows());
  }
  docs.rows = std::max<int64_t>(0, layout.slots.rows() - 2 * spec.margin());
  layout.encoders.resize(encoders.size());
  const HeadSpec* ner = spec.Find(HeadKind::kNer);
  for (int i = 0; i < std::ssize(encoders); ++i) {
    const WordDropout hidden =
        ner != nullptr && ner->encoder == i ? hidden_from_ner : WordDropout();
    encoders[i].layers->LayOut(rows, docs, words, hidden, layout.encoders[i]);
  }
}

// At worst every row has a word and a walk of its own.
BatchLayout PipelineModel::Parts::Blank(int64_t padded_rows) const {
  BatchLayout layout{.slots = BlankLookups(padded_rows, 1)};
  for (const auto& encoder : encoders) {
    encoder.layers->LayOutBlank(padded_rows, layout.encoders.emplace_back());
  }
  for (const auto& head : heads) {
    head.layers->LayOutBlank(padded_rows, layout.heads.emplace_back(HeadLayout{.learns = true}));
  }
  return layout;
}

void PipelineModel::Parts::FindTouchedRows(TableLayout& table) {
  table.touched.clear();
  for (const int32_t row : table.lookups.indices) {
    if (row >= std::ssize(row_seen)) row_seen.resize(row + 1);
    if (row >= 0 && std::exchange(row_seen[row], 1) == 0) table.touched.push_back(row);
  }
  for (const uint32_t row : table.touched) row_seen[row] = 0;
}

void PipelineModel::LayOut(DocRefs docs, Random random, BatchLayout& layout) {
  Parts& p = *parts_;
  if (p.uploaded == &layout) p.uploaded = nullptr;
  const HeadSpec* pretraining = p.spec.Find(HeadKind::kPretraining);
  p.rows.Clear();
  p.docs.parts.clear();
  for (size_t place = 0; place < docs.size(); ++place) {
    const Doc& doc = *docs[place];
    const auto size = static_cast<int32_t>(doc.words.size());
    if (size == 0) continue;
    if (pretraining) MaskWords(doc.words, place, pretraining->pretraining.mask, random, p.masked);
    const int32_t first = p.rows.Add(pretraining ? p.masked : doc.words, 0, size);
    p.docs.parts.push_back(
        {&doc, place, doc.context_before, size - doc.context_after, first + doc.context_before});
  }
  layout.random = random;
  p.LayOutRows({p.word_counts, random.Fork("words")}, layout);
  layout.heads.resize(p.heads.size());
  for (size_t i = 0; i < p.heads.size(); ++i) {
    p.heads[i].layers->LayOut(p.docs, random, layout.heads[i]);
  }
  BatchLayout::ForEachTable(layout, [&](TableLayout& table) {
    p.FindTouchedRows(table);
    if (p.device.is_gpu()) table.lookups.Sort();
  });
  if (p.device.is_gpu()) layout.slots.Sort();
}

// All before the first kernel, since an upload would end a GPU's graph.
void PipelineModel::Parts::Upload(const BatchLayout& layout) {
  if (std::exchange(uploaded, nullptr) == &layout) return;
  slots.Upload(layout.slots);
  for (size_t i = 0; i < encoders.size(); ++i) encoders[i].layers->Upload(layout.encoders[i]);
  for (size_t i = 0; i < heads.size(); ++i) heads[i].layers->Upload(layout.heads[i]);
}

bool PipelineModel::Parts::AnyLearns(int encoder, const BatchLayout& layout) const {
  for (size_t i = 0; i < heads.size(); ++i) {
    if (spec.heads[i].encoder == encoder && layout.heads[i].learns) return true;
  }
  return false;
}

void PipelineModel::Parts::TrainHeads(int encoder, const BatchLayout& layout, HeadPass pass) {
  for (size_t i = 0; i < heads.size(); ++i) {
    if (spec.heads[i].encoder != encoder) continue;
    if (!layout.heads[i].learns) {
      heads[i].PushAll(pass.params);
      continue;
    }
    if (spec.heads[i].grad_factor == 1 || pass.dx.data == nullptr) {
      heads[i].layers->Train(pass);
    } else {
      HeadPass apart = pass;
      apart.dx = unscaled.Resize(pass.dx.rows, pass.dx.cols);
      apart.write = Write::kOverwrite;
      heads[i].layers->Train(apart);
      device.Scale(spec.heads[i].grad_factor, apart.dx, pass.write, pass.dx);
    }
    pass.write = Write::kAdd;
  }
}

void PipelineModel::Train(const BatchLayout& layout, float dropout, ParamGradients& params) {
  Parts& p = *parts_;
  p.Upload(layout);
  const HeadPass no_input{params, {}, {}, Write::kOverwrite, dropout, layout.random, p.loss};
  p.TrainHeads(-1, layout, no_input);
  for (int i = 0; i < std::ssize(p.encoders); ++i) {
    const EncoderSpec& spec = p.spec.encoders[i];
    Encoder& encoder = *p.encoders[i].layers;
    const bool learns = p.AnyLearns(i, layout);
    HeadPass pass = no_input;
    if (learns && spec.frozen) {
      pass.x = encoder.Predict(params, p.slots.view());
    } else if (learns) {
      const Random random = layout.random.Fork(spec.prefix + "tok2vec");
      pass.x = encoder.Forward(params, p.slots.view(), dropout, random);
      pass.dx = encoder.OutputGradient();
    }
    p.TrainHeads(i, layout, pass);
    if (spec.frozen) continue;
    learns ? encoder.Backward(params) : p.encoders[i].PushAll(params);
  }
  p.device.Submit();
}

void PipelineModel::UploadAhead(const BatchLayout& layout) {
  parts_->Upload(layout);
  parts_->uploaded = &layout;
}

double PipelineModel::TakeLoss() { return parts_->loss.Take(); }

void PipelineModel::Rehearse(int64_t rows) {
  NoParams params;
  Train(parts_->Blank(PaddedRows(rows)), 0, params);
  TakeLoss();
  for (const auto& head : parts_->heads) head.layers->RehearseDownloads();
}

std::vector<Prediction> PipelineModel::Predict(DocRefs docs, ParamValues& params) {
  Parts& p = *parts_;
  std::vector<Prediction> predictions(docs.size());
  // A slice has a margin at either end, and one more may come before its last doc.
  const int64_t usual_size = std::max(p.slice_rows - 3 * margin(), p.slice_rows / 2);
  for (const std::vector<size_t>& stage : PredictionStages(p.spec)) {
    int64_t size = usual_size;
    for (Place place; place.doc < docs.size();) {
      const Place next = p.PredictSlice(docs, place, size, stage, params, predictions);
      // No progress means an entity longer than the slice.
      size = next == place ? 2 * size : usual_size;
      place = next;
    }
  }
  for (const auto& head : p.heads) head.layers->FinishPredicting(params, predictions);
  return predictions;
}

Place PipelineModel::Parts::PredictSlice(DocRefs all, Place from, int64_t size,
                                         std::span<const size_t> stage, ParamValues& values,
                                         std::span<Prediction> predictions) {
  rows.Clear();
  docs.parts.clear();
  for (Place next = from; next.doc < all.size() && rows.output_rows() < size;
       next = {next.doc + 1, 0}) {
    const Doc& doc = *all[next.doc];
    const int64_t end = std::min(std::ssize(doc.words), next.token + size - rows.output_rows());
    if (end == next.token) continue;
    docs.parts.push_back({&doc, next.doc, static_cast<int32_t>(next.token),
                          static_cast<int32_t>(end), rows.Add(doc.words, next.token, end)});
  }
  if (docs.parts.empty()) return {all.size(), 0};

  uploaded = nullptr;
  LayOutRows({}, slice);
  slots.Upload(slice.slots);
  std::vector<ConstMatrix> encoded(encoders.size());
  for (const size_t head : stage) {
    const int i = spec.heads[head].encoder;
    if (i >= 0 && encoded[i].rows == 0) {
      encoders[i].layers->Upload(slice.encoders[i]);
      encoded[i] = encoders[i].layers->Predict(values, slots.view());
    }
    heads[head].layers->Predict(values, i >= 0 ? encoded[i] : ConstMatrix{}, docs, predictions);
  }
  const DocPart& last = docs.parts.back();
  return last.end < std::ssize(last.doc->words) ? Place{last.place, last.end}
                                                : Place{last.place + 1, 0};
}

}  // namespace peertrain::trainer
