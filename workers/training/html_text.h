#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace peertrain::trainer {

// Any bytes as the text of an element or a quoted attribute. Control characters, and bytes that are
// not UTF-8, are shown as escapes such as \x1b. Characters after the first `most` give way to "…".
std::string HtmlText(std::string_view bytes, size_t most = std::string::npos);

}  // namespace peertrain::trainer
