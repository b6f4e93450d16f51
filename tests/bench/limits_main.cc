// Measures what the hardware allows, on the core that it is started on.
//   limits_bench                   the FMA peak, in FLOP/s
//   limits_bench copy_bytes=N      the rate of memcpy between two buffers of that size
//   limits_bench tcp_bytes=N       the time for two threads to send each other that much

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>
#include <vector>

#include "base/check.h"
#include "base/instructions.h"
#include "program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits_main.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace peertrain::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the operations done. The chains are enough to fill two units of latency 6.
double MultiplyAndAdd(int64_t rounds, float* value) {
  constexpr int kChains = 12;
  const hn::CappedTag<float, 16> d;
  const auto half = hn::Set(d, *value);
  hn::Vec<decltype(d)> sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(d, static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  auto total = hn::Zero(d);
  for (const auto& sum : sums) total = hn::Add(total, sum);
  *value = hn::GetLane(total) / (2 * kChains);
  return 2.0 * kChains * static_cast<double>(rounds * hn::Lanes(d));
}

}  // namespace peertrain::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peertrain::bench {

HWY_EXPORT(MultiplyAndAdd);

namespace {

double PeakFlops() {
  float value = 0.5f;
  double operations = 0;
  const double seconds =
      LeastSeconds([&] { operations = HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(500'000, &value); });
  return operations / seconds;
}

double CopiedBytesPerSecond(size_t bytes) {
  std::vector<char> from(bytes, 1);
  std::vector<char> to(bytes);
  // A small copy takes less time than a look at the clock.
  const size_t copies = 1 + 1'000'000 / bytes;
  const double seconds = LeastSeconds([&] {
    for (size_t i = 0; i < copies; ++i) {
      std::memcpy(to.data(), from.data(), bytes);
      asm volatile("" ::: "memory");
    }
  });
  PEERTRAIN_CHECK(to == from);
  return static_cast<double>(copies * bytes) / seconds;
}

// Sends all of `out` while it fills `in`. It spins, as the fastest exchanges do.
void Swap(int socket, const std::vector<char>& out, std::vector<char>& in) {
  const auto moved = [](ssize_t result) {
    PEERTRAIN_CHECK(result > 0 || (result < 0 && errno == EAGAIN));
    return std::max<ssize_t>(0, result);
  };
  for (size_t sent = 0, received = 0; sent < out.size() || received < in.size();) {
    if (sent < out.size()) sent += moved(send(socket, &out[sent], out.size() - sent, MSG_DONTWAIT));
    if (received < in.size()) {
      received += moved(recv(socket, &in[received], in.size() - received, MSG_DONTWAIT));
    }
  }
}

double TcpSeconds(size_t bytes) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int near = socket(AF_INET, SOCK_STREAM, 0);
  PEERTRAIN_CHECK(bind(listener, generic, size) == 0 && listen(listener, 1) == 0 &&
                  getsockname(listener, generic, &size) == 0 && connect(near, generic, size) == 0);
  const auto time_end = [bytes](int end) {
    const int on = 1;
    PEERTRAIN_CHECK(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0);
    const std::vector<char> out(bytes, 1);
    std::vector<char> in(bytes);
    // Both ends must make as many swaps. One can be a swap ahead, so each series has several.
    constexpr int kSeries = 8;
    const size_t swaps = std::clamp<size_t>(100'000'000 / bytes, 4, 1000);
    double least = HUGE_VAL;
    for (int series = 0; series < kSeries; ++series) {
      const double start = Now();
      for (size_t i = 0; i < swaps; ++i) Swap(end, out, in);
      least = std::min(least, (Now() - start) / static_cast<double>(swaps));
    }
    PEERTRAIN_CHECK(in == out);
    return least;
  };
  const std::jthread far(time_end, accept(listener, nullptr, nullptr));
  return time_end(near);
}

absl::Status Run(const Settings& settings) {
  RETURN_IF_ERROR(LimitInstructions());
  if (const auto bytes = static_cast<size_t>(settings.at("copy_bytes")); bytes > 0) {
    Report({{"bytes_per_second", CopiedBytesPerSecond(bytes)}});
  } else if (const auto sent = static_cast<size_t>(settings.at("tcp_bytes")); sent > 0) {
    Report({{"seconds", TcpSeconds(sent)}});
  } else {
    Report({{"flops", PeakFlops()}});
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, {{"copy_bytes", 0}, {"tcp_bytes", 0}},
                                peertrain::bench::Run);
}
#endif
