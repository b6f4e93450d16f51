#include "config/pretraining_section.h"

#include "absl/strings/str_cat.h"
#include "config/initialize_section.h"
#include "config/model_sections.h"
#include "config/training_sections.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

// How many batches lie between two rows of the table, unless n_save_every says.
constexpr int64_t kBatchesBetweenRows = 200;

Section OpenPartly(Section holder, const std::string& key) {
  holder.IgnoreAll();
  Section section = holder.Open(key);
  section.IgnoreAll();
  return section;
}

bool UsesTransformer(Section& component) {
  if (component.String("factory") == "transformer") return true;
  if (!component.IsSection("model")) return false;
  Section model = OpenPartly(component, "model");
  return model.IsSection("tok2vec") &&
         OpenPartly(model, "tok2vec").String(kArchitectures, "").starts_with("spacy-transformers.");
}

void ReadPretrainedEncoder(const Section& components, Section& pretraining, const Origins& origins,
                           std::vector<std::string>& vector_switches, PipelineLayout& layout) {
  std::string name = pretraining.String("component");
  const std::string layer = pretraining.String("layer");
  if (!components.IsSection(name)) {
    return pretraining.Fail("component", absl::StrCat("is ", Excerpt(name), ", which [components] ",
                                                      "lacks: ", Suggest(name, components.Keys())));
  }
  Section component = OpenPartly(components, name);
  if (UsesTransformer(component)) {
    return pretraining.Fail("component",
                            "is or uses a transformer, which peertrain fine-tunes "
                            "but does not pretrain: name one with a tok2vec");
  }
  const bool is_tok2vec = component.String("factory") == "tok2vec";
  if (layer != (is_tok2vec ? "" : "tok2vec")) {
    return pretraining.Fail("layer", is_tok2vec ? R"(must be "" for a tok2vec)"
                                                : R"(must be "tok2vec" for this component)");
  }
  if (!is_tok2vec && origins.contains(name)) {
    return pretraining.Fail("component",
                            "names a sourced component: only a sourced tok2vec can be "
                            "pretrained further");
  }
  Section model =
      is_tok2vec ? component.Open("model") : OpenPartly(component, "model").Open("tok2vec");
  if (model.String(kArchitectures) == kListener) {
    return pretraining.Fail("component", R"(names a listener: name its tok2vec, with layer = "")");
  }
  layout.spec.encoders = {ReadEncoder(model, vector_switches)};
  layout.components = {{.name = name, .factory = "tok2vec", .encoder = 0}};
  if (origins.contains(name)) layout.components[0].origin = origins.at(name);
}

PretrainingSpec ReadObjective(Section section) {
  using Target = PretrainingSpec::Target;
  PretrainingSpec spec;
  const std::string name =
      section.Choice(kArchitectures, {"spacy.PretrainCharacters.v1", "spacy.PretrainVectors.v1"});
  spec.hidden_width = section.Integer("hidden_size", 1, kMaxWidth);
  spec.hidden_pieces = section.Integer("maxout_pieces", 1, kMaxPieces);
  if (name == "spacy.PretrainCharacters.v1") {
    spec.characters = section.Integer("n_characters", 1, PretrainingSpec::kMaxCharacters);
  } else {
    spec.target = section.Choice("loss", {"cosine", "L2"}) == "cosine" ? Target::kVectorByCosine
                                                                       : Target::kVectorByDistance;
  }
  return spec;
}

int64_t OptionalCount(Section& section, const std::string& key) {
  section.Ignore(key);
  return section.IsSet(key) ? section.Integer(key, 0, kMaxCount) : 0;
}

void ReadRawCorpus(ConfigReader& reader, Section& pretraining, Config& config) {
  reader.Open("corpora").IgnoreAll();
  std::optional<Section> section;
  config.training.train = OpenCorpus(reader, pretraining, "corpus", section);
  if (!section) return;
  // The file's content tells its format, whichever of them is named.
  const std::string name = section->Choice(
      "@readers", {"spacy.JsonlCorpus.v1", "spacy.PlainTextCorpus.v1", "spacy.Corpus.v1"});
  CorpusOptions& options = config.training.train.options;
  options.entities = false;
  if (name != "spacy.Corpus.v1") {
    config.pretraining.min_length = OptionalCount(*section, "min_length");
    return;
  }
  options.gold_preproc = section->Bool("gold_preproc", false);
  section->RefuseIfSet("augmenter", "augmenters");
}

}  // namespace

void ReadPretrainingSections(ConfigReader& reader, const Origins& origins,
                             std::vector<std::string>& vector_switches, Config& config) {
  Section section = reader.Open("pretraining");
  config.layout.lang = ReadNlpSection(reader.Open("nlp"));
  ReadPretrainedEncoder(reader.Open("components"), section, origins, vector_switches,
                        config.layout);
  config.layout.spec.heads = {
      {.kind = HeadKind::kPretraining, .pretraining = ReadObjective(section.Open("objective"))}};
  ReadRawCorpus(reader, section, config);
  config.pretraining.save_every = OptionalCount(section, "n_save_every");
  config.pretraining.save_epoch = OptionalCount(section, "n_save_epoch");

  TrainingConfig& training = config.training;
  training.seed = OpenPartly(reader.Open(""), "training").Integer("seed", 0, kMaxCount);
  training.dropout = section.Number("dropout", kDropoutBounds);
  training.max_epochs = section.Integer("max_epochs", 1, kMaxCount);
  training.eval_frequency =
      config.pretraining.save_every > 0 ? config.pretraining.save_every : kBatchesBetweenRows;
  training.batcher = ReadBatcher(section.Open("batcher"));
  training.optimizer = ReadOptimizer(section.Open("optimizer"));

  Section initialize = OpenPartly(reader.Open(""), "initialize");
  ReadVocabSettings(initialize, !origins.empty(), config.initialize);
}

}  // namespace peertrain::trainer
