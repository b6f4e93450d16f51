// Added and special tokens, which four files can declare.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "subwords/json_field.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {

// One that the model lacks is an empty object.
struct TokenizerJsonFiles {
  JsonField tokenizer;
  JsonField config;
  JsonField special_tokens_map;
  JsonField added_tokens;
};

// Tokens by role, such as "cls_token".
using TokenRoles = std::map<std::string, std::string>;

struct DeclaredTokens {
  std::vector<AddedToken> added;
  // Each of these is among `added`.
  TokenRoles roles;

  // Null if no token has the role.
  const AddedToken* WithRole(const std::string& role) const;
};

// Gathers and numbers them as transformers does. `defaults` are those of the tokenizer's class.
// With `whole_file`, tokenizer.json's count even where tokenizer_config.json has its own list.
// Errors go to `files`.
DeclaredTokens ReadDeclaredTokens(const TokenizerJsonFiles& files, const TokenRoles& defaults,
                                  bool whole_file, const SubwordIds& vocabulary);

}  // namespace peertrain::trainer
