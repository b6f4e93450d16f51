#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace peertrain {

using DeviceFloats = std::unique_ptr<float[], std::function<void(float*)>>;

// What both optimizers do around their own rule:
//   g = gradient_scale·sum + l2·w,   w ← (w − rate·direction)·keep
struct StepScalars {
  float gradient_scale = 1;
  float l2 = 0;
  float rate = 0;
  float keep = 1;
};

struct AdamScalars {
  float beta1 = 0;
  float beta2 = 0;
  // 1 − β, rounded once.
  float gain1 = 0;
  float gain2 = 0;
  float epsilon = 0;
};

// Where a worker's parameters live, and the kernels that the protocol runs on them. Float pointers
// are the device's; row lists are the host's. Calls take effect in order.
//
// Every kernel but SumOfSquares works element by element, and gives an element the same bits
// wherever it lies in the call. That is what keeps results independent of the shard plan.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  // What its results depend on, such as the instruction set.
  virtual std::string arithmetic() const = 0;

  // Zeroed, and aligned to 64 bytes.
  virtual DeviceFloats Allocate(int64_t count) = 0;
  virtual void Zero(float* values, int64_t count) = 0;
  // Bytes, since what comes off the network can split a float.
  virtual void CopyFromHost(std::span<const std::byte> from, void* to) = 0;

  // `table` is [any, cols] and `packed` is [rows.size(), cols].
  virtual void ZeroRows(std::span<const uint32_t> rows, int64_t cols, float* table) = 0;
  virtual void GatherRows(const float* table, std::span<const uint32_t> rows, int64_t cols,
                          float* packed) = 0;

  // Not finite when a value, or its square, is not.
  virtual double SumOfSquares(const float* values, int64_t count) = 0;

  // sum += scale·x
  virtual void AddScaled(float scale, const float* x, int64_t count, float* sum) = 0;
  virtual void AddScaledRows(float scale, const float* packed, std::span<const uint32_t> rows,
                             int64_t cols, float* table) = 0;

  // Both leave `sum` zeroed for the next update.
  virtual void SgdStep(const StepScalars& step, int64_t count, float* sum, float* values) = 0;
  virtual void AdamStep(const StepScalars& step, const AdamScalars& adam, int64_t count, float* sum,
                        float* mean, float* variance, float* values) = 0;
};

// Picks its instructions at run time.
std::unique_ptr<Device> MakeCpuDevice();

}  // namespace peertrain
