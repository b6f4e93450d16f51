// Cutting lines into fields.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace peertrain::trainer {

using Fields = std::vector<std::string_view>;

inline bool IsAmong(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

// Whether it is empty or all whitespace.
bool IsBlank(std::string_view text);
// Without whitespace at either end.
std::string_view Stripped(std::string_view text);

// Nothing unless it is one to nine digits.
std::optional<int32_t> ParseIndex(std::string_view text);

// These replace the content of `fields`.
void SplitAt(std::string_view text, char separator, Fields& fields);
// At runs of spaces and tabs.
void SplitAtBlanks(std::string_view line, Fields& fields);
// At tabs, without the spaces around fields or the empty fields at the end. A line without tabs
// is split at its spaces.
void SplitRow(std::string_view line, Fields& fields);

}  // namespace peertrain::trainer
