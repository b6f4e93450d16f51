// Imports, exports and their encodings.

#include <bit>
#include <limits>

#include "device/check.h"

namespace peertrain::kernel_check {
namespace {

using Limits = std::numeric_limits<float>;

float LargestInBlockOf(const Floats& values, size_t at) {
  const size_t start = at / kInt8Block * kInt8Block;
  float largest = 0;
  for (size_t i = start; i < std::min<size_t>(values.size(), start + kInt8Block); ++i) {
    largest = std::max(largest, std::abs(values[i]));
  }
  return largest;
}

// Each value must be the nearest of its block's 255 levels.
void CompareInt8(Check& check, std::span<const float> sent, const Floats& wanted) {
  double half_level = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (i % kInt8Block == 0) half_level = 1.0001 * LargestInBlockOf(wanted, i) / 254;
    if (std::abs(sent[i] - wanted[i]) <= half_level) continue;
    return check.Fail("int8: number ", i, " of ", wanted.size(), " is ", sent[i], " for ",
                      wanted[i]);
  }
}

}  // namespace

void Importing(Check& check, Encoding encoding) {
  Floats expected = check.Noise(kExtent);
  float* memory = check.Put(expected);
  float* source = check.Put(check.Noise(kExtent));
  if (source == nullptr) return;
  const Rows rows = EveryNth(0, 2);
  const std::vector<Region> regions = RunsAndRows(memory, rows, encoding);
  const Bytes message =
      Read(check.device().ExportValues(RunsAndRows(source, rows, encoding), false));
  const Floats incoming = Decode(message, regions);
  if (incoming.empty()) return check.Fail("an export has the wrong size or padding");

  // Parts end within a value, and the last one starts at an odd address.
  const auto bytes = std::span(message);
  Bytes shifted(1);
  shifted.insert(shifted.end(), message.begin() + 6000, message.end());
  check.device().Import({bytes.first(5),
                         {},
                         bytes.subspan(5, 4098),
                         bytes.subspan(4103, 1897),
                         std::span(shifted).subspan(1)},
                        regions);
  check.device().Import({}, {});
  auto next = incoming.begin();
  for (const int64_t at : OffsetsOf(regions, memory)) expected[at] = *next++;
  check.Compare("imported floats", check.Get(memory, kExtent), expected);
}

void Exporting(Check& check, Encoding encoding) {
  const Floats values = check.Noise(kExtent);
  float* memory = check.Put(values);
  if (memory == nullptr) return;
  const Rows rows = EveryNth(0, 2);
  std::vector<Region> regions = RunsAndRows(memory, rows, encoding);
  // A message may mix encodings.
  regions[3].encoding = Encoding::kFloat32;
  for (const size_t count : {size_t{0}, size_t{1}, size_t{3}, regions.size()}) {
    const auto some = std::span(regions).first(count);
    const Floats sent = Decode(Read(check.device().ExportValues(some, false)), some);
    if (sent.size() != OffsetsOf(some, memory).size()) {
      return check.Fail("an export has the wrong size or padding");
    }
    std::span<const float> rest = sent;
    for (const Region& region : some) {
      const Floats wanted = Pick(values, memory, {&region, 1});
      if (region.encoding == Encoding::kInt8) {
        CompareInt8(check, rest, wanted);
      } else {
        check.Compare("exported values", rest.first(region.size), wanted);
      }
      rest = rest.subspan(region.size);
    }
  }
  check.Compare("values after their export", check.Get(memory, kExtent), values);
}

void Snapshots(Check& check) {
  const Floats values = check.Noise(100);
  const Region run{check.Put(values), 100};
  const Exported snapshot = check.device().ExportValues({&run, 1}, /*snapshot=*/true);
  const Floats later = check.Noise(100);
  check.device().Import({std::as_bytes(std::span(later))}, {&run, 1});
  check.Compare("later values", check.Get(run.data, 100), later);
  check.Compare("a snapshot", Decode(Read(snapshot), {&run, 1}), values);
}

void Gathering(Check& check) {
  const Floats values = check.Noise(kExtent);
  float* memory = check.Put(values);
  const Rows rows = EveryNth(1, 2);
  for (const Encoding encoding : {Encoding::kFloat32, Encoding::kBfloat16}) {
    Floats expected = check.Noise(kExtent);
    float* target = check.Put(expected);
    if (target == nullptr) return;
    const std::vector<Region> regions = RunsAndRows(memory, rows, encoding);
    std::vector<float*> to;
    for (const Region& region : regions) {
      const Floats picked = Pick(values, memory, {&region, 1});
      std::copy(picked.begin(), picked.end(), expected.begin() + (region.data - memory));
      to.push_back(target + (region.data - memory));
    }
    check.device().Gather({}, {});
    check.device().Gather(regions, to);
    check.Compare("gathered floats", check.Get(target, kExtent), expected);
  }
}

void Bfloat16Edges(Check& check) {
  const float infinity = Limits::infinity();
  const float nan = Limits::quiet_NaN();
  // Two ties, the float after one, and NaNs whose bits would round to infinity and to zero.
  const Floats edges = {1 + 0x1p-8f,
                        1 + 0x3p-8f,
                        -1 - 0x1p-8f - 0x1p-23f,
                        Limits::max(),
                        -infinity,
                        std::bit_cast<float>(0x7f800001),
                        std::bit_cast<float>(0xffffffff)};
  const Floats rounded = {1, 1 + 0x1p-6f, -1 - 0x1p-7f, infinity, -infinity, nan, nan};
  Floats values;
  Floats expected;
  for (int copy = 0; copy < 5; ++copy) {
    values.insert(values.end(), edges.begin(), edges.end());
    expected.insert(expected.end(), rounded.begin(), rounded.end());
  }
  const Region run{check.Put(values), std::ssize(values), {}, Encoding::kBfloat16};
  check.Compare("exported", Decode(Read(check.device().ExportValues({&run, 1}, false)), {&run, 1}),
                expected);
  float* gathered = check.Put(Floats(run.size));
  check.device().Gather({&run, 1}, {&gathered, 1});
  check.Compare("gathered", check.Get(gathered, run.size), expected);
}

void Int8Feedback(Check& check) {
  // The blocks: plain, with a NaN, with an infinity, all zero, smaller than its residual, short.
  constexpr int64_t kSize = 5 * kInt8Block + 37;
  Floats values = check.Noise(kSize);
  values[kInt8Block + 200] = Limits::quiet_NaN();
  values[2 * kInt8Block] = -Limits::infinity();
  std::fill_n(&values[3 * kInt8Block], kInt8Block, 0.0f);
  for (float& value : std::span(values).subspan(4 * kInt8Block, kInt8Block)) value *= 1e-4f;
  Floats residual = check.Noise(kSize);
  for (float& value : residual) value *= 0.01f;
  const Region run{check.Put(values), kSize, {}, Encoding::kInt8, check.Put(residual)};

  double sum_of_squares = 0;
  check.device().BeginTask({});
  check.device().PushGradient(run, nullptr, &sum_of_squares);
  Floats sent = Decode(Read(check.device().ExportGradient({&run, 1})), {&run, 1});
  check.device().EndTask();
  if (sent.empty()) return check.Fail("an export has the wrong size or padding");

  Floats wanted(kSize);
  Floats left(kSize);
  for (int64_t i = 0; i < kSize; ++i) {
    if (const int64_t block = i / kInt8Block; block == 1 || block == 2) {
      if (std::isfinite(sent[i])) check.Fail("a block that is not finite came out as ", sent[i]);
      sent[i] = 0;
      continue;
    }
    const float limit = LargestInBlockOf(values, i);
    wanted[i] = values[i] + std::clamp(residual[i], -limit, limit);
    left[i] = wanted[i] - sent[i];
  }
  CompareInt8(check, sent, wanted);
  check.Compare("residuals", check.Get(run.residual, kSize), left);
  check.Compare("the gradient", check.Get(run.data, kSize), values);
}

}  // namespace peertrain::kernel_check
