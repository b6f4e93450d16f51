// Kernels that fill, sum and gather rows. Where a warp takes a row, its lanes take the columns.

#include "nn/cuda/column_sums.cuh"
#include "nn/cuda/cuda_device.h"

namespace peertrain::trainer {
namespace {

using cuda::kWarp;
using cuda::Lane;

// A null `values` stands for zeros.
__global__ void FillKernel(const float* values, Matrix y) {
  const int64_t index = cuda::ThreadIndex();
  if (index >= y.rows * y.cols) return;
  const int64_t col = index % y.cols;
  y.row(index / y.cols)[col] = values != nullptr ? values[col] : 0;
}

struct AddToVector {
  float* sums;
  __device__ void operator()(int64_t, int64_t col, float sum) const { sums[col] += sum; }
};

__global__ void GatherKernel(ConstMatrix table, ConstIndices indices, const Dropout* held,
                             Matrix y) {
  const int64_t row = cuda::WarpIndex();
  if (row >= y.rows) return;
  const Dropout dropout = *held;
  for (int64_t col = Lane(); col < y.cols; col += kWarp) {
    float sum = 0;
    for (int64_t j = 0; j < indices.cols; ++j) {
      const int32_t index = indices.row(row)[j];
      if (index >= 0) sum += table.row(index)[col];
    }
    y.row(row)[col] = sum * dropout.Factor(row, col);
  }
}

// The gradient of a gather, without atomics. In sorted order, the lookups of one table row form a
// run. A frequent word's is thousands long, so the lookups are cut into tiles, not runs, and a
// thread takes one column of a tile. It adds the runs that lie within the tile, and leaves the
// parts of those that cross its borders to a second kernel.
constexpr int kTile = 16;

struct SortedLookups {
  Lookups lookups;
  int64_t count;
  Matrix heads;  // [tiles, cols]: of a run that began in an earlier tile
  Matrix tails;  // [tiles, cols]: of one that begins in this tile and goes on

  __device__ int32_t RowAt(int64_t position) const {
    return lookups.order[position] / static_cast<int32_t>(lookups.indices.cols);
  }
  // Negative outside the lookups too.
  __device__ int32_t IndexAt(int64_t position) const {
    if (position < 0 || position >= count) return -1;
    const int32_t within = lookups.order[position] % static_cast<int32_t>(lookups.indices.cols);
    return lookups.indices.row(RowAt(position))[within];
  }
};

__global__ void SumRunsKernel(ConstMatrix dy, SortedLookups sorted, const Dropout* held,
                              Matrix d_table) {
  const int64_t tile = cuda::ThreadIndex() / dy.cols;
  const int64_t col = cuda::ThreadIndex() % dy.cols;
  if (tile >= sorted.heads.rows) return;
  const Dropout dropout = *held;
  const int64_t first = tile * kTile;

  // All loads come before the first store, so that they are in flight together.
  int32_t indices[kTile + 1];
  float values[kTile];
#pragma unroll
  for (int i = 0; i < kTile; ++i) {
    indices[i] = sorted.IndexAt(first + i);
    const int32_t row = indices[i] >= 0 ? sorted.RowAt(first + i) : 0;
    values[i] = dy.row(row)[col] * dropout.Factor(row, col);
  }
  indices[kTile] = sorted.IndexAt(first + kTile);
  const int32_t before = sorted.IndexAt(first - 1);

  float sum = 0;
#pragma unroll
  for (int i = 0; i < kTile; ++i) {
    if (indices[i] < 0) continue;
    sum += values[i];
    const bool goes_on = indices[i + 1] == indices[i];
    if (goes_on && i + 1 < kTile) continue;
    if (indices[i] == before) {
      sorted.heads.row(tile)[col] = sum;
    } else if (goes_on) {
      sorted.tails.row(tile)[col] = sum;
    } else {
      d_table.row(indices[i])[col] += sum;
    }
    sum = 0;
  }
}

__global__ void JoinRunsKernel(SortedLookups sorted, Matrix d_table) {
  const int64_t tile = cuda::ThreadIndex() / d_table.cols;
  const int64_t col = cuda::ThreadIndex() % d_table.cols;
  const int64_t next = (tile + 1) * kTile;
  const int32_t index = sorted.IndexAt(next);
  const bool has_tail =
      index >= 0 && sorted.IndexAt(next - 1) == index && sorted.IndexAt(next - kTile - 1) != index;
  if (!has_tail) return;

  // Searches for the last tile that begins within the run.
  int64_t last = tile + 1;
  for (int64_t beyond = sorted.heads.rows; beyond - last > 1;) {
    const int64_t middle = (last + beyond) / 2;
    (sorted.IndexAt(middle * kTile) == index ? last : beyond) = middle;
  }
  float sum = sorted.tails.row(tile)[col];
  for (int64_t later = tile + 1; later <= last; ++later) sum += sorted.heads.row(later)[col];
  d_table.row(index)[col] += sum;
}

}  // namespace

void CudaDevice::Zero(Matrix y) { FillRows(nullptr, y); }

void CudaDevice::FillRows(const float* row, Matrix y) {
  commands_.Launch(FillKernel, cuda::ThreadForEach(y.rows * y.cols), row, y);
}

void CudaDevice::AddColumnSums(ConstMatrix x, float* sums) {
  SumColumns(commands_, partial_sums_, FromMatrix{x}, x.rows, x.cols, AddToVector{sums});
}

void CudaDevice::Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) {
  commands_.Launch(GatherKernel, cuda::WarpForEach(y.rows), table, indices, commands_.Hold(dropout),
                   y);
}

void CudaDevice::GatherBackward(ConstMatrix dy, Lookups lookups, Dropout dropout, Matrix d_table) {
  const int64_t count = dy.rows * lookups.indices.cols;
  const int64_t tiles = (count + kTile - 1) / kTile;
  const Matrix parts = products_.Resize(2 * tiles, dy.cols);
  const SortedLookups sorted{lookups, count, parts.Rows(0, tiles), parts.Rows(tiles, tiles)};
  const cuda::Grid grid = cuda::ThreadForEach(tiles * dy.cols);
  commands_.Launch(SumRunsKernel, grid, dy, sorted, commands_.Hold(dropout), d_table);
  commands_.Launch(JoinRunsKernel, grid, sorted, d_table);
}

}  // namespace peertrain::trainer
