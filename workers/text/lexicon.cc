#include "text/lexicon.h"

#include <algorithm>

#include "base/status.h"
#include "text/features.h"
#include "text/string_id.h"
#include "text/string_numbers.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

// These bytes never occur in UTF-8. A key is a word's text, and may go on with one of the first two
// and a norm.
constexpr char kWithSpace = '\xFE';
constexpr char kWithoutSpace = '\xFF';
constexpr char kEndOfKey = '\xFD';

std::string_view TextOfKey(std::string_view key) {
  return key.substr(0, std::min(key.find(kWithSpace), key.find(kWithoutSpace)));
}

}  // namespace

struct Lexicon::State {
  std::vector<Feature> features;
  bool uses_space = false;
  NormTable norms;
  StringNumbers ids;
  WordTable table;

  WordId Intern(const Word& word) {
    if (word.norm == nullptr && !word.space_follows) return Intern(word.text, word);
    std::string key(word.text);
    key += word.space_follows ? kWithSpace : kWithoutSpace;
    if (word.norm != nullptr) key += *word.norm;
    return Intern(key, word);
  }

  WordId Intern(std::string_view key, const Word& word) {
    const WordId id = ids.Intern(key);
    if (id == table.size()) AddRow(word);
    return id;
  }

  void AddRow(Word word) {
    if (word.norm == nullptr && !norms.empty()) {
      const auto found = norms.find(StringId(word.text));
      if (found != norms.end()) word.norm = &found->second;
    }
    for (const Feature feature : features) table.features.push_back(feature(word));
    table.is_space.push_back(AllChars(word.text, IsSpace));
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
  state->table.spelling = [ids = &state->ids](WordId word) { return TextOfKey(ids->At(word)); };
  return Lexicon(std::move(state));
}

Lexicon::Lexicon(std::unique_ptr<State> state) : state_(std::move(state)) {}
Lexicon::Lexicon(Lexicon&&) noexcept = default;
Lexicon& Lexicon::operator=(Lexicon&&) noexcept = default;
Lexicon::~Lexicon() = default;

std::vector<WordId> Lexicon::Intern(std::string_view text, std::span<const TextToken> tokens) {
  std::vector<WordId> words(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (const size_t ahead = i + StringNumbers::kLookAhead; ahead < tokens.size()) {
      state_->ids.Prefetch(tokens[ahead].In(text));
    }
    words[i] =
        state_->Intern({.text = tokens[i].In(text),
                        .norm = tokens[i].norm,
                        .space_follows = state_->uses_space && SpaceFollows(text, tokens, i)});
  }
  return words;
}

const WordTable& Lexicon::table() const { return state_->table; }

int64_t Lexicon::bytes() const {
  const WordTable& table = state_->table;
  return state_->ids.bytes() + table.size() * (table.attrs * sizeof(uint64_t) + 1);
}

std::string Lexicon::Spellings() const {
  std::string spellings;
  for (WordId id = 0; id < state_->ids.size(); ++id) {
    spellings.append(state_->ids.At(id)).push_back(kEndOfKey);
  }
  return spellings;
}

void Lexicon::InternSpellings(std::string_view spellings) {
  while (!spellings.empty()) {
    const std::string_view key = spellings.substr(0, spellings.find(kEndOfKey));
    spellings.remove_prefix(key.size() + 1);
    const size_t mark = TextOfKey(key).size();
    const std::string norm(key.substr(std::min(mark + 1, key.size())));
    state_->Intern(key, {.text = key.substr(0, mark),
                         .norm = norm.empty() ? nullptr : &norm,
                         .space_follows = mark < key.size() && key[mark] == kWithSpace});
  }
}

bool Lexicon::tells_spaces_apart() const { return state_->uses_space; }

}  // namespace peertrain::trainer
