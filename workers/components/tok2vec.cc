#include "components/tok2vec.h"

#include <algorithm>
#include <iterator>

namespace peertrain::trainer {
namespace {

// spaCy does not let the config change it.
constexpr int kMixPieces = 3;

std::vector<HashEmbed> MakeTables(Device& device, Model& model, const EncoderSpec& spec,
                                  ParamOptions options) {
  std::vector<HashEmbed> tables;
  tables.reserve(spec.rows.size());
  for (int i = 0; i < std::ssize(spec.rows); ++i) {
    tables.emplace_back(device, model, i, spec.rows[i], spec.width, options, spec.prefix);
  }
  return tables;
}

std::optional<VectorProjection> MakeProjection(Device& device, Model& model,
                                               const EncoderSpec& spec, int vectors_width) {
  if (!spec.static_vectors) return std::nullopt;
  return std::make_optional<VectorProjection>(device, model, spec.prefix + "vectors", vectors_width,
                                              spec.width);
}

WindowEncoder MakeEncoder(Device& device, Model& model, const EncoderSpec& spec) {
  return {device, model, spec.width, spec.depth, spec.window_size, spec.maxout_pieces, spec.prefix};
}

}  // namespace

Tok2Vec::Tok2Vec(Device& device, Model& model, const ModelSpec& pipeline, int index,
                 const WordTable& words, ParamOptions table_options)
    : device_(device),
      words_(words),
      width_(pipeline.encoders[index].width),
      rows_margin_(pipeline.margin()),
      key_column_(pipeline.ColumnOf(pipeline.vectors.attr)),
      vectors_(pipeline.vectors),
      unknown_takes_last_vector_(pipeline.encoders[index].unknown_takes_last_vector),
      tables_(MakeTables(device, model, pipeline.encoders[index], table_options)),
      projection_(MakeProjection(device, model, pipeline.encoders[index], vectors_.width)),
      mix_(device, model, pipeline.encoders[index].prefix + "mix", inputs() * width_, width_,
           kMixPieces),
      encoder_(MakeEncoder(device, model, pipeline.encoders[index])) {
  for (const std::string& attr : pipeline.encoders[index].attrs) {
    columns_.push_back(pipeline.ColumnOf(attr));
    names_word_.push_back(NamesWord(attr));
    lookups_.emplace_back(device);
  }
}

void Tok2Vec::LayOut(const TokenRows& rows, const DocRows&, int64_t words,
                     const WordDropout& hidden, EncoderLayout& layout) {
  layout.tables.resize(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    layout.tables[i].param = tables_[i].param();
    HostLookups& lookups = layout.tables[i].lookups;
    lookups.per_row = HashEmbed::kRowsPerFeature;
    lookups.indices.clear();
    for (const WordId word : rows.distinct()) {
      uint64_t feature = words_.Feature(word, columns_[i]);
      if (names_word_[i]) feature = hidden.StandIn(word).value_or(feature);
      for (const uint32_t row : tables_[i].RowsOf(feature)) {
        lookups.indices.push_back(static_cast<int32_t>(row));
      }
    }
    lookups.indices.resize(words * lookups.per_row, -1);
  }
  if (projection_) LayOutVectors(rows, words, layout.vectors);
}

void Tok2Vec::LayOutVectors(const TokenRows& rows, int64_t words,
                            std::vector<float>& vectors) const {
  vectors.assign(words * vectors_.width, 0);
  float* next = vectors.data();
  for (const WordId word : rows.distinct()) {
    const float* vector = vectors_.find(words_.Feature(word, key_column_));
    if (vector == nullptr && unknown_takes_last_vector_) vector = vectors_.last_row;
    if (vector != nullptr) std::copy_n(vector, vectors_.width, next);
    next += vectors_.width;
  }
}

void Tok2Vec::LayOutBlank(int64_t words, EncoderLayout& layout) const {
  layout.tables.assign(tables_.size(),
                       {.lookups = BlankLookups(words, HashEmbed::kRowsPerFeature)});
  if (projection_) layout.vectors.resize(words * vectors_.width);
}

void Tok2Vec::Upload(const EncoderLayout& layout) {
  for (size_t i = 0; i < tables_.size(); ++i) lookups_[i].Upload(layout.tables[i].lookups);
  if (projection_) projection_->Upload(layout.vectors);
}

ConstMatrix Tok2Vec::Forward(ParamValues& params, Lookups slots, float dropout, Random random) {
  const Matrix embedded = Embed(params, slots, dropout, random.Fork("embed"));
  return encoder_.Forward(params, embedded, dropout, random.Fork("encode"));
}

Matrix Tok2Vec::OutputGradient() {
  return gradient_.Resize(embedded_.view().rows, width_).Trim(rows_margin_);
}

void Tok2Vec::Backward(ParamGradients& params) {
  const Matrix gradient = gradient_.view();
  device_.Zero(gradient.Rows(0, rows_margin_));
  device_.Zero(gradient.Rows(gradient.rows - rows_margin_, rows_margin_));
  encoder_.Backward(params, gradient.Trim(rows_margin_ - encoder_.margin()));
  EmbedBackward(params, gradient);
}

ConstMatrix Tok2Vec::Predict(ParamValues& params, Lookups slots) {
  return encoder_.Predict(params, Embed(params, slots, 0, Random(0)));
}

// The inputs' dropout is the same for all rows, so everything up to the mixing block's dropout
// depends on the word alone, and is done once for each distinct one.
Matrix Tok2Vec::Embed(ParamValues& params, Lookups slots, float dropout, Random random) {
  const int64_t words = lookups_[0].view().indices.rows;
  const Matrix concatenated = concatenated_.Resize(words, int64_t{inputs()} * width_);
  for (int64_t i = 0; i < inputs(); ++i) {
    const Dropout mask = Dropout::WholeColumns(dropout, random.Fork(i));
    const Matrix y = concatenated.Cols(i * width_, width_);
    if (i < std::ssize(tables_)) {
      tables_[i].Forward(params, lookups_[i].view(), mask, y);
    } else {
      projection_->Forward(params, mask, y);
    }
  }
  const Matrix mixed = mixed_.Resize(words, width_);
  mix_.Forward(params, concatenated, {}, {}, mixed, mix_saved_);

  slots_ = slots;
  const Matrix embedded = embedded_.Resize(slots.indices.rows, width_);
  mix_dropout_ = Dropout::EachElement(dropout, random.Fork("mix"));
  device_.Gather(mixed, slots.indices, mix_dropout_, embedded);
  // Another encoder may need more context than this one.
  return embedded.Trim(rows_margin_ - encoder_.margin());
}

void Tok2Vec::EmbedBackward(ParamGradients& params, ConstMatrix d_embedded) {
  const Matrix d_mixed = mixed_.view();
  device_.Zero(d_mixed);
  device_.GatherBackward(d_embedded, slots_, mix_dropout_, d_mixed);

  const Matrix d_concatenated = d_concatenated_.Resize(d_mixed.rows, concatenated_.view().cols);
  device_.Zero(d_concatenated);
  mix_.Backward(params, mix_saved_, d_mixed, d_concatenated);
  for (int64_t i = 0; i < inputs(); ++i) {
    const Matrix dy = d_concatenated.Cols(i * width_, width_);
    if (i < std::ssize(tables_)) {
      tables_[i].Backward(params, dy);
    } else {
      projection_->Backward(params, dy);
    }
  }
}

}  // namespace peertrain::trainer
