// A safetensors file is the length of a JSON header in 8 little-endian bytes, the header, and then
// the tensors' bytes without gaps.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/model.h"

namespace peertrain::safetensors {

static_assert(std::endian::native == std::endian::little, "values are copied as they lie");

struct Tensor {
  std::string dtype;
  Shape shape;
  // In bytes from the header's end.
  int64_t begin = 0;
  int64_t end = 0;
};

// By name.
using Tensors = std::map<std::string, Tensor>;

// The name of each parameter's tensor. InvalidArgument if two are the same.
absl::StatusOr<std::vector<std::string>> TensorNames(const Model& model);

// The bytes of one value, or 0 for a type that cannot be loaded.
int WidthOf(const std::string& dtype);

// "[3, 4]"
std::string Describe(const Shape& shape);

// All that comes before the data, in a file of the model's parameters as F32 and in their order.
absl::StatusOr<std::string> EncodeHeader(const Model& model);

// Checks too that the tensors fill `data_bytes` exactly.
absl::StatusOr<Tensors> ParseHeader(const std::string& json, int64_t data_bytes);

}  // namespace peertrain::safetensors
