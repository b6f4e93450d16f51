#include "config/sources.h"

#include <algorithm>

#include "base/status.h"
#include "config/interpolation.h"
#include "config/json_value.h"
#include "config/transformer_sections.h"
#include "config/wording.h"
#include "spacy_io/pipeline.h"
#include "text/pipeline_path.h"

namespace peertrain::trainer {
namespace {

// Null where there is nothing.
absl::StatusOr<Json> ValueAt(const ConfigTree& tree, const std::string& path) {
  if (tree.root().Find(path) == nullptr) return Json();
  return Interpolator(tree).Resolve(path);
}

std::string TextAt(const Json& section, const char* key, const std::string& fallback = "") {
  return section.contains(key) && section[key].is_string() ? section[key].get<std::string>()
                                                           : fallback;
}

std::vector<std::string> PipelineNames(const Json& nlp) {
  std::vector<std::string> names;
  if (!nlp.contains("pipeline")) return names;
  for (const Json& name : nlp["pipeline"]) {
    if (name.is_string()) names.push_back(name);
  }
  return names;
}

// A trained pipeline's config.
struct SourceConfig {
  std::string dir;
  Json nlp;
  Json components;
};

absl::StatusOr<SourceConfig> ReadSourceConfig(const std::string& source) {
  SourceConfig config;
  ASSIGN_OR_RETURN(config.dir, FindPipeline(source));
  ASSIGN_OR_RETURN(const std::string text, ReadPipelineConfig(config.dir));
  ASSIGN_OR_RETURN(const ConfigTree tree, ConfigTree::Parse(config.dir + "/config.cfg", text, {}));
  ASSIGN_OR_RETURN(config.nlp, ValueAt(tree, "nlp"));
  ASSIGN_OR_RETURN(config.components, ValueAt(tree, "components"));
  return config;
}

// Puts the model of the tok2vec that the component listens to in the listener's place.
absl::Status ReplaceListener(const SourceConfig& source, const Json& paths, Json& component,
                             Origin& origin) {
  const Json::json_pointer place("/model/tok2vec");
  if (paths != Json::array({"model.tok2vec"})) return BadInput(R"(must be ["model.tok2vec"])");
  // What has its own tok2vec is already as asked, and spaCy takes such configs too.
  if (!component.contains(place)) return absl::OkStatus();
  const Json listener = component[place];
  const std::string architecture = TextAt(listener, "@architectures");
  const bool transformer = architecture == kTransformerListener;
  if (!transformer && !architecture.starts_with("spacy.Tok2VecListener")) return absl::OkStatus();
  const char* factory = transformer ? "transformer" : "tok2vec";
  const std::string upstream = TextAt(component[place], "upstream", "*");
  for (const std::string& name : PipelineNames(source.nlp)) {
    if (name == origin.name) break;
    const Json candidate = source.components.value(name, Json());
    if (TextAt(candidate, "factory") != factory || (upstream != "*" && upstream != name)) continue;
    origin.listened = name;
    component[place] = candidate.value("model", Json());
  }
  if (origin.listened.empty() || !component[place].is_object()) {
    return BadInput("finds no ", factory, " for the listener in ", source.dir);
  }
  if (!transformer) return absl::OkStatus();
  component[place]["@architectures"] = "spacy-transformers.Tok2VecTransformer.v3";
  for (const char* key : {"pooling", "grad_factor"}) {
    if (listener.contains(key)) component[place][key] = listener[key];
  }
  return absl::OkStatus();
}

absl::StatusOr<Origin> TakeSection(const std::string& name, const Json& asked, const Json& nlp,
                                   const SourceConfig& source, ConfigTree& tree) {
  const std::string path = "components." + name;
  if (TextAt(source.nlp, "lang") != TextAt(nlp, "lang")) {
    return BadInput(tree.Locate(path + ".source"), " is a pipeline for ",
                    Excerpt(TextAt(source.nlp, "lang")), ": set nlp.lang to the same");
  }
  Origin origin{source.dir, TextAt(asked, "component", name)};
  const std::vector<std::string> names = PipelineNames(source.nlp);
  if (std::find(names.begin(), names.end(), origin.name) == names.end() ||
      !source.components.contains(origin.name) || !CheckComponentName(origin.name).ok()) {
    return BadInput(tree.Locate(path + ".source"), " has no component ", Excerpt(origin.name),
                    R"(: add component = "NAME", and )", Suggest(origin.name, names));
  }
  Json section = source.components[origin.name];
  if (const Json paths = asked.value("replace_listeners", Json()); !paths.empty()) {
    const absl::Status status = ReplaceListener(source, paths, section, origin);
    if (!status.ok())
      return BadInput(tree.Locate(path + ".replace_listeners"), " ", status.message());
  }
  tree.Replace(path, Dump(section), absl::StrCat(" (as taken from ", source.dir, ")"));
  return origin;
}

absl::Status CheckOtherKeys(const ConfigTree& tree, const std::string& path, const Json& asked,
                            std::vector<std::string>& warnings) {
  const std::vector<std::string> known = {"source", "component", "replace_listeners"};
  for (const auto& item : asked.items()) {
    const std::string& key = item.key();
    if (std::find(known.begin(), known.end(), key) != known.end()) continue;
    const std::string place = tree.Locate(JoinPath(path, key));
    if (key == "factory") {
      return BadInput(place, " makes a new component, and `source` takes a trained one: keep one");
    }
    if (const std::string nearest = NearMiss(key, known); !nearest.empty()) {
      return BadInput(place, " is an unknown key: did you mean ", nearest, "?");
    }
    warnings.push_back(place + " has no effect: a sourced component keeps its own settings");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Origins> TakeSourcedSections(ConfigTree& tree, std::vector<std::string>& warnings) {
  Origins origins;
  std::map<std::string, SourceConfig> sources;
  ASSIGN_OR_RETURN(const Json nlp, ValueAt(tree, "nlp"));
  for (const std::string& name : PipelineNames(nlp)) {
    const std::string path = "components." + name;
    if (tree.root().Find(path + ".source") == nullptr) continue;
    ASSIGN_OR_RETURN(const Json asked, ValueAt(tree, path));
    RETURN_IF_ERROR(CheckOtherKeys(tree, path, asked, warnings));
    const std::string source = TextAt(asked, "source");
    if (source.empty()) {
      return BadInput(tree.Locate(path + ".source"), " must name a pipeline's folder or package");
    }
    if (!sources.contains(source)) {
      absl::StatusOr<SourceConfig> config = ReadSourceConfig(source);
      if (!config.ok()) {
        return BadInput(tree.Locate(path + ".source"),
                        " cannot be used: ", config.status().message());
      }
      sources[source] = *std::move(config);
    }
    ASSIGN_OR_RETURN(origins[name], TakeSection(name, asked, nlp, sources[source], tree));
  }
  return origins;
}

}  // namespace peertrain::trainer
