#include "text/lexicon.h"

#include "base/status.h"
#include "text/features.h"
#include "text/string_id.h"
#include "text/string_map.h"
#include "text/unicode.h"

namespace peertrain::trainer {

struct Lexicon::State {
  std::vector<Feature> features;
  bool uses_space = false;
  NormTable norms;
  StringMap<WordId> ids;
  WordTable table;

  WordId Intern(const Word& word) {
    if (word.norm == nullptr && !word.space_follows) return Intern(word.text, word);
    // These two bytes never occur in UTF-8.
    std::string key(word.text);
    key += word.space_follows ? '\xFE' : '\xFF';
    if (word.norm != nullptr) key += *word.norm;
    return Intern(key, word);
  }

  WordId Intern(std::string_view key, Word word) {
    if (const WordId* known = Find(ids, key)) return *known;
    if (word.norm == nullptr && !norms.empty()) {
      const auto found = norms.find(StringId(word.text));
      if (found != norms.end()) word.norm = &found->second;
    }
    const auto id = static_cast<WordId>(table.size());
    for (const Feature feature : features) table.features.push_back(feature(word));
    table.is_space.push_back(AllChars(word.text, IsSpace));
    ids.emplace(std::string(key), id);
    return id;
  }
};

absl::Status CheckAttr(const std::string& attr) { return FindFeature(attr).status(); }

absl::StatusOr<Lexicon> Lexicon::Create(const std::vector<std::string>& attrs, NormTable norms) {
  auto state = std::make_unique<State>();
  for (const std::string& attr : attrs) {
    ASSIGN_OR_RETURN(const Feature feature, FindFeature(attr));
    state->features.push_back(feature);
    state->uses_space |= attr == "SPACY";
  }
  state->norms = std::move(norms);
  state->table.attrs = static_cast<int>(attrs.size());
  return Lexicon(std::move(state));
}

Lexicon::Lexicon(std::unique_ptr<State> state) : state_(std::move(state)) {}
Lexicon::Lexicon(Lexicon&&) noexcept = default;
Lexicon& Lexicon::operator=(Lexicon&&) noexcept = default;
Lexicon::~Lexicon() = default;

std::vector<WordId> Lexicon::Intern(std::string_view text, std::span<const TextToken> tokens) {
  std::vector<WordId> words(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    words[i] =
        state_->Intern({.text = tokens[i].In(text),
                        .norm = tokens[i].norm,
                        .space_follows = state_->uses_space && SpaceFollows(text, tokens, i)});
  }
  return words;
}

const WordTable& Lexicon::table() const { return state_->table; }

int64_t Lexicon::bytes() const {
  return state_->ids.capacity() * 64 + state_->table.features.capacity() * sizeof(uint64_t);
}

}  // namespace peertrain::trainer
