#include "actor/collectives.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

// Of the coordinator's reply, which holds every worker's message. gRPC is set to take twice that.
constexpr size_t kReplyBytes = 128 << 20;

std::string AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool IsOfPause(const std::string& call) { return call.ends_with(" a pause"); }

}  // namespace

Collectives::Collectives(CoordinatorLink& link, int rank, int workers,
                         std::chrono::milliseconds timeout)
    : link_(link),
      rank_(rank),
      share_bytes_(std::min(kSliceBytes, kReplyBytes / workers)),
      timeout_(timeout) {}

absl::StatusOr<std::vector<std::string>> Collectives::Gather(const std::string& call,
                                                             std::string_view bytes) {
  std::vector<std::string> gathered;
  for (;;) {
    const std::string slice(bytes.substr(0, share_bytes_));
    bytes.remove_prefix(slice.size());
    ASSIGN_OR_RETURN(const auto all, GatherOnce(call, slice));
    gathered.resize(all.size());
    for (size_t rank = 0; rank < all.size(); ++rank) gathered[rank] += all[rank];
    // A full slice from anybody means that another round follows.
    const auto is_full = [&](const std::string& part) { return part.size() == share_bytes_; };
    if (std::ranges::none_of(all, is_full)) return gathered;
  }
}

absl::StatusOr<std::vector<std::string>> Collectives::GatherOnce(const std::string& call,
                                                                 const std::string& bytes) {
  // The call's length comes first, since a key in it may hold any byte.
  const std::string head = absl::StrCat(call.size(), " ", call);
  absl::StatusOr<std::vector<std::string>> all = link_.Gather(head + bytes, timeout_);
  failure_.Update(all.status());
  if (!all.ok()) return all;
  const auto call_in = [](const std::string& message) {
    return message.substr(message.find(' ') + 1, std::strtoull(message.c_str(), nullptr, 10));
  };
  const std::string first = call_in(all->front());
  absl::Status differ;
  for (int rank = 1; rank < all->size(); ++rank) {
    const std::string other = call_in((*all)[rank]);
    if (other == first) continue;
    differ.Update(BadInput("workers made different calls: rank 0 made ", first, ", and rank ", rank,
                           " made ", other));
    if (IsOfPause(other) == IsOfPause(first)) continue;
    // One would go on to its batches while the other stays in the pause, and neither could undo it.
    return failure_ = absl::AbortedError(differ.message());
  }
  RETURN_IF_ERROR(differ);
  for (std::string& message : *all) message.erase(0, head.size());
  return all;
}

absl::Status Collectives::Sum(const std::string& call, std::span<double> values) {
  do {
    const std::span<double> slice =
        values.first(std::min(values.size(), share_bytes_ / sizeof(double)));
    ASSIGN_OR_RETURN(const auto all, GatherOnce(call, AsText(std::as_bytes(slice))));
    std::fill(slice.begin(), slice.end(), 0);
    for (const std::string& bytes : all) {
      for (size_t i = 0; i < std::min(slice.size(), bytes.size() / sizeof(double)); ++i) {
        double term = 0;
        std::memcpy(&term, bytes.data() + i * sizeof(double), sizeof(double));
        slice[i] += term;
      }
    }
    values = values.subspan(slice.size());
  } while (!values.empty());
  return absl::OkStatus();
}

absl::Status Collectives::Broadcast(const std::string& call, std::span<std::byte> bytes, int root) {
  do {
    const std::span<std::byte> slice = bytes.first(std::min(bytes.size(), kSliceBytes));
    ASSIGN_OR_RETURN(const auto all, GatherOnce(call, rank_ == root ? AsText(slice) : ""));
    all[root].copy(reinterpret_cast<char*>(slice.data()), slice.size());
    bytes = bytes.subspan(slice.size());
  } while (!bytes.empty());
  return absl::OkStatus();
}

absl::Status Collectives::Agree(const std::string& call, const absl::Status& own) {
  ASSIGN_OR_RETURN(const auto all, Gather(call, std::string(own.message())));
  for (int rank = 0; rank < all.size(); ++rank) {
    if (!all[rank].empty()) return BadInput("on rank ", rank, ", ", all[rank]);
  }
  return absl::OkStatus();
}

}  // namespace peertrain
