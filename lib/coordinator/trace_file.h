#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protocol/membership.h"

namespace peertrain::server {

// Writes spans in the JSON form of the Trace Event Format, which Perfetto opens even when a kill
// has cut it short.
class TraceFile {
 public:
  // Viewers cannot load many more.
  static constexpr int64_t kMostSpans = 2'000'000;

  static absl::StatusOr<std::unique_ptr<TraceFile>> Create(const std::string& path);
  ~TraceFile();

  // An error says, once, why the trace ends here.
  absl::Status Add(const Member& member, const std::vector<TraceSpan>& spans);

 private:
  explicit TraceFile(const std::string& path) : path_(path), file_(path, std::ios::app) {}

  const std::string path_;
  std::ofstream file_;
  // By Member::process.
  std::map<uint64_t, int> numbers_;
  int64_t spans_ = 0;
  bool ended_ = false;
};

}  // namespace peertrain::server
