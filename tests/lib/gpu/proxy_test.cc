// The peer proxy and safetensors on a GPU.

#include "peertrain/proxy.h"

#include <cuda_runtime_api.h>

#include "lib/gpu/gpu_toy.h"
#include "peertrain/safetensors.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

TEST_CASE("On a GPU the proxy gives device memory, and a Set only once it is sent") {
  if (!HasGpu()) return;
  using Floats = std::vector<float>;
  const Key key = {"dense", "W"};
  Model model;
  model.Add(key, {2}, Constant(0));
  JobOptions options{.placement = Placement{}};
  REQUIRE_OK(BindGpu(options));
  Worker worker = Unwrap(Worker::Join(model, Sgd({.learn_rate = 1}), options));
  PeerProxy proxy(worker);

  REQUIRE_OK(proxy.Set(key, Floats{5, 6}));
  CheckError(proxy.Get(key), absl::StatusCode::kFailedPrecondition, "call SendOwned first");
  REQUIRE_OK(proxy.SendOwned());
  Floats values(2);
  REQUIRE(cudaMemcpyAsync(values.data(), Unwrap(proxy.Get(key)).data(), 2 * sizeof(float),
                          cudaMemcpyDeviceToHost, worker.device().stream()) == cudaSuccess);
  REQUIRE(cudaStreamSynchronize(worker.device().stream()) == cudaSuccess);
  CHECK(values == Floats{5, 6});
  REQUIRE_OK(proxy.AddGradient(key, Floats{1, 4}));
  REQUIRE_OK(proxy.Finish());

  const ScratchDir dir;
  REQUIRE_OK(SaveSafetensors(worker, dir / "model"));
  REQUIRE_OK(LoadSafetensors(model, dir / "model"));
  model.params()[0].Initialize(/*seed=*/0, /*offset=*/0, values);
  CHECK(values == Floats{4, 2});
}

}  // namespace
}  // namespace peertrain::test
