// Times Gloo's all-reduce between two processes on loopback, as exchange_bench times an exchange.
//
//   gloo_bench RANK FOLDER BYTES ROUNDS ALGORITHM SEGMENT_BYTES thread|blocking|polling

#include <gloo/allreduce.h>
#include <gloo/allreduce_bcube.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "exchange_pattern.h"

namespace peertrain::bench {
namespace {

using Context = std::shared_ptr<gloo::Context>;

// Short, because without Gloo's own thread two large writes can block each other.
constexpr std::chrono::seconds kTimeout(2);

template <typename Algorithm>
std::function<void()> OnBoundBuffers(const Context& context, std::vector<float>& floats) {
  const auto algorithm =
      std::make_shared<Algorithm>(context, std::vector{floats.data()}, floats.size());
  return [algorithm] { algorithm->run(); };
}

// The one that PyTorch calls.
std::function<void()> InSegments(const Context& context, std::vector<float>& floats,
                                 gloo::AllreduceOptions::Algorithm algorithm, size_t segment) {
  const auto options = std::make_shared<gloo::AllreduceOptions>(context);
  options->setOutput(floats.data(), floats.size());
  options->setAlgorithm(algorithm);
  options->setMaxSegmentSize(segment);
  options->setReduceFunction([](void* sum, const void* a, const void* b, size_t count) {
    gloo::sum<float>(sum, a, b, count);
  });
  return [options] { gloo::allreduce(*options); };
}

std::function<void()> MakeAllReduce(const std::string& name, const Context& context,
                                    std::vector<float>& floats, size_t segment) {
  using Algorithm = gloo::AllreduceOptions::Algorithm;
  if (name == "allreduce_ring") return InSegments(context, floats, Algorithm::RING, segment);
  if (name == "allreduce_bcube") return InSegments(context, floats, Algorithm::BCUBE, segment);
  if (name == "ring") return OnBoundBuffers<gloo::AllreduceRing<float>>(context, floats);
  if (name == "bcube") return OnBoundBuffers<gloo::AllreduceBcube<float>>(context, floats);
  if (name == "ring_chunked") {
    return OnBoundBuffers<gloo::AllreduceRingChunked<float>>(context, floats);
  }
  if (name == "halving_doubling") {
    return OnBoundBuffers<gloo::AllreduceHalvingDoubling<float>>(context, floats);
  }
  throw std::invalid_argument(name + " is no algorithm");
}

void Run(const std::vector<std::string>& arguments) {
  const int rank = std::stoi(arguments.at(0));
  gloo::rendezvous::FileStore store(arguments.at(1));
  std::vector<float> floats(std::stoll(arguments.at(2)) / sizeof(float));
  RoundTimer timer(std::stoll(arguments.at(3)));
  const std::string& waiting = arguments.at(6);

  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  context->setTimeout(kTimeout);
  context->connectFullMesh(store, device);
  if (waiting != "thread") context->getPair(1 - rank)->setSync(true, waiting == "polling");
  const std::function<void()> all_reduce =
      MakeAllReduce(arguments.at(4), context, floats, std::stoll(arguments.at(5)));

  for (int64_t round = 0; round < timer.rounds_with_warm_up(); ++round) {
    const Pattern mine = Pattern::OfGradient(round, rank);
    const Pattern theirs = Pattern::OfGradient(round, 1 - rank);
    mine.Fill(floats);
    timer.Start();
    all_reduce();
    timer.Stop();
    const Pattern sum{.scale = mine.scale + theirs.scale, .shift = mine.shift + theirs.shift};
    if (!sum.Matches(floats)) throw std::runtime_error("the sum is wrong");
  }
  // Neither may hang up while the other still reads.
  store.set("done" + std::to_string(rank), {'y'});
  store.wait({"done" + std::to_string(1 - rank)}, kTimeout);
  std::printf("{\"seconds\": %.17g}\n", timer.mean_seconds());
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  try {
    peertrain::bench::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return 0;
}
