#pragma once

#include <vector>

#include "schema/doc.h"

namespace peertrain::trainer {

// An entity recognizer's classes for made-up labels, in spaCy's order.
inline std::vector<Tag> ClassesOf(int labels) {
  std::vector<Tag> classes;
  for (const Move move : {Move::kBegin, Move::kIn, Move::kLast, Move::kUnit}) {
    for (int label = 0; label < labels; ++label) {
      classes.push_back({move, static_cast<int16_t>(label)});
    }
  }
  classes.insert(classes.end(), {{Move::kUnit}, {Move::kOut}});
  return classes;
}

}  // namespace peertrain::trainer
