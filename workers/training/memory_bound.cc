#include "training/memory_bound.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace peertrain::trainer {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr double kLargestBound = 0x1p50;

constexpr int64_t kCorpusBytesByDefault = 256 * kMebibyte;
constexpr int64_t kCorpusBytesWhenStreaming = 4 * kMebibyte;
// The parts of the bound that each corpus and a pass may take.
constexpr int64_t kCorpusDivisor = 32;
constexpr int64_t kPassDivisor = 4;
// A CPU gains nothing from longer passes, so all roomy bounds give one result.
constexpr int64_t kMostBoundedRows = 4096;
constexpr int64_t kMostRowsForWholeDocs = 1 << 20;
constexpr int64_t kLeastBoundedRows = 256;

}  // namespace

std::optional<int64_t> ParseMemorySize(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view rest = lower;
  if (!absl::ConsumeSuffix(&rest, "ib")) absl::ConsumeSuffix(&rest, "b");
  const size_t unit = rest.empty() ? rest.npos : absl::string_view("kmgt").find(rest.back());
  double number = 0;
  if (unit == rest.npos || !absl::SimpleAtod(rest.substr(0, rest.size() - 1), &number)) return {};
  const double bytes = std::ldexp(number, 10 * static_cast<int>(unit + 1));
  if (!(bytes >= 1 && bytes <= kLargestBound)) return {};
  return static_cast<int64_t>(std::ceil(bytes / kMebibyte)) * kMebibyte;
}

std::string FormatMemorySize(int64_t bytes) {
  return absl::StrCat((bytes + kMebibyte - 1) / kMebibyte, "M");
}

int64_t CorpusMemoryBytes(int64_t max_memory, int64_t max_epochs) {
  const int64_t bytes = max_epochs < 0 ? kCorpusBytesWhenStreaming : kCorpusBytesByDefault;
  return max_memory == 0 ? bytes : std::min(bytes, max_memory / kCorpusDivisor);
}

int64_t PassRows(const PassBounds& bounds) {
  if (bounds.micro_batch > 0 || bounds.max_memory == 0 || bounds.on_gpu) return bounds.micro_batch;
  return std::clamp(bounds.max_memory / kPassDivisor / std::max<int64_t>(bounds.bytes_per_row, 1),
                    kLeastBoundedRows,
                    bounds.learns_from_whole_docs ? kMostRowsForWholeDocs : kMostBoundedRows);
}

}  // namespace peertrain::trainer
