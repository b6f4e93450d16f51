#include <string>

#include "subwords/subword_tokenizer.h"
#include "support/test.h"
#include "workers/subwords/tiny_tokenizers.h"

namespace peertrain::trainer {
namespace {

void CheckRefused(const TinyFiles& files, const std::string& type, const std::string& message) {
  test::CheckBadInput(SubwordTokenizer::Create(files, type, "tiny"), message);
}

void CheckWordPieceEdit(const std::string& from, const std::string& to, const std::string& cause) {
  CheckRefused(TinyJson(Edited(kWordPieceJson, from, to)), "bert",
               "tokenizer.json of tiny: " + cause);
}

void CheckBytePairEdit(const std::string& from, const std::string& to, const std::string& cause) {
  CheckRefused(TinyJson(Edited(kBytePairJson, from, to)), "roberta",
               "tokenizer.json of tiny: " + cause);
}

TinyFiles With(TinyFiles files, const std::string& name, const std::string& content) {
  files[name] = content;
  return files;
}

TEST_CASE("Other kinds of tokenizer are refused by name") {
  CheckRefused(TinyBert(), "albert", "albert");
  CheckRefused(TinyBert(R"({"tokenizer_class": "BertJapaneseTokenizer"})"), "bert",
               "BertJapaneseTokenizer");
  CheckRefused(TinyRoberta(R"({"tokenizer_class": "PhobertTokenizer"})"), "roberta",
               "tokenizer_config.json of tiny: tokenizer_class is");
  CheckRefused(TinyBert(R"({"auto_map": {"AutoTokenizer": ["a.B", null]}})"), "bert", "own code");
  CheckRefused(TinyJson(Edited(kWordPieceJson, "WordPiece", "Unigram")), "bert", "Unigram");
  CheckWordPieceEdit("BertNormalizer", "NFKC", "normalizer.type is");
  CheckWordPieceEdit("TemplateProcessing", "Sequence", "post_processor.type is");
  CheckBytePairEdit("ByteLevel", "Metaspace", "pre_tokenizer.type is");
  CheckBytePairEdit("null", "0.1", "model.dropout has a value that is not supported");
  CheckRefused(TinyJson(kBytePairJson), "bert", "is BPE, but BertTokenizer needs WordPiece");
}

TEST_CASE("Missing files are named") {
  CheckRefused({}, "bert", "tiny has neither tokenizer.json nor vocab.txt");
  CheckRefused({{"vocab.json", "{}"}}, "roberta", "vocab.json with merges.txt");
  CheckRefused(TinyBert(R"({"tokenizer_class": "TokenizersBackend"})"), "bert",
               "has no tokenizer.json");
}

TEST_CASE("Damaged JSON is refused with its place") {
  CheckRefused(TinyJson("{\"a\" 1}"), "bert",
               "tokenizer.json of tiny is not valid JSON, at byte 6");
  CheckRefused(TinyJson("{\"a\": 1e999}"), "bert", "out of range");
  CheckRefused(TinyJson(std::string(100'000, '[') + std::string(100'000, ']')), "bert",
               "is not a JSON object");
  CheckRefused(TinyJson("{}"), "bert", "model is missing");
  CheckRefused(TinyBert(R"({"do_lower_case": "no"})"), "bert", "do_lower_case must be true or");
  CheckRefused(TinyBert(R"({"cls_token": 5})"), "bert", "cls_token must be an object");
  CheckRefused(TinyBert(R"({"cls_token": ""})"), "bert", "empty cls_token");
  CheckWordPieceEdit(R"({"ids": [2]})", "{}", "post_processor.special_tokens[");
  CheckBytePairEdit(R"(["<s>", 0])", "[]", "post_processor.cls must be a token and its id");
}

TEST_CASE("An id must be a small whole number") {
  const std::string id = GENERATE("-1", "1.5", "4294967299", "1e30", "null", "\"3\"");
  CheckWordPieceEdit(R"("a": 3)", R"("a": )" + id, "model.vocab.a must be a whole number");
  CheckRefused(With(TinyBert(), "added_tokens.json", R"({"z": )" + id + "}"), "bert",
               "added_tokens.json of tiny: z must be a whole number");
}

TEST_CASE("A merge must be of two known tokens, into a known one") {
  CheckBytePairEdit("a b", "a z", "model.merges[0] needs");
  CheckBytePairEdit("a b", "b a", "model.merges[0] needs");
  CheckBytePairEdit("a b", "a b a", "model.merges[0] must be a merge of two tokens");
  CheckRefused(With(TinyRoberta(), "merges.txt", "a b\nb z\n"), "roberta",
               "merges.txt of tiny: line 2 needs");
}

TEST_CASE("merges.txt must not be empty, or seem so") {
  const std::string merges = GENERATE("", "#version: 0.2\ra b\r");
  CheckRefused(With(TinyRoberta(), "merges.txt", merges), "roberta", "has no merges");
}

TEST_CASE("WordPiece needs its unknown token") {
  CheckRefused(With(TinyBert(), "vocab.txt", "a\n"), "bert", "vocab.txt of tiny lacks the unk_tok");
  CheckWordPieceEdit(R"("[UNK]": 0,)", "", "model.unk_token is");
}

TEST_CASE("vocab.txt must be plain UTF-8") {
  CheckRefused(With(TinyBert(), "vocab.txt", "\xEF\xBB\xBF[UNK]\n"), "bert", "byte order mark");
  CheckRefused(With(TinyBert(), "vocab.txt", "[UNK]\n\xE9\n"), "bert", "line 2 is not UTF-8");
}

}  // namespace
}  // namespace peertrain::trainer
