#include "formats/docbin_content.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "formats/morphology.h"
#include "formats/msgpack_stream.h"
#include "io/files.h"
#include "io/zlib_stream.h"
#include "text/string_id.h"
#include "text/string_map.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

constexpr size_t kMaxAttrs = 1024;
constexpr size_t kMaxStringBytes = size_t{1} << 30;
constexpr char kNoDocBin[] = " is not a readable .spacy file (DocBin)";

template <typename T>
T Unaligned(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

template <typename Key, typename Map>
uint32_t IndexOf(const Key& key, Map& indices, std::vector<Key>& keys) {
  const auto [entry, is_new] = indices.try_emplace(key, keys.size());
  if (is_new) keys.push_back(key);
  return entry->second;
}

class DocBinLoader {
 public:
  DocBinLoader(ByteStream& bytes, ReadContext& context) : in_(bytes), context_(context) {}

  // Returns what is wrong, or null.
  const char* Load() {
    AddString(kNoFeatures);
    for (const std::string_view pos : kUniversalPos) AddString(pos);
    std::set<std::string> keys;
    for (uint64_t pairs = in_.Open(Kind::kMap); pairs > 0 && ok(); --pairs) {
      const std::string key(TakeString());
      if (!keys.insert(key).second || keys.size() > kMaxAttrs) return "its content is malformed";
      ReadPart(key);
    }
    if (fault_ != nullptr) return fault_;
    if (!in_.ok()) return "its content is malformed or truncated";
    if (!keys.contains("tokens") || !keys.contains("lengths")) return "it holds something else";
    uint64_t total = 0;
    for (const uint32_t length : out_.lengths) total += length;
    if (total != tokens_ || out_.spaces.size() != tokens_) {
      return "its documents' lengths do not add up to its tokens";
    }
    return nullptr;
  }

  DocBinContent Take() { return std::move(out_); }

 private:
  using Kind = MsgHead::Kind;

  bool ok() const { return in_.ok() && fault_ == nullptr; }
  std::string_view TakeString() { return in_.Take(in_.Open(Kind::kBytes)); }

  template <typename Action>
  void ForEachItem(const Action& action) {
    for (uint64_t items = in_.Open(Kind::kArray); items > 0 && ok(); --items) action();
  }

  // The rows of a binary.
  template <typename Action>
  void ForEachRow(size_t row_bytes, const Action& action) {
    uint64_t left = in_.Open(Kind::kBytes);
    if (left % row_bytes != 0) fault_ = "one of its tables is ragged";
    while (left > 0 && ok()) {
      const std::string_view rows = in_.Take(std::min<uint64_t>(left, 64 * row_bytes));
      for (size_t at = 0; at < rows.size(); at += row_bytes) action(&rows[at]);
      left -= rows.size();
    }
  }

  void ReadPart(const std::string& key) {
    if (key == "attrs") {
      ForEachItem([&] {
        attrs_.push_back(in_.Open(Kind::kNumber));
        if (attrs_.size() > kMaxAttrs) fault_ = "it has too many attributes";
      });
    } else if (key == "tokens") {
      ReadTokens();
    } else if (key == "spaces") {
      ForEachRow(1, [&](const char* row) { out_.spaces.push_back(*row != 0); });
    } else if (key == "lengths") {
      ForEachRow(4, [&](const char* row) { out_.lengths.push_back(Unaligned<uint32_t>(row)); });
    } else if (key == "strings") {
      ForEachItem([&] { AddString(TakeString()); });
    } else if (key == "cats") {
      ForEachItem([&] { ReadCategories(); });
    } else if (key == "flags") {
      ForEachItem([&] { ReadFlags(); });
    } else if (key == "span_groups") {
      ForEachItem([&] {
        const MsgHead groups = in_.Next();
        if (groups.size > 1) context_.flaws.unused_annotation.insert("span groups");
        in_.Skip(groups);
      });
    } else {
      in_.Skip(in_.Next());
    }
  }

  // -1 if there is none.
  int Column(const char* name) const {
    const auto found = std::find(attrs_.begin(), attrs_.end(), StringId(name));
    return found == attrs_.end() ? -1 : found - attrs_.begin();
  }

  [[gnu::flatten]] void ReadTokens() {
    const int orth = Column("ORTH"), ent_type = Column("ENT_TYPE"), iob = Column("ENT_IOB");
    const int tag = Column("TAG"), pos = Column("POS"), morph = Column("MORPH");
    const int sent_start = Column("SENT_START"), head = Column("HEAD"), lemma = Column("LEMMA");
    const int dep = head < 0 ? -1 : Column("DEP");
    if (orth < 0) {
      fault_ = "it holds no words";
      return;
    }
    out_.has_heads = head >= 0;
    absl::flat_hash_map<uint64_t, uint32_t> word_indices;
    absl::flat_hash_map<StoredAnnotation, uint32_t> annotation_indices;
    uint32_t last = 0;
    uint64_t any_lemma = 0;
    uint64_t any_dep = 0;
    ForEachRow(attrs_.size() * sizeof(uint64_t), [&](const char* row) {
      const auto cell = [&](int column) {
        return column < 0 ? 0 : Unaligned<uint64_t>(row + column * sizeof(uint64_t));
      };
      const StoredAnnotation annotation = {
          .ent_type = cell(ent_type),
          .tag = cell(tag),
          .pos = cell(pos),
          .morph = cell(morph),
          .iob = static_cast<Iob>(std::min(cell(iob), static_cast<uint64_t>(Iob::kInvalid))),
          .sent_start = static_cast<int8_t>(cell(sent_start)),
          .has_dep = cell(dep) != 0};
      if (tokens_++ == 0 || annotation != out_.annotations[last]) {
        last = IndexOf(annotation, annotation_indices, out_.annotations);
      }
      out_.tokens.Push(IndexOf(cell(orth), word_indices, out_.words));
      out_.tokens.Push(last);
      if (head >= 0) {
        const auto distance = static_cast<int32_t>(cell(head));
        out_.tokens.Push(static_cast<uint32_t>(distance) << 1 ^ (distance >> 31));
      }
      any_lemma |= cell(lemma);
      any_dep |= cell(dep);
    });
    if (any_lemma != 0) context_.flaws.unused_annotation.insert("lemmas");
    if (any_dep != 0) context_.flaws.unused_annotation.insert("dependencies");
  }

  void AddString(std::string_view text) {
    if (!IsValidUtf8(text)) fault_ = "one of its strings is not UTF-8";
    if (out_.string_bytes.size() + text.size() > kMaxStringBytes) {
      fault_ = "its distinct strings take over 1 GiB";
    }
    if (!ok()) return;
    const auto begin = static_cast<int32_t>(out_.string_bytes.size());
    const TokenRange range = {begin, begin + static_cast<int32_t>(text.size())};
    if (out_.strings.emplace(StringId(text), range).second) out_.string_bytes += text;
  }

  void ReadFlags() {
    bool unknown_spaces = false;
    for (uint64_t pairs = in_.Open(Kind::kMap); pairs > 0 && ok(); --pairs) {
      const bool is_wanted = TakeString() == "has_unknown_spaces";
      const MsgHead value = in_.Next();
      unknown_spaces |= is_wanted && value.number != 0;
      in_.Skip(value);
    }
    out_.unknown_spaces.push_back(unknown_spaces);
  }

  // NaN for what is no number. NumPy's scalars are maps.
  double ReadNumber() {
    constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
    const MsgHead head = in_.Next();
    if (head.kind != Kind::kMap) {
      in_.Skip(head);
      return head.kind == Kind::kNumber ? head.number : kNone;
    }
    std::string type, data;
    for (uint64_t pairs = head.size; pairs > 0 && ok(); --pairs) {
      const std::string key(TakeString());
      const MsgHead value = in_.Next();
      if (value.kind == Kind::kBytes && (key == "type" || key == "data")) {
        (key == "type" ? type : data) = in_.Take(value.size);
      } else {
        in_.Skip(value);
      }
    }
    data.resize(sizeof(uint64_t));
    if (type == "<f4") return Unaligned<float>(data.data());
    if (type == "<f8") return Unaligned<double>(data.data());
    const bool is_whole = type.size() == 3 && (type[1] == 'i' || type[1] == 'u' || type[1] == 'b');
    return is_whole ? Unaligned<int64_t>(data.data()) : kNone;
  }

  void ReadCategories() {
    context_.document = ++out_.docs_with_categories;
    numbers_.clear();
    std::string name;
    for (uint64_t pairs = in_.Open(Kind::kMap); pairs > 0 && ok(); --pairs) {
      const MsgHead key = in_.Next();
      if (key.kind == Kind::kBytes) {
        name = in_.Take(key.size);
      } else {
        name.clear();
        in_.Skip(key);
      }
      const double value = ReadNumber();
      if (!IsValidUtf8(name)) name.clear();
      if (name.empty() || !(std::abs(value) <= std::numeric_limits<float>::max())) {
        context_.Note(&ReadFlaws::malformed_categories, name.empty() ? "" : Quoted(name));
        continue;
      }
      numbers_.push_back(IndexOf(name, category_indices_, out_.category_names));
      numbers_.push_back(__builtin_bswap32(std::bit_cast<uint32_t>(static_cast<float>(value))));
    }
    out_.categories.Push(numbers_.size() / 2);
    for (const uint32_t number : numbers_) out_.categories.Push(number);
    context_.document = 0;
  }

  MsgpackStream in_;
  ReadContext& context_;
  DocBinContent out_;
  const char* fault_ = nullptr;
  std::vector<uint64_t> attrs_;
  uint64_t tokens_ = 0;
  StringMap<uint32_t> category_indices_;
  std::vector<uint32_t> numbers_;
};

}  // namespace

std::string_view DocBinContent::FindString(uint64_t id) const {
  const auto found = strings.find(id);
  if (found == strings.end()) return {};
  const auto [start, end] = found->second;
  return std::string_view(string_bytes).substr(start, end - start);
}

absl::Status DamagedDocBin(const std::string& path, const char* how) {
  return BadInput(path, kNoDocBin, ": ", how, ". Copy it again, or make it anew.");
}

absl::StatusOr<DocBinContent> LoadDocBin(std::unique_ptr<ByteStream> bytes, ReadContext& context) {
  // Unpacking takes as long as all the rest.
  bytes = ReadAhead(Inflate(std::move(bytes), context.path + kNoDocBin));
  DocBinLoader loader(*bytes, context);
  const char* fault = loader.Load();
  // The stream's end has its checksum.
  if (fault == nullptr && !bytes->Peek(1).empty()) fault = "its content is malformed";
  RETURN_IF_ERROR(bytes->status());
  if (fault != nullptr) return DamagedDocBin(context.path, fault);
  return loader.Take();
}

}  // namespace peertrain::trainer
