#pragma once

#include "coordinator/coordinator_server.h"

namespace peertrain::server {

using Standing = CoordinatorServer::Standing;

// The job as a launcher sees it, whether it is the job's coordinator or has only joined.
class JobView {
 public:
  virtual ~JobView() = default;

  // Its `last_members` are this launcher's.
  virtual Standing standing() const = 0;
  // For when a worker has just ended: knows at least what that worker knew.
  virtual Standing CaughtUp() const { return standing(); }

  // As in CoordinatorServer. Only the coordinator has anything to do for these.
  virtual void ProcessEnded(int /*rank*/, std::optional<int> /*alive*/) {}
  virtual void Stop() {}
  virtual std::vector<std::string> TakeWarnings() { return {}; }
  // For a job that has ended: waits until other launchers' workers have heard.
  virtual void Wait() {}
};

class HostedJob final : public JobView {
 public:
  explicit HostedJob(CoordinatorServer& server) : server_(server) {}

  Standing standing() const override { return server_.standing(); }
  void ProcessEnded(int rank, std::optional<int> alive) override {
    server_.ProcessEnded(rank, alive);
  }
  void Stop() override { server_.Stop(); }
  std::vector<std::string> TakeWarnings() override { return server_.TakeWarnings(); }
  void Wait() override { server_.Wait().IgnoreError(); }

 private:
  CoordinatorServer& server_;
};

}  // namespace peertrain::server
