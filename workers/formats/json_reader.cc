#include "formats/json_reader.h"

#include "formats/entity_tags.h"
#include "formats/fields.h"
#include "formats/json_labels.h"
#include "formats/json_tokens.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

class JsonReader : public FormatReader {
 public:
  JsonReader(TextSource& source, ReadContext& context)
      : records_(source, context), context_(context), morphology_(context) {}

  absl::StatusOr<bool> Next(AnnotatedDoc& doc) override {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<JsonElement> record, records_.Next());
      if (!record) return false;
      if (records_.in_paragraphs()) {
        RETURN_IF_ERROR(ReadParagraph(*record, doc));
      } else if (const std::optional<JsonArray> pair = As<JsonArray>(*record)) {
        RETURN_IF_ERROR(ReadPair(*pair, doc));
      } else if (!context_.options.text_only && IsTurnedDown(*record)) {
        context_.Note(&ReadFlaws::rejected_records, "");
        continue;
      } else {
        RETURN_IF_ERROR(ReadRecord(Member(*record, "text"), *record, /*is_pair=*/false, doc));
        if (context_.options.text_only) CarryMembers(*record, doc);
      }
      records_.Release();
      return true;
    }
  }

  int64_t HeldBytes() const override { return records_.most_bytes(); }

 private:
  // A rejected label is still an answer.
  static bool IsTurnedDown(JsonElement record) {
    const std::optional<std::string_view> answer = MemberAs<std::string_view>(record, "answer");
    if (answer != "reject") return answer == "ignore";
    const std::optional<JsonArray> spans = MemberAs<JsonArray>(record, "spans");
    return MemberAs<std::string_view>(record, "label").value_or("").empty() ||
           (spans && spans->size() > 0) || Member(record, "cats") || Member(record, "accept");
  }

  static void CarryMembers(JsonElement record, AnnotatedDoc& doc) {
    for (const char* key : {"id", "meta"}) {
      if (const std::optional<JsonElement> value = Member(record, key)) {
        absl::StrAppend(&doc.carried_members, ",\"", key, "\":", simdjson::minify(*value));
      }
    }
  }

  absl::Status AddTokens(JsonArray tokens, std::string_view text, const CharIndex& chars,
                         GivenTokens& given) const {
    for (const JsonElement token : tokens)
      RETURN_IF_ERROR(AddGivenToken(token, text, chars, context_, given));
    return absl::OkStatus();
  }

  absl::Status ReadParagraph(JsonElement paragraph, AnnotatedDoc& doc) {
    const std::optional<std::string_view> raw = MemberAs<std::string_view>(paragraph, "raw");
    const std::optional<JsonArray> sentences = MemberAs<JsonArray>(paragraph, "sentences");
    if (!sentences) return context_.Error(R"(the paragraph has no list of "sentences".)");
    GivenTokens given;
    const CharIndex no_chars("");
    for (const JsonElement sentence : *sentences) {
      const std::optional<JsonArray> tokens = MemberAs<JsonArray>(sentence, "tokens");
      if (!tokens) return context_.Error(R"(one of the "sentences" has no list of "tokens".)");
      if (tokens->size() > 0) given.sentence_starts.push_back(given.words.size());
      RETURN_IF_ERROR(AddTokens(*tokens, "", no_chars, given));
    }
    doc.source.text = raw.value_or("");
    if (given.words.empty()) {
      RETURN_IF_ERROR(context_.Tokenize(doc));
    } else {
      RETURN_IF_ERROR(
          SetTokens(given, !doc.source.text.empty(), context_, morphology_, doc).status());
    }
    return ReadJsonCategories(paragraph, context_, doc);
  }

  absl::Status ReadPair(JsonArray pair, AnnotatedDoc& doc) {
    auto item = pair.begin();
    if (pair.size() == 2) {
      const JsonElement text = *item;
      const JsonElement annotation = *++item;
      if (annotation.is_object()) return ReadRecord(text, annotation, /*is_pair=*/true, doc);
    }
    return context_.Error(
        R"(the record is a list, but no pair such as ["...", {"entities": []}].)");
  }

  absl::Status ReadRecord(std::optional<JsonElement> text_value, JsonElement record, bool is_pair,
                          AnnotatedDoc& doc) {
    if (text_value && !text_value->is_string())
      return context_.Error(R"(its "text" is not a string.)");
    const std::string_view text = text_value ? *As<std::string_view>(*text_value) : "";
    doc.source.text = text;
    const bool unknown_spaces = MemberAs<bool>(record, "has_unknown_spaces") == true;
    if (context_.options.text_only && text_value && !unknown_spaces) return context_.Tokenize(doc);

    const CharIndex chars(text);
    GivenTokens given;
    std::optional<JsonArray> tokens = MemberAs<JsonArray>(record, "tokens");
    const std::optional<JsonArray> words = MemberAs<JsonArray>(record, "words");
    if (!tokens) tokens = words;
    if (tokens) {
      RETURN_IF_ERROR(AddTokens(*tokens, text, chars, given));
      for (size_t part = 0; part < records_.token_parts(); ++part) {
        const size_t first = given.words.size();
        ASSIGN_OR_RETURN(const JsonArray more, records_.TokenPart(part));
        RETURN_IF_ERROR(AddTokens(more, text, chars, given));
        given.Keep(first);
      }
    } else if (!text_value) {
      return context_.Error(R"(it has no "text". Each record needs one, as in {"text": "..."}.)");
    }
    const bool has_words = !given.words.empty();
    if (!has_words) {
      RETURN_IF_ERROR(context_.Tokenize(doc));
      if (is_pair) {
        for (const TextToken& token : doc.source.tokens) given.words.push_back(token.In(text));
      }
    }
    ASSIGN_OR_RETURN(const bool has_lists,
                     ReadLists(record, is_pair, is_pair || words.has_value(), given));
    bool keeps_text = true;
    if (has_words || has_lists) {
      doc.source = {.text = std::move(doc.source.text), .unknown_spaces = unknown_spaces};
      doc.cut_by_tokenizer = false;
      ASSIGN_OR_RETURN(keeps_text,
                       SetTokens(given, text_value.has_value(), context_, morphology_, doc));
    }
    if (context_.options.text_only) return absl::OkStatus();
    RETURN_IF_ERROR(keeps_text ? ReadJsonSpans(record, chars, context_, doc)
                               : ReadJsonSpans(record, CharIndex(doc.source.text), context_, doc));
    return ReadJsonCategories(record, context_, doc);
  }

  // Annotation as lists with an item for each token. Keys such as "pos" mean that only where
  // the record is `as_in_spacy`. Returns whether there is any.
  absl::StatusOr<bool> ReadLists(JsonElement record, bool is_pair, bool as_in_spacy,
                                 GivenTokens& given) const {
    if (context_.options.text_only) return false;
    bool found = false;
    const auto for_each_item = [&](const char* key, const auto& action) -> absl::Status {
      const std::optional<JsonArray> list = MemberAs<JsonArray>(record, key);
      if (!list) return absl::OkStatus();
      std::vector<JsonElement> items;
      for (const JsonElement item : *list) items.push_back(item);
      if (items.size() != given.words.size()) {
        return context_.Error("it has ", items.size(), " \"", key, "\" for ", given.words.size(),
                              R"( tokens. Give one for each of its "tokens" or "words".)");
      }
      found = true;
      for (size_t i = 0; i < items.size(); ++i) RETURN_IF_ERROR(action(i, items[i]));
      return absl::OkStatus();
    };
    const auto read_strings = [&](const char* key, std::vector<std::string_view>& values) {
      return for_each_item(key, [&](size_t i, JsonElement item) {
        if (!item.is_string() && !item.is_null()) {
          return context_.Error("item ", i + 1, " of \"", key,
                                "\" is not a string. Replace the numbers of tags by their names.");
        }
        values.resize(given.words.size());
        values[i] = As<std::string_view>(item).value_or("");
        return absl::OkStatus();
      });
    };
    RETURN_IF_ERROR(read_strings("ner_tags", given.entity_tags));
    for (const char* key : {"entities", "ents"}) {
      const std::optional<JsonElement> list = Member(record, key);
      if (list && ListsStrings(*list)) RETURN_IF_ERROR(read_strings(key, given.entity_tags));
    }
    // These keys serve for whole documents too, so their values decide.
    bool has_read_tags = false;
    for (const char* key : {"ner", "labels", "label", "tags"}) {
      const std::optional<JsonElement> value =
          given.words.empty() ? std::nullopt : Member(record, key);
      const std::optional<JsonArray> list = value ? As<JsonArray>(*value) : std::nullopt;
      if (!list || list->size() == 0 || (is_pair && key[0] == 't')) continue;
      const JsonElement first = *list->begin();
      if (key[0] != 'n' && (first.is_array() || first.is_object())) continue;
      const bool is_per_token = list->size() == given.words.size();
      const bool is_tagger_key = key[0] == 't' && (as_in_spacy || !given.entity_tags.empty());
      const bool has_entities =
          key[0] == 'n' ||
          (ListsEntityTags(*value) ? is_per_token || ListsString(*value, "O")
                                   : is_per_token && !is_tagger_key && ListsString(*value, "O"));
      if (has_entities && given.entity_tags.empty()) {
        RETURN_IF_ERROR(read_strings(key, given.entity_tags));
        has_read_tags = key[0] == 't';
      } else if (key[0] == 't') {
        if (is_per_token && !as_in_spacy) RETURN_IF_ERROR(read_strings(key, given.tags));
      } else if (has_entities) {
        return context_.Error("both \"", key, "\" and other tags give entities. Keep one.");
      } else if (is_per_token && !is_pair && list->size() > 1) {
        return context_.Error(
            "its \"", key,
            R"(" could be one for each token, or the document's categories. Call them )"
            R"("ner_tags" or "tags", with names for numbers, or else "categories".)");
      }
    }
    if (!as_in_spacy) return found;
    if (!has_read_tags) RETURN_IF_ERROR(read_strings("tags", given.tags));
    RETURN_IF_ERROR(read_strings("pos", given.pos));
    RETURN_IF_ERROR(read_strings("morphs", given.morphs));
    const auto is_set = [](JsonElement item) {
      return As<bool>(item) == true || AsInteger(item) == 1;
    };
    RETURN_IF_ERROR(for_each_item("spaces", [&](size_t, JsonElement item) {
      given.spaces.push_back(is_set(item));
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(for_each_item("sent_starts", [&](size_t i, JsonElement item) {
      if (is_set(item)) given.sentence_starts.push_back(i);
      return absl::OkStatus();
    }));
    return found;
  }

  JsonRecords records_;
  ReadContext& context_;
  MorphologySetter morphology_;
};

// Whether a string starts `text`, with `next` after it. One that runs on to the end passes.
bool StartsStringBefore(std::string_view text, char next) {
  if (!text.starts_with('"')) return false;
  size_t at = 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  if (at >= text.size()) return text.size() > 4096;
  return text[at] == '"' && Stripped(text.substr(at + 1)).starts_with(next);
}

}  // namespace

bool LooksLikeJson(std::string_view head) {
  head = Stripped(head);
  while (head.starts_with('#') || head.starts_with("//")) {
    TakeLine(head);
    head = Stripped(head);
  }
  const auto take = [&](char bracket) {
    if (!head.starts_with(bracket)) return false;
    head = Stripped(head.substr(1));
    return true;
  };
  if (take('[')) {
    if (head == "]") return true;
    if (!head.starts_with('{')) {
      take('[');
      return StartsStringBefore(head, ',');
    }
  }
  return take('{') && StartsStringBefore(head, ':');
}

std::unique_ptr<FormatReader> OpenJson(TextSource& source, ReadContext& context) {
  return std::make_unique<JsonReader>(source, context);
}

}  // namespace peertrain::trainer
