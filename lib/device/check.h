// What the checks behind CheckDeviceKernels share.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>
#include <string>
#include <vector>

#include "device/device.h"

namespace peertrain::kernel_check {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Bytes = std::vector<std::byte>;
using Rows = std::vector<uint32_t>;

// Around a warp, a block and a tile of the GPU's kernels, and a vector and a block of the CPU's.
inline constexpr std::array<int64_t, 8> kSizes = {1, 0, 7, 33, 257, 2048, 2049, 4999};
// A table of several tiles, whose rows straddle them.
inline constexpr int64_t kRows = 301;
inline constexpr int64_t kCols = 23;
inline constexpr int64_t kTable = kRows * kCols;
// Room for runs of kSizes, with a float between them that no call may touch, and then the table.
inline constexpr int64_t kRunsExtent = 9500;
inline constexpr int64_t kExtent = kRunsExtent + kTable;

Rows EveryNth(uint32_t first, uint32_t stride);
// The runs, and last the rows, in kExtent floats. With kInt8 the rows are in kBfloat16.
std::vector<Region> RunsAndRows(float* memory, const Rows& rows, Encoding encoding);
// Of each of the regions' floats, from `memory`.
std::vector<int64_t> OffsetsOf(std::span<const Region> regions, const float* memory);
// The regions' floats, from a host's copy of `memory`, rounded where they are in kBfloat16.
Floats Pick(const Floats& copy, const float* memory, std::span<const Region> regions);
float NearestBfloat16(float value);

// Empty if the device has failed.
Bytes Read(const Exported& exported);
// The floats of a message for these regions. Empty if its size or padding is wrong.
Floats Decode(const Bytes& message, std::span<const Region> regions);

// One check's memory, and its first problem.
class Check {
 public:
  explicit Check(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  // A device's failure leaves nothing to compare, so it comes first.
  std::string problem() const { return device_.failure().empty() ? problem_ : device_.failure(); }

  // Between −1 and 1.
  Floats Noise(int64_t count);
  // To the device, where they last as long as this. Null after a failure.
  float* Put(const Floats& values);
  Floats Get(const float* values, int64_t count);

  // The tolerance is relative for values beyond ±1. NaN is equal to NaN.
  template <typename Got, typename Expected>
  void Compare(const char* what, const Got& got, const Expected& expected, double tolerance = 0) {
    if (got.size() != expected.size()) {
      return Fail(what, ": there are ", got.size(), ", not ", expected.size());
    }
    for (size_t i = 0; i < got.size(); ++i) {
      const double wanted = expected[i];
      if (got[i] == wanted || (std::isnan(got[i]) && std::isnan(wanted))) continue;
      if (std::abs(got[i] - wanted) / std::max(1.0, std::abs(wanted)) <= tolerance) continue;
      return Fail(what, ": number ", i, " of ", got.size(), " is ", got[i], ", not ", wanted);
    }
  }

  template <typename... Parts>
  void Fail(const Parts&... parts) {
    std::ostringstream text;
    text.precision(9);
    (text << ... << parts);
    if (problem_.empty()) problem_ = text.str();
  }

 private:
  Device& device_;
  std::vector<DeviceFloats> memory_;
  uint32_t noise_ = 1;
  std::string problem_;
};

// check_messages.cc
void Importing(Check& check, Encoding encoding);
void Exporting(Check& check, Encoding encoding);
void Snapshots(Check& check);
void Gathering(Check& check);
void Bfloat16Edges(Check& check);
void Int8Feedback(Check& check);

// check_tasks.cc
void Zeroing(Check& check);
void CopyingAndAdding(Check& check);
void Pushing(Check& check, Encoding encoding);
void NonFiniteNorms(Check& check);

// check_updates.cc
void Accumulating(Check& check);
void Measuring(Check& check);
void Stepping(Check& check, const StepRule& rule);
void CustomStepping(Check& check);
void FreeingInUse(Check& check);
void SameBits(Check& check, const StepRule& rule);

}  // namespace peertrain::kernel_check
