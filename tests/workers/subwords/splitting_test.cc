#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "subwords/subword_tokenizer.h"
#include "support/test.h"
#include "workers/subwords/tiny_tokenizers.h"

namespace peertrain::trainer {
namespace {

constexpr char kGenericClass[] = R"({"tokenizer_class": "PreTrainedTokenizerFast"})";

std::shared_ptr<const SubwordTokenizer> Load(const TinyFiles& files, const std::string& type) {
  return test::Unwrap(SubwordTokenizer::Create(files, type, "tiny"));
}

// Each piece's id, with the text that it stands for in brackets.
std::string Pieces(const TinyFiles& files, const std::string& type, const std::string& text) {
  std::vector<Subword> pieces = {{.id = 99}};
  Load(files, type)->Split(text, pieces);
  std::string out;
  for (const auto& [id, begin, end] : pieces) {
    absl::StrAppend(&out, id, "(", text.substr(begin, end - begin), ")");
  }
  return out;
}

std::string Bert(const std::string& text, const std::string& config = "{}") {
  return Pieces(TinyBert(config), "bert", text);
}

std::string Roberta(const std::string& text, const std::string& config = "{}") {
  return Pieces(TinyRoberta(config), "roberta", text);
}

TEST_CASE("WordPiece takes the longest pieces, or gives up on the whole word") {
  CHECK(Bert("") == "2()3()");
  CHECK(Bert(" aba,a ") == "2()7(ab)6(a)10(,)5(a)3()");
  CHECK(Bert("abz a") == "2()1(abz)5(a)3()");
  const std::string long_word(101, 'a');
  CHECK(Bert(long_word) == "2()1(" + long_word + ")3()");
}

TEST_CASE("Offsets are those of the text before it was normalized") {
  CHECK(Bert("É") == "2()9(É)3()");
  CHECK(Bert("e\u0301") == "2()9(e)3()");
  CHECK(Bert("a\u200Bb\u00A0a") == "2()7(a\u200Bb)5(a)3()");
  CHECK(Bert("a中a") == "2()5(a)11(中)5(a)3()");
}

TEST_CASE("tokenizer_config.json sets up BERT's normalizer") {
  CHECK(Bert("A é", R"({"do_lower_case": false})") == "2()13(A)12(é)3()");
  CHECK(Bert("A é", R"({"do_lower_case": false, "strip_accents": true})") == "2()13(A)9(é)3()");
  CHECK(Bert("É", R"({"strip_accents": false})") == "2()12(É)3()");
  CHECK(Bert("a中", R"({"tokenize_chinese_chars": false})") == "2()1(a中)3()");
}

TEST_CASE("BPE applies the earliest merge first, and leftmost") {
  CHECK(Roberta("aab") == "0()5(a)8(ab)2()");
  CHECK(Roberta("aaa") == "0()10(aa)5(a)2()");
  CHECK(Roberta("a's") == "0()5(a)15('s)2()");
}

TEST_CASE("The bytes of one character share its offsets") {
  CHECK(Roberta("é") == "0()11(é)12(é)2()");
}

TEST_CASE("RoBERTa's offsets leave spaces out, unless told otherwise") {
  CHECK(Roberta("a  a") == "0()5(a)7()9(a)2()");
  CHECK(Roberta("a  a", R"({"trim_offsets": false})") == "0()5(a)7( )9( a)2()");
  CHECK(Roberta("a a", R"({"add_prefix_space": true})") == "0()9(a)9(a)2()");
}

TEST_CASE("Special tokens in the text are found before it is normalized") {
  CHECK(Bert("a[MASK]a") == "2()5(a)4([MASK])5(a)3()");
  CHECK(Bert("[mask]") == "2()1([)1(mask)1(])3()");
  CHECK(Bert("[SEP]", R"({"split_special_tokens": true})") == "2()1([)1(SEP)1(])3()");
}

TEST_CASE("An added token follows its flags") {
  const auto with = [](const std::string& flag, const std::string& text) {
    return Bert(text, R"({"added_tokens_decoder": {"14": {"content": "Zz", )" + flag + "}}}");
  };
  CHECK(with(R"("normalized": true)", "aZZ") == "2()5(a)14(ZZ)3()");
  CHECK(with(R"("normalized": false)", "ZZ Zz") == "2()1(ZZ)14(Zz)3()");
  CHECK(with(R"("single_word": true)", "azz zz,") == "2()1(azz)14(zz)10(,)3()");
  CHECK(with(R"("lstrip": true)", "a  zz a") == "2()5(a)14(  zz)5(a)3()");
  CHECK(with(R"("rstrip": true)", "a zz  a") == "2()5(a)14(zz  )5(a)3()");
}

TEST_CASE("The older files add tokens after the vocabulary, and the longest is found") {
  TinyFiles files = TinyBert();
  files["added_tokens.json"] = R"({"zzz": 15, "zz": 14})";
  files["special_tokens_map.json"] = R"({"cls_token": {"content": "<go>"}})";
  CHECK(Pieces(files, "distilbert", "zzzzz") == "16()15(zzz)14(zz)3()");
  CHECK(Load(files, "distilbert")->size() == 17);
}

TEST_CASE("tokenizer.json's settings count only for the generic class") {
  CHECK(Pieces(TinyJson(kWordPieceJson), "bert", "Aaaa") == "1()3(A)5(a)5(a)5(a)2()");
  CHECK(Pieces(TinyJson(kWordPieceJson, kGenericClass), "bert", "A aa aaaa") ==
        "0(A)3(a)4(a)0(aaaa)2()");
}

TEST_CASE("tokenizer.json is preferred, with merges in either form") {
  TinyFiles files = TinyRoberta(GENERATE(as<std::string>{}, "{}", kGenericClass));
  const std::string merge = GENERATE(R"("a b")", R"(["a", "b"])");
  files["tokenizer.json"] = Edited(kBytePairJson, R"("a b")", merge);
  CHECK(Pieces(files, "roberta", "ab <mask>") == "0()5(ab)2(<mask>)1()");
}

TEST_CASE("Lines may end as on Windows") {
  TinyFiles bert = TinyBert();
  bert["vocab.txt"] = Edited(bert["vocab.txt"], "\n", "\r\n");
  CHECK(Pieces(bert, "bert", "aba") == Bert("aba"));
  TinyFiles roberta = TinyRoberta();
  roberta["merges.txt"] = Edited(roberta["merges.txt"], "\n", "\r\n");
  CHECK(Pieces(roberta, "roberta", "aab") == Roberta("aab"));
}

TEST_CASE("A huge model_max_length is none") {
  CHECK(Load(TinyBert(R"({"model_max_length": 512})"), "bert")->max_length() == 512);
  CHECK(Load(TinyBert(), "bert")->max_length() == 0);
  const TinyFiles huge = TinyBert(R"({"model_max_length": 1000000000000000019884624838656})");
  CHECK(Load(huge, "bert")->max_length() == 0);
}

TEST_CASE("A word of a million bytes does not take quadratic time") {
  const std::string word(1'000'000, 'a');
  const std::string unlimited = Edited(kWordPieceJson, R"(word": 3)", R"(word": 1e12)");
  std::vector<Subword> pieces;
  const auto start = std::chrono::steady_clock::now();
  Load(TinyRoberta(), "roberta")->Split(word, pieces);
  CHECK(pieces.size() == 500'002);
  Load(TinyJson(unlimited, kGenericClass), "bert")->Split(word, pieces);
  CHECK(pieces.size() == 1'000'001);
  CHECK(std::chrono::steady_clock::now() - start < std::chrono::seconds(60));
}

}  // namespace
}  // namespace peertrain::trainer
