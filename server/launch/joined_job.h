#pragma once

#include <memory>
#include <optional>

#include "launch/job_view.h"
#include "peertrain/placement.h"
#include "protocol/membership.h"

namespace peertrain::server {

// A job that another process coordinates. A thread of its own follows it to its end, and cannot be
// stopped: a process that leaves earlier must skip its static destructors.
//
// Epochs are not seen from here: it is 0 while the job runs, and 1 after that.
class JoinedJob final : public JobView {
 public:
  // Uses what `placement` says of the coordinator and how to reach it, and whether
  // this launcher's workers are among the job's founders.
  explicit JoinedJob(const Placement& placement);

  // Set once the job has started or, for founders, once its coordinator has answered.
  std::optional<Description> description() const;

  Standing standing() const override;
  Standing CaughtUp() const override;

 private:
  struct Follower;
  std::shared_ptr<Follower> follower_;
};

}  // namespace peertrain::server
