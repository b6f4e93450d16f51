#include "nn/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>
#include <new>

namespace peertrain::trainer {
namespace {

constexpr std::align_val_t kAlignment{64};

// Maxout kernels pass over their rows many times, so they get no more than the L2 cache holds.
constexpr int64_t kCachedRows = 576;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

void* CpuDevice::Allocate(size_t bytes) { return ::operator new(bytes, kAlignment); }

void CpuDevice::Free(void* memory) { ::operator delete(memory, kAlignment); }

void CpuDevice::Upload(const void* host, size_t bytes, void* to) {
  if (bytes > 0) std::memcpy(to, host, bytes);
}

void CpuDevice::Download(const void* from, size_t bytes, void* host) {
  if (bytes > 0) std::memcpy(host, from, bytes);
}

void CpuDevice::Zero(Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) std::fill_n(y.row(i), y.cols, 0.0f);
  });
}

void CpuDevice::FillRows(const float* row, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) std::copy_n(row, y.cols, y.row(i));
  });
}

void CpuDevice::AddColumnSums(ConstMatrix x, float* sums) {
  team_.ForShares(x.cols, kColumnGrain, [&](int64_t first, int64_t count) {
    kernels_.add_column_sums(x.Cols(first, count), sums + first);
  });
}

void CpuDevice::Multiply(Product product, ConstMatrix a, ConstMatrix b, Write write, Matrix c) {
  const bool transposed = product == Product::kAtB;
  if ((transposed ? a.rows : a.cols) == 0) {
    if (write == Write::kOverwrite) Zero(c);
    return;
  }
  team_.ForShares(c.rows, transposed ? kColumnGrain : kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.multiply(product, transposed ? a.Cols(first, count) : a.Rows(first, count), b, write,
                      c.Rows(first, count));
  });
}

void CpuDevice::Gather(ConstMatrix table, ConstIndices indices, Dropout dropout, Matrix y) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.gather(table, indices.Rows(first, count), dropout.From(first), y.Rows(first, count));
  });
}

void CpuDevice::GatherBackward(ConstMatrix dy, Lookups lookups, Dropout dropout, Matrix d_table) {
  // By columns, since any two rows may add to the same place.
  team_.ForShares(dy.cols, kColumnGrain, [&](int64_t first, int64_t count) {
    kernels_.gather_backward(dy.Cols(first, count), lookups.indices, dropout.From(0, first),
                             d_table.Cols(first, count));
  });
}

void CpuDevice::MaxoutBlock(BlockTensors<const float> block, ConstMatrix x, ConstMatrix residual,
                            Dropout dropout, const BlockTrace& trace, Matrix y) {
  Maxout(block.maxout, x, trace.normalized, trace.winners);
  Normalize(block.norm, trace.normalized, trace.scales, dropout, residual, y);
}

void CpuDevice::MaxoutBlockBackward(BlockTensors<const float> block, ConstMatrix x, Dropout dropout,
                                    const BlockTrace& trace, ConstMatrix dy,
                                    BlockTensors<float> d_block, Matrix dx) {
  const Matrix d_largest = d_largest_.Resize(dy.rows, dy.cols);
  NormalizeBackward(block.norm, trace.normalized, trace.scales, dropout, dy, d_block.norm,
                    d_largest);
  MaxoutBackward(block.maxout, x, trace.winners, d_largest, d_block.maxout, dx);
}

void CpuDevice::Maxout(MaxoutTensors<const float> layer, ConstMatrix x, Matrix y, Indices winners) {
  team_.ForShares(y.rows, kRowGrain, [&](int64_t share_first, int64_t share_count) {
    const Split split{share_count, DivideUp(share_count, kCachedRows), kRowGrain};
    for (int64_t part = 0; part < split.parts; ++part) {
      const int64_t first = share_first + split.first(part);
      const int64_t count = split.count(part);
      kernels_.maxout(layer, x.Rows(first, count), y.Rows(first, count),
                      winners.Rows(first, count));
    }
  });
}

void CpuDevice::MaxoutBackward(MaxoutTensors<const float> layer, ConstMatrix x,
                               ConstIndices winners, ConstMatrix dy, MaxoutTensors<float> d_layer,
                               Matrix dx) {
  if (dy.rows == 0) return;
  team_.ForShares(dy.cols, kColumnGrain, [&](int64_t first, int64_t count) {
    kernels_.maxout_layer_gradient(x, winners.Cols(first, count), dy.Cols(first, count),
                                   d_layer.Units(first, count));
  });

  // Neighbouring parts add to some of the same values of dx, so the even ones go before the odd.
  // A part at least one window long keeps its two neighbours apart.
  const int64_t window = DivideUp(dx.cols, dx.stride);
  const int64_t for_threads = team_.threads() == 1 ? 1 : 2 * team_.threads();
  const int64_t wanted = DivideUp(dy.rows, kCachedRows / 2 * for_threads) * for_threads;
  const Split split{dy.rows, std::clamp<int64_t>(dy.rows / window, 1, wanted)};
  for (const int64_t parity : {0, 1}) {
    team_.Run(DivideUp(split.parts - parity, 2), [&](int64_t pair) {
      const int64_t first = split.first(2 * pair + parity);
      const int64_t count = split.count(2 * pair + parity);
      kernels_.maxout_input_gradient(layer, winners.Rows(first, count), dy.Rows(first, count),
                                     dx.Rows(first, count));
    });
  }
}

void CpuDevice::Normalize(NormTensors<const float> norm, Matrix x, float* scales, Dropout dropout,
                          ConstMatrix residual, Matrix y) {
  team_.ForShares(x.rows, kRowGrain, [&](int64_t first, int64_t count) {
    kernels_.normalize(norm, x.Rows(first, count), scales + first, dropout.From(first),
                       residual.Rows(first, count), y.Rows(first, count));
  });
}

void CpuDevice::NormalizeBackward(NormTensors<const float> norm, ConstMatrix x, const float* scales,
                                  Dropout dropout, ConstMatrix dy, NormTensors<float> d_norm,
                                  Matrix dx) {
  SumOverRows(x.rows, x.cols, {d_norm.gain, d_norm.shift},
              [&](int64_t first, int64_t count, float* sums) {
                kernels_.normalize_backward(norm, x.Rows(first, count), scales + first,
                                            dropout.From(first), dy.Rows(first, count),
                                            {sums, sums + x.cols}, dx.Rows(first, count));
              });
}

}  // namespace peertrain::trainer
