#include "components/tok2vec.h"

#include <iterator>

namespace peertrain::trainer {
namespace {

// spaCy does not let the config change it.
constexpr int kMixPieces = 3;

std::vector<HashEmbed> MakeTables(Device& device, Model& model, const ModelSpec& spec,
                                  ParamOptions options) {
  std::vector<HashEmbed> tables;
  tables.reserve(spec.rows.size());
  for (int i = 0; i < std::ssize(spec.rows); ++i) {
    tables.emplace_back(device, model, i, spec.rows[i], spec.width, options);
  }
  return tables;
}

}  // namespace

Tok2Vec::Tok2Vec(Device& device, Model& model, const ModelSpec& spec, const WordTable& words,
                 ParamOptions table_options)
    : device_(device),
      words_(words),
      width_(spec.width),
      tables_(MakeTables(device, model, spec, table_options)),
      mix_(device, model, "mix", static_cast<int>(tables_.size()) * width_, width_, kMixPieces),
      encoder_(device, model, width_, spec.depth, spec.window_size, spec.maxout_pieces) {
  for (size_t i = 0; i < tables_.size(); ++i) lookups_.emplace_back(device);
}

void Tok2Vec::LayOut(const TokenRows& rows, BatchLayout& layout) const {
  layout.slots.indices = rows.slots();
  layout.tables.resize(tables_.size());
  for (int64_t i = 0; i < std::ssize(tables_); ++i) {
    layout.tables[i].param = tables_[i].param();
    HostLookups& lookups = layout.tables[i].lookups;
    lookups.per_row = HashEmbed::kRowsPerFeature;
    lookups.indices.clear();
    for (const int64_t word : rows.distinct()) {
      for (const uint32_t row : tables_[i].RowsOf(words_.features[word * words_.attrs + i])) {
        lookups.indices.push_back(static_cast<int32_t>(row));
      }
    }
  }
}

void Tok2Vec::Upload(const BatchLayout& layout) {
  slots_.Upload(layout.slots);
  for (size_t i = 0; i < tables_.size(); ++i) lookups_[i].Upload(layout.tables[i].lookups);
}

ConstMatrix Tok2Vec::Forward(ParamValues& params, float dropout, Random random) {
  const Matrix embedded = Embed(params, dropout, random.Fork("embed"));
  return encoder_.Forward(params, embedded, dropout, random.Fork("encode"));
}

Matrix Tok2Vec::OutputGradient() {
  return gradient_.Resize(embedded_.view().rows, width_).Trim(margin());
}

void Tok2Vec::Backward(ParamGradients& params) {
  const Matrix gradient = gradient_.view();
  device_.Zero(gradient.Rows(0, margin()));
  device_.Zero(gradient.Rows(gradient.rows - margin(), margin()));
  encoder_.Backward(params, gradient);
  EmbedBackward(params, gradient);
}

ConstMatrix Tok2Vec::Predict(ParamValues& params) {
  return encoder_.Predict(params, Embed(params, 0, Random(0)));
}

// The tables' dropout is the same for all rows, so everything up to the mixing block's dropout
// depends on the word alone, and is done once for each distinct one.
Matrix Tok2Vec::Embed(ParamValues& params, float dropout, Random random) {
  const int64_t words = lookups_[0].view().indices.rows;
  const Matrix concatenated = concatenated_.Resize(words, std::ssize(tables_) * width_);
  for (int64_t i = 0; i < std::ssize(tables_); ++i) {
    tables_[i].Forward(params, lookups_[i].view(), Dropout::WholeColumns(dropout, random.Fork(i)),
                       concatenated.Cols(i * width_, width_));
  }
  const Matrix mixed = mixed_.Resize(words, width_);
  mix_.Forward(params, concatenated, {}, {}, mixed, mix_saved_);

  const ConstIndices slots = slots_.view().indices;
  const Matrix embedded = embedded_.Resize(slots.rows, width_);
  mix_dropout_ = Dropout::EachElement(dropout, random.Fork("mix"));
  device_.Gather(mixed, slots, mix_dropout_, embedded);
  return embedded;
}

void Tok2Vec::EmbedBackward(ParamGradients& params, ConstMatrix d_embedded) {
  const Matrix d_mixed = mixed_.view();
  device_.Zero(d_mixed);
  device_.GatherBackward(d_embedded, slots_.view(), mix_dropout_, d_mixed);

  const Matrix d_concatenated = d_concatenated_.Resize(d_mixed.rows, concatenated_.view().cols);
  device_.Zero(d_concatenated);
  mix_.Backward(params, mix_saved_, d_mixed, d_concatenated);
  for (int64_t i = 0; i < std::ssize(tables_); ++i) {
    tables_[i].Backward(params, d_concatenated.Cols(i * width_, width_));
  }
}

}  // namespace peertrain::trainer
