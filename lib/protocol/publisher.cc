#include "protocol/publisher.h"

#include <utility>

#include "base/status.h"

namespace peertrain {

absl::Status Publisher::Receive(int from, Pull pull) {
  RETURN_IF_ERROR(CheckPieces(context_.plan, context_.layout.rank, pull.pieces));
  Latest& latest = askers_[from][static_cast<int>(pull.feed)];
  // It was overtaken by the pull that replaces it.
  if (pull.serial <= latest.pull.serial) return absl::OkStatus();
  latest = {.pull = std::move(pull), .waiting = true};
  AnswerIfDue(from, latest);
  return absl::OkStatus();
}

void Publisher::Reach(int64_t version, int64_t pause) {
  version_ = version;
  pause_ = pause;
  for (int rank = 0; rank < askers_.size(); ++rank) {
    for (Latest& latest : askers_[rank]) AnswerIfDue(rank, latest);
  }
}

void Publisher::AnswerIfDue(int to, Latest& latest) {
  const Pull& pull = latest.pull;
  if (!latest.waiting || pull.version > version_ || pull.pause > pause_) return;
  latest.waiting = false;
  const JobLayout& layout = context_.layout;
  const Encoding encoding = layout.ValueEncoding(pull.pause > 0);
  const bool snapshot = pull.pause == 0 && layout.steps_early();

  uint32_t sent = 0;
  std::vector<Region> regions;
  int64_t floats = 0;
  const auto post = [&] {
    const auto count = static_cast<uint32_t>(regions.size());
    context_.outbox.Post(
        to, Values{.feed = pull.feed,
                   .serial = pull.serial,
                   .version = version_,
                   .first_piece = std::exchange(sent, sent + count),
                   .pieces = count,
                   .payload = Payload::Of(context_.device.ExportValues(regions, snapshot))});
    regions.clear();
    floats = 0;
  };
  for (const Piece& piece : pull.pieces) {
    const Region region = shard_.RegionOf(piece, pull.averages, encoding);
    if (floats > 0 && floats + region.size > context_.plan.limits().largest) post();
    regions.push_back(region);
    floats += region.size;
  }
  post();
}

}  // namespace peertrain
