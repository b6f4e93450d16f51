// How a Node's values are set or saved outside an update: by initializers, by Assign and from
// snapshots.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status.h"
#include "protocol/node.h"
#include "protocol/snapshot_layout.h"

namespace peertrain {

absl::Status InitialValues(const ParamSpec& param, uint64_t seed, int64_t offset,
                           std::span<float> values) {
  std::fill(values.begin(), values.end(), 0.0f);
  param.Initialize(seed, offset, values);
  const auto nan =
      std::find_if(values.begin(), values.end(), [](float x) { return std::isnan(x); });
  if (nan == values.end()) return absl::OkStatus();
  return BadInput("the initial value at offset ", offset + (nan - values.begin()), " of parameter ",
                  param.key.ToString(), " is NaN");
}

absl::Status Node::Initialize(std::span<const ParamSpec> params, uint64_t seed) {
  std::vector<float> slice;
  // Calls store(offset from `start`) on slices that stay in the cache.
  const auto fill = [&](int tensor, int64_t start, int64_t size, const auto& store) {
    for (int64_t done = 0; done < size; done += std::ssize(slice)) {
      slice.resize(std::min(size - done, plan().limits().largest));
      RETURN_IF_ERROR(InitialValues(params[tensor], seed, start + done, slice));
      store(done);
    }
    return absl::OkStatus();
  };
  for (const uint32_t id : context_.own_shard().chunks) {
    const Chunk& chunk = plan().chunks()[id];
    const auto assign = [&](int64_t offset) { owner_.shard().Assign(chunk, offset, slice); };
    RETURN_IF_ERROR(fill(chunk.tensor, chunk.start, chunk.size, assign));
  }
  for (int tensor = 0; tensor < params.size(); ++tensor) {
    const TensorLayout& layout = plan().tensors()[tensor];
    if (!layout.frozen || layout.sparse) continue;
    const auto assign = [&](int64_t offset) { Assign(tensor, offset, slice); };
    RETURN_IF_ERROR(fill(tensor, 0, layout.size(), assign));
  }
  return absl::OkStatus();
}

void Node::Assign(int tensor, int64_t offset, std::span<const float> values) {
  const TensorLayout& layout = plan().tensors()[tensor];
  const auto write = [&](int64_t begin, int64_t end, const auto& store) {
    // In parts no larger than a message, for which a GPU has room.
    for (int64_t part = plan().limits().largest; begin < end; begin += part) {
      store(begin, values.subspan(begin - offset, std::min(part, end - begin)));
    }
  };
  const int64_t end = offset + std::ssize(values);
  if (!layout.sparse) {
    write(offset, end, [&](int64_t at, std::span<const float> part) {
      context_.Write(part, context_.values.get() + layout.model_offset + at);
    });
  }
  for (uint32_t id = layout.first_chunk; id < layout.end_chunk; ++id) {
    const Chunk& chunk = plan().chunks()[id];
    if (chunk.owner != context_.layout.rank) continue;
    write(std::max(offset, chunk.start), std::min(end, chunk.start + chunk.size),
          [&](int64_t at, std::span<const float> part) {
            owner_.shard().Assign(chunk, at - chunk.start, part);
          });
  }
}

std::vector<std::span<float>> Node::SnapshotSlices(bool all_frozen) {
  std::vector<std::span<float>> arrays = owner_.shard().Arrays();
  for (int tensor = 0; tensor < plan().tensors().size(); ++tensor) {
    const TensorLayout& frozen = plan().tensors()[tensor];
    if (IsEverywhere(frozen) &&
        (all_frozen || PartWith(tensor, layout().workers) == layout().rank)) {
      arrays.push_back(values().subspan(frozen.model_offset, frozen.size()));
    }
  }
  std::vector<std::span<float>> slices;
  for (std::span<float> array : arrays) {
    for (; !array.empty(); array = array.subspan(slices.back().size())) {
      slices.push_back(array.first(std::min<size_t>(array.size(), plan().limits().largest)));
    }
  }
  return slices;
}

absl::Status Node::Save(Blob& part) {
  Device& device = context_.device;
  std::vector<float> downloaded;
  int64_t offset = 0;
  for (std::span<float> slice : SnapshotSlices(/*all_frozen=*/false)) {
    if (!device.is_host()) {
      downloaded.resize(slice.size());
      device.Download(slice.data(), downloaded);
      slice = downloaded;
    }
    RETURN_IF_ERROR(part.Write(std::exchange(offset, offset + std::ssize(slice)), slice));
  }
  return device.failure().empty() ? absl::OkStatus() : absl::InternalError(device.failure());
}

absl::Status Node::Load(const Blob& floats) {
  std::vector<float> read;
  int64_t offset = 0;
  for (const std::span<float> slice : SnapshotSlices(/*all_frozen=*/true)) {
    read.resize(slice.size());
    RETURN_IF_ERROR(floats.Read(std::exchange(offset, offset + std::ssize(slice)), read));
    context_.Write(read, slice.data());
  }
  return absl::OkStatus();
}

}  // namespace peertrain
