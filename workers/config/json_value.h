// Config values are JSON. For this folder's own sources only.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace peertrain::trainer {

using Json = nlohmann::json;

// Of sections, lists and chains of references.
inline constexpr int kMaxConfigDepth = 32;

// A discarded value when `text` is not JSON, or is nested too deep.
inline Json ParseJson(const std::string& text) {
  bool too_deep = false;
  const auto keep = [&](int depth, Json::parse_event_t, Json&) {
    too_deep = too_deep || depth > kMaxConfigDepth;
    return !too_deep;
  };
  Json value = Json::parse(text, keep, /*allow_exceptions=*/false);
  return too_deep ? Json(Json::value_t::discarded) : value;
}

inline std::string Dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// Whether `text` is one ${reference} and nothing else.
inline bool IsReference(const std::string& text) {
  return text.starts_with("${") && text.find('}') == text.size() - 1;
}

}  // namespace peertrain::trainer
