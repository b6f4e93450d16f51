// Attention, forward and backward.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checks/cases.h"
#include "nn/cpu/cpu_device.h"

namespace peertrain::trainer {
namespace {

enum class ScoreRange {
  kUsual,
  // Of either sign, and beyond what exp() can take.
  kLarge,
  // All so low that exp() gives 0, and far below those of a tile's padding.
  kLow,
};

struct AttentionSizes {
  std::vector<int32_t> lengths;
  int heads, head_width;
  ScoreRange scores;
  bool drops;
  Rows layout;

  int rows() const { return std::accumulate(lengths.begin(), lengths.end(), 0); }
  int longest() const { return lengths.empty() ? 0 : std::ranges::max(lengths); }
  int width() const { return heads * head_width; }
  // Of queries and keys.
  float magnitude() const { return scores == ScoreRange::kUsual ? 2 : 12; }
};

std::vector<int32_t> StartsOf(const AttentionSizes& s) {
  std::vector<int32_t> starts(s.lengths.size() + 1);
  std::partial_sum(s.lengths.begin(), s.lengths.end(), starts.begin() + 1);
  return starts;
}

std::vector<float> DrawQkv(const AttentionSizes& s, const Trial& t) {
  std::vector<float> qkv = t.Draw("qkv", int64_t{s.rows()} * 3 * s.width());
  for (int64_t i = 0; i < std::ssize(qkv); ++i) {
    const int64_t third = i / s.width() % 3;
    if (third == 2) continue;
    const float centre = third == 0 ? s.magnitude() - 1 : 1 - s.magnitude();
    qkv[i] = s.scores == ScoreRange::kLow ? centre + qkv[i] / 4 : s.magnitude() * qkv[i];
  }
  return qkv;
}

Attention MakeAttention(const AttentionSizes& s, const int32_t* starts, ConstMatrix qkv,
                        Matrix log_sums, const Trial& t) {
  return {.starts = starts,
          .sequences = std::ssize(s.lengths),
          // It is only a bound.
          .longest = s.longest() + (s.layout == Rows::kStrided ? 3 : 0),
          .heads = s.heads,
          .qkv = qkv,
          .dropout = s.drops ? t.EachElement() : Dropout{},
          .log_sums = log_sums};
}

// A score's error, which is its weight's relative one, and that of the softmax's sum.
double WeightError(const AttentionSizes& s, const Trial& t) {
  return t.SumError(s.head_width, s.magnitude() * s.magnitude()) / std::sqrt(s.head_width) +
         t.SumError(std::lround(std::sqrt(s.longest())), 1);
}

void RunAttend(const AttentionSizes& s, Trial& t) {
  const int32_t* starts = t.PutList("starts", StartsOf(s)).data();
  const Matrix qkv = t.Put("qkv", DrawQkv(s, t), s.rows(), 3 * s.width());
  const Matrix log_sums = t.Blank("log_sums", s.rows(), s.heads);
  t.device().Attend(MakeAttention(s, starts, qkv, log_sums, t), t.Blank("y", s.rows(), s.width()));
  t.Allow("log_sums", WeightError(s, t));
  t.Allow("y", WeightError(s, t) * Trial::kDropoutScale);
}

// The forward pass is the reference's, so that both devices start from the same values.
void RunAttendBackward(const AttentionSizes& s, Trial& t) {
  const int64_t rows = s.rows();
  const int64_t width = s.width();
  const std::vector<int32_t> host_starts = StartsOf(s);
  const std::vector<float> host_qkv = DrawQkv(s, t);
  std::vector<float> host_log_sums(rows * s.heads), host_y(rows * width);
  CpuDevice(ReferenceKernels(), 1)
      .Attend(MakeAttention(s, host_starts.data(), {host_qkv.data(), rows, 3 * width},
                            {host_log_sums.data(), rows, s.heads}, t),
              {host_y.data(), rows, width});

  const int32_t* starts = t.PutList("starts", host_starts).data();
  const Matrix qkv = t.Put("qkv", host_qkv, rows, 3 * width);
  const Matrix log_sums = t.Put("log_sums", host_log_sums, rows, s.heads);
  const Matrix y = t.Put("y", host_y, rows, width);
  const Matrix dy = t.Floats("dy", rows, width);
  t.device().AttendBackward(MakeAttention(s, starts, qkv, log_sums, t), y, dy,
                            t.Blank("d_qkv", rows, 3 * width));
  t.Allow("d_qkv", WeightError(s, t) * Trial::kDropoutScale * s.magnitude());
}

}  // namespace

void AddAttentionCases(bool large, std::vector<Case>& cases) {
  using enum Rows;
  using enum ScoreRange;
  // A GPU pads heads to 32, 64 or 128, and its tiles have 32 rows, or 16 for the widest.
  std::vector<AttentionSizes> sizes = {{{}, 2, 4, kUsual, true, kPacked},
                                       {{1}, 1, 1, kUsual, false, kPacked},
                                       {{3, 1, 34}, 3, 5, kUsual, true, kStrided},
                                       {{67, 32}, 1, 32, kLarge, false, kPacked},
                                       {{35, 2}, 1, 9, kLow, true, kStrided},
                                       {{31}, 2, 33, kUsual, false, kStrided},
                                       {{2, 41}, 1, 64, kUsual, true, kPacked},
                                       {{5}, 2, 67, kLarge, true, kStrided},
                                       {{19, 16}, 1, kMaxHeadWidth, kUsual, true, kPacked}};
  if (large) {
    sizes.insert(sizes.end(), {{{515, 1, 128}, 1, 64, kUsual, true, kPacked},
                               {{70, 33, 9, 64}, 12, 32, kUsual, true, kPacked},
                               {{150}, 2, kMaxHeadWidth, kLarge, false, kStrided},
                               {std::vector(kVeryManyRows, 2), 1, 2, kUsual, true, kPacked}});
  }
  for (const AttentionSizes& s : sizes) {
    const std::string shape =
        Join(s.lengths.size(), " sequences of up to ", s.longest(), " rows, ", s.heads,
             " heads of ", s.head_width, s.scores == kLarge ? ", large scores" : "",
             s.scores == kLow ? ", low scores" : "", s.drops ? ", dropout" : "");
    cases.push_back({"Attend", shape, Values::kFine, s.layout, [s](Trial& t) { RunAttend(s, t); }});
    cases.push_back({"AttendBackward", shape, Values::kFine, s.layout,
                     [s](Trial& t) { RunAttendBackward(s, t); }});
  }
}

}  // namespace peertrain::trainer
