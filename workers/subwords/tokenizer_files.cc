// Which file has the last word depends on the tokenizer's class. BertTokenizer and RobertaTokenizer
// take only the vocabulary, merges and added tokens from tokenizer.json, and every setting from
// tokenizer_config.json or their own defaults. The generic class takes tokenizer.json as it is.
#include "subwords/tokenizer_files.h"

#include <utility>

#include "base/status.h"
#include "io/files.h"
#include "subwords/declared_tokens.h"
#include "subwords/tokenizer_json.h"
#include "subwords/vocabulary_files.h"

namespace peertrain::trainer {
namespace {

enum class TokenizerClass { kBert, kRoberta, kGeneric };

// transformers writes 1e30 for no limit.
constexpr double kHugeLength = 1e9;

struct ModelFolder {
  const std::map<std::string, std::string>& files;
  const std::string& source;

  bool Has(const char* name) const { return files.contains(name); }
  std::string Describe(const char* name) const { return absl::StrCat(name, " of ", source); }
  JsonField Json(const char* name) const {
    return JsonField::Parse(Has(name) ? std::string_view(files.at(name)) : "{}", Describe(name));
  }
};

absl::Status FirstError(const TokenizerJsonFiles& json) {
  RETURN_IF_ERROR(json.config.status());
  RETURN_IF_ERROR(json.tokenizer.status());
  RETURN_IF_ERROR(json.special_tokens_map.status());
  return json.added_tokens.status();
}

TokenizerClass ChooseClass(const JsonField& config, const std::string& model_type) {
  const JsonField code = config["auto_map"];
  if (code.is_array() || code["AutoTokenizer"].present()) {
    code.Refuse("names a tokenizer in the model's own code, which is not supported");
  }
  const JsonField field = config["tokenizer_class"];
  const std::string given =
      field.String(model_type == "roberta" ? "RobertaTokenizer" : "BertTokenizer");
  const std::string name = given.ends_with("Fast") ? given.substr(0, given.size() - 4) : given;
  if (name == "BertTokenizer" || name == "DistilBertTokenizer") return TokenizerClass::kBert;
  if (name == "RobertaTokenizer") return TokenizerClass::kRoberta;
  if (name != "PreTrainedTokenizer" && name != "TokenizersBackend") {
    field.Refuse("is " + Quoted(given) +
                 ", which is not supported: only BertTokenizer, DistilBertTokenizer, "
                 "RobertaTokenizer and PreTrainedTokenizerFast are");
  }
  return TokenizerClass::kGeneric;
}

TokenRoles DefaultRoles(TokenizerClass kind) {
  if (kind == TokenizerClass::kGeneric) return {};
  if (kind == TokenizerClass::kBert) {
    return {{"unk_token", "[UNK]"},
            {"sep_token", "[SEP]"},
            {"pad_token", "[PAD]"},
            {"cls_token", "[CLS]"},
            {"mask_token", "[MASK]"}};
  }
  return {{"bos_token", "<s>"},    {"eos_token", "</s>"},  {"unk_token", "<unk>"},
          {"sep_token", "</s>"},   {"pad_token", "<pad>"}, {"cls_token", "<s>"},
          {"mask_token", "<mask>"}};
}

absl::StatusOr<TokenizerSpec> ReadModel(const ModelFolder& folder, const JsonField& tokenizer,
                                        TokenizerClass kind) {
  TokenizerSpec spec;
  if (folder.Has("tokenizer.json")) {
    spec = ReadTokenizerJson(tokenizer);
    if (kind == TokenizerClass::kBert && spec.model != SubwordModel::kWordPiece) {
      tokenizer["model"].Refuse("is BPE, but BertTokenizer needs WordPiece");
    }
    if (kind == TokenizerClass::kRoberta && spec.model != SubwordModel::kBytePairs) {
      tokenizer["model"].Refuse("is WordPiece, but RobertaTokenizer needs BPE");
    }
    RETURN_IF_ERROR(tokenizer.status());
  } else if (kind == TokenizerClass::kBert) {
    if (!folder.Has("vocab.txt")) {
      return BadInput(folder.source, " has neither tokenizer.json nor vocab.txt");
    }
    ASSIGN_OR_RETURN(spec.vocabulary, ReadTextVocabulary(folder.files.at("vocab.txt"),
                                                         folder.Describe("vocab.txt")));
  } else if (kind == TokenizerClass::kRoberta) {
    if (!folder.Has("vocab.json") || !folder.Has("merges.txt")) {
      return BadInput(folder.source, " has neither tokenizer.json nor vocab.json with merges.txt");
    }
    const JsonField vocabulary = folder.Json("vocab.json");
    spec.model = SubwordModel::kBytePairs;
    spec.vocabulary = ReadJsonVocabulary(vocabulary);
    RETURN_IF_ERROR(vocabulary.status());
    ASSIGN_OR_RETURN(spec.merges, ReadTextMerges(folder.files.at("merges.txt"),
                                                 folder.Describe("merges.txt"), spec.vocabulary));
  } else {
    return BadInput(folder.source, " has no tokenizer.json, which its tokenizer_class needs");
  }
  return spec;
}

absl::StatusOr<const AddedToken*> NeededToken(const ModelFolder& folder,
                                              const DeclaredTokens& declared, const char* role) {
  if (const AddedToken* token = declared.WithRole(role)) return token;
  return BadInput(folder.source, " has an empty ", role,
                  " in tokenizer_config.json or special_tokens_map.json");
}

absl::Status ApplyBertSettings(const ModelFolder& folder, const JsonField& config,
                               const DeclaredTokens& declared, TokenizerSpec& spec) {
  const bool lowercase = config["do_lower_case"].Bool(true);
  spec.normalizer = {.clean_text = true,
                     .chinese_chars = config["tokenize_chinese_chars"].Bool(true),
                     .strip_accents = config["strip_accents"].Bool(lowercase),
                     .lowercase = lowercase};
  spec.word_piece = {};
  spec.post = {};
  ASSIGN_OR_RETURN(const AddedToken* unknown, NeededToken(folder, declared, "unk_token"));
  if (!spec.vocabulary.contains(unknown->content)) {
    return BadInput(folder.Describe(folder.Has("tokenizer.json") ? "tokenizer.json" : "vocab.txt"),
                    " lacks the unk_token ", Quoted(unknown->content));
  }
  spec.unknown_id = unknown->id;
  return absl::OkStatus();
}

void ApplyRobertaSettings(const JsonField& config, TokenizerSpec& spec) {
  spec.normalizer = {};
  spec.unknown_id.reset();
  spec.add_prefix_space = config["add_prefix_space"].Bool(false);
  spec.post.trim_offsets = config["trim_offsets"].Bool(true);
  spec.post.keep_prefix_space = spec.add_prefix_space;
}

int64_t ReadMaxLength(const JsonField& config) {
  const double length = config["model_max_length"].Number(config["max_len"].Number(0));
  return length > 0 && length < kHugeLength ? static_cast<int64_t>(length) : 0;
}

}  // namespace

absl::StatusOr<TokenizerSpec> ReadTokenizerFiles(const std::map<std::string, std::string>& files,
                                                 const std::string& model_type,
                                                 const std::string& source) {
  if (model_type != "bert" && model_type != "distilbert" && model_type != "roberta") {
    return BadInput("config.json of ", source, ": model_type is ", Quoted(model_type),
                    ", which is not supported: only bert, distilbert and roberta are");
  }
  const ModelFolder folder{files, source};
  const TokenizerJsonFiles json{.tokenizer = folder.Json("tokenizer.json"),
                                .config = folder.Json("tokenizer_config.json"),
                                .special_tokens_map = folder.Json("special_tokens_map.json"),
                                .added_tokens = folder.Json("added_tokens.json")};
  const TokenizerClass kind = ChooseClass(json.config, model_type);
  RETURN_IF_ERROR(FirstError(json));
  ASSIGN_OR_RETURN(TokenizerSpec spec, ReadModel(folder, json.tokenizer, kind));
  DeclaredTokens declared = ReadDeclaredTokens(
      json, DefaultRoles(kind), /*whole_file=*/kind == TokenizerClass::kGeneric, spec.vocabulary);
  RETURN_IF_ERROR(FirstError(json));

  if (kind == TokenizerClass::kBert) {
    RETURN_IF_ERROR(ApplyBertSettings(folder, json.config, declared, spec));
  }
  if (kind == TokenizerClass::kRoberta) ApplyRobertaSettings(json.config, spec);
  if (kind != TokenizerClass::kGeneric) {
    ASSIGN_OR_RETURN(const AddedToken* first, NeededToken(folder, declared, "cls_token"));
    ASSIGN_OR_RETURN(const AddedToken* last, NeededToken(folder, declared, "sep_token"));
    spec.post.ids_before = {first->id};
    spec.post.ids_after = {last->id};
  }
  spec.added = std::move(declared.added);
  spec.max_length = ReadMaxLength(json.config);
  RETURN_IF_ERROR(FirstError(json));
  return spec;
}

}  // namespace peertrain::trainer
