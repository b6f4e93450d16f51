#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <limits>
#include <memory>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "checkpoint/safetensors_header.h"
#include "peertrain/safetensors.h"

namespace peertrain {
namespace {

using safetensors::Describe;
using safetensors::Tensor;
using safetensors::Tensors;

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kConvertedAtOnce = size_t{1} << 16;

// An open file, which stays the same one whatever becomes of its name. Thread-safe.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Returns the file's tensors.
  absl::StatusOr<Tensors> Open(const std::string& path, int64_t offset = 0,
                               std::optional<int64_t> bytes = std::nullopt) {
    // Without O_NONBLOCK, a pipe would wait for its writer before it could be refused.
    descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor_ < 0 || fstat(descriptor_, &opened_) != 0) {
      return BadInput(std::generic_category().message(errno));
    }
    if (!S_ISREG(opened_.st_mode)) return BadInput("it is not a regular file");

    if (offset < 0 || offset > opened_.st_size || bytes.value_or(0) < 0 ||
        bytes.value_or(0) > opened_.st_size - offset) {
      return BadInput("the part that was asked for lies outside its ", opened_.st_size, " bytes");
    }
    const int64_t size = bytes.value_or(opened_.st_size - offset);

    uint64_t length = 0;
    char first = 0;
    const int64_t header_begin = offset + sizeof length;
    if (!ReadAt(offset, std::span(&length, 1)) || !ReadAt(header_begin, std::span(&first, 1)) ||
        length > kMaxHeaderBytes || first != '{') {
      return BadInput("it is not a safetensors file, which starts with a length and a JSON header");
    }
    const int64_t header_bytes = sizeof length + length;
    if (header_bytes > size) {
      return BadInput("the file is cut short: its header takes ", header_bytes,
                      " bytes, but it has ", size);
    }
    data_begin_ = offset + header_bytes;
    std::string json(length, ' ');
    if (!ReadAt(header_begin, std::span(json))) return BadInput("its header cannot be read");
    return safetensors::ParseHeader(json, size - header_bytes);
  }

  // The tensor's values from element `offset` on. An initializer cannot fail, so they are NaN when
  // the file is no longer what was checked.
  void Read(const Tensor& tensor, int64_t offset, std::span<float> values) const {
    const int64_t at = data_begin_ + tensor.begin + offset * safetensors::WidthOf(tensor.dtype);
    bool whole = false;
    if (tensor.dtype == "F32") {
      whole = ReadAt(at, values);
    } else if (tensor.dtype == "F64") {
      whole = Convert<double>(at, values, [](double value) { return static_cast<float>(value); });
    } else {
      whole = Convert<uint16_t>(at, values, tensor.dtype == "F16" ? FromF16 : FromBf16);
    }
    if (!whole || WasWritten()) {
      std::fill(values.begin(), values.end(), std::numeric_limits<float>::quiet_NaN());
    }
  }

 private:
  static float FromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

  static float FromF16(uint16_t bits) {
    const uint32_t exponent = (bits >> 10) & 0x1f;
    const uint32_t fraction = bits & 0x3ff;
    const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent - 15 + 127;
    const float magnitude = exponent == 0
                                ? static_cast<float>(fraction) * 0x1p-24f
                                : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }

  template <typename Stored, typename ToFloat>
  bool Convert(int64_t at, std::span<float> values, ToFloat to_float) const {
    std::vector<Stored> stored;
    for (size_t done = 0; done < values.size(); done += kConvertedAtOnce) {
      stored.resize(std::min(kConvertedAtOnce, values.size() - done));
      if (!ReadAt(at + done * sizeof(Stored), std::span(stored))) return false;
      std::transform(stored.begin(), stored.end(), values.begin() + done, to_float);
    }
    return true;
  }

  template <typename T>
  bool ReadAt(int64_t at, std::span<T> items) const {
    std::span<std::byte> rest = std::as_writable_bytes(items);
    while (!rest.empty()) {
      const ssize_t count = pread(descriptor_, rest.data(), rest.size(), at);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      rest = rest.subspan(count);
      at += count;
    }
    return true;
  }

  bool WasWritten() const {
    struct stat now = {};
    return fstat(descriptor_, &now) != 0 || now.st_size != opened_.st_size ||
           now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec;
  }

  int descriptor_ = -1;
  struct stat opened_ = {};
  int64_t data_begin_ = 0;
};

Initializer ReaderOf(std::shared_ptr<const Source> source, const Tensor& tensor) {
  return [source = std::move(source), tensor](const Shape&, Random, int64_t offset,
                                              std::span<float> values) {
    source->Read(tensor, offset, values);
  };
}

// Removes the parameter's tensor from `tensors` and returns it, unless it is not to be loaded.
absl::StatusOr<std::optional<Tensor>> Take(Tensors& tensors, const std::string& name,
                                           const ParamSpec& spec, const LoadOptions& options) {
  const std::string wanted = absl::StrCat(spec.key.ToString(), " of shape ", Describe(spec.shape));
  const Tensors::node_type found = tensors.extract(name);
  if (found.empty()) {
    if (options.allow_missing) return std::nullopt;
    return BadInput("it has no tensor ", name, " for ", wanted,
                    "; LoadOptions::allow_missing would skip it");
  }
  const Tensor& tensor = found.mapped();
  const bool same_scalar = tensor.shape.empty() && spec.shape == Shape{1};
  if (tensor.shape != spec.shape && !same_scalar) {
    if (options.allow_other_shapes) return std::nullopt;
    return BadInput("tensor ", name, " has shape ", Describe(tensor.shape), ", but the model has ",
                    wanted, "; LoadOptions::allow_other_shapes would skip it");
  }
  if (safetensors::WidthOf(tensor.dtype) == 0) {
    return BadInput("tensor ", name, " is ", tensor.dtype, ", but ", spec.key.ToString(),
                    " needs F32, F16, BF16 or F64");
  }
  return tensor;
}

absl::StatusOr<std::vector<Key>> Load(Model& model, const std::string& path,
                                      const LoadOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, safetensors::TensorNames(model));
  const auto source = std::make_shared<Source>();
  ASSIGN_OR_RETURN(Tensors tensors, source->Open(path));

  Model loaded;
  std::vector<Key> keys;
  for (const auto& [name, value] : model.facts()) loaded.SetFact(name, value);
  for (int index = 0; index < names.size(); ++index) {
    const ParamSpec& spec = model.params()[index];
    ASSIGN_OR_RETURN(const std::optional<Tensor> tensor,
                     Take(tensors, names[index], spec, options));
    Initializer initializer = spec.initializer;
    if (tensor) {
      initializer = ReaderOf(source, *tensor);
      keys.push_back(spec.key);
    }
    loaded.Add(spec.key, spec.shape, std::move(initializer), spec.options);
  }
  if (!tensors.empty() && !options.allow_extra) {
    const auto& [name, tensor] = *tensors.begin();
    return BadInput("the model has no parameter for tensor ", name, " of shape ",
                    Describe(tensor.shape), "; LoadOptions::allow_extra would skip it");
  }
  if (keys.empty()) return BadInput("none of its tensors has the name and shape of a parameter");
  model = std::move(loaded);
  return keys;
}

}  // namespace

absl::StatusOr<std::vector<Key>> LoadSafetensors(Model& model, const std::string& path,
                                                 const LoadOptions& options) {
  absl::StatusOr<std::vector<Key>> keys = Load(model, path, options);
  if (!keys.ok()) return BadInput("cannot load ", path, ": ", keys.status().message());
  return keys;
}

absl::StatusOr<std::map<std::string, StoredTensor>> OpenSafetensors(const std::string& path,
                                                                    int64_t offset,
                                                                    std::optional<int64_t> bytes) {
  const auto source = std::make_shared<Source>();
  const absl::StatusOr<Tensors> tensors = source->Open(path, offset, bytes);
  if (!tensors.ok()) return BadInput("cannot load ", path, ": ", tensors.status().message());
  std::map<std::string, StoredTensor> stored;
  for (const auto& [name, tensor] : *tensors) {
    const bool loadable = safetensors::WidthOf(tensor.dtype) > 0;
    stored[name] = {tensor.shape, tensor.dtype, loadable ? ReaderOf(source, tensor) : nullptr};
  }
  return stored;
}

}  // namespace peertrain
