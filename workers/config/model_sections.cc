#include "config/model_sections.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "config/transformer_sections.h"
#include "config/wording.h"
#include "spacy_io/pipeline.h"
#include "text/rule_source.h"

namespace peertrain::trainer {
namespace {

constexpr char kMendForTransformer[] =
    R"(freeze the transformer, and give replace_listeners = ["model.tok2vec"] to the component )"
    "that is trained";

bool Lists(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// They have no files, or one that follows from the config.
bool NeedsNoData(const std::string& factory) {
  return Lists({"sentencizer", "merge_entities", "merge_noun_chunks", "merge_subtokens"}, factory);
}

bool Listens(const std::string& architecture) {
  return architecture == kListener || architecture == kTransformerListener;
}

// Decides what becomes of each component: it is run, carried from its source, or left to spaCy.
class ComponentsReader {
 public:
  ComponentsReader(ConfigReader& reader, Purpose purpose, const Origins& origins,
                   std::vector<std::string>& vector_switches, std::vector<std::string> frozen = {})
      : reader_(reader),
        nlp_(reader.Open("nlp")),
        components_(reader.Open("components")),
        purpose_(purpose),
        origins_(origins),
        vector_switches_(vector_switches),
        frozen_(std::move(frozen)) {}

  PipelineLayout Read() {
    layout_.lang = ReadNlpSection(nlp_);
    const std::vector<std::string> names = nlp_.Strings("pipeline");
    disabled_ = NamesAmong(nlp_, "disabled", names);
    if (trains()) frozen_ = NamesAmong(reader_.Open("training"), "frozen_components", names);
    for (const std::string& name : names) {
      if (!CheckName(name, names)) return layout_;
      ReadComponent(name);
    }
    for (Component& component : layout_.components) {
      if (component.only_encodes()) FinishTok2Vec(component);
    }
    for (const auto& [listener, upstream] : listeners_) WarnOfChangedInput(listener, upstream);
    if (trains()) WarnOfEarlierEntities();
    if (layout_.spec.heads.empty()) {
      nlp_.Fail("pipeline",
                absl::StrCat("has nothing that peertrain can ", trains() ? "train" : "run",
                             ": it needs one of ", absl::StrJoin(HeadFactories(), ", "),
                             trains() ? " that is not frozen" : ""));
    }
    for (const std::string& name : components_.Keys()) {
      if (Lists(names, name) || !components_.IsSection(name)) continue;
      components_.Ignore(name);
      components_.Warn(name, "is not in nlp.pipeline, so it is not trained");
    }
    return layout_;
  }

 private:
  bool trains() const { return purpose_ == Purpose::kTrain; }
  bool IsFrozen(const std::string& name) const {
    return Lists(frozen_, name) || Lists(disabled_, name);
  }

  static std::vector<std::string> NamesAmong(Section section, const std::string& key,
                                             const std::vector<std::string>& all) {
    std::vector<std::string> names = section.Strings(key);
    for (const std::string& name : names) {
      if (Lists(all, name)) continue;
      section.Fail(key, absl::StrCat("names ", Excerpt(name),
                                     ", which nlp.pipeline lacks: ", Suggest(name, all)));
    }
    return names;
  }

  bool CheckName(const std::string& name, const std::vector<std::string>& names) {
    if (!components_.IsSection(name)) {
      nlp_.Fail("pipeline", absl::StrCat("names ", Excerpt(name), ", which [components] lacks: ",
                                         Suggest(name, components_.Keys())));
    }
    if (std::count(names.begin(), names.end(), name) > 1) {
      nlp_.Fail("pipeline", absl::StrCat("names ", Excerpt(name), " twice: remove one"));
    }
    const absl::Status savable = CheckComponentName(name);
    if (!savable.ok()) nlp_.Fail("pipeline", absl::StrCat("cannot be used: ", savable.message()));
    return !reader_.failed();
  }

  void ReadComponent(const std::string& name) {
    Section section = components_.Open(name);
    Component& component = layout_.components.emplace_back(Component{
        .name = name, .factory = section.String("factory"), .disabled = Lists(disabled_, name)});
    if (origins_.contains(name)) component.origin = origins_.at(name);
    const bool sourced = !component.origin.dir.empty();
    const std::optional<HeadKind> kind = KindOfFactory(component.factory);
    if (trains() && !(sourced && IsFrozen(name))) RefuseCurated(section, "factory");
    if (trains() && IsFrozen(name) && !sourced && !NeedsNoData(component.factory)) {
      return components_.Fail(name, R"(is frozen or disabled, but has never been trained: give it )"
                                    R"(source = "PIPELINE" in place of its factory, or train it)");
    }
    if (component.only_encodes()) return;  // Its first listener reads it.
    if (kind && !IsFrozen(name) && (trains() || layout_.spec.Find(*kind) == nullptr)) {
      return ReadHeadComponent(*kind, section, component);
    }
    if (trains()) sourced ? Carry(section, component) : MakeRuleBased(section, component);
    section.IgnoreAll();
  }

  void ReadHeadComponent(HeadKind kind, Section& section, Component& component) {
    if (layout_.spec.Find(kind) != nullptr) {
      section.Fail("factory",
                   "makes a second component of its kind, and peertrain trains one at "
                   "a time: source the other and add it to training.frozen_components");
    }
    std::optional<Section> input;
    HeadSpec head = ReadHead(kind, section, purpose_, input);
    if (input) ReadInput(*input, component, head);
    component.head = static_cast<int>(layout_.spec.heads.size());
    layout_.spec.heads.push_back(std::move(head));
  }

  void ReadInput(Section& input, Component& component, HeadSpec& head) {
    RefuseCurated(input, kArchitectures);
    const std::string architecture = input.String(kArchitectures);
    if (!Listens(architecture)) {
      head.encoder = AddEncoder(input, component.name + ".", component);
    } else if (Component* upstream = FindUpstream(input)) {
      head.encoder = EncoderOf(*upstream);
    }
    if (head.encoder < 0) return;
    EncoderSpec& encoder = layout_.spec.encoders[head.encoder];
    if (architecture == kListener) RequireWidth(input, encoder.width);
    if (!encoder.transformer) return;
    const PiecePooling pooling = ReadPooling(input, head);
    const bool shared =
        std::ranges::count(layout_.spec.heads, head.encoder, &HeadSpec::encoder) > 0;
    if (std::exchange(encoder.transformer->pooling, pooling) != pooling && shared) {
      input.Fail("pooling", "is not that of the transformer's other listeners: make them the same");
    }
  }

  // For the component that is being read. Null after an error.
  Component* FindUpstream(Section& listener) {
    const std::string wanted = listener.String("upstream", "*");
    const std::string factory =
        listener.String(kArchitectures) == kListener ? "tok2vec" : "transformer";
    for (size_t i = layout_.components.size(); i-- > 0;) {
      Component& earlier = layout_.components[i];
      if (earlier.factory != factory || (wanted != "*" && wanted != earlier.name)) continue;
      RefuseHiddenUpstream(listener, i);
      listeners_.emplace_back(layout_.components.size() - 1, i);
      return &earlier;
    }
    const bool sourced = !layout_.components.back().origin.dir.empty();
    listener.Fail("upstream", absl::StrCat("is ", Excerpt(wanted), ", but no ", factory,
                                           " of that name comes earlier in nlp.pipeline: ",
                                           sourced ? R"(source it too, or add replace_listeners = )"
                                                     R"(["model.tok2vec"])"
                                                   : "add one, or correct the name"));
    return nullptr;
  }

  // When spaCy predicts, a listener reads the last encoder of its kind, whichever it names.
  void RefuseHiddenUpstream(Section& listener, size_t upstream) {
    for (size_t i = upstream + 1; i < layout_.components.size(); ++i) {
      const Component& between = layout_.components[i];
      if (between.factory != layout_.components[upstream].factory || between.disabled) continue;
      listener.Fail("upstream",
                    absl::StrCat("is ", Excerpt(layout_.components[upstream].name),
                                 ", but spaCy would predict from ", Excerpt(between.name),
                                 ", which comes between: in nlp.pipeline, put each listener "
                                 "after its ",
                                 between.factory, " and before the next"));
    }
  }

  int AddEncoder(Section model, const std::string& prefix, Component& component) {
    std::vector<std::string> of_trained;
    const bool inner =
        !component.only_encodes() && IsInnerTransformer(model.String(kArchitectures));
    const bool transformer = inner || component.factory == "transformer";
    if (transformer && layout_.spec.transformer() != nullptr) {
      model.Fail(kArchitectures,
                 absl::StrCat("makes a second transformer, and peertrain computes one: ",
                              trains() ? "have the components listen to it, or freeze those that "
                                         "use the other"
                                       : "run this pipeline with spaCy"));
    }
    if (component.factory == "transformer")
      ReadTransformerComponent(components_.Open(component.name));
    EncoderSpec encoder =
        transformer
            ? ReadTransformer(model, inner)
            : ReadEncoder(model, component.origin.dir.empty() ? vector_switches_ : of_trained);
    encoder.prefix = prefix;
    encoder.frozen = IsFrozen(component.name);
    layout_.spec.encoders.push_back(std::move(encoder));
    return component.encoder = static_cast<int>(layout_.spec.encoders.size()) - 1;
  }

  int EncoderOf(Component& tok2vec) {
    if (tok2vec.encoder >= 0) return tok2vec.encoder;
    const bool first =
        &tok2vec == &*std::find_if(layout_.components.begin(), layout_.components.end(),
                                   [](const Component& c) { return c.factory == "tok2vec"; });
    return AddEncoder(components_.Open(tok2vec.name).Open("model"), first ? "" : tok2vec.name + ".",
                      tok2vec);
  }

  // One that nothing trained listens to gets no gradient, in spaCy too.
  void FinishTok2Vec(Component& tok2vec) {
    const bool idle = tok2vec.encoder < 0;
    const bool sourced = !tok2vec.origin.dir.empty();
    tok2vec.carried = sourced && (idle || IsFrozen(tok2vec.name));
    if (!idle) return;
    if (sourced || !trains()) return components_.Open(tok2vec.name).IgnoreAll();
    const int encoder = EncoderOf(tok2vec);
    layout_.spec.encoders[encoder].frozen = true;
    components_.Warn(tok2vec.name, "is not trained: no component that is trained listens to it");
  }

  void Carry(Section& section, Component& component) {
    component.carried = true;
    component.rule_based = !section.IsSet("model") || !section.IsSection("model");
    if (component.rule_based) return;
    if (!IsFrozen(component.name)) {
      return section.Fail("factory",
                          absl::StrCat("is ", Excerpt(component.factory),
                                       ", which peertrain cannot train: add \"", component.name,
                                       "\" to training.frozen_components "
                                       "to keep it as it is"));
    }
    Section model = section.Open("model");
    model.IgnoreAll();
    if (!model.IsSection("tok2vec")) return;
    Section input = model.Open("tok2vec");
    if (!component.origin.listened.empty()) return ReadGraft(model, input, component);
    input.IgnoreAll();
    if (Listens(input.String(kArchitectures, ""))) FindUpstream(input);
  }

  static void ReadGraft(Section& model, Section& input, Component& component) {
    const std::string name = model.String(kArchitectures);
    const bool transitions =
        name.starts_with("spacy.TransitionBasedParser") && model.Bool("use_upper", true);
    if (IsInnerTransformer(input.String(kArchitectures))) {
      input.Fail(kArchitectures,
                 absl::StrCat("is a copy of a transformer in a frozen component, which peertrain "
                              "cannot make: ",
                              kMendForTransformer));
    }
    if (!transitions && !name.starts_with("spacy.Tagger")) {
      model.Fail(kArchitectures, absl::StrCat("is ", Excerpt(name),
                                              ", in which peertrain cannot "
                                              "replace the listener of a frozen component: source "
                                              "and freeze its tok2vec instead"));
    }
    std::vector<std::string> of_trained;
    component.graft = {transitions, ReadEncoder(input, of_trained)};
  }

  static void MakeRuleBased(Section& section, Component& component) {
    if (component.factory == "sentencizer") {
      const bool own = section.IsSet("punct_chars");
      component.settings_json =
          own ? absl::StrCat(R"({"punct_chars":)", section.Dumped("punct_chars"), "}\n") : "{}\n";
    }
    if (NeedsNoData(component.factory)) return;
    std::vector<std::string> names = HeadFactories();
    names.insert(names.end(), {"tok2vec", "transformer"});
    const std::string nearest = NearMiss(component.factory, names);
    section.Fail(
        "factory",
        absl::StrCat("is ", Excerpt(component.factory), ", which peertrain does not have: ",
                     nearest.empty()
                         ? R"(make it in spaCy, then take it with source = "PIPELINE" and )"
                           "add it to training.frozen_components; or remove it"
                         : absl::StrCat("did you mean ", nearest, "?")));
  }

  void WarnOfChangedInput(size_t listener_index, size_t upstream_index) {
    const Component& listener = layout_.components[listener_index];
    const Component& upstream = layout_.components[upstream_index];
    if (listener.origin.dir.empty()) return;
    const bool same = upstream.origin.dir == listener.origin.dir;
    if (same && (upstream.carried || !listener.carried)) return;
    components_.Warn(
        listener.name,
        absl::StrCat("listens to ", Excerpt(upstream.name),
                     same ? ", which is trained while it is frozen, so it will get worse"
                          : ", which is not the encoder that it was trained with",
                     ": ",
                     upstream.factory == "transformer" && listener.carried
                         ? kMendForTransformer
                         : R"(give it replace_listeners = ["model.tok2vec"])"));
  }

  void WarnOfEarlierEntities() {
    const Component* earlier = nullptr;
    for (const Component& component : layout_.components) {
      if (component.carried && !component.disabled &&
          Lists({"ner", "beam_ner", "entity_ruler"}, component.factory)) {
        earlier = &component;
      } else if (earlier != nullptr && component.head >= 0 && component.factory == "ner") {
        components_.Warn(
            earlier->name,
            absl::StrCat("sets entities that ", Excerpt(component.name),
                         " must keep in spaCy, and the scores here leave it out. To "
                         "let the trained one decide first, swap them in nlp.pipeline"));
      }
    }
  }

  ConfigReader& reader_;
  Section nlp_;
  Section components_;
  Purpose purpose_;
  const Origins& origins_;
  std::vector<std::string>& vector_switches_;
  std::vector<std::string> frozen_;
  std::vector<std::string> disabled_;
  // Places in the pipeline: of a listening component, and of its tok2vec.
  std::vector<std::pair<size_t, size_t>> listeners_;
  PipelineLayout layout_;
};

}  // namespace

std::string ReadNlpSection(Section nlp) {
  if (!nlp.IsSet("lang")) {
    nlp.Fail("lang", R"(is not set: add a line such as lang = "en" to [nlp])");
  }
  std::string lang = nlp.String("lang");
  const absl::Status known = CheckLanguage(lang);
  if (!known.ok()) nlp.Fail("lang", absl::StrCat("cannot be used: ", known.message()));
  nlp.Open("tokenizer").Choice("@tokenizers", {"spacy.Tokenizer.v1"});
  nlp.Open("vectors").Choice("@vectors", {"spacy.Vectors.v1"});
  for (const char* key : {"batch_size", "pipeline", "disabled"}) nlp.Ignore(key);
  for (const char* key : {"before_creation", "after_creation", "after_pipeline_creation"}) {
    nlp.RefuseIfSet(key, "Python callbacks");
  }
  return lang;
}

PipelineLayout ReadTrainedLayout(ConfigReader& reader, const Origins& origins,
                                 std::vector<std::string>& vector_switches) {
  return ComponentsReader(reader, Purpose::kTrain, origins, vector_switches).Read();
}

PipelineLayout ReadPredictingLayout(ConfigReader& reader,
                                    const std::vector<std::string>& left_out) {
  std::vector<std::string> unused;
  return ComponentsReader(reader, Purpose::kPredict, {}, unused, left_out).Read();
}

}  // namespace peertrain::trainer
