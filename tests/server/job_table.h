#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/job.h"
#include "protocol/facts.h"
#include "support/test.h"

namespace peertrain::server {

inline constexpr uint64_t kJobId = 77;

// A job in which the worker that was started as rank r makes call r and is process r, and what each
// call has been told.
struct Table {
  explicit Table(int workers, int min_workers = 1)
      : workers(workers), job(kJobId, {.workers = workers, .min_workers = min_workers}) {}

  Application ApplicationOf(int rank, const Facts& facts = {}) const {
    return {.member = {.rank = rank,
                       .address = "port " + std::to_string(rank),
                       .host = "home",
                       .process = static_cast<uint64_t>(rank)},
            .arrival = rank < workers ? Arrival::kFounder : Arrival::kExtra,
            .workers = workers,
            .heritage = {.facts = facts},
            .checkpoint_folder = "/saved"};
  }

  void Join(int rank, const Facts& facts = {}) { job.Join(rank, ApplicationOf(rank, facts)); }

  void JoinAll() {
    for (int rank = 0; rank < workers; ++rank) Join(rank);
    job.TakeReplies();
  }

  void Contribute(int rank, uint64_t round, const std::string& value = "") {
    job.Contribute({static_cast<CallId>(rank), kJobId, epoch}, round, value);
  }

  // The new replies of this kind. Requires at most one for each call, and that `others` allows the
  // rest.
  template <typename Body>
  std::map<CallId, Body> Told(bool others = false) {
    std::map<CallId, Body> told;
    for (const Reply& reply : job.TakeReplies()) {
      const Body* body = std::get_if<Body>(&reply.body);
      REQUIRE((body != nullptr || others));
      if (body == nullptr) continue;
      for (const CallId call : reply.to) REQUIRE(told.emplace(call, *body).second);
    }
    return told;
  }

  void CheckDismissed(const std::vector<CallId>& calls, absl::StatusCode code,
                      const std::string& text) {
    const auto told = Told<absl::Status>(/*others=*/true);
    CHECK(told.size() == calls.size());
    for (const CallId call : calls) test::CheckError(told.at(call), code, text);
  }

  int workers;
  uint32_t epoch = 1;
  Job job;
};

}  // namespace peertrain::server
