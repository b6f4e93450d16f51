// Parts of messages about a config.
#pragma once

#include <string>
#include <vector>

namespace peertrain::trainer {

// The start of the user's `text`, in backquotes, with control characters escaped.
std::string Excerpt(const std::string& text);

// The candidate that `name` most likely misspells, or "" when none is close.
std::string NearMiss(const std::string& name, const std::vector<std::string>& candidates);

// "did you mean b?" for a near miss, and otherwise "use one of a, b, c".
std::string Suggest(const std::string& name, const std::vector<std::string>& candidates);

}  // namespace peertrain::trainer
