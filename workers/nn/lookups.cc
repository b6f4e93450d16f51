#include "nn/lookups.h"

#include <algorithm>
#include <numeric>

namespace peertrain::trainer {

// A counting sort, in which all negative indices are one value.
void HostLookups::Sort() {
  const auto bin = [](int32_t index) { return std::max(index, -1) + 1; };
  int32_t largest = -1;
  for (const int32_t index : indices) largest = std::max(largest, index);
  bin_starts.assign(bin(largest) + 1, 0);
  for (const int32_t index : indices) ++bin_starts[bin(index)];
  std::exclusive_scan(bin_starts.begin(), bin_starts.end(), bin_starts.begin(), 0);
  order.resize(indices.size());
  for (size_t place = 0; place < indices.size(); ++place) {
    order[bin_starts[bin(indices[place])]++] = static_cast<int32_t>(place);
  }
}

}  // namespace peertrain::trainer
