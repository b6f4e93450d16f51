#include "launch/binding.h"

#include <sched.h>

#include <algorithm>

namespace peertrain::server {

std::vector<std::vector<int>> ShareCores(const std::vector<int>& cores, int workers, int threads) {
  std::vector<std::vector<int>> shares;
  if (workers * threads != cores.size()) return shares;
  for (auto first = cores.begin(); first != cores.end(); first += threads) {
    shares.emplace_back(first, first + threads);
  }
  return shares;
}

void BindTo(const std::vector<int>& cores) {
  std::vector<cpu_set_t> mask(*std::max_element(cores.begin(), cores.end()) / CPU_SETSIZE + 1);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int core : cores) CPU_SET_S(core, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());
}

}  // namespace peertrain::server
