#include "formats/json_tokens.h"

#include <cmath>
#include <numeric>

#include "formats/entity_tags.h"
#include "io/files.h"

namespace peertrain::trainer {
namespace {

void SetLast(std::vector<std::string_view>& values, size_t words, std::string_view value) {
  values.resize(words + 1);
  values.back() = value;
}

absl::Status SpellOut(const GivenTokens& given, const ReadContext& context, TokenizedText& doc) {
  doc = {.unknown_spaces = given.spaces.size() != given.words.size()};
  for (size_t i = 0; i < given.words.size(); ++i) {
    if (given.words[i].empty()) return context.Error("token ", i + 1, " is empty. Remove it.");
    AppendWord(doc, given.words[i], doc.unknown_spaces || given.spaces[i]);
    RETURN_IF_ERROR(context.CheckSize(doc));
  }
  return absl::OkStatus();
}

absl::Status Annotate(const GivenTokens& given, std::span<const int32_t> places,
                      const ReadContext& context, MorphologySetter& morphology, AnnotatedDoc& doc) {
  for (size_t i = 0; i < given.tags.size(); ++i) SetValue(doc.tags, places[i], given.tags[i]);
  for (size_t i = 0; i < given.pos.size(); ++i) morphology.SetPos(doc, places[i], given.pos[i]);
  for (size_t i = 0; i < given.morphs.size(); ++i) {
    morphology.SetFeatures(doc, places[i], given.morphs[i]);
  }
  TagDecoder entities;
  for (size_t i = 0; i < given.entity_tags.size(); ++i) {
    const std::string_view text = given.entity_tags[i];
    // spaCy 2's "!B-X" says only what a token is not.
    const std::optional<EntityTag> tag =
        text.empty() || text[0] == '!' ? EntityTag{} : ParseEntityTag(text);
    if (!tag) return context.Error(Quoted(text), ", of token ", i + 1, ",", kTagAdvice);
    entities.Add(doc, places[i], *tag);
  }
  for (const int32_t start : given.sentence_starts) {
    if (doc.sentence_starts.empty()) doc.sentence_starts = {0};
    if (start > 0) doc.sentence_starts.push_back(places[start]);
  }
  return absl::OkStatus();
}

}  // namespace

void GivenTokens::Keep(size_t first) {
  for (std::vector<std::string_view>* values : {&words, &tags, &pos, &morphs, &entity_tags}) {
    if (values->size() <= first) continue;
    const std::span<std::string_view> views = std::span(*values).subspan(first);
    std::string& copy = kept_.emplace_back();
    for (const std::string_view view : views) copy += view;
    const char* next = copy.data();
    for (std::string_view& view : views)
      view = {std::exchange(next, next + view.size()), view.size()};
  }
}

std::optional<int64_t> AsInteger(JsonElement value) {
  if (const std::optional<int64_t> integer = As<int64_t>(value)) return integer;
  const std::optional<double> number = As<double>(value);
  if (!number || std::abs(*number) > 1e15 || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

// Flattened, so that comparing a key with a literal is no call.
[[gnu::flatten]] absl::Status AddGivenToken(JsonElement token, std::string_view text,
                                            const CharIndex& chars, const ReadContext& context,
                                            GivenTokens& given) {
  const size_t index = given.words.size();
  std::optional<std::string_view> word = As<std::string_view>(token);
  std::optional<int64_t> start, end;
  if (const std::optional<JsonObject> object = As<JsonObject>(token)) {
    for (const auto& [key, value] : *object) {
      if (key == "start" || key == "end") {
        if (!word) (key == "start" ? start : end) = AsInteger(value);
        continue;
      }
      const std::optional<std::string_view> string = As<std::string_view>(value);
      if (key == "ws" || key == "space") {
        given.spaces.push_back(string ? !string->empty() : As<bool>(value).value_or(true));
      } else if (!string) {
        continue;
      } else if (key == "text" || key == "orth") {
        word = string;
      } else if (key == "tag") {
        SetLast(given.tags, index, *string);
      } else if (key == "pos") {
        SetLast(given.pos, index, *string);
      } else if (key == "morph") {
        SetLast(given.morphs, index, string->empty() ? kNoFeatures : *string);
      } else if (key == "ner") {
        SetLast(given.entity_tags, index, *string);
      } else if (key == "lemma" || key == "dep") {
        context.flaws.unused_annotation.insert(key == "lemma" ? "lemmas" : "dependencies");
      }
    }
  }
  if (!word && start && end && 0 <= *start && *start < *end && *end <= chars.size()) {
    word = TextToken{chars.Byte(*start), chars.Byte(*end)}.In(text);
  }
  if (!word) {
    return context.Error("token ", index + 1,
                         R"( has neither a "text" nor a "start" and "end" within the text.)");
  }
  given.words.push_back(*word);
  return absl::OkStatus();
}

absl::StatusOr<bool> SetTokens(const GivenTokens& given, bool has_text, const ReadContext& context,
                               MorphologySetter& morphology, AnnotatedDoc& doc) {
  std::optional<std::vector<int32_t>> places;
  if (has_text) {
    places = CutIntoWords(given.words, doc.source);
    if (!places) {
      context.Note(&ReadFlaws::mismatched_tokens, Quoted(doc.source.text));
      if (given.tags.empty() && given.pos.empty() && given.entity_tags.empty()) {
        RETURN_IF_ERROR(context.Tokenize(doc));
        return true;
      }
    }
  }
  const bool keeps_text = places.has_value();
  if (!places) {
    RETURN_IF_ERROR(SpellOut(given, context, doc.source));
    places.emplace(given.words.size());
    std::iota(places->begin(), places->end(), 0);
  }
  RETURN_IF_ERROR(Annotate(given, *places, context, morphology, doc));
  return keeps_text;
}

}  // namespace peertrain::trainer
