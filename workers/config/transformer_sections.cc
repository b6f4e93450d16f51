#include "config/transformer_sections.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "config/architectures.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

constexpr char kPackage[] = "spacy-transformers.";
constexpr char kInnerTransformer[] = "spacy-transformers.Tok2VecTransformer.v";
constexpr int kMaxSpanWords = 1'000'000;

// Those of `keys` that the optional section has, as a JSON object. It may have no others.
std::string ReadKeywords(Section& model, const char* name, const std::vector<std::string>& keys) {
  model.Ignore(name);
  if (!model.IsSet(name)) return "{}";
  Section section = model.Open(name);
  std::vector<std::string> members;
  for (const std::string& key : section.Keys()) {
    if (key == "use_fast" && std::string_view(name) == "tokenizer_config") {
      if (!section.Bool(key))
        section.Warn(key, "has no effect: the pieces are the fast tokenizer's");
    } else if (std::ranges::find(keys, key) == keys.end()) {
      section.Fail(key, absl::StrCat("is no setting that peertrain has: ", Suggest(key, keys)));
    } else {
      members.push_back(absl::StrCat("\"", key, "\":", section.Dumped(key)));
    }
  }
  return absl::StrCat("{", absl::StrJoin(members, ","), "}");
}

void ReadSpans(Section spans, TransformerSpec& spec) {
  const std::string strided = absl::StrCat(kPackage, "strided_spans.v1");
  if (spans.Choice("@span_getters", {strided, absl::StrCat(kPackage, "doc_spans.v1")}) != strided) {
    return;
  }
  spec.window = spans.Integer("window", 1, kMaxSpanWords);
  spec.stride = spans.Integer("stride", 1, kMaxSpanWords);
  if (spec.stride > spec.window) {
    spans.Warn("stride", "is above the window, so the words between spans get only zeros");
  }
}

}  // namespace

bool IsInnerTransformer(const std::string& architecture) {
  return architecture.starts_with(kInnerTransformer);
}

EncoderSpec ReadTransformer(Section model, bool inner) {
  const std::string stem = inner ? kInnerTransformer : absl::StrCat(kPackage, "TransformerModel.v");
  const int version =
      model.Choice(kArchitectures, {stem + "3", stem + "2", stem + "1"}).back() - '0';
  TransformerSpec spec{.name = model.LocalString("name"), .inner_version = inner ? version : 0};
  ReadSpans(model.Open("get_spans"), spec);
  spec.tokenizer_config = ReadKeywords(model, "tokenizer_config",
                                       {"add_prefix_space", "do_lower_case", "model_max_length",
                                        "strip_accents", "tokenize_chinese_chars", "trim_offsets"});
  if (version >= 2) {
    // The last three bear only on what spaCy gets from the saved pipeline.
    spec.transformer_config = ReadKeywords(
        model, "transformer_config",
        {"hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout",
         "output_attentions", "output_hidden_states", "return_dict"});
  }
  if (version >= 3) {
    spec.mixed_precision = model.Bool("mixed_precision", false);
    model.Ignore("grad_scaler_config");
    if (model.IsSet("grad_scaler_config")) {
      model.Warn("grad_scaler_config", "has no effect: bf16 gradients need no scaling");
    }
  }
  return {.depth = 0, .transformer = std::move(spec)};
}

void ReadTransformerComponent(Section component) {
  // These two concern spaCy's predictions with the saved pipeline.
  component.Ignore("max_batch_items");
  component.Ignore("set_extra_annotations");
}

PiecePooling ReadPooling(Section input, HeadSpec& head) {
  head.grad_factor = static_cast<float>(input.Number("grad_factor", kNotNegative, 1));
  // In the order of PiecePooling.
  const std::vector<std::string> names = {"reduce_mean.v1", "reduce_sum.v1", "reduce_first.v1",
                                          "reduce_last.v1"};
  const auto chosen = std::ranges::find(names, input.Open("pooling").Choice("@layers", names));
  return chosen == names.end() ? PiecePooling::kMean
                               : static_cast<PiecePooling>(chosen - names.begin());
}

void RefuseCurated(Section& section, const std::string& key) {
  const std::string name = section.String(key);
  if (name != "curated_transformer" && !name.starts_with("spacy-curated-transformers.")) return;
  section.Fail(key, absl::StrCat("is ", Excerpt(name),
                                 ", and curated transformers train only in "
                                 "the Python engine: use `python -m spacy peertrain train`"));
}

}  // namespace peertrain::trainer
