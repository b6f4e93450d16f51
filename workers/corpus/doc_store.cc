#include "corpus/doc_store.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

// A record is this, the columns in the order of Record, and then each of the reference's lists
// behind its length.
struct RecordHeader {
  uint16_t categories = 0;
  bool lists_all_categories = false;
  bool has_gold = false;
  ByWordTask<bool> has_classes = {};
  bool annotated = false;
};

using PackedTag = uint16_t;
constexpr int kMoveBits = 3;
static_assert(kMaxLabels < 1 << (16 - kMoveBits));

PackedTag Pack(Tag tag) { return (tag.label + 1) << kMoveBits | static_cast<int>(tag.move); }

Tag Unpack(PackedTag packed) {
  return {static_cast<Move>(packed % (1 << kMoveBits)),
          static_cast<int16_t>((packed >> kMoveBits) - 1)};
}

// `SomeReference` may be const.
template <typename SomeReference, typename Visit>
absl::Status VisitLists(SomeReference& reference, Visit visit) {
  RETURN_IF_ERROR(visit(reference.entities));
  RETURN_IF_ERROR(visit(reference.missing));
  for (auto& classes : reference.classes) RETURN_IF_ERROR(visit(classes));
  return visit(reference.overlaps);
}

template <typename T>
void BlankContext(const Doc& doc, T blank, std::vector<T>& by_word) {
  if (by_word.empty()) return;
  std::fill_n(by_word.begin(), doc.context_before, blank);
  std::fill_n(by_word.rbegin(), doc.context_after, blank);
}

}  // namespace

// Offsets into the store.
struct DocStore::Record {
  RecordHeader header;
  int64_t words = 0;
  int64_t seams = 0;
  int64_t gold = 0;
  ByWordTask<int64_t> classes = {};
  int64_t categories = 0;
  int64_t reference = 0;
};

absl::Status DocStore::Add(const Doc& doc, std::span<const Seam> seams,
                           const Reference& reference) {
  PEERTRAIN_CHECK(seams.size() == doc.words.size());
  if (doc.categories.size() > UINT16_MAX) return BadInput("it lists its categories many times");
  RecordHeader header{.categories = static_cast<uint16_t>(doc.categories.size()),
                      .lists_all_categories = doc.lists_all_categories,
                      .has_gold = !doc.gold.empty(),
                      .annotated = reference.annotated};
  for (const WordTask task : kWordTasks) header.has_classes[task] = !doc.classes[task].empty();
  std::vector<PackedTag> gold(doc.gold.size());
  std::transform(doc.gold.begin(), doc.gold.end(), gold.begin(), Pack);

  offsets_.push_back(bytes_.size());
  lengths_.push_back(static_cast<int32_t>(doc.words.size()));
  const auto append = [&](const auto& values) {
    return bytes_.Append(std::as_bytes(std::span(values)));
  };
  RETURN_IF_ERROR(append(std::span(&header, 1)));
  RETURN_IF_ERROR(append(doc.words));
  RETURN_IF_ERROR(append(seams));
  RETURN_IF_ERROR(append(gold));
  for (const std::vector<int16_t>& classes : doc.classes) RETURN_IF_ERROR(append(classes));
  RETURN_IF_ERROR(append(doc.categories));
  if (reference == Reference{}) return absl::OkStatus();
  return VisitLists(reference, [&](const auto& list) {
    const auto size = static_cast<int32_t>(list.size());
    RETURN_IF_ERROR(append(std::span(&size, 1)));
    return append(list);
  });
}

absl::StatusOr<DocStore::Record> DocStore::Locate(int64_t doc) const {
  Record record;
  const RecordHeader& header = record.header;
  RETURN_IF_ERROR(bytes_.Read(offsets_[doc], std::as_writable_bytes(std::span(&record.header, 1))));
  int64_t next = offsets_[doc] + sizeof(header);
  const auto column = [&](bool present, size_t word_bytes) {
    return std::exchange(next, next + (present ? word_bytes * lengths_[doc] : 0));
  };
  record.words = column(true, sizeof(WordId));
  record.seams = column(true, sizeof(Seam));
  record.gold = column(header.has_gold, sizeof(PackedTag));
  for (const WordTask task : kWordTasks) {
    record.classes[task] = column(header.has_classes[task], sizeof(int16_t));
  }
  record.categories = next;
  record.reference = next + header.categories * sizeof(CategoryValue);
  return record;
}

template <typename T>
absl::Status DocStore::ReadColumn(int64_t offset, TokenRange range, std::vector<T>& values) const {
  values.resize(range.end - range.start);
  return bytes_.Read(offset + range.start * sizeof(T), std::as_writable_bytes(std::span(values)));
}

absl::StatusOr<Doc> DocStore::Read(Piece piece, int32_t context) const {
  ASSIGN_OR_RETURN(const Record record, Locate(piece.doc));
  Doc doc{.lists_all_categories = record.header.lists_all_categories,
          .context_before = std::min(context, piece.words.start),
          .context_after = std::min(context, lengths_[piece.doc] - piece.words.end)};
  const TokenRange range = {piece.words.start - doc.context_before,
                            piece.words.end + doc.context_after};
  RETURN_IF_ERROR(ReadColumn(record.words, range, doc.words));
  if (record.header.has_gold) {
    std::vector<PackedTag> gold;
    RETURN_IF_ERROR(ReadColumn(record.gold, range, gold));
    doc.gold.resize(gold.size());
    std::transform(gold.begin(), gold.end(), doc.gold.begin(), Unpack);
    BlankContext(doc, Tag{}, doc.gold);
  }
  for (const WordTask task : kWordTasks) {
    if (!record.header.has_classes[task]) continue;
    RETURN_IF_ERROR(ReadColumn(record.classes[task], range, doc.classes[task]));
    BlankContext(doc, kNoLabel, doc.classes[task]);
  }
  RETURN_IF_ERROR(ReadColumn(record.categories, {0, record.header.categories}, doc.categories));
  return doc;
}

absl::StatusOr<Reference> DocStore::ReadReference(int64_t doc) const {
  ASSIGN_OR_RETURN(const Record record, Locate(doc));
  Reference reference{.annotated = record.header.annotated};
  int64_t next = record.reference;
  if (next == (doc + 1 < size() ? offsets_[doc + 1] : bytes_.size())) return reference;
  RETURN_IF_ERROR(VisitLists(reference, [&](auto& list) {
    int32_t size = 0;
    RETURN_IF_ERROR(bytes_.Read(next, std::as_writable_bytes(std::span(&size, 1))));
    RETURN_IF_ERROR(ReadColumn(next + sizeof(size), {0, size}, list));
    next += sizeof(size) + std::span(list).size_bytes();
    return absl::OkStatus();
  }));
  return reference;
}

absl::StatusOr<std::vector<Piece>> DocStore::Cut(Piece piece, int32_t most) const {
  if (piece.size() <= most) return std::vector{piece};
  ASSIGN_OR_RETURN(const Record record, Locate(piece.doc));
  std::vector<Seam> seams;
  RETURN_IF_ERROR(ReadColumn(record.seams, piece.words, seams));
  std::vector<Piece> pieces;
  const int32_t start = piece.words.start;
  for (const TokenRange range : CutAtSeams(seams, most)) {
    pieces.push_back({piece.doc, {start + range.start, start + range.end}});
  }
  return pieces;
}

absl::Status DocStore::ForEach(absl::FunctionRef<void(const Doc&)> visit) const {
  for (int64_t index = 0; index < size(); ++index) {
    ASSIGN_OR_RETURN(const Doc doc, Read(Whole(index)));
    visit(doc);
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
