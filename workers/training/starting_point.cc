#include "training/starting_point.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "spacy_io/model_file.h"
#include "spacy_io/trained_components.h"
#include "spacy_io/vocab.h"
#include "text/pipeline_path.h"
#include "training/output_check.h"

namespace peertrain::trainer {
namespace {

absl::Status UnderKey(const char* key, const absl::Status& cause) {
  return {cause.code(), absl::StrCat(key, ": ", cause.message())};
}

absl::StatusOr<std::string> FindBaseModel(const std::string& name) {
  absl::StatusOr<std::string> dir = FindPipeline(name);
  return dir.ok() ? dir : UnderKey("initialize.before_init", dir.status());
}

// The folders that components come from. Those that weights depend on are first: of what is
// trained on, and then of what is kept.
std::vector<std::string> SourceFolders(const PipelineLayout& layout, bool with_rule_based = true) {
  std::vector<std::string> dirs;
  for (int rank = 0; rank <= (with_rule_based ? 2 : 1); ++rank) {
    for (const Component& component : layout.components) {
      const bool computed = component.head >= 0 || component.encoder >= 0;
      const int own_rank = computed ? 0 : component.rule_based ? 2 : 1;
      const std::string& dir = component.origin.dir;
      if (own_rank != rank || dir.empty()) continue;
      if (std::count(dirs.begin(), dirs.end(), dir) == 0) dirs.push_back(dir);
    }
  }
  return dirs;
}

// The pipelines that a vocab can come from, the preferred one first.
absl::StatusOr<std::vector<std::string>> VocabSources(const Config& config) {
  std::vector<std::string> dirs;
  if (!config.initialize.base_vocab.empty()) {
    ASSIGN_OR_RETURN(dirs.emplace_back(), FindBaseModel(config.initialize.base_vocab));
  }
  for (const std::string& dir : SourceFolders(config.layout)) {
    if (std::count(dirs.begin(), dirs.end(), dir) == 0) dirs.push_back(dir);
  }
  return dirs;
}

// A trained component expects the tokens and norms that it was trained on. spaCy would give it
// those of a blank pipeline.
absl::Status TakeTokenizer(const Config& config, std::string dir,
                           const std::vector<std::string>& sources, StartingPoint& start) {
  if (dir.empty() && !config.initialize.base_tokenizer.empty()) {
    ASSIGN_OR_RETURN(dir, FindBaseModel(config.initialize.base_tokenizer));
  }
  const std::vector<std::string> folders = SourceFolders(config.layout);
  if (dir.empty() && !folders.empty()) dir = folders.front();
  ASSIGN_OR_RETURN(ChosenRules rules, ChooseRules(dir, config.layout.lang));
  start.pipeline.tokenizer = std::move(rules.bytes);
  start.notes.tokenizer = std::move(rules.description);
  if (sources.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(start.norms, ReadNorms(sources.front()));
  for (const std::string& source : SourceFolders(config.layout, /*with_rule_based=*/false)) {
    if (source == sources.front()) continue;
    ASSIGN_OR_RETURN(const NormTable norms, ReadNorms(source));
    if (norms == start.norms) continue;
    start.notes.warnings.push_back(absl::StrCat("the words' norms are those of ", sources.front(),
                                                ", so the components of ", source,
                                                " may get worse"));
  }
  return KeepLookups(sources.front(), start.pipeline);
}

absl::Status GoWithoutVectors(const Config& config, StartingPoint& start) {
  constexpr char kMend[] = "give --paths.vectors a file or pipeline that has some";
  PipelineLayout& layout = start.pipeline.layout;
  for (const Component& component : layout.components) {
    if (component.encoder < 0) continue;
    if (!std::exchange(layout.spec.encoders[component.encoder].static_vectors, false)) continue;
    if (!component.origin.dir.empty()) {
      return BadInput(Quoted(component.name), " was trained with static vectors, and there are ",
                      "none: ", kMend);
    }
    start.notes.warnings.push_back(
        absl::StrCat("static vectors are switched on in ", Quoted(component.name),
                     ", but there are none, so it ", "is trained and saved without them: ", kMend));
  }
  start.pipeline.config = config.filled_text_without_vectors;
  if (!layout.spec.uses_vectors()) return absl::OkStatus();
  return BadInput("pretraining.objective guesses static vectors, and there are none: ", kMend);
}

absl::Status TakeVectors(const Config& config, const std::vector<std::string>& sources,
                         StartingPoint& start) {
  std::vector<std::string>& warnings = start.notes.warnings;
  const std::string& named = config.initialize.vectors;
  std::vector<std::string> candidates = sources;
  if (!named.empty()) candidates.insert(candidates.begin(), named);
  for (const std::string& source : candidates) {
    const absl::StatusOr<std::shared_ptr<const Vectors>> vectors = Vectors::Load(source);
    if (!vectors.ok()) {
      return source == named ? UnderKey("initialize.vectors", vectors.status()) : vectors.status();
    }
    if ((*vectors)->rows() == 0) {
      if (source == named)
        warnings.push_back(absl::StrCat("initialize.vectors: ", named, " has none"));
    } else if (start.pipeline.vectors == nullptr) {
      UseVectors(*vectors, start.pipeline);
      start.notes.vectors = source;
      for (const std::string& warning : (*vectors)->warnings()) warnings.push_back(warning);
    } else if ((*vectors)->digest() != start.pipeline.vectors->digest()) {
      warnings.push_back(absl::StrCat("the vectors are not those of ", source,
                                      ", so its components ", "get worse if they use them"));
    }
  }
  if (start.pipeline.vectors == nullptr) return GoWithoutVectors(config, start);
  if (start.notes.vectors == named && !config.layout.spec.uses_vectors()) {
    warnings.emplace_back(
        "the vectors are loaded, but no model that is trained uses them: set "
        "include_static_vectors = true, or remove initialize.vectors");
  }
  return absl::OkStatus();
}

absl::Status ReadPretrained(const InitializeConfig& initialize, Pipeline& pipeline) {
  const std::string& path = initialize.init_tok2vec;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return BadInput(path, " is a folder: name a file of weights, such as its ", kLastWeights);
  }
  const ModelSpec& spec = pipeline.layout.spec;
  absl::Status read = ReadModel(
      path, EncoderNodes(spec.encoders[initialize.pretrained_encoder], spec.vectors.width),
      pipeline.tensors);
  if (read.ok() || !absl::StrContains(read.message(), "config calls for")) return read;
  return BadInput(read.message(),
                  " Pretraining must have had the same encoder and static vectors.");
}

void NoteTrainedParts(const PipelineLayout& layout, StartNotes& notes) {
  for (const bool carried : {false, true}) {
    std::map<std::string, std::vector<std::string>> by_source;
    for (const Component& component : layout.components) {
      if (component.origin.dir.empty() || component.carried != carried) continue;
      by_source[component.origin.dir].push_back(component.name);
    }
    for (const auto& [dir, names] : by_source) {
      notes.trained_parts.push_back(absl::StrCat(carried ? "Kept       " : "Sourced    ",
                                                 absl::StrJoin(names, ", "), " (", dir, ")"));
    }
  }
}

}  // namespace

absl::StatusOr<StartingPoint> LoadStartingPoint(const Config& config,
                                                const std::string& tokenizer_dir) {
  StartingPoint start{.pipeline = {.layout = config.layout, .config = config.filled_text}};
  Pipeline& pipeline = start.pipeline;
  ASSIGN_OR_RETURN(const std::vector<std::string> sources, VocabSources(config));
  RETURN_IF_ERROR(TakeTokenizer(config, tokenizer_dir, sources, start));
  RETURN_IF_ERROR(TakeVectors(config, sources, start));
  RETURN_IF_ERROR(ReadTrainedComponents(pipeline));
  NoteTrainedParts(pipeline.layout, start.notes);
  ASSIGN_OR_RETURN(start.transformer, TransformerWeights::Open(pipeline));

  const InitializeConfig& initialize = config.initialize;
  const ModelSpec& spec = pipeline.layout.spec;
  for (const HeadSpec& head : spec.heads) {
    std::vector<std::string>& labels = head.NamesIn(pipeline.labels);
    if (labels.empty()) labels = head.NamesIn(initialize.labels);
  }
  if (initialize.init_tok2vec.empty()) return start;
  const absl::Status read = ReadPretrained(initialize, pipeline);
  if (!read.ok()) return UnderKey("initialize.init_tok2vec", read);
  start.notes.trained_parts.push_back("Pretrained " + initialize.init_tok2vec);
  return start;
}

absl::Status KeepStrings(const Config& config, Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const std::vector<std::string> sources, VocabSources(config));
  return KeepStrings(std::set(sources.begin(), sources.end()), pipeline);
}

}  // namespace peertrain::trainer
