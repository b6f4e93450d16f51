// Vectorized conversions between consecutive floats and an Encoding.
#pragma once

#include <cstdint>

namespace peertrain::cpu {

// `to` may be `from`.
void RoundToBfloat16(const float* from, int64_t count, float* to);
void EncodeBfloat16(const float* from, int64_t count, uint16_t* to);
void DecodeBfloat16(const uint16_t* from, int64_t count, float* to);

// With one scale for each kInt8Block values. `residual` is as in Region, and may be null.
void EncodeInt8(const float* from, int64_t count, float* residual, float* scales, int8_t* to);
void DecodeInt8(const float* scales, const int8_t* from, int64_t count, float* to);

}  // namespace peertrain::cpu
