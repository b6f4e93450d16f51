#include "nn/hash_embed.h"

#include <bit>
#include <string>

namespace peertrain::trainer {
namespace {

constexpr uint32_t kFirstSeed = 8;

uint64_t Avalanche(uint64_t x) {
  x = (x ^ (x >> 33)) * 0xff51afd7ed558ccd;
  x = (x ^ (x >> 33)) * 0xc4ceb9fe1a85ec53;
  return x ^ (x >> 33);
}

// What MurmurHash3 x64_128 comes to for a key of eight bytes.
std::array<uint64_t, 2> Murmur3(uint64_t key, uint32_t seed) {
  uint64_t high = seed ^ sizeof(key);
  uint64_t low = high ^ (std::rotl(key * 0x87c37b91114253d5, 31) * 0x4cf5ad432745937f);
  low += high;
  high = Avalanche(high + low);
  low = Avalanche(low) + high;
  return {low, high + low};
}

}  // namespace

HashEmbed::HashEmbed(Device& device, Model& model, int index, int rows, int width,
                     ParamOptions options, const std::string& prefix)
    : device_(device),
      seed_(kFirstSeed + index),
      rows_(rows),
      width_(width),
      table_(model.Add({prefix + "embed." + std::to_string(index), "E"}, {rows, width},
                       Uniform(-0.1f, 0.1f), options)) {}

std::array<uint32_t, HashEmbed::kRowsPerFeature> HashEmbed::RowsOf(uint64_t feature) const {
  const auto [low, high] = Murmur3(feature, seed_);
  const auto row = [this](uint64_t bits) {
    return static_cast<uint32_t>(bits) % static_cast<uint32_t>(rows_);
  };
  return {row(low), row(low >> 32), row(high), row(high >> 32)};
}

void HashEmbed::Forward(ParamValues& params, Lookups lookups, Dropout dropout, Matrix y) {
  lookups_ = lookups;
  dropout_ = dropout;
  device_.Gather({params.Values(table_), rows_, width_}, lookups.indices, dropout, y);
}

void HashEmbed::Backward(ParamGradients& params, ConstMatrix dy) {
  device_.GatherBackward(dy, lookups_, dropout_, {params.Gradient(table_), rows_, width_});
  params.Push(table_);
}

}  // namespace peertrain::trainer
