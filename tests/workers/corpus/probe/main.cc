// Prints what the trainer makes of its input, a JSON line per document, for comparison with spaCy.
//
//   text_probe rules  LANG
//   text_probe words  PIPELINE INPUT ATTR...
//   text_probe corpus PIPELINE DATA MAX_LENGTH LIMIT GOLD_PREPROC

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "corpus/corpus.h"
#include "corpus/scorer.h"
#include "formats/doc_reader.h"
#include "text/rule_source.h"

namespace peertrain::trainer {
namespace {

using Json = nlohmann::json;

absl::Status PrintWords(Tokenizer& tokenizer, const std::string& input,
                        const std::vector<std::string>& attrs) {
  ASSIGN_OR_RETURN(Lexicon lexicon, Lexicon::Create(attrs));
  ASSIGN_OR_RETURN(const auto reader, DocReader::Open(input, tokenizer, {.text_only = true}));
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<AnnotatedDoc> read, reader->Next());
    if (!read) return absl::OkStatus();
    const TokenizedText& doc = read->source;
    Json line = {{"words", Json::array()}, {"features", Json::array()}};
    for (const TextToken& token : doc.tokens) line["words"].push_back(token.In(doc.text));
    for (const WordId word : lexicon.Intern(doc.text, doc.tokens)) {
      line["features"].push_back(
          std::span(lexicon.table().features).subspan(word * attrs.size(), attrs.size()));
    }
    std::cout << line << '\n';
  }
}

// Also scores a guess that Python can repeat: from every fifth word, one or two of the first label.
absl::Status PrintCorpus(Tokenizer& tokenizer, const std::string& path,
                         const CorpusOptions& options) {
  ASSIGN_OR_RETURN(Lexicon lexicon, Lexicon::Create({"ORTH"}));
  Labels all_labels = {.entities = {"A"}};
  const std::vector<std::string>& labels = all_labels.entities;
  ASSIGN_OR_RETURN(const Corpus corpus, ReadCorpus(path, options, tokenizer, lexicon, all_labels));
  Scorer scorer({.heads = {HeadSpec()}}, all_labels, lexicon.table());
  for (size_t i = 0; i < corpus.docs.size(); ++i) {
    const Doc& doc = corpus.docs[i];
    Json line;
    for (const WordId word : doc.words) line["orths"].push_back(lexicon.table().features[word]);
    for (const Tag tag : doc.gold) {
      const std::string move(1, "-BILUO"[static_cast<int>(tag.move)]);
      line["tags"].push_back(tag.label == kNoLabel ? move : move + "-" + labels[tag.label]);
    }
    std::cout << line << '\n';
    std::vector<Entity> guess;
    for (int32_t start = 0; start + 2 <= doc.words.size(); start += 5) {
      guess.push_back({start, start + 1 + start % 2, 0});
    }
    scorer.Add(doc, corpus.references[i], {.entities = guess});
  }
  ASSIGN_OR_RETURN(const Scores scores, scorer.Finish());
  std::cout << scores.ToJson() << '\n';
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& args) {
  if (args.size() == 2 && args[0] == "rules") {
    ASSIGN_OR_RETURN(const ChosenRules rules, ChooseRules("", args[1]));
    std::cerr << rules.description << '\n';
    std::cout << rules.bytes;
    return absl::OkStatus();
  }
  if (args.size() < 3) return BadInput("too few arguments");
  ASSIGN_OR_RETURN(const ChosenRules rules, ChooseRules(args[1], "xx"));
  ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Create(rules.bytes, rules.description));
  if (args[0] == "words") return PrintWords(tokenizer, args[2], {args.begin() + 3, args.end()});
  if (args[0] != "corpus" || args.size() != 6) return BadInput("unknown command");
  return PrintCorpus(tokenizer, args[2], {std::stoi(args[3]), std::stoi(args[4]), args[5] == "1"});
}

}  // namespace
}  // namespace peertrain::trainer

int main(int argc, char** argv) {
  const absl::Status status = peertrain::trainer::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return peertrain::ExitStatus(status);
}
