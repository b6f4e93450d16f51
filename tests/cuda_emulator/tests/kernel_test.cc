#include <cfenv>
#include <numeric>
#include <set>
#include <vector>

#include "cuda_emulator/tests/kernels.h"
#include "cuda_emulator/tests/owned.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

TEST_CASE("Every thread of a three-dimensional grid runs once") {
  constexpr int kThreads = 3 * 2 * 4 * 5 * 7 * 2;
  const auto visits = Filled(kThreads, 0);
  Must(Visit({3, 2, 4}, {5, 7, 2}, visits));
  CHECK(OnHost(visits, kThreads) == std::vector(kThreads, 1));
}

TEST_CASE("Shapes that CUDA refuses are refused") {
  for (const dim3 threads : {dim3(1025), dim3(33, 32), dim3(1, 1, 65), dim3(0)}) {
    CHECK(Visit(1, threads, nullptr) == cudaErrorInvalidConfiguration);
  }
  for (const dim3 blocks : {dim3(1u << 31), dim3(1, 65536), dim3(1, 1, 65536)}) {
    CHECK(Visit(blocks, 1, nullptr) == cudaErrorInvalidConfiguration);
  }
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
}

TEST_CASE("The order of threads changes between launches") {
  std::set<std::vector<int>> orders;
  for (int launch = 0; launch < 20; ++launch) {
    const auto tickets = Filled(33, 0);
    Must(TakeTickets(32, tickets));
    orders.insert(OnHost(tickets, 33));
  }
  CHECK(orders.size() > 1);
}

TEST_CASE("A block sums through shuffles, shared memory and a barrier") {
  const int count = GENERATE(32, 96, 1024);
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), 0.5);
  const auto on_device = OnDevice(values), sum = Uninitialized<double>(1);
  Must(SumBlock(on_device, count, sum));
  CHECK(OnHost(sum, 1)[0] == count * count / 2.0);
}

TEST_CASE("Warp functions reach the lanes that CUDA's do") {
  const auto on_device = Uninitialized<WarpResults>(32);
  Must(UseWarp(on_device));
  const std::vector<WarpResults> results = OnHost(on_device, 32);
  for (int lane = 0; lane < 32; ++lane) {
    CAPTURE(lane);
    CHECK(results[lane].from_lane_5 == 5);
    CHECK(results[lane].across == (lane ^ 4));
    CHECK(results[lane].down_in_eight == (lane % 8 < 5 ? lane + 3 : lane));
    CHECK(results[lane].up == (lane >= 2 ? lane - 2 : lane));
    CHECK(results[lane].ballot == 0x49249249);
    CHECK(results[lane].half_ballot == (lane < 16 ? 0x9249 : 0x49240000));
  }
}

TEST_CASE("A kernel rounds to nearest, whatever the host's thread is set to") {
  const auto x = OnDevice<float>({259, 0});
  std::fesetround(FE_UPWARD);
  Must(Round(x));
  const std::vector<float> rounded = OnHost(x, 2);
  const int rounding = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(rounded == std::vector<float>{1 / 259.0f, 260});
  CHECK(rounding == FE_UPWARD);
}

}  // namespace
}  // namespace peertrain::test
