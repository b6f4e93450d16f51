#include "subwords/tokenizer_json.h"

#include <algorithm>
#include <string>

#include "io/files.h"
#include "subwords/byte_pairs.h"
#include "subwords/vocabulary_files.h"

namespace peertrain::trainer {
namespace {

void RefuseType(const JsonField& part, const std::string& supported) {
  const JsonField type = part["type"];
  type.Refuse("is " + Quoted(type.String()) + ", which is not supported: only " + supported);
}

void RefuseIf(bool unsupported, const JsonField& setting) {
  if (unsupported) setting.Refuse("has a value that is not supported");
}

NormalizerOptions ReadNormalizer(const JsonField& normalizer) {
  if (!normalizer.present()) return {};
  if (normalizer["type"].String() != "BertNormalizer") RefuseType(normalizer, "BertNormalizer is");
  const bool lowercase = normalizer["lowercase"].Bool(true);
  return {.clean_text = normalizer["clean_text"].Bool(true),
          .chinese_chars = normalizer["handle_chinese_chars"].Bool(true),
          .strip_accents = normalizer["strip_accents"].Bool(lowercase),
          .lowercase = lowercase};
}

void ReadUnknownId(const JsonField& token, TokenizerSpec& spec) {
  if (const int32_t* id = Find(spec.vocabulary, token.String())) {
    spec.unknown_id = *id;
  } else {
    token.Refuse("is " + Quoted(token.String()) + ", which the vocabulary lacks");
  }
}

void ReadWordPiece(const JsonField& model, const JsonField& splitter, TokenizerSpec& spec) {
  if (splitter["type"].String() != "BertPreTokenizer") {
    RefuseType(splitter, "BertPreTokenizer is, for WordPiece");
  }
  spec.model = SubwordModel::kWordPiece;
  spec.vocabulary = ReadJsonVocabulary(model["vocab"]);
  ReadUnknownId(model["unk_token"], spec);
  WordPieceOptions& options = spec.word_piece;
  options.prefix = model["continuing_subword_prefix"].String(options.prefix);
  const JsonField limit = model["max_input_chars_per_word"];
  const double chars = limit.Number(options.max_word_chars);
  if (chars < 0) limit.Refuse("must not be negative");
  options.max_word_chars = static_cast<int32_t>(std::clamp<double>(chars, 0, INT32_MAX));
}

void ReadBytePairs(const JsonField& model, const JsonField& splitter, TokenizerSpec& spec) {
  if (splitter["type"].String() != "ByteLevel") RefuseType(splitter, "ByteLevel is, for BPE");
  RefuseIf(!splitter["use_regex"].Bool(true), splitter["use_regex"]);
  RefuseIf(model["dropout"].Number(0) != 0, model["dropout"]);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    RefuseIf(!model[affix].String("").empty(), model[affix]);
  }
  for (const char* flag : {"byte_fallback", "ignore_merges"}) {
    RefuseIf(model[flag].Bool(false), model[flag]);
  }
  spec.model = SubwordModel::kBytePairs;
  spec.add_prefix_space = splitter["add_prefix_space"].Bool(true);
  spec.vocabulary = ReadJsonVocabulary(model["vocab"]);
  spec.merges = ReadJsonMerges(model["merges"], spec.vocabulary);
  // Nothing is unknown to a vocabulary that has every byte.
  if (model["unk_token"].present() && !HasEveryByte(spec.vocabulary)) {
    ReadUnknownId(model["unk_token"], spec);
    RefuseIf(model["fuse_unk"].Bool(false), model["fuse_unk"]);
  }
}

int32_t IdOfPair(const JsonField& pair) {
  const std::vector<JsonField> items = pair.Items();
  if (items.size() == 2) return items[1].Id();
  pair.Refuse("must be a token and its id");
  return 0;
}

void ReadTemplate(const JsonField& processor, PostProcessing& post) {
  int texts = 0;
  for (const JsonField& item : processor["single"].Items()) {
    if (const JsonField text = item["Sequence"]; text.present()) {
      RefuseIf(text["id"].String() != "A", text["id"]);
      ++texts;
      continue;
    }
    const JsonField ids = processor["special_tokens"][item["SpecialToken"]["id"].String()]["ids"];
    if (!ids.present()) ids.Refuse("is missing");
    for (const JsonField& id : ids.Items()) {
      (texts == 0 ? post.ids_before : post.ids_after).push_back(id.Id());
    }
  }
  if (texts != 1) processor["single"].Refuse("must have the text once");
}

PostProcessing ReadPostProcessor(const JsonField& processor) {
  PostProcessing post;
  if (!processor.present()) return post;
  const std::string type = processor["type"].String();
  if (type == "TemplateProcessing") {
    ReadTemplate(processor, post);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    post.ids_before = {IdOfPair(processor["cls"])};
    post.ids_after = {IdOfPair(processor["sep"])};
  } else if (type != "ByteLevel") {
    RefuseType(processor,
               "TemplateProcessing, BertProcessing, RobertaProcessing and ByteLevel are");
  }
  if (type == "RobertaProcessing" || type == "ByteLevel") {
    post.trim_offsets = processor["trim_offsets"].Bool(true);
    post.keep_prefix_space = processor["add_prefix_space"].Bool(true);
  }
  return post;
}

}  // namespace

TokenizerSpec ReadTokenizerJson(const JsonField& file) {
  TokenizerSpec spec;
  const JsonField model = file["model"];
  if (!model.present()) model.Refuse("is missing");
  // Older files do not name the type.
  const char* likely = model["merges"].present()   ? "BPE"
                       : model["vocab"].is_array() ? "Unigram"
                                                   : "WordPiece";
  const std::string type = model["type"].String(likely);
  if (type == "WordPiece") {
    ReadWordPiece(model, file["pre_tokenizer"], spec);
  } else if (type == "BPE") {
    ReadBytePairs(model, file["pre_tokenizer"], spec);
  } else {
    model.Refuse("is " + Quoted(type) + ", which is not supported: only WordPiece and BPE are");
  }
  spec.normalizer = ReadNormalizer(file["normalizer"]);
  spec.post = ReadPostProcessor(file["post_processor"]);
  return spec;
}

}  // namespace peertrain::trainer
