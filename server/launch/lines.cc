#include "launch/lines.h"

#include <utility>

namespace peertrain::server {
namespace {

bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

std::vector<Line> LineSplitter::Feed(std::string_view bytes) {
  // A UTF-8 character has at most this many bytes after its first.
  constexpr size_t kLongestTail = 3;
  std::vector<Line> lines;
  for (const char byte : bytes) {
    if (std::exchange(after_return_, false) && byte != '\n') partial_.clear();
    if (byte == '\n') {
      lines.push_back({.text = std::exchange(partial_, {})});
    } else if (byte == '\r' && transient_lines_) {
      lines.push_back({.text = partial_, .transient = true});
      after_return_ = true;
    } else {
      if (partial_.size() >= kLongestLine + (ContinuesCharacter(byte) ? kLongestTail : 0)) {
        lines.push_back({.text = std::exchange(partial_, {})});
      }
      partial_ += byte;
    }
  }
  return lines;
}

std::vector<Line> LineSplitter::Finish() {
  if (after_return_ || partial_.empty()) return {};
  return Feed("\n");
}

std::string RankPrefix(int rank) { return "[" + std::to_string(rank) + "] "; }

}  // namespace peertrain::server
