#include "cuda_emulator/core/timeline.h"

#include <algorithm>
#include <span>

#include "cuda_emulator/core/fault.h"

namespace peertrain::emulator {
namespace {

// All that each stream has run, and the ends of those lists that the present work did not wait for.
auto& histories = *new std::vector<std::vector<Begun>>;
auto& rivals = *new std::vector<std::span<const Begun>>;

}  // namespace

Timeline timeline;

void VectorClock::Raise(size_t stream, uint64_t count) {
  if (stream >= counts_.size()) counts_.resize(stream + 1);
  counts_[stream] = std::max(counts_[stream], count);
}

void VectorClock::Raise(const VectorClock& other) {
  for (size_t stream = other.counts_.size(); stream-- > 0;) Raise(stream, other.counts_[stream]);
}

std::string Begun::Describe() const {
  return kernel != nullptr ? "the kernel " + DescribeCode(kernel) : name;
}

void Timeline::BeginWork(size_t stream, Begun work, const VectorClock& done) {
  if (work_ != nullptr) work_->last_time = now_;
  BeginBlock();
  thread_ = 0;
  settled_time_ = work_time_ = work.first_time = now_;
  if (stream >= histories.size()) histories.resize(stream + 1);
  work_ = &histories[stream].emplace_back(work);

  rivals.clear();
  for (size_t other = 0; other < histories.size(); ++other) {
    const std::vector<Begun>& history = histories[other];
    const auto first = std::partition_point(history.begin(), history.end(), [&](const Begun& past) {
      return past.count <= done[other];
    });
    if (first == history.end()) continue;
    rivals.emplace_back(first, history.end());
    settled_time_ = std::min(settled_time_, first->first_time);
  }
}

const Begun* Timeline::FindRival(uint64_t time) const {
  for (const std::span<const Begun> list : rivals) {
    const auto found = std::partition_point(
        list.begin(), list.end(), [&](const Begun& past) { return past.last_time < time; });
    if (found != list.end() && found->first_time <= time) return &*found;
  }
  return nullptr;
}

}  // namespace peertrain::emulator
