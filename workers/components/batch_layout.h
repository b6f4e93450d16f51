#pragma once

#include <cstdint>
#include <vector>

#include "nn/lookups.h"
#include "nn/sparse_rows.h"
#include "nn/transitions.h"
#include "peertrain/model.h"
#include "peertrain/random.h"

namespace peertrain::trainer {

// The rows of a parameter that a batch looks up.
struct TableLayout {
  Param param;
  // For each distinct word, n-gram or word piece, the rows that it picks.
  HostLookups lookups;
  // Those rows, each once, in no particular order: all that the batch reads and writes.
  std::vector<uint32_t> touched;
};

// Spans that a transformer takes at once, with a row for each of their pieces.
struct SpanPack {
  // As in Attention.
  std::vector<int32_t> starts = {0};
  int64_t longest = 0;
  HostLookups positions;
  // Each piece's share in each output row: by output row, and by piece.
  HostSparseRows word_shares;
  HostSparseRows piece_shares;
};

struct EncoderLayout {
  // A transformer has one for each pack, of its pieces.
  std::vector<TableLayout> tables;
  std::vector<SpanPack> packs;
  // The static vector of each distinct word.
  std::vector<float> vectors;
};

// Each kind of head uses some of these.
struct HeadLayout {
  // Whether the docs have any annotation for it.
  bool learns = false;
  // For each of the encoders' output rows.
  std::vector<Token> tokens;
  std::vector<int32_t> classes;
  std::vector<Walk> walks;
  // As Pooling::ranges, for each doc: its output rows, and its n-grams.
  std::vector<int32_t> word_ranges;
  std::vector<int32_t> ngram_ranges;
  // At most one, of n-grams.
  std::vector<TableLayout> tables;
  // The output rows of the masked words.
  HostLookups masked;
  // For each doc, or each masked word.
  std::vector<float> targets;
};

// What the device needs to know of some docs, in the host's memory. Reuse one to spare allocations.
struct BatchLayout {
  // For each row, its word's place among the distinct ones, or −1 for padding.
  HostLookups slots;
  std::vector<EncoderLayout> encoders;
  std::vector<HeadLayout> heads;
  Random random{0};

  // For `Layout` const or not.
  template <typename Layout, typename Visit>
  static void ForEachTable(Layout& layout, const Visit& visit) {
    for (auto& encoder : layout.encoders) {
      for (auto& table : encoder.tables) visit(table);
    }
    for (auto& head : layout.heads) {
      for (auto& table : head.tables) visit(table);
    }
  }
};

// For a rehearsal, in which only sizes count.
inline HostLookups BlankLookups(int64_t rows, int per_row) {
  const std::vector<int32_t> zeros(rows * per_row);
  return {.indices = zeros, .per_row = per_row, .order = zeros};
}

}  // namespace peertrain::trainer
