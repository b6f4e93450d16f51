#include "formats/docbin.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/status.h"
#include "io/files.h"
#include "io/msgpack.h"
#include "io/zlib_stream.h"
#include "text/string_id.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockBytes = 256 << 10;
// Of everything but the token table, which is not held in memory.
constexpr size_t kMaxUnpackedBytes = size_t{1} << 30;
constexpr size_t kMaxTextBytes = 256 << 20;
constexpr size_t kMaxColumns = 1024;

absl::Status Damaged(const char* how) { return absl::DataLossError(how); }

// Picks our attributes out of the token table, which has a uint64 per token and column.
class RowDecoder {
 public:
  static absl::StatusOr<RowDecoder> Create(const MsgValue& attrs) {
    const auto column = [&](const char* name) {
      for (size_t i = 0; i < attrs.items.size(); ++i) {
        if (attrs.items[i].integer == StringId(name)) return static_cast<int>(i);
      }
      return -1;
    };
    RowDecoder self;
    self.row_bytes_ = attrs.items.size() * sizeof(uint64_t);
    self.orth_ = column("ORTH");
    self.ent_type_ = column("ENT_TYPE");
    self.ent_iob_ = column("ENT_IOB");
    self.sent_start_ = column("SENT_START");
    self.head_ = column("HEAD");
    self.dep_ = self.head_ < 0 ? -1 : column("DEP");
    if (self.orth_ < 0 || attrs.items.size() > kMaxColumns) return Damaged("it holds no words");
    return self;
  }

  size_t row_bytes() const { return row_bytes_; }

  // Leaves the bytes of an unfinished last row, and returns how many it took.
  size_t Decode(std::string_view rows, std::vector<StoredToken>& tokens) const {
    size_t offset = 0;
    for (; offset + row_bytes_ <= rows.size(); offset += row_bytes_) {
      const auto cell = [&](int column) {
        uint64_t value = 0;
        if (column >= 0) std::memcpy(&value, &rows[offset + column * sizeof(value)], sizeof(value));
        return value;
      };
      tokens.push_back(
          {.orth = cell(orth_),
           .ent_type = cell(ent_type_),
           .head = static_cast<int32_t>(cell(head_)),
           .iob = static_cast<Iob>(std::min(cell(ent_iob_), static_cast<uint64_t>(Iob::kInvalid))),
           .sent_start = static_cast<int8_t>(cell(sent_start_)),
           .has_dep = cell(dep_) != 0});
    }
    return offset;
  }

 private:
  size_t row_bytes_ = 0;
  int orth_ = -1, ent_type_ = -1, ent_iob_ = -1, sent_start_ = -1, head_ = -1, dep_ = -1;
};

// The token table is nine tenths of a file, and most of its columns are of no use here. If `head`,
// the file's first bytes, shows a large table where spaCy puts it, this decodes the table as it is
// unpacked, and leaves an empty one in `head` in its place.
absl::Status StreamTokenTable(ZlibReader& file, std::string& head,
                              std::vector<StoredToken>& tokens) {
  constexpr std::string_view kAttrsKey = "\245attrs";
  constexpr std::string_view kTableKey = "\246tokens\306";  // A 4-byte size follows.
  constexpr size_t kNearStart = 256;
  const size_t attrs_at = head.find(kAttrsKey);
  const size_t table_at = head.find(kTableKey);
  if (head.size() < kBlockBytes || attrs_at > table_at || table_at > kNearStart) {
    return absl::OkStatus();
  }
  const std::optional<MsgValue> attrs =
      ParseMsgpack(std::string_view(head).substr(attrs_at + kAttrsKey.size()));
  if (!attrs) return Damaged("it is damaged");
  ASSIGN_OR_RETURN(const RowDecoder decoder, RowDecoder::Create(*attrs));

  const size_t rows_at = table_at + kTableKey.size() + 4;
  size_t left = 0;
  for (size_t i = rows_at - 4; i < rows_at; ++i) {
    left = left << 8 | static_cast<uint8_t>(std::exchange(head[i], 0));
  }
  if (left % decoder.row_bytes() != 0) return Damaged("its token table is ragged");
  tokens.reserve(std::min<size_t>(left / decoder.row_bytes(), 1 << 22));
  std::string block = head.substr(rows_at);
  head.resize(rows_at);
  while (true) {
    const size_t taken = decoder.Decode(std::string_view(block).substr(0, left), tokens);
    block.erase(0, taken);
    left -= taken;
    if (left == 0) break;
    if (file.done()) return Damaged("it is truncated");
    RETURN_IF_ERROR(file.Read(kBlockBytes, block));
  }
  head += block;
  return absl::OkStatus();
}

absl::Status CollectDocBins(const fs::path& dir, std::set<fs::path>& visited,
                            std::vector<fs::path>& found) {
  std::error_code error;
  if (!visited.insert(fs::canonical(dir, error)).second) return absl::OkStatus();
  std::set<fs::path> entries;
  for (fs::directory_iterator entry(dir, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.insert(entry->path());
  }
  if (error) return BadInput("cannot read ", dir.string(), ": ", error.message(), ".");
  for (const fs::path& path : entries) {
    if (fs::is_directory(path, error)) {
      RETURN_IF_ERROR(CollectDocBins(path, visited, found));
    } else if (LowerExtension(path) == ".spacy") {
      found.push_back(path);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListDocBins(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return std::vector{path};
  std::set<fs::path> visited;
  std::vector<fs::path> found;
  RETURN_IF_ERROR(CollectDocBins(path, visited, found));
  if (found.empty()) return BadInput("the folder ", path, " has no .spacy files. Check the path.");
  return std::vector<std::string>(found.begin(), found.end());
}

absl::StatusOr<DocBin> DocBin::Read(const std::string& path) {
  DocBin self;
  self.path_ = path;
  const absl::Status status = self.Load();
  if (absl::IsDataLoss(status)) {
    return BadInput(path, " is not a readable .spacy file (DocBin): ", status.message(),
                    ". Copy it again, or make it anew with `spacy convert` or DocBin.to_disk.");
  }
  RETURN_IF_ERROR(status);
  return self;
}

absl::Status DocBin::Load() {
  ASSIGN_OR_RETURN(const std::unique_ptr<ZlibReader> file, ZlibReader::Open(path_));
  std::string bytes;
  RETURN_IF_ERROR(file->Read(kBlockBytes, bytes));
  RETURN_IF_ERROR(StreamTokenTable(*file, bytes, tokens_));
  while (!file->done()) {
    if (bytes.size() + kBlockBytes > kMaxUnpackedBytes) {
      return BadInput(path_, " is too large to unpack. Split it into a folder of smaller files.");
    }
    RETURN_IF_ERROR(file->Read(kBlockBytes, bytes));
  }
  const std::optional<MsgValue> parsed = ParseMsgpack(bytes);
  if (!parsed) return Damaged("its content is malformed, or too large for one file");
  const MsgValue& root = *parsed;
  const std::string_view table = root["tokens"].bytes;
  const std::string_view lengths = root["lengths"].bytes;
  if (!root["tokens"].is_bytes() || !root["lengths"].is_bytes()) {
    return Damaged("it holds something else");
  }
  ASSIGN_OR_RETURN(const RowDecoder decoder, RowDecoder::Create(root["attrs"]));
  if (decoder.Decode(table, tokens_) != table.size()) return Damaged("its token table is ragged");
  spaces_ = root["spaces"].bytes;

  const std::vector<MsgValue>& flags = root["flags"].items;
  starts_ = {0};
  for (size_t doc = 0; doc < lengths.size() / sizeof(uint32_t); ++doc) {
    uint32_t length = 0;
    std::memcpy(&length, &lengths[doc * sizeof(length)], sizeof(length));
    starts_.push_back(starts_.back() + length);
    unknown_spaces_.push_back(doc < flags.size() && flags[doc]["has_unknown_spaces"].integer != 0);
  }
  if (starts_.back() != tokens_.size() || spaces_.size() != tokens_.size()) {
    return Damaged("its documents' lengths do not add up to its tokens");
  }
  strings_.reserve(root["strings"].items.size());
  for (const MsgValue& string : root["strings"].items) {
    if (!IsValidUtf8(string.bytes)) return Damaged("one of its strings is not UTF-8");
    strings_.emplace(StringId(string.bytes), string.bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<TokenizedText> DocBin::Text(size_t doc) const {
  TokenizedText out = {.unknown_spaces = unknown_spaces_[doc]};
  out.tokens.reserve(starts_[doc + 1] - starts_[doc]);
  for (size_t i = starts_[doc]; i < starts_[doc + 1]; ++i) {
    const std::string* word = FindString(tokens_[i].orth);
    if (word == nullptr || word->empty()) {
      return DocError(doc, absl::StrCat("the file lacks the text of token ", i - starts_[doc] + 1,
                                        ". Make the file anew."));
    }
    if (out.text.size() + word->size() > kMaxTextBytes) {
      return DocError(doc, absl::StrCat("it is over ", kMaxTextBytes >> 20, " MiB. Split it."));
    }
    const auto begin = static_cast<uint32_t>(out.text.size());
    out.text += *word;
    out.tokens.push_back({begin, static_cast<uint32_t>(out.text.size())});
    if (out.unknown_spaces || spaces_[i] != 0) out.text += ' ';
  }
  return out;
}

const std::string* DocBin::FindString(uint64_t id) const {
  const auto found = strings_.find(id);
  return found == strings_.end() ? nullptr : &found->second;
}

absl::Status DocBin::DocError(size_t doc, const std::string& problem) const {
  return BadInput(path_, ", document ", doc + 1, ": ", problem);
}

}  // namespace peertrain::trainer
