#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace peertrain::trainer {

template <typename Value>
using StringMap = absl::flat_hash_map<std::string, Value>;

// Looks `key` up without copying it. Null if it is absent.
template <typename Value>
const Value* Find(const StringMap<Value>& map, std::string_view key) {
  const auto found = map.find(absl::string_view(key.data(), key.size()));
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace peertrain::trainer
