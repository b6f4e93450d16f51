#include "device/kernel_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <sstream>
#include <utility>

namespace peertrain {
namespace {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Rows = std::vector<uint32_t>;

// Around a warp, a block and a tile of the GPU's kernels, and a vector of the CPU's.
constexpr std::array<int64_t, 8> kSizes = {1, 0, 7, 33, 257, 2048, 2049, 4999};
// A table of several tiles, whose rows straddle them.
constexpr int64_t kRows = 301;
constexpr int64_t kCols = 23;
constexpr int64_t kTable = kRows * kCols;

constexpr StepScalars kScalars{.gradient_scale = 0.3f, .l2 = 0.01f, .rate = 0.1f, .keep = 0.99f};
constexpr AdamScalars kAdam{0.9f, 0.999f, 0.1f, 0.001f, 1e-3f};

Rows EveryNth(uint32_t first, uint32_t stride) {
  Rows rows;
  for (uint32_t row = first; row < kRows; row += stride) rows.push_back(row);
  return rows;
}

// Calls visit(i) with the offset from `start` of each of the region's floats.
template <typename Visit>
void ForEachOffset(const Region& region, const float* start, const Visit& visit) {
  const int64_t base = region.data - start;
  for (int64_t i = 0; i < region.size; ++i) {
    const int64_t cols = region.rows.empty() ? 0 : region.cols();
    visit(base + (cols == 0 ? i : region.rows[i / cols] * cols + i % cols));
  }
}

// One check's memory, and its first problem.
class Check {
 public:
  explicit Check(Device& device) : device_(device) {}

  // A device's failure leaves nothing to compare, so it comes first.
  std::string problem() const { return device_.failure().empty() ? problem_ : device_.failure(); }

  void ImportAndExport() {
    Floats expected = Noise(kRunsExtent + kTable);
    float* memory = Put(expected);
    if (memory == nullptr) return;
    const Rows rows = EveryNth(0, 2);
    const std::vector<Region> regions = RunsAndRows(memory, rows);
    const Floats incoming = Noise(std::ssize(Pick(expected, memory, regions)));
    const auto bytes = std::as_bytes(std::span(incoming));
    device_.Import({bytes.first(5), {}, bytes.subspan(5, 4098), bytes.subspan(4103)}, regions);
    device_.Import({}, {});
    auto next = incoming.begin();
    for (const Region& region : regions) {
      ForEachOffset(region, memory, [&](int64_t at) { expected[at] = *next++; });
    }
    Compare("imported floats", Get(memory, std::ssize(expected)), expected);

    for (const size_t count : {size_t{0}, size_t{1}, size_t{3}, regions.size()}) {
      const auto some = std::span(regions).first(count);
      Compare("exported values", Read(device_.ExportValues(some, false)),
              Pick(expected, memory, some));
    }
  }

  void Zeroing() {
    const DeviceFloats fresh = device_.Allocate(kTable);
    if (fresh != nullptr) Compare("new memory", Get(fresh.get(), kTable), Floats(kTable));
    float* memory = Put(Noise(kRunsExtent + kTable));
    if (memory == nullptr) return;
    const Rows rows = EveryNth(1, 3);
    const std::vector<Region> regions = RunsAndRows(memory, rows);
    const Region all{memory, kRunsExtent + kTable};
    device_.BeginTask({&all, 1});
    for (const Region& region : regions) device_.OpenGradient(region);
    device_.EndTask();
    const Floats opened = Pick(Get(memory, kRunsExtent + kTable), memory, regions);
    Compare("opened gradients", opened, Floats(opened.size()));
  }

  void Pushing() {
    const Floats values = Noise(kRunsExtent + kTable);
    float* memory = Put(values);
    float* packed = Put(Noise(kTable));
    if (packed == nullptr) return;
    const Rows rows = EveryNth(0, 2);
    const std::vector<Region> regions = RunsAndRows(memory, rows);
    const auto runs = std::span(regions).first(kSizes.size());
    const Region packed_rows{packed, regions.back().size};

    Doubles sums(regions.size(), -1);
    device_.BeginTask({});
    for (size_t i = 0; i < runs.size(); ++i) device_.PushGradient(runs[i], nullptr, &sums[i]);
    const Exported of_runs = device_.ExportGradient(runs);
    device_.PushGradient(regions.back(), packed, &sums.back());
    const Exported of_rows = device_.ExportGradient({&packed_rows, 1});
    Compare("exported gradients", Read(of_runs), Pick(values, memory, runs));
    Compare("packed rows", Read(of_rows), Pick(values, memory, {&regions.back(), 1}));
    device_.EndTask();

    Doubles expected;
    for (const Region& region : regions) {
      double& sum = expected.emplace_back();
      for (const double value : Pick(values, memory, {&region, 1})) sum += value * value;
    }
    Compare("sums of squares", sums, expected, 1e-5);
  }

  void NonFinite() {
    using Limits = std::numeric_limits<float>;
    for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), 1e30f}) {
      for (const int64_t at : {int64_t{0}, kSizes.back() - 1}) {
        Floats values = Noise(kSizes.back());
        values[at] = bad;
        const Region gradient{Put(values), kSizes.back()};
        double sum = 0;
        device_.BeginTask({});
        device_.PushGradient(gradient, nullptr, &sum);
        device_.EndTask();
        if (std::isfinite(sum)) Fail("the sum of squares missed ", bad, " at ", at);
      }
    }
  }

  // Without a rule it only accumulates.
  void Update(const std::optional<StepRule>& rule) {
    std::vector<Case> cases;
    cases.push_back(MakeCase(65, {}));
    for (const int64_t size : kSizes) cases.push_back(MakeCase(size, {{}, {}}));
    cases.push_back(MakeCase(kTable, {EveryNth(0, 3), {}, {kRows - 1}, EveryNth(5, 2)}));
    std::vector<ChunkWork> chunks;
    for (Case& each : cases) {
      if (rule && chunks.size() % 2 == 0) each.DropSum();
      chunks.push_back(each.work);
    }
    if (rule) {
      device_.Step(*rule, {});
      device_.Step(*rule, chunks);
    } else {
      device_.Accumulate({});
      device_.Accumulate(chunks);
    }
    for (Case& each : cases) {
      if (rule) each.Step(*rule);
      const ChunkWork& work = each.work;
      if (work.sum != nullptr) Compare("sums", Get(work.sum, work.size), each.Sum(), 1e-5);
      Compare("state", Get(work.state, 2 * work.size), each.state, 1e-5);
      Compare("values", Get(work.values, work.size), each.values, 1e-5);
    }
  }

  // What the promise of one result for any number of workers rests on.
  void SameBits() {
    constexpr int64_t kSize = 2100;
    const Floats initial = Noise(kSize);
    const std::array gradients{Put(Noise(kSize)), Put(Noise(kSize)), Put(Noise(kSize))};
    const auto step = [&](int64_t border, size_t summed_early) {
      float* values = Put(initial);
      float* sum = Put(Floats(kSize));
      float* state = Put(Floats(2 * kSize));
      if (state == nullptr) return Floats();
      for (const auto& [at, size] : {std::pair(int64_t{0}, border), {border, kSize - border}}) {
        std::vector<Addend> addends;
        addends.reserve(std::size(gradients));
        for (const float* gradient : gradients) addends.push_back({gradient + at, {}, 0.37f});
        ChunkWork work{size,           0,          std::span(addends).first(summed_early), nullptr,
                       state + 2 * at, values + at};
        if (summed_early > 0) {
          work.sum = sum + at;
          device_.Accumulate({&work, 1});
        }
        work.addends = std::span(addends).subspan(summed_early);
        device_.Step({kScalars, kAdam}, {&work, 1});
      }
      return Get(values, kSize);
    };
    const Floats whole = step(0, 0);
    for (const auto& [border, early] : {std::pair(1, 0), {7, 1}, {31, 2}, {2099, 3}}) {
      Compare("values", step(border, early), whole);
    }
  }

 private:
  // A chunk on the device, and the same in double precision.
  struct Case {
    std::vector<Rows> rows;
    std::vector<Addend> addends;
    ChunkWork work;
    Doubles earlier_sum, added, state, values;

    void DropSum() {
      work.sum = nullptr;
      earlier_sum.assign(work.size, 0);
    }

    Doubles Sum() const {
      Doubles sum = earlier_sum;
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += added[i];
      return sum;
    }

    void Step(const StepRule& rule) {
      const Doubles sum = Sum();
      for (size_t i = 0; i < sum.size(); ++i) {
        double direction = rule.common.gradient_scale * sum[i] + rule.common.l2 * values[i];
        if (const auto* adam = std::get_if<AdamScalars>(&rule.kind)) {
          double& mean = state[i];
          double& variance = state[sum.size() + i];
          mean = adam->beta1 * mean + adam->gain1 * direction;
          variance = adam->beta2 * variance + adam->gain2 * direction * direction;
          direction = mean / (std::sqrt(variance) + adam->epsilon);
        }
        values[i] = (values[i] - rule.common.rate * direction) * rule.common.keep;
        earlier_sum[i] = added[i] = 0;
      }
    }
  };

  // Room for runs of kSizes, with a float between them that no call may touch.
  static constexpr int64_t kRunsExtent = 9500;

  static std::vector<Region> RunsAndRows(float* memory, const Rows& rows) {
    std::vector<Region> regions;
    regions.reserve(std::size(kSizes) + 1);
    float* next = memory;
    for (const int64_t size : kSizes) {
      regions.push_back({std::exchange(next, next + size + 1), size});
    }
    regions.push_back({memory + kRunsExtent, std::ssize(rows) * kCols, rows});
    return regions;
  }

  // The regions' floats, from a host's copy of `memory`.
  static Floats Pick(const Floats& copy, const float* memory, std::span<const Region> regions) {
    Floats picked;
    for (const Region& region : regions) {
      ForEachOffset(region, memory, [&](int64_t at) { picked.push_back(copy[at]); });
    }
    return picked;
  }

  // With an addend for each of `rows`.
  Case MakeCase(int64_t size, std::vector<Rows> rows) {
    Case made{.rows = std::move(rows), .added = Doubles(size)};
    for (const Rows& own : made.rows) {
      const Floats gradient = Noise(own.empty() ? size : std::ssize(own) * kCols);
      const float scale = Noise(1)[0];
      made.addends.push_back({Put(gradient), own, scale});
      for (int64_t i = 0; i < std::ssize(gradient); ++i) {
        made.added[own.empty() ? i : own[i / kCols] * kCols + i % kCols] +=
            double{scale} * gradient[i];
      }
    }
    const Floats sum = Noise(size);
    const Floats values = Noise(size);
    Floats state = Noise(2 * size);
    for (float& variance : std::span(state).last(size)) variance = 0.1f + std::abs(variance);
    made.work = {size, kCols, made.addends, Put(sum), Put(state), Put(values)};
    made.earlier_sum.assign(sum.begin(), sum.end());
    made.state.assign(state.begin(), state.end());
    made.values.assign(values.begin(), values.end());
    return made;
  }

  // Between −1 and 1.
  Floats Noise(int64_t count) {
    Floats values(count);
    for (float& value : values) {
      noise_ = noise_ * 1664525 + 1013904223;
      value = static_cast<float>(noise_ >> 8) / (1 << 23) - 1;
    }
    return values;
  }

  float* Put(const Floats& values) {
    const Region all{memory_.emplace_back(device_.Allocate(std::ssize(values))).get(),
                     std::ssize(values)};
    device_.Import({std::as_bytes(std::span(values))}, {&all, 1});
    return all.data;
  }

  Floats Get(const float* values, int64_t count) {
    Floats host(count);
    device_.Download(values, host);
    return host;
  }

  static Floats Read(const Exported& exported) {
    Floats values;
    if (exported.fence != nullptr && !exported.fence->Wait()) return values;
    for (const auto& part : exported.parts) {
      const auto* first = reinterpret_cast<const float*>(part.data());
      values.insert(values.end(), first, first + part.size() / sizeof(float));
    }
    return values;
  }

  // The tolerance is relative for values beyond ±1.
  template <typename Got, typename Expected>
  void Compare(const char* what, const Got& got, const Expected& expected, double tolerance = 0) {
    if (got.size() != expected.size()) {
      return Fail(what, ": there are ", got.size(), ", not ", expected.size());
    }
    for (size_t i = 0; i < got.size(); ++i) {
      const double wanted = expected[i];
      if (std::abs(got[i] - wanted) <= tolerance * std::max(1.0, std::abs(wanted))) continue;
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

  Device& device_;
  std::vector<DeviceFloats> memory_;
  uint32_t noise_ = 1;
  std::string problem_;
};

}  // namespace

std::vector<KernelResult> CheckDeviceKernels(Device& device) {
  std::vector<KernelResult> results;
  const auto run = [&](const char* name, auto body, auto... args) {
    Check check(device);
    std::invoke(body, check, args...);
    results.push_back({name, check.problem()});
  };
  run("import and export", &Check::ImportAndExport);
  run("zeroing", &Check::Zeroing);
  run("packing and norms", &Check::Pushing);
  run("norms that are not finite", &Check::NonFinite);
  run("sum of gradients", &Check::Update, std::nullopt);
  run("SGD step", &Check::Update, StepRule{kScalars, SgdScalars{}});
  run("Adam step", &Check::Update, StepRule{kScalars, kAdam});
  run("same bits across chunks and early sums", &Check::SameBits);
  return results;
}

}  // namespace peertrain
