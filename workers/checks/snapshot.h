#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace peertrain::trainer {

// Where a matrix lies in its allocation, in elements. All the rest is its border.
struct Inset {
  int64_t first = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;
  int64_t allocated = 0;

  bool Holds(int64_t element) const {
    const int64_t place = element - first;
    return place >= 0 && place < rows * stride && place % stride < cols;
  }
};

// How to compare the elements of one type.
struct ElementType {
  size_t size = 0;
  // Bit for bit, apart from a struct's padding.
  bool (*same)(const std::byte* a, const std::byte* b) = nullptr;
  // Null unless it is a number.
  double (*value)(const std::byte* element) = nullptr;
};

// The host's copy of one of a kernel's arguments, with its border.
struct Snapshot {
  std::string name;
  ElementType type;
  Inset inset;
  // The error that rounding may explain in each row; empty for none. Infinite where the contract
  // leaves a row open.
  std::vector<double> tolerances;
  std::vector<std::byte> bytes;
};

struct Difference {
  // As a share of the tolerance.
  double worst_error = 0;
  // The first element that is wrong, or empty.
  std::string description;
};

// With the tolerances of `expected`. A NaN matches any other.
Difference Compare(const std::vector<Snapshot>& expected, const std::vector<Snapshot>& actual);

// The first element that has other bits in the second run, or empty.
std::string CompareBits(const std::vector<Snapshot>& first, const std::vector<Snapshot>& second);

}  // namespace peertrain::trainer
