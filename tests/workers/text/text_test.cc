#include <string>
#include <vector>

#include "support/test.h"
#include "text/lexicon.h"
#include "text/regex.h"
#include "text/rule_source.h"
#include "text/rules.h"
#include "text/string_id.h"
#include "text/string_numbers.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace peertrain::trainer {
namespace {

using test::CheckBadInput;
using test::Unwrap;

Tokenizer MakeTokenizer(const TokenizerRules& rules) {
  return Unwrap(Tokenizer::Create(SerializeRules(rules), "test"));
}

// The tokens, with a bar after each.
std::string Cut(Tokenizer& tokenizer, std::string_view text) {
  std::string out;
  for (const TextToken& token : Unwrap(tokenizer.Tokenize(text))) out.append(token.In(text)) += '|';
  return out;
}

std::vector<uint64_t> Features(const std::vector<std::string>& attrs, std::string_view word,
                               NormTable norms = {}) {
  Lexicon lexicon = Unwrap(Lexicon::Create(attrs, std::move(norms)));
  lexicon.Intern(word, std::vector<TextToken>{{0, static_cast<uint32_t>(word.size())}});
  return lexicon.table().features;
}

TEST_CASE("A string's id is its symbol, or else its hash") {
  CHECK(StringId("") == 0);
  CHECK(StringId("ORG") == 383);
  CHECK(StringId("coffee") == 3197928453018144401);
}

TEST_CASE("Features count characters, not bytes") {
  CHECK(Features({"PREFIX", "SUFFIX", "SHAPE", "LOWER", "LENGTH"}, "Éléphant-2é") ==
        std::vector<uint64_t>{StringId("É"), StringId("-2é"), StringId("Xxxxx-dx"),
                              StringId("éléphant-2é"), 11});
  CHECK(ToLower("İΣ ΣΑΣ.") == "i\u0307ς σας.");
}

TEST_CASE("A norm comes from the pipeline's table, the base norms or lower case") {
  CHECK(Features({"NORM"}, "€", {{StringId("€"), "euro"}})[0] == StringId("euro"));
  CHECK(Features({"NORM"}, "€")[0] == StringId("$"));
  CHECK(Features({"NORM"}, "Euro")[0] == StringId("euro"));
}

TEST_CASE("A word's identity has its exception's norm and, with SPACY, its space") {
  Tokenizer tokenizer = MakeTokenizer(BuiltInRules("en"));
  const std::string text = "ca can't ca";
  const std::vector<TextToken> tokens = Unwrap(tokenizer.Tokenize(text));
  Lexicon plain = Unwrap(Lexicon::Create({"NORM"}));
  CHECK(plain.Intern(text, tokens) == std::vector<WordId>{0, 1, 2, 0});
  CHECK(plain.table().features[1] == StringId("can"));
  Lexicon spaced = Unwrap(Lexicon::Create({"SPACY"}));
  CHECK(spaced.Intern(text, tokens) == std::vector<WordId>{0, 1, 2, 3});
  CHECK(spaced.table().features == std::vector<uint64_t>{1, 0, 1, 0});
}

TEST_CASE("Attributes and languages that we cannot run are refused by name") {
  CheckBadInput(CheckAttr("LEMMA"), "\"LEMMA\"");
  CheckBadInput(CheckLanguage("zh"), "special tokenizer for \"zh\"");
  CheckBadInput(CheckLanguage("hi"), "norms");
  CheckBadInput(CheckLanguage("../en"), "not a language code");
  CheckBadInput(ChooseRules("no/such/pipeline", "en"), "no/such/pipeline/tokenizer");
}

TEST_CASE("Overlong forms, surrogates and cut characters are not UTF-8") {
  CHECK(IsValidUtf8("aé東👩"));
  for (const char* bytes : {"\xC0\x80", "\xED\xA0\x80", "\xE6\x9D", "\x80", "\xF5\x80\x80\x80"}) {
    CHECK_FALSE(IsValidUtf8(bytes));
  }
}

TEST_CASE("The built-in rules cut ordinary English") {
  Tokenizer tokenizer = MakeTokenizer(BuiltInRules("en"));
  CHECK(Cut(tokenizer, "Dr. Li's (U.S.) lab won't pay $5.50, isn't it?") ==
        "Dr.|Li|'s|(|U.S.|)|lab|wo|n't|pay|$|5.50|,|is|n't|it|?|");
  CHECK(Cut(tokenizer, "A well-known site: https://a.org/b-c, IL-2... and DNA.") ==
        "A|well|-|known|site|:|https://a.org/b-c|,|IL-2|...|and|DNA|.|");
}

TEST_CASE("One space after a word is no token, and other whitespace is") {
  Tokenizer tokenizer = MakeTokenizer({});
  CHECK(Cut(tokenizer, " a b  c\n d ") == " |a|b| |c|\n |d|");
  CHECK(Cut(tokenizer, "").empty());
}

TEST_CASE("An exception is restored where infixes cut it, unless it is spaced otherwise") {
  Tokenizer tokenizer = MakeTokenizer(
      {.prefix_search = "^:", .infix_finditer = "[:)]", .exceptions = {{":)", {{":)"}}}}});
  CHECK(Cut(tokenizer, "a:)b a: )") == "a|:)|b|a|:|)|");
}

TEST_CASE("Damaged rules are refused") {
  const std::string rules = SerializeRules(BuiltInRules("en"));
  CheckBadInput(Tokenizer::Create(rules.substr(0, rules.size() / 2), "its origin"), "its origin");
  CheckBadInput(Tokenizer::Create(SerializeRules({.url_match = "("}), ""), "url_match");
  CheckBadInput(Tokenizer::Create(SerializeRules({.exceptions = {{"ab", {{"a"}}}}}), ""), "\"ab\"");
}

TEST_CASE("A pattern too large for PCRE2 matches as one, by its branches") {
  std::string pattern = "(?iu)b+";
  for (int i = 0; i < 10'000; ++i) pattern += "|(?:word" + std::to_string(i) + "[|)]end)";
  Regex regex = Unwrap(Regex::Compile(pattern + "|a|bbc", Regex::Anchor::kAnywhere));
  CHECK(regex.Find("-WORD9999|END").value().size() == 12);
  CHECK(regex.Find("ab").value().begin == 0);
  CHECK(regex.Find("bbc").value().size() == 2);
  CHECK_FALSE(regex.Find("word"));
}

TEST_CASE("Strings of any length are numbered in order of appearance") {
  std::vector<std::string> distinct = {""};
  for (size_t i = 0; distinct[i].size() < 9; ++i) {
    for (const char last : {'\0', 'a', '\xFF'}) distinct.push_back(distinct[i] + last);
  }
  StringNumbers numbers;
  bool in_order = true;
  for (size_t i = 0; i < 2 * distinct.size(); ++i) {
    const size_t number = i % distinct.size();
    in_order &=
        numbers.Intern(distinct[number]) == number && numbers.At(number) == distinct[number];
  }
  CHECK(in_order);
}

TEST_CASE("A lexicon learns another's numbers and features from its spellings") {
  const std::string norm = "not";
  const std::vector<TextToken> tokens = {{0, 3}, {4, 7, &norm}, {8, 11}, {11, 14, &norm}};
  Lexicon first = test::Unwrap(Lexicon::Create({"NORM", "SPACY"}));
  const std::vector<WordId> words = first.Intern("n't n't n'tn't", tokens);
  REQUIRE(words == std::vector<WordId>{0, 1, 2, 3});
  Lexicon second = test::Unwrap(Lexicon::Create({"NORM", "SPACY"}));
  second.InternSpellings(first.Spellings());
  CHECK(second.table().features == first.table().features);
  CHECK(second.Intern("n't n't n'tn't", tokens) == words);
}

}  // namespace
}  // namespace peertrain::trainer
