#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "peertrain/model.h"

namespace peertrain {

inline constexpr int64_t kCacheLine = 16;  // floats

inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// A run of one tensor's elements: the unit of ownership.
struct Chunk {
  int tensor = 0;
  int owner = 0;
  // Its first element, within the tensor.
  int64_t start = 0;
  int64_t size = 0;
  // Its place in a buffer of the whole model, and in one of its owner's shard. Neither buffer has
  // the chunks of sparse tables.
  int64_t model_offset = 0;
  int64_t shard_offset = 0;
  // Its place in Shard::chunks.
  int slot = 0;
  // The length of a row if the tensor travels by rows, and then it holds whole rows; otherwise 0.
  int64_t cols = 0;
  bool sparse = false;
};

struct TensorLayout {
  int64_t model_offset = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  bool by_rows = false;
  bool sparse = false;
  bool frozen = false;
  // Its chunks are [first_chunk, end_chunk), in order. A frozen tensor has none, unless sparse.
  uint32_t first_chunk = 0;
  uint32_t end_chunk = 0;

  int64_t size() const { return rows * cols; }
};

struct Shard {
  std::vector<uint32_t> chunks;
  int64_t values = 0;
  // The floats in a buffer of the shard, with padding.
  int64_t extent = 0;
};

// Sizes are in floats.
struct ChunkLimits {
  // Smaller pieces cost more in messages than they gain in balance.
  int64_t smallest = 4096;
  // 256 KiB is the message size at which gRPC is fastest.
  int64_t largest = 65536;
  // A sparse table has few chunks, so that a batch's cost does not grow with it: this many for each
  // owner, or more to keep them under the largest size, which bounds a message.
  int64_t sparse_per_owner = 32;
  int64_t largest_sparse = int64_t{1} << 24;
  // 0 for all workers.
  int most_owners = 0;
};

// Cuts tensors into chunks and deals them to owners by bytes. Large tensors are spread evenly over
// all owners, so that both the optimizer's work and each tensor's traffic are shared.
// A pure function of its arguments: every worker derives the same plan.
class ShardPlan {
 public:
  ShardPlan(std::span<const ParamSpec> params, int workers, ChunkLimits limits = {});

  // The same model's plan for another worker count.
  ShardPlan ForWorkers(int workers) const { return {tensors_, workers, limits_}; }

  int workers() const { return static_cast<int>(shards_.size()); }
  const std::vector<TensorLayout>& tensors() const { return tensors_; }
  const std::vector<Chunk>& chunks() const { return chunks_; }
  const Shard& shard(int rank) const { return shards_[rank]; }
  // The ranks that own something; in a small model, not all do.
  const std::vector<int>& owners() const { return owners_; }
  // Those that own a part of the tensor, ascending.
  std::vector<int> OwnersOf(int tensor) const;
  // The floats in a buffer of the whole model, where every tensor starts on a cache line.
  int64_t model_extent() const { return model_extent_; }
  const ChunkLimits& limits() const { return limits_; }

 private:
  // Of the tensors it takes only their shapes and kinds.
  ShardPlan(const std::vector<TensorLayout>& tensors, int workers, ChunkLimits limits);

  int PossibleOwners() const;
  void Cut(TensorLayout tensor);
  void Deal(bool sparse);
  void FillShards();

  ChunkLimits limits_;
  std::vector<TensorLayout> tensors_;
  std::vector<Chunk> chunks_;
  std::vector<Shard> shards_;
  std::vector<int> owners_;
  int64_t model_extent_ = 0;
};

}  // namespace peertrain
