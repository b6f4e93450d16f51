#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "schema/doc.h"

namespace peertrain::trainer {

// Docs laid end to end as the rows of one matrix, with `margin` rows of context before, between
// and after them. The context is padding, except where a doc is cut: there it is the doc's words.
class TokenRows {
 public:
  static constexpr int32_t kPadding = -1;

  TokenRows(const WordTable& words, int margin) : words_(words), margin_(margin) {}

  void Clear();
  // Adds tokens [begin, end) of the doc, and returns the first's output row. Only the first doc may
  // lack its beginning, and only the last its end. Requires begin < end.
  int32_t Add(std::span<const WordId> doc, int64_t begin, int64_t end);

  // The words that occur, each once.
  const std::vector<WordId>& distinct() const { return distinct_; }
  // For each row, its word's place in distinct(), or kPadding.
  const std::vector<int32_t>& slots() const { return slots_; }
  // An encoder has an output for each row but the two outer margins.
  int64_t output_rows() const { return std::max<int64_t>(0, std::ssize(slots_) - 2 * margin_); }

 private:
  void AddSlots(std::span<const WordId> doc, int64_t begin, int64_t end);

  const WordTable& words_;
  int64_t margin_;
  std::vector<WordId> distinct_;
  std::vector<int32_t> slots_;
  // By word: its place in distinct_, or kPadding.
  std::vector<int32_t> slot_of_;
};

}  // namespace peertrain::trainer
