#include "formats/docbin_builder.h"

#include <algorithm>

#include "base/status.h"
#include "formats/docbin.h"
#include "io/msgpack.h"
#include "io/zlib_stream.h"
#include "text/string_id.h"

namespace peertrain::trainer {

absl::Status DocBinBuilder::Add(const TokenizedText& doc, std::span<const Entity> entities) {
  constexpr size_t kMaxTokens = INT32_MAX / sizeof(Row);
  const size_t first = rows_.size();
  if (first + doc.tokens.size() > kMaxTokens) {
    return BadInput("one .spacy file holds at most ", kMaxTokens,
                    " tokens. Write a .jsonl file, or split the input.");
  }
  for (size_t i = 0; i < doc.tokens.size(); ++i) {
    rows_.push_back({AddString(doc.tokens[i].In(doc.text)), static_cast<uint64_t>(Iob::kOutside)});
    spaces_.push_back(SpaceFollows(doc.text, doc.tokens, i));
  }
  for (const Entity& entity : entities) {
    for (int32_t i = entity.start; i < entity.end; ++i) {
      Row& row = rows_[first + i];
      row.ent_iob = static_cast<uint64_t>(i == entity.start ? Iob::kBegin : Iob::kInside);
      row.ent_type = AddString(labels_[entity.label]);
    }
  }
  lengths_.push_back(static_cast<int32_t>(doc.tokens.size()));
  unknown_spaces_.push_back(doc.unknown_spaces);
  return absl::OkStatus();
}

uint64_t DocBinBuilder::AddString(std::string_view text) {
  if (const uint64_t* id = Find(string_ids_, text)) return *id;
  return string_ids_[std::string(text)] = StringId(text);
}

std::string DocBinBuilder::Serialize() const {
  std::vector<std::string_view> strings;
  strings.reserve(string_ids_.size());
  for (const auto& [text, id] : string_ids_) strings.emplace_back(text);
  std::sort(strings.begin(), strings.end());

  MsgWriter out;
  out.Map(8).String("version").String("0.1").String("attrs").Array(3);
  for (const char* attr : {"ORTH", "ENT_IOB", "ENT_TYPE"}) out.Integer(StringId(attr));
  out.String("tokens").Binary(rows_);
  out.String("spaces").Binary(spaces_);
  out.String("lengths").Binary(lengths_);
  out.String("strings").Array(strings.size());
  for (const std::string_view text : strings) out.String(text);
  out.String("cats").Array(lengths_.size());
  for (size_t doc = 0; doc < lengths_.size(); ++doc) out.Map(0);
  out.String("flags").Array(lengths_.size());
  for (const bool unknown : unknown_spaces_) out.Map(1).String("has_unknown_spaces").Bool(unknown);
  return ZlibCompress(out.Take());
}

}  // namespace peertrain::trainer
