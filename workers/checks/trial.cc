#include "checks/trial.h"

#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>

#include "base/check.h"

namespace peertrain::trainer {
namespace {

// Keeps a packed matrix aligned as its allocation is.
constexpr int64_t kBorder = 16;

// The largest relative error of a product's operand. Tensor cores may truncate to TF32.
double OperandError(Precision precision) {
  if (precision == Precision::kTf32) return 0x1p-10;
  return precision == Precision::kBf16 ? 0x1p-8 : 0;
}

// A scale of 2 keeps coarse values exact.
float DropoutRate(Values values) { return values == Values::kCoarse ? 0.5f : 0.3f; }

}  // namespace

Trial::~Trial() {
  for (const std::span<std::byte> memory : memory_) device_.Free(memory.data());
}

void Trial::BeginRound(uint64_t seed) {
  random_ = Random(seed);
  arguments_.clear();
}

std::vector<Snapshot> Trial::EndRound() {
  device_.Submit();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    arguments_[i].bytes.resize(memory_[i].size());
    device_.Download(memory_[i].data(), memory_[i].size(), arguments_[i].bytes.data());
  }
  return std::exchange(arguments_, {});
}

Dropout Trial::EachElement() const {
  return Dropout::EachElement(DropoutRate(values_), random("dropout"));
}

Dropout Trial::WholeColumns() const {
  return Dropout::WholeColumns(DropoutRate(values_), random("dropout"));
}

std::vector<float> Trial::Draw(const std::string& name, int64_t count) const {
  const Random stream = random(name);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const float value = 2 * stream.Uniform(i) - 1;
    values[i] = values_ == Values::kCoarse ? std::floor(4 * value) / 4 : value;
  }
  return values;
}

Indices Trial::Winners(int64_t rows, int64_t cols, int pieces) {
  const Random stream = random("winners");
  std::vector<int32_t> winners(rows * cols);
  for (size_t i = 0; i < winners.size(); ++i) {
    winners[i] = static_cast<int32_t>(stream.Below(i, pieces));
  }
  return Put("winners", winners, rows, cols);
}

Matrix Trial::Blank(const std::string& name, int64_t rows, int64_t cols) {
  return Put(name, std::vector(rows * cols, std::numeric_limits<float>::quiet_NaN()), rows, cols);
}

void Trial::Allow(const std::string& name, double error) {
  Allow(name, std::vector(Find(name).inset.rows, error));
}

void Trial::Allow(const std::string& name, const std::vector<double>& row_errors) {
  Snapshot& argument = Find(name);
  PEERTRAIN_CHECK(std::ssize(row_errors) == argument.inset.rows);
  argument.tolerances = row_errors;
}

// There are `terms` roundings of random sign, each of a partial sum of about √terms · magnitude.
double Trial::SumError(int64_t terms, double magnitude) const {
  if (values_ == Values::kCoarse) return 0;
  return 4 * FLT_EPSILON * static_cast<double>(terms + 2) * magnitude;
}

// For one term this is the worst case. For many it is about ten standard deviations.
double Trial::ProductError(int64_t terms, double magnitude) const {
  if (values_ == Values::kCoarse) return 0;
  return SumError(terms, magnitude) + 2 * OperandError(precision_) * std::sqrt(terms) * magnitude;
}

Inset Trial::MakeInset(int64_t rows, int64_t cols, Rows layout) {
  const bool strided = layout == Rows::kStrided;
  Inset inset{.first = strided ? kBorder + 1 : kBorder, .rows = rows, .cols = cols};
  inset.stride = std::max<int64_t>(1, strided ? cols + 3 : cols);
  inset.allocated = inset.first + rows * inset.stride + kBorder;
  return inset;
}

void* Trial::Upload(Snapshot argument, const void* host) {
  const size_t bytes = argument.inset.allocated * argument.type.size;
  const size_t index = arguments_.size();
  arguments_.push_back(std::move(argument));
  if (index == memory_.size()) {
    memory_.emplace_back(static_cast<std::byte*>(device_.Allocate(bytes)), bytes);
  }
  PEERTRAIN_CHECK(memory_[index].size() == bytes);
  device_.Upload(host, bytes, memory_[index].data());
  return memory_[index].data();
}

Snapshot& Trial::Find(const std::string& name) {
  const auto found = std::find_if(arguments_.begin(), arguments_.end(),
                                  [&](const Snapshot& argument) { return argument.name == name; });
  PEERTRAIN_CHECK(found != arguments_.end());
  return *found;
}

}  // namespace peertrain::trainer
