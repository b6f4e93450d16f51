// What a reader learns about vectors, and where it puts their numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

namespace peertrain::trainer {

// All but the numbers.
struct VectorCatalog {
  std::string format;
  std::string attr = "ORTH";
  absl::flat_hash_map<uint64_t, int32_t> row_of_key;
  std::vector<std::string> words;
  std::vector<std::string> warnings;
};

// Takes the table's rows in order. All have the same width.
using RowSink = std::function<absl::Status(std::span<const float>)>;

inline bool AllFinite(std::span<const float> row) {
  bool finite = true;
  for (const float value : row) finite &= value - value == 0;
  return finite;
}

}  // namespace peertrain::trainer
