#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "protocol/membership.h"

namespace peertrain::server {

// Answers Prometheus at /metrics, for as long as it lives.
class MetricsServer {
 public:
  virtual ~MetricsServer() = default;
  // The line that tells the user where.
  virtual std::string Announcement() const = 0;
};

// `describe` is called on the server's threads. Null for an empty address; InvalidArgument for one
// that cannot be listened on, and in a build without prometheus-cpp.
absl::StatusOr<std::unique_ptr<MetricsServer>> ServeMetrics(const std::string& address,
                                                            std::function<Description()> describe);

}  // namespace peertrain::server
