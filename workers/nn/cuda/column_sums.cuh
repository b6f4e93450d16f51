// Sums over rows, in an order that depends only on their number.
#pragma once

#include <algorithm>

#include "base/cuda/threads.cuh"
#include "nn/buffer.h"
#include "nn/cuda/command_list.h"

namespace peertrain::trainer {

// A block sums one tile of rows in kWarp columns, and each of its warps every kTileWarps-th row.
inline constexpr int kTileWarps = 8;

// One thread's rows.
struct RowShare {
  int64_t first;
  int64_t end;

  // A few terms at a time, so that their loads are in flight together.
  template <typename Term>
  __device__ float Sum(const Term& term) const {
    float sum = 0;
    int64_t row = first;
    for (; row + 3 * kTileWarps < end; row += 4 * kTileWarps) {
      sum += (term(row) + term(row + kTileWarps)) +
             (term(row + 2 * kTileWarps) + term(row + 3 * kTileWarps));
    }
    for (; row < end; row += kTileWarps) sum += term(row);
    return sum;
  }
};

// A Source is called as source(rows, col) for that share's sum, and a Sink as sink(tile, col, sum).
template <typename Source, typename Sink>
__global__ void SumTiles(Source source, int64_t rows, int64_t cols, int64_t tile_rows, Sink sink) {
  __shared__ float warp_sums[kTileWarps][cuda::kWarp];
  const int64_t col = int64_t{blockIdx.x} * cuda::kWarp + threadIdx.x;
  const int64_t first = blockIdx.y * tile_rows;
  const int64_t end = first + tile_rows < rows ? first + tile_rows : rows;
  float sum = col < cols ? source(RowShare{first + threadIdx.y, end}, col) : 0;
  warp_sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || col >= cols) return;
  for (int warp = 1; warp < kTileWarps; ++warp) sum += warp_sums[warp][threadIdx.x];
  sink(blockIdx.y, col, sum);
}

struct FromMatrix {
  ConstMatrix matrix;
  __device__ float operator()(RowShare rows, int64_t col) const {
    return rows.Sum([&](int64_t row) { return matrix.row(row)[col]; });
  }
};

struct ToTileRows {
  Matrix sums;
  __device__ void operator()(int64_t tile, int64_t col, float sum) const {
    sums.row(tile)[col] = sum;
  }
};

// Gives `sink` each column's whole sum, once.
template <typename Source, typename Sink>
void SumColumns(CommandList& commands, Buffer<float>& scratch, Source source, int64_t rows,
                int64_t cols, Sink sink) {
  constexpr int64_t kMostTiles = 256;
  constexpr int64_t kFewestTileRows = 256;
  if (rows == 0) return;
  const auto grid = [cols](int64_t tiles) {
    return cuda::Grid{dim3((cols + cuda::kWarp - 1) / cuda::kWarp, tiles),
                      dim3(cuda::kWarp, kTileWarps)};
  };
  const int64_t tile_rows = std::max(kFewestTileRows, (rows + kMostTiles - 1) / kMostTiles);
  const int64_t tiles = (rows + tile_rows - 1) / tile_rows;
  if (tiles == 1)
    return commands.Launch(SumTiles<Source, Sink>, grid(1), source, rows, cols, rows, sink);

  // The same for any number of rows, since more of them can make fewer tiles.
  const Matrix sums = scratch.Resize(kMostTiles, cols);
  commands.Launch(SumTiles<Source, ToTileRows>, grid(tiles), source, rows, cols, tile_rows, {sums});
  commands.Launch(SumTiles<FromMatrix, Sink>, grid(1), {sums}, tiles, cols, tiles, sink);
}

}  // namespace peertrain::trainer
