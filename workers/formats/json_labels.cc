#include "formats/json_labels.h"

#include <cmath>
#include <limits>
#include <set>

#include "absl/strings/ascii.h"
#include "formats/entity_tags.h"
#include "formats/json_tokens.h"
#include "io/files.h"
#include "text/string_map.h"

namespace peertrain::trainer {
namespace {

// An object or a list [start, end, label]. Nothing without both offsets.
[[gnu::flatten]] std::optional<TextSpan> ParseSpan(JsonElement item) {
  TextSpan span;
  std::optional<int64_t> start, end;
  if (const std::optional<JsonArray> list = As<JsonArray>(item)) {
    int place = 0;
    for (const JsonElement value : *list) {
      if (place < 2) (place == 0 ? start : end) = AsInteger(value);
      if (place++ == 2) span.label = As<std::string_view>(value).value_or("");
    }
  } else if (const std::optional<JsonObject> object = As<JsonObject>(item)) {
    for (const auto& [key, value] : *object) {
      if (key == "start" || key == "start_offset") start = AsInteger(value);
      if (key == "end" || key == "end_offset") end = AsInteger(value);
      if (key == "label") span.label = As<std::string_view>(value).value_or("");
      if (key == "text") span.text = As<std::string_view>(value);
    }
  }
  if (!start || !end) return std::nullopt;
  span.start = *start;
  span.end = *end;
  return span;
}

absl::Status AddSpans(JsonElement value, const char* key, bool labelled, const ReadContext& context,
                      std::vector<TextSpan>& spans) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  if (!list) return context.Error("its \"", key, "\" is no list.");
  int64_t number = 0;
  for (const JsonElement item : *list) {
    ++number;
    std::optional<TextSpan> span = ParseSpan(item);
    if (!span || (labelled && span->label.empty())) {
      return context.Error("item ", number, " of \"", key, "\" lacks ",
                           span ? "a label, as a string" : "its start and end, as whole numbers",
                           R"(. Write {"start": 0, "end": 3, "label": "X"} or [0, 3, "X"].)");
    }
    if (!labelled || MemberAs<std::string_view>(item, "answer").value_or("accept") != "accept") {
      span->label = {};
    }
    spans.push_back(*span);
  }
  return absl::OkStatus();
}

absl::Status ReadSentenceSpans(JsonElement list, const CharIndex& chars, const ReadContext& context,
                               AnnotatedDoc& doc) {
  std::vector<TextSpan> sentences;
  RETURN_IF_ERROR(AddSpans(list, "sents", /*labelled=*/false, context, sentences));
  const std::vector<TextToken>& tokens = doc.source.tokens;
  if (sentences.empty() || tokens.empty()) return absl::OkStatus();
  doc.sentence_starts = {0};
  for (const TextSpan& sentence : sentences) {
    const uint32_t byte = chars.Byte(std::clamp<int64_t>(sentence.start, 0, chars.size()));
    const auto token = std::partition_point(tokens.begin(), tokens.end(),
                                            [&](const TextToken& t) { return t.begin < byte; });
    const auto start = static_cast<int32_t>(token - tokens.begin());
    if (start < doc.sentence_starts.back())
      return context.Error(R"(its "sents" are out of order.)");
    if (start > doc.sentence_starts.back() && token != tokens.end())
      doc.sentence_starts.push_back(start);
  }
  return absl::OkStatus();
}

// doccano lists its spans under the keys that others use for categories.
bool ListsSpans(JsonElement value) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  return list && (list->size() == 0 || (*list->begin()).is_array() || (*list->begin()).is_object());
}

// A string, a whole number or a truth value.
std::string CategoryName(JsonElement value) {
  if (const std::optional<int64_t> number = AsInteger(value)) return absl::StrCat(*number);
  if (const std::optional<bool> truth = As<bool>(value)) return *truth ? "true" : "false";
  return std::string(As<std::string_view>(value).value_or(""));
}

// Numbers that name categories come once each. Those of tokens, or a 0 or 1 for each category, do
// not.
bool RepeatsNumber(JsonElement value) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  if (!list) return false;
  std::set<int64_t> seen;
  for (const JsonElement item : *list) {
    const std::optional<int64_t> number = AsInteger(item);
    if (number && !seen.insert(*number).second) return true;
  }
  return false;
}

class CategorySetter {
 public:
  CategorySetter(const ReadContext& context, AnnotatedDoc& doc) : context_(context), doc_(doc) {}

  void Set(const std::string& name, std::optional<double> value) {
    if (name.empty() || !value || std::abs(*value) > std::numeric_limits<float>::max()) {
      return context_.Note(&ReadFlaws::malformed_categories, Quoted(name));
    }
    const auto [place, is_new] = places_.try_emplace(name, doc_.categories.size());
    if (is_new) doc_.categories.emplace_back(name, 0);
    doc_.categories[place->second].second = *value;
  }

  // Null is unknown.
  void SetFrom(const std::string& name, JsonElement value) {
    const std::optional<bool> truth = As<bool>(value);
    if (!value.is_null()) Set(name, truth ? *truth : As<double>(value));
  }

  // An object of values, or spaCy 2's list of labels and values.
  absl::Status SetCats(JsonElement cats) {
    if (const std::optional<JsonObject> object = As<JsonObject>(cats)) {
      for (const auto& [name, value] : *object) SetFrom(std::string(name), value);
      return absl::OkStatus();
    }
    const std::optional<JsonArray> list = As<JsonArray>(cats);
    if (!list || ListsStrings(cats)) {
      return context_.Error(R"(its "cats" is not of the form {"NAME": 1.0, "OTHER": 0.0}.)");
    }
    for (const JsonElement item : *list) {
      const std::optional<JsonElement> value = Member(item, "value");
      if (value)
        SetFrom(std::string(MemberAs<std::string_view>(item, "label").value_or("")), *value);
    }
    return absl::OkStatus();
  }

  // One name, or a list of them.
  void SetNamed(JsonElement names, double value) {
    const std::optional<JsonArray> list = As<JsonArray>(names);
    if (!list) return Set(CategoryName(names), value);
    for (const JsonElement name : *list) Set(CategoryName(name), value);
  }

 private:
  const ReadContext& context_;
  AnnotatedDoc& doc_;
  StringMap<size_t> places_;
};

}  // namespace

bool ListsStrings(JsonElement value) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  return list && list->size() > 0 && (*list->begin()).is_string();
}

bool ListsString(JsonElement value, std::string_view text) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  if (!list) return false;
  for (const JsonElement item : *list) {
    if (As<std::string_view>(item) == text) return true;
  }
  return false;
}

bool ListsEntityTags(JsonElement value) {
  const std::optional<JsonArray> list = As<JsonArray>(value);
  if (!list) return false;
  bool is_evident = false;
  for (const JsonElement item : *list) {
    if (item.is_null()) continue;
    const std::string_view text = As<std::string_view>(item).value_or("");
    if (!ParseEntityTag(text)) return false;
    is_evident |= text == "O" || (text.size() > 1 && absl::ascii_isupper(text[0]));
  }
  return is_evident;
}

absl::Status ReadJsonSpans(JsonElement record, const CharIndex& chars, const ReadContext& context,
                           AnnotatedDoc& doc) {
  if (const std::optional<JsonElement> sentences = Member(record, "sents")) {
    RETURN_IF_ERROR(ReadSentenceSpans(*sentences, chars, context, doc));
  }
  std::vector<TextSpan> spans;
  const char* used_key = nullptr;
  for (const char* key : {"ents", "entities", "spans", "label", "labels"}) {
    const std::optional<JsonElement> list = Member(record, key);
    if (!list || (key[0] == 'l' && !ListsSpans(*list))) continue;
    if (key[0] == 's' && list->is_object()) {
      context.flaws.unused_annotation.insert("span groups");
      continue;
    }
    // These were read as the tokens' tags.
    if (key[0] == 'e' && ListsStrings(*list)) continue;
    const size_t before = spans.size();
    RETURN_IF_ERROR(AddSpans(*list, key, /*labelled=*/true, context, spans));
    if (before > 0 && spans.size() > before) {
      return context.Error("both \"", used_key, "\" and \"", key, "\" list entities. Keep one.");
    }
    if (before == 0) used_key = key;
  }
  if (spans.empty() && !doc.iob.empty()) return absl::OkStatus();
  const std::optional<std::string_view> view = MemberAs<std::string_view>(record, "_view_id");
  // Prodigy writes no "spans" where an annotator accepts a text without marking any.
  const bool has_none = view == "ner_manual" && !Member(record, "spans") &&
                        MemberAs<std::string_view>(record, "answer") == "accept";
  if (used_key == nullptr && !has_none) return absl::OkStatus();
  if (!doc.iob.empty()) {
    return context.Error("both \"", used_key, "\" and the tokens' tags give entities. Keep one.");
  }
  if (const std::optional<JsonElement> missing = Member(record, "missing")) {
    RETURN_IF_ERROR(AddSpans(*missing, "missing", /*labelled=*/false, context, spans));
  }
  // Prodigy's yes-or-no question about one span says nothing of the other words.
  const bool is_binary = view == "ner";
  SetEntities(spans, chars, is_binary ? Iob::kMissing : Iob::kOutside, context, doc);
  return absl::OkStatus();
}

absl::Status ReadJsonCategories(JsonElement record, const ReadContext& context, AnnotatedDoc& doc) {
  CategorySetter setter(context, doc);
  if (const std::optional<JsonElement> cats = Member(record, "cats")) return setter.SetCats(*cats);
  if (const std::optional<JsonElement> chosen = Member(record, "accept")) {
    const std::optional<JsonArray> options = MemberAs<JsonArray>(record, "options");
    doc.lists_all_categories = !options;
    if (options) {
      for (const JsonElement option : *options)
        setter.SetNamed(Member(option, "id").value_or(option), 0);
    }
    setter.SetNamed(*chosen, 1);
    return absl::OkStatus();
  }
  for (const char* key : {"label", "labels", "category", "categories"}) {
    const std::optional<JsonElement> names = Member(record, key);
    if (!names || As<std::string_view>(*names) == "") continue;
    if (ListsSpans(*names) && As<JsonArray>(*names)->size() > 0) continue;
    if (key[0] == 'l' && ListsEntityTags(*names)) {
      // These were read as the tokens' tags.
      if (!doc.iob.empty()) continue;
      if (ListsString(*names, "O") && As<JsonArray>(*names)->size() > 1) {
        return context.Error("its \"", key,
                             R"(" are entity tags, but it has no "tokens". Add them.)");
      }
    }
    if (RepeatsNumber(*names)) {
      return context.Error(
          "its \"", key,
          R"(" repeat a number, so they name no categories. Write )"
          R"("cats": {"NAME": 1, "OTHER": 0}, or "ner_tags" with a name for each token.)");
    }
    // With an answer, it is Prodigy's yes-or-no question about one label.
    const std::optional<std::string_view> answer = MemberAs<std::string_view>(record, "answer");
    doc.lists_all_categories = answer != "accept" && answer != "reject";
    setter.SetNamed(*names, answer == "reject" ? 0 : 1);
    break;
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
