#include "vectors/vector_index.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "io/msgpack.h"
#include "text/string_id.h"

// The file is a checksum of the rest, and then these parts, each after its size. Warnings follow.
namespace peertrain::trainer {
namespace {

enum IndexPart { kHeader, kSlots, kSource, kTableStamp, kFormat, kAttr, kKey2Row, kWords, kParts };

using Slot = VectorIndex::Slot;

template <typename T>
std::string_view BytesOf(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

void AppendPart(std::string& out, std::string_view part) {
  const uint64_t size = part.size();
  out.append(BytesOf(&size)).append(part);
}

std::vector<std::string_view> SplitParts(std::string_view bytes) {
  std::vector<std::string_view> parts;
  for (uint64_t size = 0; bytes.size() >= sizeof(size);) {
    std::memcpy(&size, bytes.data(), sizeof(size));
    parts.push_back(bytes.substr(sizeof(size), size));
    bytes.remove_prefix(sizeof(size) + parts.back().size());
  }
  return parts;
}

// The key's slot, or the free one where it would be. Keys are hashes already, mostly.
size_t SlotOf(std::span<const Slot> slots, uint64_t key) {
  const size_t mask = slots.size() - 1;
  size_t at = (key * 0x9E3779B97F4A7C15 >> 32) & mask;
  while (slots[at].row >= 0 && slots[at].key != key) at = (at + 1) & mask;
  return at;
}

}  // namespace

std::string SerializeIndex(const VectorCatalog& catalog, const NpyTable& table,
                           const IndexOrigin& origin) {
  std::vector<std::pair<int32_t, uint64_t>> entries;
  entries.reserve(catalog.row_of_key.size());
  for (const auto& [key, row] : catalog.row_of_key) entries.emplace_back(row, key);
  std::sort(entries.begin(), entries.end());

  std::vector<Slot> slots(std::bit_ceil(entries.size() + entries.size() / 2 + 1));
  MsgWriter writer;
  writer.Map(entries.size());
  for (const auto& [row, key] : entries) {
    slots[SlotOf(slots, key)] = {key, row};
    writer.Integer(key).Integer(row);
  }
  const std::string key2row = writer.Take();
  std::string words;
  for (const std::string& word : catalog.words) AppendPart(words, word);

  const std::string_view numbers(table.data, table.rows * table.width * sizeof(float));
  const VectorIndex::Header header = {
      .rows = table.rows,
      .width = table.width,
      .keys = static_cast<int64_t>(entries.size()),
      .digest = Hash64(numbers, Hash64(key2row, Hash64(catalog.attr, table.width)))};
  const std::string_view parts[kParts] = {BytesOf(&header), BytesOf(slots.data(), slots.size()),
                                          origin.source,    origin.table_stamp,
                                          catalog.format,   catalog.attr,
                                          key2row,          words};
  std::string bytes(sizeof(uint64_t), '\0');
  for (const std::string_view part : parts) AppendPart(bytes, part);
  for (const std::string& warning : catalog.warnings) AppendPart(bytes, warning);
  const uint64_t checksum = Hash64(std::string_view(bytes).substr(sizeof(checksum)), 0);
  std::memcpy(bytes.data(), &checksum, sizeof(checksum));
  return bytes;
}

std::optional<VectorIndex> VectorIndex::Parse(std::string_view bytes) {
  if (bytes.size() < sizeof(uint64_t)) return std::nullopt;
  const uint64_t checksum = Hash64(bytes.substr(sizeof(checksum)), 0);
  if (!bytes.starts_with(BytesOf(&checksum))) return std::nullopt;
  const std::vector<std::string_view> parts = SplitParts(bytes.substr(sizeof(checksum)));
  if (parts.size() < kParts || parts[kHeader].size() != sizeof(Header)) return std::nullopt;
  return VectorIndex{.header = *reinterpret_cast<const Header*>(parts[kHeader].data()),
                     .origin = {std::string(parts[kSource]), std::string(parts[kTableStamp])},
                     .format = std::string(parts[kFormat]),
                     .attr = std::string(parts[kAttr]),
                     .warnings = {parts.begin() + kParts, parts.end()},
                     .key2row = parts[kKey2Row],
                     .slots = {reinterpret_cast<const Slot*>(parts[kSlots].data()),
                               parts[kSlots].size() / sizeof(Slot)},
                     .packed_words = parts[kWords]};
}

int64_t VectorIndex::Find(uint64_t key) const { return slots[SlotOf(slots, key)].row; }

std::vector<std::string_view> VectorIndex::Words() const { return SplitParts(packed_words); }

}  // namespace peertrain::trainer
