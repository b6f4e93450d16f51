#include "formats/conllu_reader.h"

#include "formats/fields.h"
#include "formats/morphology.h"
#include "formats/sentence_reader.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

enum ConlluColumn : uint8_t { kId, kForm, kLemma, kUpos, kXpos, kFeats, kHead, kMisc = 9 };
constexpr size_t kConlluColumns = 10;

struct Misc {
  bool space_after = true;
  std::optional<EntityTag> tag;
};

Misc ParseMisc(std::string_view text) {
  Misc misc;
  if (text == "_") return misc;
  while (!text.empty()) {
    std::string_view item = text.substr(0, text.find('|'));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    if (item == "SpaceAfter=No") {
      misc.space_after = false;
      continue;
    }
    if (const size_t sign = item.find('='); sign != std::string_view::npos) {
      if (!IsAmong(item.substr(0, sign), {"NE", "NER", "ner", "name"})) continue;
      item.remove_prefix(sign + 1);
    } else if (item.size() == 1 && item != "O") {
      continue;
    }
    if (!misc.tag) misc.tag = ParseEntityTag(item);
  }
  return misc;
}

bool HasEntityTags(std::string_view head) {
  while (!head.empty()) {
    const std::string_view line = Stripped(TakeLine(head));
    if (!line.starts_with('#') && ParseMisc(line.substr(line.find_last_of("\t ") + 1)).tag)
      return true;
  }
  return false;
}

class ConlluReader : public SentenceReader {
 public:
  ConlluReader(TextSource& source, ReadContext& context)
      : SentenceReader(source, context, /*is_one_document=*/false),
        morphology_(context),
        has_entities_(HasEntityTags(source.Head())) {}

 private:
  struct Word {
    std::string_view form, upos, tag, features, head;
    Misc misc;
  };

  // A row such as "3-4 don't", and the rows of its words.
  struct Multiword {
    std::string form;
    bool space_after = true;
    int32_t first = 0;
    int32_t last = 0;
    std::vector<std::string> rows;
  };

  [[gnu::flatten]] static Word WordOf(const Fields& row) {
    const auto given = [&](int column) { return row[column] == "_" ? "" : row[column]; };
    const std::string_view upos = given(kUpos);
    return {.form = row[kForm],
            .upos = upos,
            .tag = given(kXpos).empty() ? upos : row[kXpos],
            .features = upos.empty() ? given(kFeats) : row[kFeats],
            .head = row[kHead],
            .misc = ParseMisc(row[kMisc])};
  }

  absl::StatusOr<bool> AddLine(std::string_view line, AnnotatedDoc& doc) override {
    if (line.starts_with('#')) return false;
    SplitConllu(line);
    if (fields_.size() != kConlluColumns) {
      if (Stripped(line).starts_with('#')) return false;
      return context_.Error("it has ", fields_.size(), fields_.size() == 1 ? " column" : " columns",
                            ", where CoNLL-U has ", kConlluColumns,
                            ". Put a tab between columns, and _ in empty ones.");
    }
    const std::string_view id = fields_[kId];
    const std::optional<int32_t> number = ParseIndex(id);
    // An empty node is not in the text.
    if (!number && id.find('.') != std::string_view::npos) return false;
    if (fields_[kForm].empty()) return context_.Error("the word is empty. Remove its row.");
    const size_t dash = number ? std::string_view::npos : id.find('-');
    if ((number ? number : ParseIndex(id.substr(0, dash))) != next_id_) {
      return context_.Error("the ID is ", Quoted(id), " where ", next_id_,
                            " is due. Number each sentence's words from 1, and put a blank line "
                            "between sentences.");
    }
    if (dash != std::string_view::npos) {
      const int32_t last = ParseIndex(id.substr(dash + 1)).value_or(0);
      if (last < next_id_ || multiword_)
        return context_.Error("the range ", Quoted(id), " is impossible.");
      multiword_ = {std::string(fields_[kForm]), ParseMisc(fields_[kMisc]).space_after, next_id_,
                    last};
      return false;
    }
    NoteUnused();
    if (multiword_) {
      multiword_->rows.emplace_back(line);
      if (next_id_ == multiword_->last) AddMultiword(*std::exchange(multiword_, std::nullopt), doc);
    } else {
      AddWord(WordOf(fields_), doc);
    }
    ++next_id_;
    return false;
  }

  absl::Status EndSentence(AnnotatedDoc&) override {
    next_id_ = 1;
    if (!multiword_) return absl::OkStatus();
    return context_.Error("the sentence ends before word ", multiword_->last, ", which ",
                          Quoted(multiword_->form), " includes.");
  }

  void SplitConllu(std::string_view line) {
    SplitRow(line, fields_);
    if (fields_.size() == kConlluColumns) return;
    Fields others;
    SplitAtBlanks(line, others);
    if (others.size() == kConlluColumns) fields_ = others;
  }

  void NoteUnused() {
    if (!has_lemmas_ && fields_[kLemma] != "_") {
      has_lemmas_ = true;
      context_.flaws.unused_annotation.insert("lemmas");
    }
    if (!has_heads_ && fields_[kHead] != "_") {
      has_heads_ = true;
      context_.flaws.unused_annotation.insert("dependencies");
    }
  }

  void AddWord(const Word& word, AnnotatedDoc& doc) {
    const auto token = static_cast<int32_t>(doc.source.tokens.size());
    AppendWord(doc.source, word.form, word.misc.space_after);
    SetValue(doc.tags, token, word.tag);
    morphology_.SetPos(doc, token, word.upos);
    morphology_.SetFeatures(doc, token, word.features);
    has_entities_ |= word.misc.tag.has_value();
    if (has_entities_) entities_.Add(doc, token, word.misc.tag.value_or(EntityTag{Move::kOut}));
  }

  // Words that spell their token, as "do" and "n't" do, stay apart. Others, as in "du" for "de
  // le", are in no text, and merge as under `spacy convert --merge-subtokens`.
  void AddMultiword(const Multiword& token, AnnotatedDoc& doc) {
    std::vector<Word> words;
    std::string spelling;
    for (const std::string& row : token.rows) {
      SplitConllu(row);
      words.push_back(WordOf(fields_));
      words.back().misc.space_after = words.size() == token.rows.size() && token.space_after;
      spelling += words.back().form;
    }
    if (spelling == token.form) {
      for (const Word& word : words) AddWord(word, doc);
      return;
    }
    Word merged = {.form = token.form, .misc = {.space_after = token.space_after}};
    std::string tag, features;
    for (const Word& word : words) {
      if (!word.tag.empty()) (tag += tag.empty() ? "" : "_") += word.tag;
      if (!word.features.empty()) (features += word.features) += '|';
      const int32_t head = ParseIndex(word.head).value_or(0);
      const bool is_root = head < token.first || head > token.last;
      if (is_root && merged.upos.empty()) merged.upos = word.upos;
      if (!merged.misc.tag || merged.misc.tag->label.empty()) merged.misc.tag = word.misc.tag;
    }
    merged.tag = tag;
    merged.features = features;
    AddWord(merged, doc);
  }

  MorphologySetter morphology_;
  bool has_entities_;
  bool has_lemmas_ = false;
  bool has_heads_ = false;
  Fields fields_;
  int32_t next_id_ = 1;
  std::optional<Multiword> multiword_;
};

}  // namespace

bool LooksLikeConllu(std::string_view head) {
  constexpr int kRows = 20;
  int rows = 0;
  int fitting = 0;
  Fields fields;
  while (!head.empty() && rows < kRows) {
    SplitRow(TakeLine(head), fields);
    if (fields.empty() || fields[0].starts_with('#')) continue;
    ++rows;
    fitting += fields.size() == kConlluColumns &&
               ParseIndex(fields[kId].substr(0, fields[kId].find_first_of("-."))) &&
               (fields[kHead] == "_" || ParseIndex(fields[kHead]));
  }
  return 2 * fitting > rows;
}

std::unique_ptr<FormatReader> OpenConllu(TextSource& source, ReadContext& context) {
  return std::make_unique<ConlluReader>(source, context);
}

}  // namespace peertrain::trainer
