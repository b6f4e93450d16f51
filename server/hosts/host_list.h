// The hosts of --hosts and --hostfile, and which ranks each one runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::server {

struct Host {
  // As ssh takes it: an alias, a name or an address, perhaps after "user@".
  std::string name;
  // Before DealRanks, 0 where the list gives no number.
  int workers = 0;
  int first_rank = 0;
  // Whether it is the host that this process runs on.
  bool local = false;

  bool runs(int rank) const { return rank >= first_rank && rank < first_rank + workers; }
};

// "a:4,b:4,[fd00::3]:2,c"
absl::StatusOr<std::vector<Host>> ParseHosts(const std::string& list);
// Open MPI's format: a host on each line, then slots=N or max_slots=N; # starts a comment.
absl::StatusOr<std::vector<Host>> ReadHostfile(const std::string& path);

// Sets `local`. A name that ssh will read is not looked up, since it may be an alias.
void MarkLocal(std::vector<Host>& hosts, bool look_up_names);

// Adds up a host's entries, and gives out ranks in the list's order. `workers` takes the first so
// many places; where the list has no numbers at all, they are spread evenly. Idle hosts are
// dropped.
absl::StatusOr<std::vector<Host>> DealRanks(const std::vector<Host>& entries,
                                            std::optional<int> workers);

// "rank 3" or "ranks 4-7"
std::string NameRanksOf(const Host& host);

}  // namespace peertrain::server
