#include "nn/sparse_rows.h"

#include <numeric>

namespace peertrain::trainer {

HostSparseRows HostSparseRows::Transposed(int64_t cols) const {
  HostSparseRows result{.starts = std::vector<int32_t>(cols + 1),
                        .columns = std::vector<int32_t>(columns.size()),
                        .values = std::vector<float>(values.size())};
  for (const int32_t column : columns) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int32_t> next = result.starts;
  for (int32_t row = 0; row + 1 < std::ssize(starts); ++row) {
    for (int32_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
      const int32_t place = next[columns[entry]]++;
      result.columns[place] = row;
      result.values[place] = values[entry];
    }
  }
  return result;
}

}  // namespace peertrain::trainer
