#include "device/kernel_check.h"

#include <utility>

#include "device/check.h"

namespace peertrain {

std::vector<KernelResult> CheckDeviceKernels(Device& device) {
  using namespace kernel_check;  // NOLINT(google-build-using-namespace)
  std::vector<KernelResult> results;
  const auto run = [&](const std::string& name, auto body, const auto&... args) {
    Check check(device);
    body(check, args...);
    results.push_back({name, check.problem()});
  };

  for (const auto& [name, encoding] : {std::pair<std::string, Encoding>("fp32", Encoding::kFloat32),
                                       {"bf16", Encoding::kBfloat16},
                                       {"int8", Encoding::kInt8}}) {
    run(name + " export", Exporting, encoding);
    run(name + " import", Importing, encoding);
    run(name + " packing and norms", Pushing, encoding);
  }
  run("bf16 ties and extremes", Bfloat16Edges);
  run("int8 error feedback", Int8Feedback);
  run("snapshots", Snapshots);
  run("gathering", Gathering);
  run("zeroing", Zeroing);
  run("copying and adding", CopyingAndAdding);
  run("norms that are not finite", NonFiniteNorms);

  const auto rule = [](auto kind) {
    return StepRule{{.gradient_scale = 0.3f, .l2 = 0.01f, .rate = 0.1f, .keep = 0.99f}, kind, 0.2f};
  };
  const StepRule adam = rule(AdamScalars{0.9f, 0.999f, 0.1f, 0.001f, 1e-3f});
  run("sum of gradients", Accumulating);
  run("norm of the mean", Measuring);
  run("SGD step", Stepping, rule(SgdScalars{}));
  run("momentum step", Stepping, rule(SgdScalars{.momentum = 0.9f}));
  run("Nesterov step", Stepping, rule(SgdScalars{.momentum = 0.9f, .nesterov = true}));
  run("Adam step", Stepping, adam);
  run("Adagrad step", Stepping, rule(AdagradScalars{1e-3f}));
  run("custom step", CustomStepping);
  run("freeing memory that a step has yet to read", FreeingInUse);
  run("same bits across chunks and early sums", SameBits, adam);
  return results;
}

}  // namespace peertrain
