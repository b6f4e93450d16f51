#pragma once

#include <cstdint>
#include <vector>

#include "nn/lookups.h"
#include "nn/transitions.h"
#include "peertrain/model.h"
#include "peertrain/random.h"

namespace peertrain::trainer {

// What the device needs to know of some docs, in the host's memory. Reuse one to spare allocations.
struct BatchLayout {
  struct Table {
    Param param;
    // For each distinct word, the rows that its hash picks.
    HostLookups lookups;
    // Those rows, each once, in no particular order: all that the batch reads and writes.
    std::vector<uint32_t> touched;
  };

  std::vector<Table> tables;
  // For each row, its word's place among the distinct ones, or −1 for padding.
  HostLookups slots;
  // For each row but the two outer margins.
  std::vector<Token> tokens;
  std::vector<Walk> walks;
  Random random{0};
};

}  // namespace peertrain::trainer
