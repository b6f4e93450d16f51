#include "formats/docbin_writer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/status.h"
#include "formats/number_queue.h"
#include "io/msgpack.h"
#include "io/zlib_stream.h"
#include "text/string_id.h"
#include "text/string_map.h"

namespace peertrain::trainer {
namespace {

// Numbers strings from 0, as they come.
class StringNumbers {
 public:
  uint32_t Add(std::string_view text) {
    if (const uint32_t* known = Find(numbers_, text)) return *known;
    texts_.emplace_back(text);
    return numbers_[texts_.back()] = texts_.size() - 1;
  }
  const std::vector<std::string>& texts() const { return texts_; }

 private:
  StringMap<uint32_t> numbers_;
  std::vector<std::string> texts_;
};

// Packs and compresses on the way to a file. The first failure is kept.
class PackedOutput {
 public:
  explicit PackedOutput(AtomicFile& file) : file_(file) {}

  // For what MsgWriter can write. Raw goes after all of it.
  MsgWriter& values() {
    if (++calls_ % 1024 == 0) Raw({});
    return values_;
  }

  void Raw(std::string_view bytes) {
    pending_ += std::exchange(values_, {}).Take();
    pending_ += bytes;
    if (pending_.size() >= 256 << 10) Flush(/*last=*/false);
  }

  // A type's code, and 4 or 8 bytes with the highest first.
  template <typename Integer>
  void Coded(char code, Integer number) {
    char bytes[1 + sizeof(number)] = {code};
    for (size_t i = sizeof(number); i > 0; --i, number >>= 8) bytes[i] = static_cast<char>(number);
    Raw({bytes, sizeof(bytes)});
  }

  absl::Status Finish() {
    Raw({});
    Flush(/*last=*/true);
    RETURN_IF_ERROR(status_);
    return file_.Commit();
  }

 private:
  void Flush(bool last) {
    if (status_.ok()) status_ = file_.Append(zlib_.Compress(pending_, last));
    pending_.clear();
  }

  AtomicFile& file_;
  ZlibWriter zlib_;
  MsgWriter values_;
  size_t calls_ = 0;
  std::string pending_;
  absl::Status status_;
};

class DocBinWriter : public DocWriter {
 public:
  explicit DocBinWriter(std::unique_ptr<AtomicFile> file) : file_(std::move(file)) {
    strings_.Add("");
  }

  absl::Status Add(const AnnotatedDoc& doc) override {
    const TokenizedText& source = doc.source;
    const auto size = static_cast<int32_t>(source.tokens.size());
    auto entity = doc.entities.begin();
    auto sentence = doc.sentence_starts.begin();
    for (int32_t i = 0; i < size; ++i) {
      const auto string_at = [&](const std::vector<std::string>& values) {
        return values.empty() ? 0 : strings_.Add(values[i]);
      };
      if (entity != doc.entities.end() && entity->tokens.end == i) ++entity;
      const bool in_entity = entity != doc.entities.end() && entity->tokens.start <= i;
      const bool starts = sentence != doc.sentence_starts.end() && *sentence == i;
      if (starts) ++sentence;
      const std::array<uint32_t, kColumns> row = {
          strings_.Add(source.tokens[i].In(source.text)),
          string_at(doc.pos),
          string_at(doc.tags),
          static_cast<uint32_t>(doc.iob[i]),
          in_entity ? strings_.Add(entity->label) : 0,
          doc.sentence_starts.empty() ? 0U : (starts ? 1U : kNoStart),
          string_at(doc.morphs)};
      for (size_t column = 0; column < kColumns; ++column) {
        rows_.Push(row[column]);
        used_[column] |= row[column] != 0;
      }
      spaces_.push_back(SpaceFollows(source.text, source.tokens, i));
    }
    lengths_.push_back(size);
    unknown_spaces_.push_back(source.unknown_spaces);
    AddCategories(doc);
    // spaCy's reader takes no larger binary.
    if (spaces_.size() * RowBytes() <= INT32_MAX) return absl::OkStatus();
    return BadInput("one .spacy file holds at most ", INT32_MAX / RowBytes(),
                    " such tokens. Write a .jsonl file, or split the input.");
  }

  absl::Status Finish() override {
    PackedOutput out(*file_);
    out.values().Map(9).String("version").String("0.1");
    WriteTokens(out);
    out.values().String("spaces");
    out.Coded(kBinary, static_cast<uint32_t>(spaces_.size()));
    for (const bool space : spaces_) out.Raw({space ? "\1" : "\0", 1});
    out.values().String("lengths").Binary(lengths_);
    out.values().String("strings").Array(strings_.texts().size());
    for (const std::string& text : strings_.texts()) out.values().String(text);
    WriteCategories(out);
    out.values().String("flags").Array(lengths_.size());
    for (const bool unknown : unknown_spaces_)
      out.values().Map(1).String("has_unknown_spaces").Bool(unknown);
    out.values().String("span_groups").Array(lengths_.size());
    for (size_t doc = 0; doc < lengths_.size(); ++doc) out.values().Binary("\x90");
    return out.Finish();
  }

 private:
  // In the order of their ids, as in spaCy.
  enum Column : uint8_t { kOrth, kPos, kTag, kEntIob, kEntType, kSentStart, kMorph, kColumns };
  static constexpr const char* kNames[] = {"ORTH",     "POS",        "TAG",  "ENT_IOB",
                                           "ENT_TYPE", "SENT_START", "MORPH"};
  static constexpr uint32_t kNoStart = 2;
  static constexpr char kBinary = '\xC6';
  static constexpr char kDouble = '\xCB';

  size_t RowBytes() const { return sizeof(uint64_t) * std::ranges::count(used_, true); }

  void AddCategories(const AnnotatedDoc& doc) {
    categories_.Push(2 * doc.categories.size() + doc.lists_all_categories);
    for (const auto& [name, value] : doc.categories) {
      categories_.Push(category_names_.Add(name));
      categories_.Push(std::bit_cast<uint32_t>(value));
    }
  }

  void WriteTokens(PackedOutput& out) {
    out.values().String("attrs").Array(RowBytes() / sizeof(uint64_t));
    for (size_t column = 0; column < kColumns; ++column) {
      if (used_[column]) out.values().Integer(StringId(kNames[column]));
    }
    std::vector<uint64_t> ids;
    for (const std::string& text : strings_.texts()) ids.push_back(StringId(text));
    out.values().String("tokens");
    out.Coded(kBinary, static_cast<uint32_t>(spaces_.size() * RowBytes()));
    for (size_t token = 0; token < spaces_.size(); ++token) {
      uint64_t row[kColumns];
      size_t size = 0;
      for (size_t column = 0; column < kColumns; ++column) {
        const uint32_t value = rows_.Pop();
        if (!used_[column]) continue;
        const bool is_number = column == kEntIob || column == kSentStart;
        row[size] = is_number ? value : ids[value];
        if (column == kSentStart && value == kNoStart) row[size] = -1;
        ++size;
      }
      out.Raw({reinterpret_cast<const char*>(row), size * sizeof(uint64_t)});
    }
  }

  // To spaCy, a category that is not listed is unknown, so the zeros are written out.
  void WriteCategories(PackedOutput& out) {
    const std::vector<std::string>& names = category_names_.texts();
    out.values().String("cats").Array(lengths_.size());
    std::vector<std::pair<uint32_t, float>> values;
    for (size_t doc = 0; doc < lengths_.size(); ++doc) {
      const uint32_t header = categories_.Pop();
      const bool lists_all = header % 2 == 1;
      values.clear();
      for (uint32_t name = 0; lists_all && name < names.size(); ++name)
        values.emplace_back(name, 0);
      for (uint32_t i = 0; i < header / 2; ++i) {
        const uint32_t name = categories_.Pop();
        const auto value = std::bit_cast<float>(categories_.Pop());
        if (lists_all) {
          values[name].second = value;
        } else {
          values.emplace_back(name, value);
        }
      }
      out.values().Map(values.size());
      for (const auto& [name, value] : values) {
        out.values().String(names[name]);
        out.Coded(kDouble, std::bit_cast<uint64_t>(static_cast<double>(value)));
      }
    }
  }

  const std::unique_ptr<AtomicFile> file_;
  StringNumbers strings_;
  NumberQueue rows_;
  // A column of zeros is left out.
  std::array<bool, kColumns> used_ = {true};
  std::vector<bool> spaces_;
  std::vector<int32_t> lengths_;
  std::vector<bool> unknown_spaces_;
  StringNumbers category_names_;
  // For each document: twice their number, plus lists_all_categories; then names and values.
  NumberQueue categories_;
};

}  // namespace

std::unique_ptr<DocWriter> MakeDocBinWriter(std::unique_ptr<AtomicFile> file) {
  return std::make_unique<DocBinWriter>(std::move(file));
}

}  // namespace peertrain::trainer
