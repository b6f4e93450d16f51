#include "actor/param_checks.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/status.h"

namespace peertrain {

absl::StatusOr<const ParamSpec*> SpecOf(const Model& model, Param param) {
  if (param.index >= 0 && param.index < model.params().size()) return &model.params()[param.index];
  return BadInput("Param ", param.index, " is not one of this model's ", model.params().size());
}

absl::Status CheckRow(const ParamSpec& table, uint32_t row) {
  if (row < table.rows()) return absl::OkStatus();
  return BadInput("row ", row, " was named in parameter ", table.key.ToString(), ", which has ",
                  table.rows(), " rows");
}

absl::Status CheckRoot(int root, int workers) {
  if (root >= 0 && root < workers) return absl::OkStatus();
  return BadInput("the root is rank ", root, ", but the job has ", workers, " workers");
}

absl::StatusOr<std::vector<uint32_t>> AscendingRows(const ParamSpec& table,
                                                    std::span<const uint32_t> rows) {
  if (rows.empty()) return std::vector<uint32_t>();
  RETURN_IF_ERROR(CheckRow(table, *std::max_element(rows.begin(), rows.end())));
  std::vector<uint32_t> ascending;
  // A bit for each row is quicker than sorting, but its cost grows with the table.
  const int64_t words = DivideUp(table.rows(), 64);
  if (words > 4 * std::ssize(rows)) {
    ascending.assign(rows.begin(), rows.end());
    std::sort(ascending.begin(), ascending.end());
    ascending.erase(std::unique(ascending.begin(), ascending.end()), ascending.end());
    return ascending;
  }
  std::vector<uint64_t> bits(words);
  for (const uint32_t row : rows) bits[row / 64] |= uint64_t{1} << row % 64;
  for (int64_t word = 0; word < words; ++word) {
    for (uint64_t rest = bits[word]; rest != 0; rest &= rest - 1) {
      ascending.push_back(word * 64 + std::countr_zero(rest));
    }
  }
  return ascending;
}

absl::StatusOr<RowSets> AscendingRows(const Model& model, const RowNames& names) {
  RowSets sets(model.params().size());
  for (const auto& [index, rows] : names.rows()) {
    ASSIGN_OR_RETURN(const ParamSpec* table, SpecOf(model, {index}));
    ASSIGN_OR_RETURN(sets[index], AscendingRows(*table, rows));
  }
  return sets;
}

absl::Status CheckSize(const char* call, const ParamSpec& param, int64_t rows, size_t given) {
  if (given == rows * param.cols()) return absl::OkStatus();
  return BadInput(call, " was given ", given, " values for parameter ", param.key.ToString(),
                  ", but needs ", rows * param.cols(), " (", rows, " by ", param.cols(), ")");
}

absl::Status CheckNewValues(const ParamSpec& param, std::span<const float> values) {
  RETURN_IF_ERROR(CheckSize("Set", param, param.rows(), values.size()));
  const auto nan = std::ranges::find_if(values, [](float x) { return std::isnan(x); });
  if (nan == values.end()) return absl::OkStatus();
  return BadInput("Set was given NaN at offset ", nan - values.begin(), " of parameter ",
                  param.key.ToString());
}

}  // namespace peertrain
