// What attention's kernels share. A block owns one tile of rows of one head of one sequence, and
// meets each tile of that sequence in turn, in shared memory.
#pragma once

#include <cmath>

#include "base/cuda/threads.cuh"
#include "nn/transformer_types.h"

namespace peertrain::trainer {

inline constexpr int kAttentionThreads = 128;
// So many neighbouring lanes share some of the block's own rows.
inline constexpr int kTeam = 8;

__device__ inline int Team() { return static_cast<int>(threadIdx.x / kTeam); }
__device__ inline int Member() { return static_cast<int>(threadIdx.x % kTeam); }

// All lanes of the warp must call these two.
__device__ inline float TeamMax(float value) {
  for (int distance = kTeam / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(cuda::kAllLanes, value, distance));
  }
  return value;
}

__device__ inline float TeamSum(float value) {
  for (int distance = kTeam / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(cuda::kAllLanes, value, distance);
  }
  return value;
}

// One load from shared memory.
struct alignas(16) Four {
  float at[4];
};

// The arithmetic on tiles, for heads that are padded with zeros to kWidth.
template <int kWidth>
struct HeadTiles {
  // Backward holds four tiles, in the 48 KB that static shared memory may have.
  static constexpr int kRows = kWidth <= 64 ? 32 : 16;
  // A thread's rows of its block's own tile, and of the one that is met.
  static constexpr int kOwn = kRows * kTeam / kAttentionThreads;
  static constexpr int kMet = kRows / kTeam;
  static constexpr int kFours = kWidth / 4 / kTeam;

  // In shared memory. The spare Four puts a team's rows in different banks.
  using Tile = Four[kRows][kWidth / 4 + 1];
  using PairTile = Four[kRows][kRows / 4 + 1];
  // In a thread's registers: a value for each pair of its rows, and its columns of its own rows.
  using Pairs = float[kOwn][kMet];
  using Sums = float[kOwn][4 * kFours];

  __device__ static int OwnRow(int i) { return Team() * kOwn + i; }
  __device__ static int MetRow(int j) { return j * kTeam + Member(); }
  __device__ static int Column(int c) { return (c / 4 * kTeam + Member()) * 4 + c % 4; }
  // The same in all its lanes.
  __device__ static bool WarpOwnsAny(int rows) {
    return static_cast<int>(threadIdx.x / cuda::kWarp) * (cuda::kWarp / kTeam) * kOwn < rows;
  }

  // By the whole block: the rows of x from `first` on.
  __device__ static void Load(ConstMatrix x, int first, Tile& tile) {
    const auto col = static_cast<int>(threadIdx.x % kWidth);
#pragma unroll
    for (int pass = 0; pass < kRows * kWidth / kAttentionThreads; ++pass) {
      const auto row = static_cast<int>((pass * kAttentionThreads + threadIdx.x) / kWidth);
      const bool inside = first + row < x.rows && col < x.cols;
      tile[row][col / 4].at[col % 4] = inside ? x.row(first + row)[col] : 0;
    }
  }

  // Adds own metᵀ to `dots`.
  __device__ static void AddDots(const Tile& own, const Tile& met, Pairs& dots) {
#pragma unroll 2
    for (int four = 0; four < kWidth / 4; ++four) {
      Four left[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) left[i] = own[OwnRow(i)][four];
#pragma unroll
      for (int j = 0; j < kMet; ++j) {
        const Four right = met[MetRow(j)][four];
#pragma unroll
        for (int n = 0; n < 4 * kOwn; ++n) {
          dots[n / 4][j] = fmaf(left[n / 4].at[n % 4], right.at[n % 4], dots[n / 4][j]);
        }
      }
    }
  }

  // By whole warps: adds `factors` times the first `rows` of `met` to `sums`. A team hands round
  // its factors in `exchange`.
  __device__ static void AddMix(const Pairs& factors, PairTile& exchange, const Tile& met, int rows,
                                Sums& sums) {
#pragma unroll
    for (int n = 0; n < kOwn * kMet; ++n) {
      const int row = MetRow(n % kMet);
      exchange[OwnRow(n / kMet)][row / 4].at[row % 4] = factors[n / kMet][n % kMet];
    }
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < min(rows, kRows); first += 4) {
      Four left[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) left[i] = exchange[OwnRow(i)][first / 4];
#pragma unroll
      for (int load = 0; load < 4 * kFours; ++load) {
        const int row = load / kFours;
        const int four = load % kFours;
        const Four right = met[first + row][four * kTeam + Member()];
#pragma unroll
        for (int n = 0; n < 4 * kOwn; ++n) {
          float& sum = sums[n / 4][4 * four + n % 4];
          sum = fmaf(left[n / 4].at[row], right.at[n % 4], sum);
        }
      }
    }
    __syncwarp();
  }

  // Writes the thread's columns of one row, if y has it.
  __device__ static void Store(float factor, const float (&sums)[4 * kFours], Matrix y, int row) {
#pragma unroll
    for (int c = 0; c < 4 * kFours; ++c) {
      if (row < y.rows && Column(c) < y.cols) y.row(row)[Column(c)] = factor * sums[c];
    }
  }
};

// An Attention as kernels take it. Each head of each sequence gets enough blocks for the longest.
struct Heads {
  const int32_t* starts;
  int32_t count;
  int32_t tiles;
  int32_t tile_rows;
  int32_t width;
  ConstMatrix qkv;
  const Dropout* held;
  Matrix log_sums;
};

// What a block owns. It has nothing to do unless first_own < rows.
struct OwnTile {
  __device__ explicit OwnTile(const Heads& heads)
      : heads(heads.count),
        width(heads.width),
        head(blockIdx.x / heads.tiles % heads.count),
        first_own(blockIdx.x % heads.tiles * heads.tile_rows) {
    const int32_t* start = heads.starts + blockIdx.x / heads.tiles / heads.count;
    sequence_start = start[0];
    rows = start[1] - sequence_start;
  }

  // The head's columns of the sequence's rows, in one third of qkv or in a matrix like y.
  template <typename T>
  __device__ MatrixView<T> In(MatrixView<T> matrix, int third = 0) const {
    return {matrix.row(sequence_start) + (third * heads + head) * width, rows, width,
            matrix.stride};
  }
  // Of a matrix like log_sums.
  __device__ float& At(Matrix by_head, int query) const {
    return by_head.row(sequence_start + query)[head];
  }
  __device__ float Kept(const Dropout& dropout, int query, int key) const {
    return dropout.Factor(int64_t{sequence_start + query} * heads + head, key);
  }
  __device__ float ScoreScale() const { return 1 / sqrtf(static_cast<float>(width)); }

  int heads;
  int width;
  int head;
  int first_own;
  int sequence_start;
  int rows;
};

// Calls launch(the narrowest HeadTiles that fit, grid, heads).
template <typename Launch>
void LaunchOnHeads(const Attention& attention, const Dropout* held, const Launch& launch) {
  const auto with = [&]<typename Tiles>(Tiles tiles) {
    const Heads heads{attention.starts,
                      static_cast<int32_t>(attention.heads),
                      static_cast<int32_t>((attention.longest + Tiles::kRows - 1) / Tiles::kRows),
                      Tiles::kRows,
                      static_cast<int32_t>(attention.head_width()),
                      attention.qkv,
                      held,
                      attention.log_sums};
    const auto blocks = static_cast<unsigned>(attention.sequences * heads.count * heads.tiles);
    launch(tiles, cuda::Grid{blocks, kAttentionThreads}, heads);
  };
  if (attention.head_width() <= 32) return with(HeadTiles<32>());
  if (attention.head_width() <= 64) return with(HeadTiles<64>());
  with(HeadTiles<kMaxHeadWidth>());
}

}  // namespace peertrain::trainer
