#pragma once

#include <map>
#include <set>
#include <string>

namespace peertrain {

// What workers must agree on, by a name that a person can read.
using Facts = std::map<std::string, std::string>;

struct PlacedFacts {
  const Facts& facts;
  // Such as "on rank 0".
  std::string place;
};

// An indented line for each of the first few facts that differ, after a newline; or "".
std::string Differences(const PlacedFacts& first, const PlacedFacts& other,
                        const std::set<std::string>& ignored);

}  // namespace peertrain
