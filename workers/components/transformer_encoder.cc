#include "components/transformer_encoder.h"

#include <algorithm>

namespace peertrain::trainer {
namespace {

std::span<const WordId> WordsIn(const Doc& doc, TokenRange span) {
  return std::span(doc.words).subspan(span.start, span.end - span.start);
}

// For a word's piece at `place`, of `count`.
float ShareOfPiece(PiecePooling pooling, int32_t place, int32_t count) {
  switch (pooling) {
    case PiecePooling::kMean:
      return 1 / static_cast<float>(count);
    case PiecePooling::kFirst:
      return place == 0 ? 1 : 0;
    case PiecePooling::kLast:
      return place == count - 1 ? 1 : 0;
    default:
      return 1;
  }
}

}  // namespace

TransformerEncoder::TransformerEncoder(Device& device, Model& model, const ModelSpec& pipeline,
                                       int index, const WordTable& words,
                                       ParamOptions table_options, TransformerBudget budget)
    : device_(device),
      spec_(*pipeline.encoders[index].transformer),
      pack_rows_(std::max<int64_t>(budget.rows, spec_.most_pieces)),
      splitter_(spec_, words, pipeline.ColumnOf("SPACY")),
      transformer_(device, model, spec_.shape, table_options, {pack_rows_, budget.kept_layers}) {}

int64_t TransformerEncoder::CountPieces(const Doc& doc) {
  const auto length = static_cast<int32_t>(doc.words.size());
  int64_t pieces = 0;
  for (const TokenRange span : SpansOver(spec_, length, {0, length})) {
    pieces += std::ssize(splitter_.Split(WordsIn(doc, span)));
  }
  return pieces;
}

void TransformerEncoder::BeginPack(EncoderLayout& layout) const {
  layout.tables.push_back({.param = transformer_.word_table()});
  layout.packs.emplace_back();
}

void TransformerEncoder::AddSpan(const DocPart& part, TokenRange span, EncoderLayout& layout) {
  const std::span<const Subword> pieces = splitter_.Split(WordsIn(*part.doc, span));
  if (pieces.empty()) return;
  if (layout.packs.back().starts.back() + std::ssize(pieces) > pack_rows_) BeginPack(layout);
  SpanPack& pack = layout.packs.back();
  const TransformerShape& shape = spec_.shape;
  int32_t position = shape.first_position();
  for (const Subword piece : pieces) {
    layout.tables.back().lookups.indices.push_back(piece.id);
    // RoBERTa does not count its padding piece, even where a text spells it out.
    const bool counts = shape.first_position() == 0 || piece.id != shape.padding_id;
    pack.positions.indices.push_back(counts ? position++ : shape.padding_id);

    const TokenRange words = splitter_.WordsOf(piece);
    const int32_t end = std::min(span.start + words.end, part.end);
    for (int32_t word = std::max(span.start + words.start, part.begin); word < end; ++word) {
      pack.piece_shares.columns.push_back(part.first_row + word - part.begin);
    }
    pack.piece_shares.starts.push_back(static_cast<int32_t>(pack.piece_shares.columns.size()));
  }
  pack.starts.push_back(static_cast<int32_t>(pack.positions.rows()));
  pack.longest = std::max(pack.longest, std::ssize(pieces));
}

void TransformerEncoder::WeighPieces(int64_t rows, EncoderLayout& layout) const {
  std::vector<int32_t> counts(rows);
  for (const SpanPack& pack : layout.packs) {
    for (const int32_t row : pack.piece_shares.columns) ++counts[row];
  }
  std::vector<int32_t> seen(rows);
  for (SpanPack& pack : layout.packs) {
    for (const int32_t row : pack.piece_shares.columns) {
      pack.piece_shares.values.push_back(ShareOfPiece(spec_.pooling, seen[row]++, counts[row]));
    }
    pack.word_shares = pack.piece_shares.Transposed(rows);
  }
}

void TransformerEncoder::LayOut(const TokenRows&, const DocRows& docs, int64_t, const WordDropout&,
                                EncoderLayout& layout) {
  layout = {};
  BeginPack(layout);
  for (const DocPart& part : docs.parts) {
    const auto length = static_cast<int32_t>(part.doc->words.size());
    for (const TokenRange span : SpansOver(spec_, length, {part.begin, part.end})) {
      AddSpan(part, span, layout);
    }
  }
  WeighPieces(docs.rows, layout);
  if (!device_.is_gpu()) return;
  for (SpanPack& pack : layout.packs) pack.positions.Sort();
}

void TransformerEncoder::LayOutBlank(int64_t rows, EncoderLayout& layout) const {
  const auto shares = [&](int64_t count) -> HostSparseRows {
    return {std::vector<int32_t>(count + 1), std::vector<int32_t>(pack_rows_ + 2 * rows),
            std::vector<float>(pack_rows_ + 2 * rows)};
  };
  layout.tables = {{.lookups = BlankLookups(pack_rows_, 1)}};
  layout.packs = {{.starts = std::vector<int32_t>(pack_rows_ + 1),
                   .longest = spec_.most_pieces,
                   .positions = BlankLookups(pack_rows_, 1),
                   .word_shares = shares(rows),
                   .piece_shares = shares(pack_rows_)}};
}

ConstMatrix TransformerEncoder::RunPack(ParamValues& params, size_t pack) {
  const SpanPack& spans = layout_->packs[pack];
  ids_.Upload(layout_->tables[pack].lookups);
  positions_.Upload(spans.positions);
  const PackedSequences input{.words = ids_.view(),
                              .positions = positions_.view(),
                              .starts = starts_.Upload(spans.starts).data,
                              .count = std::ssize(spans.starts) - 1,
                              .longest = spans.longest};
  return random_ ? transformer_.Forward(params, input, random_->Fork(pack))
                 : transformer_.Predict(params, input);
}

ConstMatrix TransformerEncoder::PoolPacks(ParamValues& params) {
  const Matrix pooled =
      pooled_.Resize(std::ssize(layout_->packs[0].word_shares.starts) - 1, width());
  for (size_t pack = 0; pack < layout_->packs.size(); ++pack) {
    const SparseRows shares = pooling_.Upload(layout_->packs[pack].word_shares);
    device_.MultiplySparse(shares, RunPack(params, pack),
                           pack == 0 ? Write::kOverwrite : Write::kAdd, pooled);
  }
  return pooled;
}

ConstMatrix TransformerEncoder::Forward(ParamValues& params, Lookups, float, Random random) {
  random_ = random;
  return PoolPacks(params);
}

void TransformerEncoder::Backward(ParamGradients& params) {
  for (size_t pack = layout_->packs.size(); pack-- > 0;) {
    if (pack + 1 < layout_->packs.size()) RunPack(params, pack);
    device_.MultiplySparse(pooling_.Upload(layout_->packs[pack].piece_shares), gradient_.view(),
                           Write::kOverwrite, transformer_.OutputGradient());
    transformer_.Backward(params, /*push=*/pack == 0);
  }
}

ConstMatrix TransformerEncoder::Predict(ParamValues& params, Lookups) {
  random_.reset();
  return PoolPacks(params);
}

}  // namespace peertrain::trainer
