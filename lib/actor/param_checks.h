// Checks of what users say in their calls.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/batch.h"
#include "peertrain/model.h"
#include "protocol/piece.h"

namespace peertrain {

inline bool NamesRows(const ParamSpec& param) {
  return param.options.row_transport || param.options.sparse;
}

absl::StatusOr<const ParamSpec*> SpecOf(const Model& model, Param param);

absl::Status CheckRow(const ParamSpec& table, uint32_t row);
absl::Status CheckRoot(int root, int workers);

// Each once. InvalidArgument names a row that is out of range.
absl::StatusOr<std::vector<uint32_t>> AscendingRows(const ParamSpec& table,
                                                    std::span<const uint32_t> rows);
absl::StatusOr<RowSets> AscendingRows(const Model& model, const RowNames& names);

// `call` was given a buffer of `given` floats for some rows of the parameter.
absl::Status CheckSize(const char* call, const ParamSpec& param, int64_t rows, size_t given);
// `values` are to replace the whole parameter.
absl::Status CheckNewValues(const ParamSpec& param, std::span<const float> values);

}  // namespace peertrain
