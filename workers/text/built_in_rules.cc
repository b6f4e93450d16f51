#include "absl/strings/ascii.h"
#include "text/rules.h"

namespace peertrain::trainer {
namespace {

// The patterns are saved with a model, so Python and PCRE2 must read them alike.
constexpr char kLetter[] = R"([^\W\d_])";
constexpr char kEdgeMarks[] = R"(,:;!?¡¿()\[\]{}<>"'`“”„‘’‚«»‹›*_#&…–—。，、；：！？（）「」।،؟)";
constexpr char kCurrencies[] = "$¢£¥€₹₽₩";

void AddEnglishExceptions(TokenizerRules& rules) {
  for (const char* abbreviation :
       {"Mr.",  "Mrs.", "Ms.",  "Dr.",   "Prof.", "St.",  "Mt.",  "Jr.",  "Sr.",  "Gen.", "Gov.",
        "Sen.", "Rep.", "Inc.", "Corp.", "Co.",   "Ltd.", "Jan.", "Feb.", "Aug.", "Sep.", "Sept.",
        "Oct.", "Nov.", "Dec.", "e.g.",  "i.e.",  "vs.",  "a.m.", "p.m.", "Ph.D."}) {
    rules.exceptions[abbreviation] = {{abbreviation}};
  }
  // The suffix pattern cuts these too, but would not give the norms.
  const ExceptionToken stems[] = {{"ca", "can"}, {"wo", "will"}, {"sha", "shall"}};
  for (ExceptionToken stem : stems) {
    for (const char first : {stem.text[0], absl::ascii_toupper(stem.text[0])}) {
      stem.text[0] = first;
      for (const char* negation : {"n't", "n’t"}) {
        rules.exceptions[stem.text + negation] = {stem, {negation}};
      }
    }
  }
  rules.exceptions["cannot"] = {{"can"}, {"not"}};
  for (const char* clitic : {"s", "m", "d", "re", "ve", "ll"}) {
    for (const std::string apostrophe : {"'", "’"}) {
      rules.exceptions[apostrophe + clitic] = {{apostrophe + clitic}};
    }
  }
}

}  // namespace

TokenizerRules BuiltInRules(const std::string& lang) {
  const std::string letter = kLetter;
  const std::string marks = std::string(kEdgeMarks) + kCurrencies + "%";
  const std::string clitics = lang == "en" ? "n['’]t|['’](?:[sSmd]|re|ve|ll)|" : "";

  TokenizerRules rules;
  rules.prefix_search = R"(^(?:\.{2,}|[§=)" + marks + "])";
  // A full stop stays on an initial, as in "J." and "U.S.".
  rules.suffix_search = "(?:" + clitics + R"(\.{2,}|(?<!^[A-Z])(?<!\.[A-Z])\.|[)" + marks + "])$";
  rules.infix_finditer = R"(\.{2,}|-{2,}|[…–—]|(?<=\d)[-+*^](?=\d)|(?<=[^\W_])[-/:=<>](?=)" +
                         letter + ")|(?<=" + letter + "),(?=" + letter + ")";
  rules.url_match = R"((?:[a-z]{2,10}://|www\.)\S+$|[\w.+-]{1,64}@[\w-]+\.[\w.-]+$)";
  if (lang == "en") AddEnglishExceptions(rules);
  return rules;
}

}  // namespace peertrain::trainer
