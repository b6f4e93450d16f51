#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "checks/snapshot.h"
#include "nn/device.h"
#include "nn/gpu_device.h"

namespace peertrain::trainer {

enum class Values {
  // Multiples of 1/4. Sums of their products are exact in any order and every precision, so each
  // device must pick the same winners and moves. They often tie.
  kCoarse,
  // Any float, to show how much a device rounds.
  kFine,
};

enum class Rows {
  kPacked,
  // With gaps between them, and not aligned.
  kStrided,
};

// One call's arguments on one device. A case makes them anew in each round, and gets the same
// memory each time, so that a GPU sees a call that repeats.
class Trial {
 public:
  Trial(Device& device, Precision precision, Values values, Rows rows)
      : device_(device), precision_(precision), values_(values), rows_(rows) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // `seed` keys the values and the dropout masks.
  void BeginRound(uint64_t seed);
  // Every argument as the call left it, inputs too.
  std::vector<Snapshot> EndRound();

  Device& device() const { return device_; }
  Random random(const std::string& name) const { return random_.Fork(name); }
  // Its scale is at most kDropoutScale.
  Dropout EachElement() const;
  Dropout WholeColumns() const;
  static constexpr double kDropoutScale = 2;

  // In [−1, 1).
  std::vector<float> Draw(const std::string& name, int64_t count) const;

  template <typename T>
  MatrixView<T> Put(const std::string& name, const std::vector<T>& values, int64_t rows,
                    int64_t cols, Rows layout) {
    const Inset inset = MakeInset(rows, cols, layout);
    std::vector<T> all(inset.allocated, Border<T>());
    for (int64_t i = 0; i < rows; ++i) {
      std::copy_n(values.data() + i * cols, cols, all.data() + inset.first + i * inset.stride);
    }
    T* memory = static_cast<T*>(Upload({name, TypeOf<T>(), inset}, all.data()));
    return {memory + inset.first, rows, cols, inset.stride};
  }
  template <typename T>
  MatrixView<T> Put(const std::string& name, const std::vector<T>& values, int64_t rows,
                    int64_t cols) {
    return Put(name, values, rows, cols, rows_);
  }
  template <typename T>
  std::span<T> PutList(const std::string& name, const std::vector<T>& values) {
    return {Put(name, values, std::ssize(values), 1, Rows::kPacked).data, values.size()};
  }

  // Filled by Draw.
  Matrix Floats(const std::string& name, int64_t rows, int64_t cols) {
    return Put(name, Draw(name, rows * cols), rows, cols);
  }
  // In [0, pieces).
  Indices Winners(int64_t rows, int64_t cols, int pieces);
  // For a result that is overwritten: NaN, which spoils it if it is read first.
  Matrix Blank(const std::string& name, int64_t rows, int64_t cols);

  // Results must be the reference's exactly, unless they are allowed an error.
  void Allow(const std::string& name, double error);
  void Allow(const std::string& name, const std::vector<double>& row_errors);
  // What rounding may do to a sum of `terms` values of random sign, each up to `magnitude`.
  double SumError(int64_t terms, double magnitude) const;
  // The same when each is a product in the device's precision.
  double ProductError(int64_t terms, double magnitude) const;

 private:
  // Reading it by mistake gives a large error, and adding to it still shows.
  template <typename T>
  static T Border() {
    if constexpr (std::is_arithmetic_v<T>) return 1000;
    return T{};
  }

  template <typename T>
  static T Read(const std::byte* element) {
    T value;
    std::memcpy(&value, element, sizeof(T));
    return value;
  }

  // Without a struct's padding.
  static auto Bits(float value) { return std::bit_cast<uint32_t>(value); }
  static auto Bits(double value) { return std::bit_cast<uint64_t>(value); }
  static auto Bits(int32_t value) { return value; }
  static auto Bits(Tag tag) { return tag; }
  static auto Bits(Token token) { return std::tuple(token.gold, token.is_space, token.continues); }
  static auto Bits(Walk walk) { return std::tuple(walk.begin, walk.end, walk.state); }
  static auto Bits(Step step) { return std::tuple(step.state, step.taken); }

  template <typename T>
  static ElementType TypeOf() {
    ElementType type{.size = sizeof(T)};
    type.same = [](const std::byte* a, const std::byte* b) {
      return Bits(Read<T>(a)) == Bits(Read<T>(b));
    };
    if constexpr (std::is_arithmetic_v<T>) {
      type.value = [](const std::byte* element) -> double { return Read<T>(element); };
    }
    return type;
  }

  static Inset MakeInset(int64_t rows, int64_t cols, Rows layout);
  void* Upload(Snapshot argument, const void* host);
  Snapshot& Find(const std::string& name);

  Device& device_;
  Precision precision_;
  Values values_;
  Rows rows_;
  Random random_{0};
  std::vector<Snapshot> arguments_;
  // For each argument: exactly its size, so that a tool can see any access beyond the border.
  std::vector<std::span<std::byte>> memory_;
};

}  // namespace peertrain::trainer
