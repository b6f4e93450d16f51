#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace peertrain::server {

struct Line {
  // Without its ending.
  std::string text;
  // Ended by a lone '\r': to be shown until the next line replaces it.
  bool transient = false;

  bool operator==(const Line&) const = default;
};

// Cuts a stream into lines, wherever its reads happen to end.
class LineSplitter {
 public:
  // A longer line is broken between two characters, so that memory stays bounded.
  static constexpr size_t kLongestLine = 1 << 20;

  // Without `transient_lines`, '\r' is a byte like any other.
  explicit LineSplitter(bool transient_lines) : transient_lines_(transient_lines) {}

  std::vector<Line> Feed(std::string_view bytes);
  // The last line, if it has no ending.
  std::vector<Line> Finish();

 private:
  bool transient_lines_;
  std::string partial_;
  // partial_ has been given out as transient, and stays for good only if '\n' comes next.
  bool after_return_ = false;
};

// "[3] "
std::string RankPrefix(int rank);

}  // namespace peertrain::server
