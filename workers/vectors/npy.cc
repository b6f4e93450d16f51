#include "vectors/npy.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

// In a Python dict, the text between the first `open` after `key` and the `close` after that.
std::string DictValue(std::string_view dict, std::string_view key, char open, char close) {
  const size_t at = dict.find(key);
  if (at == std::string_view::npos) return "";
  const size_t start = dict.find(open, at + key.size());
  if (start == std::string_view::npos) return "";
  return std::string(dict.substr(start + 1, dict.find(close, start + 1) - start - 1));
}

}  // namespace

bool NpyTable::is_plain() const {
  return !has_doubles && !by_columns && reinterpret_cast<uintptr_t>(data) % alignof(float) == 0;
}

void NpyTable::CopyRow(int64_t row, std::span<float> out) const {
  for (int column = 0; column < width; ++column) {
    const int64_t index = by_columns ? column * rows + row : row * width + column;
    if (has_doubles) {
      double value = 0;
      std::memcpy(&value, data + index * sizeof(double), sizeof(double));
      out[column] = NarrowToFloat(value);
    } else {
      std::memcpy(&out[column], data + index * sizeof(float), sizeof(float));
    }
  }
}

absl::StatusOr<NpyTable> ParseNpy(std::string_view bytes, const std::string& path) {
  const auto damaged = [&](const auto&... cause) {
    return BadInput(path, " is damaged: ", cause..., ". Copy or install the pipeline again.");
  };
  if (bytes.size() < 12 || !bytes.starts_with(kNpyMagic)) return damaged("it is no NumPy array");
  const size_t size_bytes = bytes[6] == 1 ? 2 : 4;
  uint32_t dict_size = 0;
  std::memcpy(&dict_size, bytes.data() + 8, size_bytes);
  bytes.remove_prefix(8 + size_bytes);
  if (dict_size > bytes.size()) return damaged("its header is cut short");
  const std::string_view dict = bytes.substr(0, dict_size);
  bytes.remove_prefix(dict_size);

  const std::string shape = DictValue(dict, "'shape'", '(', ')');
  const std::vector<std::string> sizes =
      absl::StrSplit(shape, absl::MaxSplits(',', 2), absl::SkipWhitespace());
  NpyTable table = {.data = bytes.data()};
  if (sizes.size() != 2 || !absl::SimpleAtoi(sizes[0], &table.rows) ||
      !absl::SimpleAtoi(sizes[1], &table.width) || table.rows < 0 || table.width < 0) {
    return damaged("its shape, ", Quoted(shape), ", is not that of a table");
  }
  if (table.rows > kMaxVectorRows || table.width > kMaxVectorWidth) {
    return BadInput(path, " has ", table.rows, " vectors of ", table.width,
                    " numbers; the limits are ", kMaxVectorRows, " and ", kMaxVectorWidth,
                    ". Use a smaller table.");
  }
  const std::string type = DictValue(dict, "'descr'", '\'', '\'');
  if (type != "<f4" && type != "<f8") {
    return BadInput(path, " holds numbers of type ", Quoted(type), ". Save them as float32.");
  }
  table.has_doubles = type == "<f8";
  table.by_columns = DictValue(dict, "'fortran_order'", ':', ',').find("True") != std::string::npos;
  const size_t size = table.rows * table.width * (table.has_doubles ? 8 : 4);
  if (bytes.size() < size) return damaged("it ends ", size - bytes.size(), " bytes early");
  return table;
}

std::string NpyHeader(int64_t rows, int width) {
  constexpr size_t kSize = 128;
  std::string header(kNpyMagic);
  header += {1, 0, kSize - 10, 0};  // The version, and the size of the rest.
  absl::StrAppend(&header, "{'descr': '<f4', 'fortran_order': False, 'shape': (", rows, ", ", width,
                  "), }");
  header.resize(kSize - 1, ' ');
  return header + '\n';
}

float NarrowToFloat(double value) {
  using Limits = std::numeric_limits<float>;
  return std::abs(value) <= Limits::max() ? static_cast<float>(value) : Limits::infinity();
}

}  // namespace peertrain::trainer
