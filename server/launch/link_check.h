#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "peertrain/worker.h"

namespace peertrain::server {

// Times the links between hosts, by reading from tables that lie only at their owners.
class LinkCheck {
 public:
  // Adds those tables to the model. On one host it adds none, and there is nothing to time.
  LinkCheck(const Placement& placement, Model& model);

  // All workers call it, in one pause. Returns the lines to show, the slowest links first.
  absl::StatusOr<std::vector<std::string>> Run(Worker& worker, Pause& pause) const;

 private:
  const bool speaks_for_host_;
  // As many of each as there are workers, so that each worker owns one.
  std::vector<Param> small_, large_;
};

}  // namespace peertrain::server
