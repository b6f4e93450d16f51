#include "huggingface/pickled_weights.h"

#include <filesystem>

#include "base/status.h"
#include "io/subprocess.h"
#include "io/user_cache.h"
#include "text/python_rules.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

// Answers with nothing, or with why it will not. Before 2.6, weights_only could be got round.
constexpr char kConvert[] = R"(
import sys
sys.path = [p for p in sys.path if p]
import io, os, pickle
import torch
from safetensors.torch import save_file

def convert(path, offset, size, target):
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 6):
        return "that takes PyTorch 2.6 or later, and it has " + torch.__version__
    with open(path, "rb") as file:
        file.seek(int(offset))
        pickled = io.BytesIO(file.read(int(size)))
    try:
        state = torch.load(pickled, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        return "it is damaged or holds more than tensors, and pickled code is never run"
    if not isinstance(state, dict):
        return "it is no state_dict"
    tensors = {
        name: value.detach().contiguous().clone()
        for name, value in state.items()
        if isinstance(value, torch.Tensor)
    }
    save_file(tensors, target + ".draft")
    with open(target + ".draft", "rb") as file:
        os.fsync(file.fileno())
    os.replace(target + ".draft", target)
    return ""

with os.fdopen(3, "w") as out:
    out.write(convert(*sys.argv[1:]))
)";

}  // namespace

absl::StatusOr<FilePart> ConvertPickled(const FilePart& pickled) {
  const auto refusal = [&](const auto&... cause) {
    return BadInput("cannot convert the pickled weights in ", pickled.path, ": ", cause...);
  };
  const std::string cache = UserCacheFolder();
  if (cache.empty()) return refusal("no cache can be written: set XDG_CACHE_HOME to a folder");
  std::error_code ignored;
  const std::string original = std::filesystem::canonical(pickled.path, ignored);
  const std::string stem =
      absl::StrCat(cache, "/weights-", absl::Hex(Hash64(original + FileStamp(original), 0)));
  const FilePart converted{stem + ".safetensors"};
  // One of a host's workers converts, and the others wait for it.
  const File lock = LockExclusively(stem + ".lock");
  if (std::filesystem::exists(converted.path, ignored)) return converted;

  constexpr char kMend[] = ". Set PEERTRAIN_PYTHON to a Python that has torch and safetensors";
  const std::string python = FindProgram(PythonName());
  if (python.empty()) return refusal("there is no program ", PythonName(), kMend);
  const absl::StatusOr<std::string> objection =
      RunForAnswer({python, "-c", kConvert, pickled.path, absl::StrCat(pickled.offset),
                    absl::StrCat(pickled.bytes), converted.path},
                   std::chrono::minutes(20));
  if (!objection.ok()) return refusal(python, " failed: ", objection.status().message(), kMend);
  if (!objection->empty()) return refusal(*objection);
  return converted;
}

}  // namespace peertrain::trainer
