// An owner's sums, norms and steps.

#include <numeric>
#include <set>
#include <utility>

#include "device/check.h"

namespace peertrain::kernel_check {
namespace {

constexpr double kTolerance = 1e-5;

Doubles ToDoubles(const Floats& values) { return {values.begin(), values.end()}; }

// A chunk on the device, and the same in double precision.
struct Chunk {
  std::vector<Rows> addend_rows;
  std::vector<Addend> addends;
  Rows rows;
  ChunkWork work;
  // `sum` holds the addends too.
  Doubles sum, state, values, average;

  // The offsets that a step touches.
  std::vector<int64_t> Touched() const {
    std::vector<int64_t> offsets(rows.empty() ? work.size : std::ssize(rows) * kCols);
    for (int64_t i = 0; i < std::ssize(offsets); ++i) {
      offsets[i] = rows.empty() ? i : rows[i / kCols] * kCols + i % kCols;
    }
    return offsets;
  }

  double Direction(const StepRule& rule, int64_t at, double g) {
    double& first = state[at];
    if (const auto* sgd = std::get_if<SgdScalars>(&rule.kind)) {
      if (sgd->momentum == 0) return g;
      first = sgd->momentum * first + g;
      return sgd->nesterov ? g + sgd->momentum * first : first;
    }
    if (const auto* adam = std::get_if<AdamScalars>(&rule.kind)) {
      double& variance = state[work.size + at];
      first = adam->beta1 * first + adam->gain1 * g;
      variance = adam->beta2 * variance + adam->gain2 * g * g;
      return first / (std::sqrt(variance) + adam->epsilon);
    }
    first += g * g;
    return g / (std::sqrt(first) + std::get<AdagradScalars>(rule.kind).epsilon);
  }

  // A custom step is taken to change nothing.
  void Step(const StepRule& rule) {
    const StepScalars& step = rule.common;
    for (const int64_t at : Touched()) {
      double& w = values[at];
      const double g = step.gradient_scale * std::exchange(sum[at], 0) + step.l2 * w;
      if (!std::holds_alternative<CustomStep>(rule.kind)) {
        w = (w - step.rate * Direction(rule, at, g)) * step.keep;
      }
      if (work.average != nullptr) average[at] += rule.average_gain * (w - average[at]);
    }
  }

  void Compare(Check& check) const {
    const auto compare = [&](const char* what, const float* got, const Doubles& expected) {
      if (got != nullptr)
        check.Compare(what, check.Get(got, std::ssize(expected)), expected, kTolerance);
    };
    compare("sums", work.sum, sum);
    compare("state", work.state, state);
    compare("values", work.values, values);
    compare("averages", work.average, average);
  }
};

enum class Kind { kPlain, kWithSum, kWithSumAndAverage, kRowsOnly };

// With an addend for each of `addend_rows`.
Chunk MakeChunk(Check& check, Kind kind, int64_t size, std::vector<Rows> addend_rows) {
  Chunk made{.addend_rows = std::move(addend_rows), .sum = Doubles(size)};
  const auto put = [&](Doubles& copy, const Floats& values) {
    copy = ToDoubles(values);
    return check.Put(values);
  };
  Floats state = check.Noise(2 * size);
  for (float& value : state) value = 0.1f + std::abs(value);
  made.work = {.size = size,
               .cols = kCols,
               .state = put(made.state, state),
               .values = put(made.values, check.Noise(size))};
  if (kind == Kind::kWithSum || kind == Kind::kWithSumAndAverage)
    made.work.sum = put(made.sum, check.Noise(size));
  if (kind == Kind::kWithSumAndAverage) made.work.average = put(made.average, check.Noise(size));

  // Row 2 is stepped although no addend has it.
  std::set<uint32_t> all_rows = {2};
  for (const Rows& rows : made.addend_rows) {
    const Floats gradient = check.Noise(rows.empty() ? size : std::ssize(rows) * kCols);
    const float scale = check.Noise(1)[0];
    made.addends.push_back({check.Put(gradient), rows, scale});
    for (int64_t i = 0; i < std::ssize(gradient); ++i) {
      made.sum[rows.empty() ? i : rows[i / kCols] * kCols + i % kCols] +=
          double{scale} * gradient[i];
    }
    all_rows.insert(rows.begin(), rows.end());
  }
  if (kind == Kind::kRowsOnly) made.rows.assign(all_rows.begin(), all_rows.end());
  made.work.addends = made.addends;
  made.work.rows = made.rows;
  return made;
}

// Dense chunks take turns at being of `one` kind and the `other`.
std::vector<Chunk> MakeChunks(Check& check, Kind one, Kind other, bool with_rows_only) {
  std::vector<Chunk> chunks;
  const auto add = [&](int64_t size, std::vector<Rows> rows) {
    chunks.push_back(MakeChunk(check, chunks.size() % 2 == 0 ? one : other, size, std::move(rows)));
  };
  add(65, {});
  for (const int64_t size : {1, 0, 33, 2048, 4099}) add(size, {{}, {}});
  add(kTable, {EveryNth(0, 3), {}, {kRows - 1}, EveryNth(5, 2)});
  if (with_rows_only) {
    chunks.push_back(
        MakeChunk(check, Kind::kRowsOnly, kTable, {EveryNth(0, 4), {kRows - 1}, EveryNth(3, 7)}));
    chunks.push_back(MakeChunk(check, Kind::kRowsOnly, 5 * kCols, {{4}}));
  }
  return chunks;
}

// Each is a tensor of its own, and starts at 1000 times its number.
std::vector<ChunkWork> WorkOf(const std::vector<Chunk>& chunks) {
  std::vector<ChunkWork> work(chunks.size());
  for (int i = 0; i < std::ssize(chunks); ++i) {
    work[i] = chunks[i].work;
    work[i].tensor = i;
    work[i].start = int64_t{1000} * i;
  }
  return work;
}

}  // namespace

void Accumulating(Check& check) {
  const std::vector<Chunk> chunks = MakeChunks(check, Kind::kWithSum, Kind::kWithSum, false);
  check.device().Accumulate({});
  check.device().Accumulate(WorkOf(chunks));
  for (const Chunk& chunk : chunks) chunk.Compare(check);
}

void Measuring(Check& check) {
  Device& device = check.device();
  const std::vector<Chunk> chunks = MakeChunks(check, Kind::kPlain, Kind::kWithSum, true);
  const std::vector<ChunkWork> work = WorkOf(chunks);
  double expected = 0;
  for (const Chunk& chunk : chunks) {
    expected +=
        0.25 * std::inner_product(chunk.sum.begin(), chunk.sum.end(), chunk.sum.begin(), 0.0);
  }
  const SquareSum whole = device.Measure(0.5f, work);
  check.Compare("the total", Doubles{whole.Total()}, Doubles{expected}, 1e-6);
  SquareSum parts = device.Measure(0.5f, {});
  parts.Add(device.Measure(0.5f, std::span(work).subspan(4)));
  parts.Add(device.Measure(0.5f, std::span(work).first(4)));
  if (parts.bins != whole.bins) check.Fail("the sum depends on how the chunks are divided");

  // In floats, 2^24 + 1 + 1 would be 2^24. The square of 1e-30 is no float, and nor is that of
  // 1e30.
  const ChunkWork exact{.size = 5, .sum = check.Put({4096, 1, -1, 1e-30f, 0})};
  check.Compare("an exact total", Doubles{device.Measure(1, {&exact, 1}).Total()},
                Doubles{0x1p24 + 2});
  if (std::isfinite(device.Measure(1e30f, {&exact, 1}).Total()))
    check.Fail("an overflow was missed");
}

void Stepping(Check& check, const StepRule& rule) {
  std::vector<Chunk> chunks = MakeChunks(check, Kind::kPlain, Kind::kWithSumAndAverage, true);
  check.device().Step(rule, {});
  check.device().Step(rule, WorkOf(chunks));
  for (Chunk& chunk : chunks) {
    chunk.Step(rule);
    chunk.Compare(check);
  }
}

void CustomStepping(Check& check) {
  std::vector<Chunk> chunks = MakeChunks(check, Kind::kWithSum, Kind::kWithSumAndAverage, true);
  StepRule rule{.common = {.gradient_scale = 0.5f}, .average_gain = 0.25f};
  std::vector<std::vector<int64_t>> given(chunks.size());
  rule.kind = [&](const CustomSlice& slice) {
    const Chunk& chunk = chunks[slice.tensor];
    const int64_t start = slice.offset - int64_t{1000} * slice.tensor;
    if (slice.values != chunk.work.values + start || slice.state != chunk.work.state + start ||
        slice.state_stride != chunk.work.size) {
      return check.Fail("a slice is not where its offset, ", slice.offset, ", says");
    }
    Doubles expected(slice.size);
    for (int64_t i = 0; i < slice.size; ++i) {
      expected[i] = 0.5 * chunk.sum[start + i];
      given[slice.tensor].push_back(start + i);
    }
    check.Compare("a slice's gradient", check.Get(slice.gradient, slice.size), expected,
                  kTolerance);
  };
  check.device().Step(rule, WorkOf(chunks));
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (given[i] != chunks[i].Touched()) check.Fail("the slices do not cover chunk ", i, " once");
    chunks[i].Step(rule);
    chunks[i].Compare(check);
  }
}

void FreeingInUse(Check& check) {
  Device& device = check.device();
  const Floats gradient = check.Noise(100);
  float* values = check.Put(Floats(100));
  DeviceFloats buffer = device.Allocate(100);
  device.Import({std::as_bytes(std::span(gradient))}, std::array{Region{buffer.get(), 100}});
  const Addend addend{buffer.get(), {}, -1};
  const ChunkWork chunk{.size = 100, .addends = {&addend, 1}, .values = values};
  device.Step({.common = {.rate = 1}}, {&chunk, 1});
  buffer.reset();
  // This may well take its place.
  check.Put(check.Noise(100));
  check.Compare("values", check.Get(values, 100), gradient);
}

// What the promise of one result for any number of workers rests on.
void SameBits(Check& check, const StepRule& rule) {
  constexpr int64_t kSize = 2100;
  const Floats initial = check.Noise(kSize);
  const std::array gradients{check.Put(check.Noise(kSize)), check.Put(check.Noise(kSize)),
                             check.Put(check.Noise(kSize))};
  const auto step = [&](int64_t border, size_t summed_early) {
    float* values = check.Put(initial);
    float* sum = check.Put(Floats(kSize));
    float* state = check.Put(Floats(2 * kSize));
    if (state == nullptr) return Floats();
    for (const auto& [at, size] : {std::pair(int64_t{0}, border), {border, kSize - border}}) {
      std::vector<Addend> addends;
      addends.reserve(std::size(gradients));
      for (const float* gradient : gradients) addends.push_back({gradient + at, {}, 0.37f});
      ChunkWork work{.size = size,
                     .addends = std::span(addends).first(summed_early),
                     .state = state + 2 * at,
                     .values = values + at};
      if (summed_early > 0) {
        work.sum = sum + at;
        check.device().Accumulate({&work, 1});
      }
      work.addends = std::span(addends).subspan(summed_early);
      check.device().Step(rule, {&work, 1});
    }
    return check.Get(values, kSize);
  };
  const Floats whole = step(0, 0);
  for (const auto& [border, early] : {std::pair(1, 0), {7, 1}, {31, 2}, {2099, 3}}) {
    check.Compare("values", step(border, early), whole);
  }
}

}  // namespace peertrain::kernel_check
