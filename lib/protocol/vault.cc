#include "protocol/vault.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

// Requests that are out to one holder.
constexpr size_t kWindow = 16;
// A peer gives up requests with their snapshot, so a few windows of them can be waiting.
constexpr size_t kMostEarly = 16 * kWindow;

bool Fits(const SliceRequest& request, const Blob& part) {
  return std::ranges::all_of(
      request.ranges, [&](const Range& range) { return range.offset <= part.size() - range.size; });
}

absl::Status ReadRanges(const Blob& part, const std::vector<Range>& ranges,
                        std::vector<float>& floats) {
  floats.clear();
  for (const Range& range : ranges) {
    floats.resize(floats.size() + range.size);
    RETURN_IF_ERROR(part.Read(range.offset, std::span(floats).last(range.size)));
  }
  return absl::OkStatus();
}

// Empty if the part cannot give it.
Payload PayloadFor(const SliceRequest& request, const std::shared_ptr<Blob>& part) {
  Payload payload;
  if (!Fits(request, *part)) return payload;
  if (const float* data = part->data()) {
    for (const Range& range : request.ranges) payload.Append(data + range.offset, range.size);
    payload.storage = part;
    return payload;
  }
  const auto floats = std::make_shared<std::vector<float>>();
  if (ReadRanges(*part, request.ranges, *floats).ok()) {
    payload.Append(floats->data(), std::ssize(*floats));
    payload.storage = floats;
  }
  return payload;
}

void CopyOut(const Payload& payload, float* floats) {
  auto* next = reinterpret_cast<std::byte*>(floats);
  for (const auto& part : payload.parts) next = std::ranges::copy(part, next).out;
}

}  // namespace

void Vault::Enter(const Membership& membership, int rank) {
  job_ = membership.job;
  epoch_ = membership.epoch;
  outbox_ = Outbox(job_, epoch_, rank);
  peers_.assign(membership.members.size(), {});
}

void Vault::Put(Holding holding, std::shared_ptr<Blob> blob) {
  const std::shared_ptr<Blob>& part = parts_[holding] = std::move(blob);
  for (int rank = 0; rank < peers_.size(); ++rank) {
    for (SliceRequest& request : std::exchange(peers_[rank].early, {})) {
      if (request.snapshot == holding.snapshot && request.part == holding.part) {
        Answer(rank, request, part);
      } else {
        peers_[rank].early.push_back(std::move(request));
      }
    }
  }
}

std::shared_ptr<Blob> Vault::Find(Holding holding) const {
  const auto found = parts_.find(holding);
  return found == parts_.end() ? nullptr : found->second;
}

void Vault::DropIf(const std::function<bool(uint64_t)>& doomed) {
  std::erase_if(parts_, [&](const auto& part) { return doomed(part.first.snapshot); });
  for (int rank = 0; rank < peers_.size(); ++rank) {
    Peer& peer = peers_[rank];
    std::erase_if(peer.early, [&](const SliceRequest& each) { return doomed(each.snapshot); });
    std::erase_if(peer.unsent, [&](const Asked& each) { return doomed(each.request.snapshot); });
    std::erase_if(peer.sent,
                  [&](const auto& each) { return doomed(each.second.request.snapshot); });
    SendRequests(rank);
  }
}

std::vector<Holding> Vault::holdings() const {
  std::vector<Holding> holdings;
  holdings.reserve(parts_.size());
  for (const auto& [holding, blob] : parts_) holdings.push_back(holding);
  return holdings;
}

std::shared_ptr<const Transfer> Vault::Fetch(uint64_t snapshot, const std::vector<Extent>& extents,
                                             const std::vector<int>& holders) {
  const auto transfer = std::make_shared<Transfer>();
  std::map<int, std::vector<Asked>> by_part;
  int64_t place = 0;
  for (auto [part, range] : extents) {
    std::vector<Asked>& slices = by_part[part];
    while (range.size > 0) {
      if (slices.empty() || slices.back().floats == slice_floats_) {
        slices.push_back({transfer, {.snapshot = snapshot, .part = part, .serial = ++serial_}});
        ++transfer->due;
      }
      Asked& slice = slices.back();
      const int64_t size = std::min(range.size, slice_floats_ - slice.floats);
      slice.request.ranges.push_back({range.offset, size});
      slice.places.push_back(std::exchange(place, place + size));
      slice.floats += size;
      range = {range.offset + size, range.size - size};
    }
  }
  absl::StatusOr<std::shared_ptr<Blob>> blob = make_blob_(place);
  transfer->status = blob.status();
  if (!blob.ok()) return transfer;
  transfer->blob = *std::move(blob);

  for (auto& [part, slices] : by_part) {
    const std::shared_ptr<Blob> own = Find({snapshot, part});
    for (Asked& slice : slices) {
      if (own == nullptr) {
        peers_[holders[part]].unsent.push_back(std::move(slice));
        continue;
      }
      transfer->status.Update(ReadRanges(*own, slice.request.ranges, received_));
      Store(slice, received_);
    }
    SendRequests(holders[part]);
  }
  return transfer;
}

void Vault::SendRequests(int holder) {
  Peer& peer = peers_[holder];
  for (; !peer.unsent.empty() && peer.sent.size() < kWindow; peer.unsent.pop_front()) {
    Asked& next = peer.unsent.front();
    outbox_.Post(holder, next.request);
    const int64_t serial = next.request.serial;
    peer.sent.emplace(serial, std::move(next));
  }
}

void Vault::Store(const Asked& asked, std::span<const float> floats) {
  Transfer& transfer = *asked.transfer;
  for (size_t i = 0; i < asked.places.size() && transfer.status.ok(); ++i) {
    const int64_t size = asked.request.ranges[i].size;
    transfer.status = transfer.blob->Write(asked.places[i], floats.first(size));
    floats = floats.subspan(size);
  }
  --transfer.due;
}

void Vault::Store(const Asked& asked, const Payload& payload) {
  if (float* data = asked.transfer->blob->data(); data != nullptr && asked.places.size() == 1) {
    CopyOut(payload, data + asked.places.front());
    --asked.transfer->due;
    return;
  }
  received_.resize(asked.floats);
  CopyOut(payload, received_.data());
  Store(asked, received_);
}

absl::Status Vault::Receive(Message message) {
  const int from = message.from;
  if (message.job != job_ || message.epoch != epoch_ || from < 0 || from >= peers_.size()) {
    return absl::InternalError("a slice or a request for one came from outside this epoch");
  }
  if (auto* request = std::get_if<SliceRequest>(&message.body)) {
    return Receive(from, std::move(*request));
  }
  return Receive(from, std::get<Slice>(message.body));
}

absl::Status Vault::Receive(int from, SliceRequest request) {
  int64_t room = slice_floats_;
  for (const Range& range : request.ranges) {
    if (range.offset < 0 || range.size <= 0 || range.size > room) {
      return absl::InternalError(absl::StrCat("rank ", from, " asked for a malformed slice"));
    }
    room -= range.size;
  }
  if (const std::shared_ptr<Blob> part = Find({request.snapshot, request.part})) {
    Answer(from, request, part);
    return absl::OkStatus();
  }
  std::vector<SliceRequest>& early = peers_[from].early;
  if (early.size() == kMostEarly) early.erase(early.begin());
  early.push_back(std::move(request));
  return absl::OkStatus();
}

void Vault::Answer(int to, const SliceRequest& request, const std::shared_ptr<Blob>& part) {
  outbox_.Post(to, Slice{.serial = request.serial, .payload = PayloadFor(request, part)});
}

absl::Status Vault::Receive(int from, const Slice& slice) {
  const auto found = peers_[from].sent.find(slice.serial);
  // It came twice, or its snapshot was dropped.
  if (found == peers_[from].sent.end()) return absl::OkStatus();
  const Asked& asked = found->second;
  if (slice.payload.bytes() == 0) {
    asked.transfer->status.Update(
        absl::DataLossError(absl::StrCat("rank ", from, " cannot read its part of a snapshot")));
  } else {
    RETURN_IF_ERROR(CheckPayload(slice.payload, asked.floats * int64_t{sizeof(float)}));
    Store(asked, slice.payload);
  }
  peers_[from].sent.erase(found);
  SendRequests(from);
  return absl::OkStatus();
}

}  // namespace peertrain
