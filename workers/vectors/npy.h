// NumPy's file format, for tables of floats.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

constexpr int kMaxVectorWidth = 1 << 14;
constexpr int64_t kMaxVectorRows = int64_t{1} << 26;
constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Points into the bytes that it was parsed from.
struct NpyTable {
  int64_t rows = 0;
  int width = 0;
  bool has_doubles = false;
  bool by_columns = false;
  const char* data = nullptr;

  // Whether `data` is an array of floats, row after row.
  bool is_plain() const;
  void CopyRow(int64_t row, std::span<float> out) const;
};

// `path` is for messages.
absl::StatusOr<NpyTable> ParseNpy(std::string_view bytes, const std::string& path);

// What precedes a plain table. Its size is the same for any shape.
std::string NpyHeader(int64_t rows, int width);

// Infinity for what a float cannot hold.
float NarrowToFloat(double value);

}  // namespace peertrain::trainer
