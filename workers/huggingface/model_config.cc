#include "huggingface/model_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "io/files.h"
#include "nn/transformer_types.h"
#include "subwords/subword_tokenizer.h"

namespace peertrain::trainer {
namespace {

using HubJson = nlohmann::json;
using Kind = TransformerShape::Kind;

// Far above real use, and low enough that no product of sizes overflows.
constexpr int kMostRows = 10'000'000;
constexpr int kMostPositions = 65'536;
constexpr int kWidest = 65'536;
constexpr int kDeepest = 256;
constexpr int kMostNesting = 64;
// Two special ones, and some text.
constexpr int kFewestPieces = 3;

absl::StatusOr<HubJson> ParseObject(const std::string& text, const char* name) {
  bool deep = false;
  const auto shallow = [&](int depth, HubJson::parse_event_t, HubJson&) {
    deep |= depth > kMostNesting;
    return !deep;
  };
  HubJson parsed;
  try {
    parsed = HubJson::parse(text, shallow);
  } catch (const HubJson::parse_error& error) {
    const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, error.byte), '\n');
    return BadInput(name, " is not valid JSON at line ", line);
  } catch (const HubJson::out_of_range&) {
    return BadInput(name, " has a number that is too large");
  }
  if (deep || !parsed.is_object()) return BadInput(name, " is not a JSON object");
  return parsed;
}

// Reads config.json's values, with those of the transformers library where it has none. It keeps
// the first error.
class Settings {
 public:
  explicit Settings(const HubJson& config) : config_(config) {}

  int Count(const char* key, int usual, int least, int most) {
    const HubJson value = At(key, usual);
    if (value.is_number_integer() && value >= least && value <= most) return value;
    Refuse(key, absl::StrCat("a whole number from ", least, " to ", most));
    return least;
  }
  float Share(const char* key, double usual) {
    const HubJson value = At(key, usual);
    if (value.is_number() && value >= 0 && value.get<float>() < 1) return value;
    Refuse(key, "a number from 0 to below 1");
    return 0;
  }
  void Require(const char* key, const HubJson& only) {
    if (At(key, only) != only) Refuse(key, only.dump());
  }

  const absl::Status& status() const { return status_; }

 private:
  HubJson At(const char* key, const HubJson& usual) const {
    return config_.contains(key) && !config_[key].is_null() ? config_[key] : usual;
  }
  void Refuse(const char* key, const std::string& wanted) {
    const HubJson& value = config_[key];
    status_.Update(BadInput("config.json's ", key, " is ",
                            Quoted(value.is_string() ? value.get<std::string>() : value.dump()),
                            ", and peertrain takes only ", wanted));
  }

  const HubJson& config_;
  absl::Status status_;
};

absl::StatusOr<TransformerShape> ReadShape(const HubJson& config, Kind kind) {
  Settings settings(config);
  const bool distilled = kind == Kind::kDistilBert;
  const bool roberta = kind == Kind::kRoberta;
  TransformerShape shape{
      .kind = kind,
      .vocabulary = settings.Count("vocab_size", roberta ? 50265 : 30522, 1, kMostRows),
      .positions = settings.Count("max_position_embeddings", 512, 1, kMostPositions),
      .token_types = distilled ? 0 : settings.Count("type_vocab_size", 2, 1, kMostRows),
      .padding_id = roberta ? settings.Count("pad_token_id", 1, 0, kMostRows) : 0,
      .width = settings.Count(distilled ? "dim" : "hidden_size", 768, 1, kWidest),
      .heads = settings.Count(distilled ? "n_heads" : "num_attention_heads", 12, 1, kWidest),
      .inner_width =
          settings.Count(distilled ? "hidden_dim" : "intermediate_size", 3072, 1, kWidest),
      .depth = distilled ? settings.Count("n_layers", 6, 1, kDeepest)
                         : settings.Count("num_hidden_layers", 12, 1, kDeepest),
      .hidden_dropout = settings.Share(distilled ? "dropout" : "hidden_dropout_prob", 0.1),
      .attention_dropout =
          settings.Share(distilled ? "attention_dropout" : "attention_probs_dropout_prob", 0.1)};
  if (!distilled) shape.epsilon = settings.Share("layer_norm_eps", shape.epsilon);
  settings.Require(distilled ? "activation" : "hidden_act", "gelu");
  settings.Require("position_embedding_type", "absolute");
  settings.Require("is_decoder", false);
  settings.Require("add_cross_attention", false);
  settings.Require("pruned_heads", HubJson::object());
  RETURN_IF_ERROR(settings.status());
  if (shape.width % shape.heads != 0 || shape.width / shape.heads > kMaxHeadWidth) {
    return BadInput("config.json divides a width of ", shape.width, " among ", shape.heads,
                    " heads, which must be equal and at most ", kMaxHeadWidth, " wide");
  }
  return shape;
}

absl::StatusOr<Kind> KindOf(const std::string& model_type) {
  if (model_type == "bert") return Kind::kBert;
  if (model_type == "roberta") return Kind::kRoberta;
  if (model_type == "distilbert") return Kind::kDistilBert;
  return BadInput("its model_type is ", Quoted(model_type),
                  ", and peertrain computes bert, roberta and distilbert: train others with "
                  "`python -m spacy peertrain train`");
}

// The two families name their dropout otherwise, and transformers ignores the other's names.
absl::Status ApplyModelSettings(const HubJson& settings, Kind kind, HubJson& config) {
  for (const auto& [key, value] : settings.items()) {
    if (key.find("dropout") != key.npos && key.ends_with("_prob") == (kind == Kind::kDistilBert)) {
      return BadInput("transformer_config sets ", key, ", which this type of model lacks: use ",
                      kind == Kind::kDistilBert
                          ? "dropout or attention_dropout"
                          : "hidden_dropout_prob or attention_probs_dropout_prob");
    }
    config[key] = value;
  }
  // What is saved is the bare encoder, in fp32.
  constexpr const char* kClasses[] = {"BertModel", "RobertaModel", "DistilBertModel"};
  config["architectures"] = {kClasses[static_cast<int>(kind)]};
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key)) config[key] = "float32";
  }
  return absl::OkStatus();
}

// The tokenizer's class may be named in either config.
absl::Status ApplyTokenizerSettings(const HubJson& settings, const HubJson& of_model,
                                    HubModel& model) {
  constexpr char kClass[] = "tokenizer_class";
  const bool names_class = of_model.contains(kClass) && !of_model[kClass].is_null();
  if (settings.empty() && !names_class) return absl::OkStatus();
  constexpr char kFile[] = "tokenizer_config.json";
  std::string& text = model.tokenizer.try_emplace(kFile, "{}").first->second;
  ASSIGN_OR_RETURN(HubJson config, ParseObject(text, kFile));
  config.update(settings);
  if (names_class) config.emplace(kClass, of_model[kClass]);
  text = config.dump(2);
  return absl::OkStatus();
}

absl::Status FitTokenizer(std::shared_ptr<const SubwordTokenizer> tokenizer,
                          TransformerSpec& spec) {
  const TransformerShape& shape = spec.shape;
  if (tokenizer->size() > shape.vocabulary) {
    return BadInput("its tokenizer has ", tokenizer->size(), " pieces, but its vocab_size is ",
                    shape.vocabulary);
  }
  spec.most_pieces = shape.positions - shape.first_position();
  if (tokenizer->max_length() > 0) {
    spec.most_pieces = std::min<int64_t>(spec.most_pieces, tokenizer->max_length());
  }
  if (spec.most_pieces < kFewestPieces) {
    return BadInput("its max_position_embeddings or model_max_length leaves no room for text");
  }
  spec.tokenizer_bytes = tokenizer->bytes();
  spec.split = [tokenizer = std::move(tokenizer)](std::string_view text,
                                                  std::vector<Subword>& pieces) {
    tokenizer->Split(text, pieces);
  };
  return absl::OkStatus();
}

// Returns the model's type.
absl::StatusOr<std::string> ConfigureLayers(HubModel& model, TransformerSpec& spec) {
  ASSIGN_OR_RETURN(HubJson config, ParseObject(model.config, "config.json"));
  if (!config["model_type"].is_string()) return BadInput("config.json has no model_type");
  const std::string model_type = config["model_type"];
  ASSIGN_OR_RETURN(const Kind kind, KindOf(model_type));
  RETURN_IF_ERROR(ApplyModelSettings(HubJson::parse(spec.transformer_config), kind, config));
  RETURN_IF_ERROR(ApplyTokenizerSettings(HubJson::parse(spec.tokenizer_config), config, model));
  ASSIGN_OR_RETURN(spec.shape, ReadShape(config, kind));
  model.config = config.dump(2) + '\n';
  return model_type;
}

}  // namespace

absl::Status Configure(HubModel& model, TransformerSpec& spec) {
  const auto refusal = [&](const absl::Status& cause) {
    return BadInput("cannot use the transformer in ", model.source, ": ", cause.message());
  };
  const absl::StatusOr<std::string> model_type = ConfigureLayers(model, spec);
  if (!model_type.ok()) return refusal(model_type.status());
  ASSIGN_OR_RETURN(std::shared_ptr<const SubwordTokenizer> tokenizer,
                   SubwordTokenizer::Create(model.tokenizer, *model_type, model.source));
  const int64_t own_limit = tokenizer->max_length();
  const absl::Status fits = FitTokenizer(std::move(tokenizer), spec);
  if (!fits.ok()) return refusal(fits);
  if (own_limit == spec.most_pieces) return absl::OkStatus();
  // spaCy knows no other limit, and would run past the last position.
  return ApplyTokenizerSettings({{"model_max_length", spec.most_pieces}}, {}, model);
}

}  // namespace peertrain::trainer
