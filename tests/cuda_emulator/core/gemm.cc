#include "cuda_emulator/core/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace peertrain::emulator {
namespace {

constexpr size_t kTileRows = 16;
constexpr size_t kTileColumns = 4;
using Tile = float[kTileColumns][kTileRows];

// To 10 bits of mantissa, with ties away from zero, like PTX's cvt.rna.tf32.f32.
float RoundToTf32(float x) {
  if (!std::isfinite(x)) return x;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~uint32_t{0x1fff});
}

float Element(const Operand& operand, size_t index) {
  if (operand.format == Format::kBf16) {
    return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(operand.data)[index]} << 16);
  }
  const float x = static_cast<const float*>(operand.data)[index];
  return operand.format == Format::kFp32AsTf32 ? RoundToTf32(x) : x;
}

// Lays the operand out as [panels, depth, kWidth]: `depth` is the dimension that is summed over,
// and the other one is cut into panels. The sum starts at `first` and wraps around.
template <size_t kWidth>
std::vector<float> Pack(const Operand& operand, bool sums_columns, size_t first) {
  const size_t lines = sums_columns ? operand.rows : operand.columns;
  const size_t depth = sums_columns ? operand.columns : operand.rows;
  std::vector<float> panels((lines + kWidth - 1) / kWidth * depth * kWidth);
  for (size_t column = 0; column < operand.columns; ++column) {
    for (size_t row = 0; row < operand.rows; ++row) {
      const size_t line = sums_columns ? row : column;
      const size_t term = sums_columns ? column : row;
      const size_t place = term >= first ? term - first : term + depth - first;
      panels[(line / kWidth * depth + place) * kWidth + line % kWidth] =
          Element(operand, column * operand.leading + row);
    }
  }
  return panels;
}

#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
void MultiplyPanels(const float* a, const float* b, size_t depth, Tile& tile) {
  Tile sums = {};
  for (size_t term = 0; term < depth; ++term, a += kTileRows, b += kTileColumns) {
#pragma GCC unroll 4
    for (size_t j = 0; j < kTileColumns; ++j) {
#pragma omp simd
      for (size_t i = 0; i < kTileRows; ++i) sums[j][i] += a[i] * b[j];
    }
  }
  std::copy_n(&sums[0][0], kTileColumns * kTileRows, &tile[0][0]);
}

}  // namespace

void Gemm(float alpha, const Operand& a, const Operand& b, float beta, const Operand& c) {
  const size_t m = c.rows;
  const size_t n = c.columns;
  const size_t depth = a.transposed ? a.rows : a.columns;
  const size_t first = depth == 0 ? 0 : (m + n) % depth;
  const std::vector<float> a_panels = Pack<kTileRows>(a, !a.transposed, first);
  const std::vector<float> b_panels = Pack<kTileColumns>(b, b.transposed, first);
  auto* result = static_cast<float*>(const_cast<void*>(c.data));

  for (size_t column = 0; column < n; column += kTileColumns) {
    for (size_t row = 0; row < m; row += kTileRows) {
      Tile tile;
      MultiplyPanels(a_panels.data() + row * depth, b_panels.data() + column * depth, depth, tile);
      for (size_t j = 0; j < std::min(kTileColumns, n - column); ++j) {
        float* out = result + (column + j) * c.leading + row;
        for (size_t i = 0; i < std::min(kTileRows, m - row); ++i) {
          out[i] = beta == 0 ? alpha * tile[j][i] : alpha * tile[j][i] + beta * out[i];
        }
      }
    }
  }
}

}  // namespace peertrain::emulator
