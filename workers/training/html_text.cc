#include "training/html_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// Empty if `bytes` begins with none.
std::string_view FirstCharacter(std::string_view bytes) {
  for (size_t size = 1; size <= 4; ++size) {
    if (IsValidUtf8(bytes.substr(0, size))) return bytes.substr(0, size);
  }
  return {};
}

const char* EntityFor(char c) {
  switch (c) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '"':
      return "&quot;";
    case '\'':
      return "&#39;";
    default:
      return nullptr;
  }
}

}  // namespace

std::string HtmlText(std::string_view bytes, size_t most) {
  std::string html;
  for (size_t count = 0; !bytes.empty(); ++count) {
    if (count == most) return html + "…";
    const std::string_view character = FirstCharacter(bytes);
    if (character.empty() || absl::ascii_iscntrl(bytes[0])) {
      absl::StrAppendFormat(&html, "\\x%02x", bytes[0] & 0xFF);
    } else if (const char* entity = EntityFor(bytes[0])) {
      html += entity;
    } else {
      html += character;
    }
    bytes.remove_prefix(character.empty() ? 1 : character.size());
  }
  return html;
}

}  // namespace peertrain::trainer
