#pragma once

#include <cstdint>
#include <vector>

#include "optim/update_rule.h"
#include "protocol/message.h"
#include "protocol/shard_plan.h"

namespace peertrain {

// The arrays that a snapshot has of a tensor: its values, its optimizer state, and its averages.
int ArraysOf(const ShardPlan& plan, const UpdateRule& rule, int tensor);

// A frozen tensor has no owner, but a pause can set it. So one part has it, and all workers load
// it.
inline bool IsEverywhere(const TensorLayout& tensor) { return tensor.frozen && !tensor.sparse; }
inline int PartWith(int tensor, int workers) { return tensor % workers; }

// A run of floats, and where it lies in a snapshot.
struct Extent {
  int part = 0;
  Range range;
};

// Where a snapshot's floats lie. In the canonical order, which is a checkpoint's and the same for
// any worker count, tensor follows tensor, each with its arrays. A part has its owner's chunks,
// each with its arrays, and then its share of the frozen tensors.
class SnapshotLayout {
 public:
  SnapshotLayout(const ShardPlan& plan, const UpdateRule& rule);

  int64_t floats() const { return floats_; }
  int64_t FloatsOf(int part) const { return part_floats_[part]; }
  int64_t largest_part() const;

  // In canonical order: what Node::Load takes on that rank.
  std::vector<Range> NeedsOf(int rank) const;
  // Where a canonical range lies.
  std::vector<Extent> Find(Range range) const;

 private:
  struct Placed {
    int64_t canonical = 0;
    Extent extent;
    bool everywhere = false;
  };

  // In canonical order.
  std::vector<Placed> placed_;
  std::vector<int64_t> part_floats_;
  int64_t floats_ = 0;
};

}  // namespace peertrain
