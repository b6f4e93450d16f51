// minimal.cc through the peer proxy: a layer that knows only its keys, trained asynchronously.
//
//   peertrain-launch --workers 2 -- peer_proxy

#include <peertrain/peertrain.h>

#include <array>
#include <iostream>

#include "errors.h"

namespace {

absl::Status ForwardBackward(peertrain::PeerProxy& proxy, const peertrain::Key& key, float x) {
  const auto version = proxy.Version(key);
  if (!version.ok()) return version.status();
  const auto w = proxy.Get(key, *version);
  if (!w.ok()) return w.status();
  const float error = (*w)[0] * x + (*w)[1] - (3 * x + 2);
  return proxy.AddGradient(key, std::array{error * x, error}, *version);
}

absl::Status Train() {
  const peertrain::Key key = {"line", "weight"};
  peertrain::Model model;
  model.Add(key, {2}, peertrain::Constant(0));

  auto worker = peertrain::Worker::Join(model, peertrain::Sgd({.learn_rate = 0.05}),
                                        {.mode = peertrain::Mode::kAsync, .staleness = 0});
  if (!worker.ok()) return worker.status();
  peertrain::PeerProxy proxy(*worker);

  // Rank 0 has a first guess, which SendOwned gives to all.
  if (worker->rank() == 0) RETURN_IF_ERROR(proxy.Set(key, std::array{1.0f, 1.0f}));
  RETURN_IF_ERROR(proxy.SendOwned());

  const peertrain::Random random = peertrain::Random(0).Fork(worker->rank());
  for (int step = 0; step < 1000; ++step) {
    RETURN_IF_ERROR(ForwardBackward(proxy, key, random.Normal(step)));
    RETURN_IF_ERROR(proxy.EndBatch());
  }
  RETURN_IF_ERROR(proxy.Finish());

  if (worker->rank() == 0) {
    const auto w = worker->Pull(*model.Find(key));
    std::cout << "quorum " << proxy.batches_per_update() << ", share used " << proxy.share_used()
              << "\n";
    std::cout << "y = " << w[0] << "x + " << w[1] << "\n";
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char**) {
  return Report(argc > 1 ? absl::InvalidArgumentError("peer_proxy takes no arguments") : Train());
}
