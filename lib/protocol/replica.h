#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"

namespace peertrain {

// A worker's copy of the chunks that others own. It pulls for one task at a time.
class Replica {
 public:
  explicit Replica(Context& context);

  // Asks the owners for what is not yet here at `version`: the tensors that travel whole, and
  // `rows` of the others, or all of their rows if that is null. Requires no AwaitedOwner().
  void Request(int64_t version, const RowSets* rows);

  // An error means that the sender broke the protocol, and changes nothing.
  absl::Status Receive(int from, Values values);

  // An owner that has not answered the last request in full.
  std::optional<int> AwaitedOwner() const;

  // Between these two, values of a newer version wait in staging.
  void Pin(int64_t version) { pinned_ = version; }
  void Unpin();

 private:
  struct OwnerState {
    // The newest version that it has answered for.
    int64_t version = -1;
    int awaited_pieces = 0;
  };

  // Removes what was already asked for at this version; false if nothing is left.
  bool Claim(Piece& piece);
  void Store(const Values& values);

  Context& context_;
  int64_t requested_ = -1;
  std::vector<OwnerState> owners_;
  // By chunk: the version last asked for of all of it and of each row, and whether that is due.
  std::vector<int64_t> chunk_versions_;
  std::vector<std::vector<int64_t>> row_versions_;
  std::vector<bool> awaited_;
  std::optional<int64_t> pinned_;
  std::vector<Values> staged_;
};

}  // namespace peertrain
