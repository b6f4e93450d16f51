#include "text/rule_source.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "io/files.h"
#include "text/python_rules.h"
#include "text/rules.h"

namespace peertrain::trainer {
namespace {

absl::StatusOr<ChosenRules> FromPipeline(const std::string& dir) {
  const std::string path = std::filesystem::path(dir) / "tokenizer";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return BadInput("--tokenizer: there is no file ", path,
                    ". Name a spaCy pipeline's folder, the one with config.cfg and tokenizer.");
  }
  ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  return ChosenRules{std::move(bytes), absl::StrCat("the rules in ", path)};
}

// InvalidArgument for a language that spaCy lacks; other codes say why there is no spaCy to ask.
absl::StatusOr<ChosenRules> FromPython(const std::string& name, const std::string& lang) {
  const std::string python = FindProgram(name);
  if (python.empty()) return absl::NotFoundError(absl::StrCat("there is no program ", name));
  absl::StatusOr<PythonRules> rules = AskPython(python, lang);
  if (!rules.ok()) {
    return absl::UnavailableError(absl::StrCat(python, " failed: ", rules.status().message()));
  }
  if (rules->spacy_version.empty()) return absl::NotFoundError(python + " has no spaCy");
  if (rules->bytes.empty()) {
    return BadInput("nlp.lang: spaCy ", rules->spacy_version, " has no language ", Quoted(lang),
                    ". Use one of its codes, or \"xx\" for any language.");
  }
  return ChosenRules{
      std::move(rules->bytes),
      absl::StrCat("spaCy ", rules->spacy_version, "'s rules for ", lang, ", from ", python)};
}

}  // namespace

absl::Status CheckLanguage(const std::string& lang) {
  const auto is_code_char = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  const std::string base = absl::AsciiStrToLower(lang.substr(0, lang.find_first_of("-_")));
  // ISO 639's codes have two or three letters.
  if (base.size() < 2 || base.size() > 3 || !std::all_of(lang.begin(), lang.end(), is_code_char)) {
    return BadInput(Quoted(lang), " is not a language code. Use one such as \"en\".");
  }
  const auto refuse = [&](const char* part) {
    return BadInput("spaCy has ", part, " for \"", lang,
                    "\" that peertrain cannot run. Use \"xx\", with text that has spaces between "
                    "its words.");
  };
  for (const char* code : {"ja", "ko", "th", "vi", "zh"}) {
    if (base == code) return refuse("a special tokenizer");
  }
  for (const char* code : {"hi", "ht", "ne"}) {
    if (base == code) return refuse("special word norms");
  }
  return absl::OkStatus();
}

absl::StatusOr<ChosenRules> ChooseRules(const std::string& pipeline_dir, const std::string& lang) {
  RETURN_IF_ERROR(CheckLanguage(lang));
  if (!pipeline_dir.empty()) return FromPipeline(pipeline_dir);

  const char* named = std::getenv("PEERTRAIN_PYTHON");
  const bool is_named = named != nullptr && *named != '\0';
  absl::StatusOr<ChosenRules> rules = FromPython(PythonName(), lang);
  if (rules.ok() || absl::IsInvalidArgument(rules.status())) return rules;
  if (is_named) {
    return BadInput("PEERTRAIN_PYTHON: ", rules.status().message(),
                    ". Set it to a Python that has spaCy, unset it, or pass --tokenizer.");
  }
  return ChosenRules{SerializeRules(BuiltInRules(lang)),
                     absl::StrCat("the built-in rules, since ", rules.status().message())};
}

}  // namespace peertrain::trainer
