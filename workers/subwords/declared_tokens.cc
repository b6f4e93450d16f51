#include "subwords/declared_tokens.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"

namespace peertrain::trainer {
namespace {

// In the order in which new ones get their ids.
constexpr const char* kRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                  "pad_token", "cls_token", "mask_token"};

using TokensById = std::map<int32_t, AddedToken>;

AddedToken SpecialToken(std::string content) {
  return {.content = std::move(content), .special = true};
}

// A string, or an object with flags.
AddedToken ReadToken(const JsonField& field, bool special) {
  if (field.is_string()) return SpecialToken(field.String());
  special = special || field["special"].Bool(false);
  return {.content = field["content"].String(),
          .special = special,
          .normalized = field["normalized"].Bool(!special),
          .single_word = field["single_word"].Bool(false),
          .lstrip = field["lstrip"].Bool(false),
          .rstrip = field["rstrip"].Bool(false)};
}

// Without this list, it is the older files that count.
bool ConfigListsTokens(const TokenizerJsonFiles& files) {
  return files.config["added_tokens_decoder"].present();
}

JsonField RoleField(const TokenizerJsonFiles& files, const std::string& role) {
  const bool mapped = !ConfigListsTokens(files) && files.special_tokens_map[role].present();
  return (mapped ? files.special_tokens_map : files.config)[role];
}

// The special tokens that have none of the usual roles.
std::vector<AddedToken> ExtraTokens(const TokenizerJsonFiles& files) {
  std::vector<AddedToken> tokens;
  const auto add_all = [&](const JsonField& group) {
    for (const JsonField& token : group.is_object() ? group.Members() : group.Items()) {
      tokens.push_back(ReadToken(token, /*special=*/true));
    }
  };
  for (const JsonField& member : files.config.Members()) {
    if (member.key().ends_with("_token") && member.is_string()) {
      tokens.push_back(SpecialToken(member.String()));
    }
  }
  add_all(files.config["extra_special_tokens"]);
  add_all(files.config["additional_special_tokens"]);
  if (!ConfigListsTokens(files)) {
    add_all(files.special_tokens_map["extra_special_tokens"]);
    if (!files.config["additional_special_tokens"].present()) {
      add_all(files.special_tokens_map["additional_special_tokens"]);
    }
  }
  return tokens;
}

TokensById TokensOfTokenizerJson(const JsonField& file) {
  TokensById tokens;
  for (const JsonField& token : file["added_tokens"].Items()) {
    tokens[token["id"].Id()] = ReadToken(token, /*special=*/false);
  }
  return tokens;
}

TokensById TokensOfConfig(const JsonField& config) {
  TokensById tokens;
  for (const JsonField& token : config["added_tokens_decoder"].Members()) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(token.key(), &id) || id < 0 || id > kMaxSubwordId) {
      token.Refuse("is not named by a valid id");
    }
    tokens[id] = ReadToken(token, /*special=*/false);
  }
  return tokens;
}

TokensById TokensOfOlderFiles(const TokenizerJsonFiles& files) {
  std::set<std::string> specials;
  for (const char* role : kRoles) {
    const JsonField field = RoleField(files, role);
    if (field.present()) specials.insert(ReadToken(field, /*special=*/true).content);
  }
  for (const JsonField& list :
       {files.config["extra_special_tokens"], files.config["additional_special_tokens"],
        files.special_tokens_map["extra_special_tokens"]}) {
    if (!list.is_array()) continue;
    for (const JsonField& token : list.Items()) {
      specials.insert(ReadToken(token, /*special=*/true).content);
    }
  }
  TokensById tokens = TokensOfTokenizerJson(files.tokenizer);
  for (const JsonField& entry : files.added_tokens.Members()) {
    const bool special = specials.contains(entry.key());
    tokens.emplace(entry.Id(),
                   AddedToken{.content = entry.key(), .special = special, .normalized = !special});
  }
  return tokens;
}

// The ids in the files only give the order: a new token takes the next id after the vocabulary.
class TokenNumbering {
 public:
  explicit TokenNumbering(const SubwordIds& vocabulary)
      : vocabulary_(vocabulary), next_id_(static_cast<int32_t>(vocabulary.size())) {}

  // Replaces the flags of one that is there.
  void Set(AddedToken token) {
    if (token.content.empty()) return;
    const auto [place, is_new] = places_.emplace(token.content, tokens_.size());
    if (is_new) {
      const int32_t* known = Find(vocabulary_, token.content);
      tokens_.emplace_back().id = known != nullptr ? *known : next_id_;
    }
    AddedToken& kept = tokens_[place->second];
    token.id = kept.id;
    kept = std::move(token);
    next_id_ = std::max(next_id_, kept.id + 1);
  }

  void SetAll(const TokensById& tokens) {
    for (const auto& [id, token] : tokens) Set(token);
  }

  void AddSpecial(AddedToken token) {
    if (const size_t* place = Find(places_, token.content)) {
      tokens_[*place].special = true;
    } else {
      Set(std::move(token));
    }
  }

  std::vector<AddedToken> Take() { return std::move(tokens_); }

 private:
  const SubwordIds& vocabulary_;
  int32_t next_id_;
  std::vector<AddedToken> tokens_;
  StringMap<size_t> places_;
};

}  // namespace

const AddedToken* DeclaredTokens::WithRole(const std::string& role) const {
  const auto content = roles.find(role);
  if (content == roles.end()) return nullptr;
  const auto token = std::ranges::find(added, content->second, &AddedToken::content);
  return token == added.end() ? nullptr : &*token;
}

DeclaredTokens ReadDeclaredTokens(const TokenizerJsonFiles& files, const TokenRoles& defaults,
                                  bool whole_file, const SubwordIds& vocabulary) {
  DeclaredTokens declared;
  TokenNumbering numbering(vocabulary);
  if (whole_file) numbering.SetAll(TokensOfTokenizerJson(files.tokenizer));
  numbering.SetAll(ConfigListsTokens(files) ? TokensOfConfig(files.config)
                                            : TokensOfOlderFiles(files));
  for (const char* role : kRoles) {
    const JsonField field = RoleField(files, role);
    if (!field.present() && !defaults.contains(role)) continue;
    AddedToken token =
        field.present() ? ReadToken(field, /*special=*/true) : SpecialToken(defaults.at(role));
    if (!token.content.empty()) declared.roles[role] = token.content;
    numbering.AddSpecial(std::move(token));
  }
  for (AddedToken& token : ExtraTokens(files)) numbering.AddSpecial(std::move(token));

  declared.added = numbering.Take();
  if (files.config["split_special_tokens"].Bool(false)) {
    for (AddedToken& token : declared.added) token.passed_over = token.special;
  }
  return declared;
}

}  // namespace peertrain::trainer
