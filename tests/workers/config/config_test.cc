#include "config/config.h"

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "support/test.h"

namespace peertrain::trainer {
namespace {

using test::CheckBadInput;
using test::Unwrap;

constexpr char kConfig[] = R"([paths]
train = "a.spacy"
dev = "b.spacy"

[nlp]
lang = "en"
pipeline = ["tok2vec", "ner"]

[components.tok2vec]
factory = "tok2vec"

[components.tok2vec.model]
@architectures = "spacy.Tok2Vec.v2"

[components.tok2vec.model.embed]
@architectures = "spacy.MultiHashEmbed.v2"
width = ${components.tok2vec.model.encode.width}
attrs = ["ORTH", "shape"]
rows = [500, 250]
include_static_vectors = false

[components.tok2vec.model.encode]
@architectures = "spacy.MaxoutWindowEncoder.v2"
width = 48
depth = 3
window_size = 2
maxout_pieces = 4

[components.ner]
factory = "ner"

[components.ner.model]
@architectures = "spacy.TransitionBasedParser.v2"
hidden_width = 16

[components.ner.model.tok2vec]
@architectures = "spacy.Tok2VecListener.v1"
width = ${components.tok2vec.model.encode:width}
)";

absl::StatusOr<Config> Parse(const std::string& more, const std::vector<Override>& overrides = {}) {
  return ParseConfig("my.cfg", kConfig + more, overrides);
}

absl::StatusOr<Config> ParseChanged(const std::string& from, const std::string& to) {
  return ParseConfig("my.cfg", absl::StrReplaceAll(kConfig, {{from, to}}), {});
}

void CheckRefused(const std::string& path, const std::string& value, const std::string& text) {
  const absl::StatusOr<Config> config = Parse("", {{path, value}});
  CheckBadInput(config, "my.cfg");
  CheckBadInput(config, path);
  CheckBadInput(config, text);
}

void CheckWarns(const absl::StatusOr<Config>& config, const std::string& text) {
  const std::vector<std::string> warnings = Unwrap(config).warnings;
  REQUIRE(warnings.size() == 1);
  INFO(warnings[0]);
  CHECK(warnings[0].find(text) != std::string::npos);
}

void CheckSeries(const std::string& value, const std::vector<double>& expected) {
  INFO(value);
  const Config config = Unwrap(Parse("", {{"training.optimizer.learn_rate", value}}));
  for (size_t step = 0; step < expected.size(); ++step) {
    CHECK(config.training.optimizer.learn_rate(step) == Approx(expected[step]));
  }
}

TEST_CASE("An unfilled config gets spaCy's defaults") {
  const Config config = Unwrap(Parse(""));
  const EncoderSpec& spec = config.layout.spec.encoders.at(0);
  const NerSpec& ner = config.layout.spec.heads.at(0).ner;
  CHECK(spec.attrs == std::vector<std::string>{"ORTH", "SHAPE"});
  CHECK(spec.rows == std::vector<int>{500, 250});
  CHECK(std::vector<int>{spec.width, spec.depth, spec.window_size, spec.maxout_pieces,
                         ner.hidden_width, ner.hidden_pieces,
                         ner.oracle_cut_size} == std::vector<int>{48, 3, 2, 4, 16, 2, 100});
  const TrainingConfig& training = config.training;
  CHECK(training.train.path == "a.spacy");
  CHECK(training.dev.path == "b.spacy");
  CHECK(std::vector<int64_t>{training.max_steps, training.patience, training.eval_frequency} ==
        std::vector<int64_t>{20000, 1600, 200});
  CHECK(training.dropout == 0.1);
  CHECK(training.optimizer.l2 == 0.01);
  CHECK(training.batcher.size(0) == 100);
  CHECK(training.batcher.size(1'000'000'000) == 1000);
  CHECK(config.warnings.empty());
}

TEST_CASE("Defaults fill a section only while it names the default function") {
  const std::string sgd = "[training.optimizer]\n@optimizers = \"SGD.v1\"\nlearn_rate = 0.5\n";
  const OptimizerConfig optimizer = Unwrap(Parse(sgd)).training.optimizer;
  CHECK(optimizer.use_averages);
  CHECK_FALSE(optimizer.adam);
  CHECK(optimizer.l2 == 0);
}

TEST_CASE("The way a file was saved or typed does not change what it says") {
  const auto expected = Unwrap(Parse("")).values;
  const std::vector<std::pair<std::string, std::string>> changes = {
      {"\n", "\r\n"},
      {"\n", " \t\n"},
      {"\n", "\n# a comment = ${nothing}\n; another\n"},
      {"[paths]", "\xEF\xBB\xBF[paths]"},
      {" = ", ": "},
      {"rows = [500, 250]", "rows =\n  [500,\n\n  # between\n  250]"},
      {"depth = 3", "depth = 3  # layers"},
      {"depth = 3", "depth = \"3\""},
      {"= false", "= False"},
      {"= false", "= FALSE"},
      {"[500, 250]", "\"[500, 250]\""},
      {"\"en\"", "en"},
      {"\"spacy.Tok2Vec.v2\"", "spacy.Tok2Vec.v2"}};
  for (const auto& change : changes) {
    INFO(change.second);
    CHECK(Unwrap(ParseChanged(change.first, change.second)).values == expected);
  }
}

TEST_CASE("References reach values, sections, lists and strings") {
  const Config config = Unwrap(
      Parse(R"(
[vars]
root = "/da\"ta"
fold = 3
file = "${root}/fold ${vars:fold} $$5.spacy"
attr = "NORM"
[big]
@schedules = "constant.v1"
rate = 640
[training]
seed = ${vars.fold}
batcher.size = ${big}
)",
            {{"paths.train", "${vars.file}"},
             {"paths.dev", "${vars.root}/$HOME.spacy"},
             {"components.tok2vec.model.embed.rows", "[${vars.fold}, 9]"},
             {"components.tok2vec.model.embed.attrs", R"(["${vars.attr}", "${vars:attr}"])"}}));
  CHECK(config.training.train.path == "/da\"ta/fold 3 $5.spacy");
  CHECK(config.training.dev.path == "/da\"ta/$HOME.spacy");
  CHECK(config.training.seed == 3);
  CHECK(config.training.batcher.size(0) == 640);
  CHECK(config.layout.spec.encoders[0].rows == std::vector<int>{3, 9});
  CHECK(config.layout.spec.encoders[0].attrs == std::vector<std::string>{"NORM", "NORM"});
  CHECK(config.warnings.empty());

  SECTION("the saved config says the same, and still follows its references") {
    const Config again = Unwrap(ParseConfig("saved.cfg", config.filled_text, {}));
    CHECK(again.values == config.values);
    CHECK(again.training.dev.path == config.training.dev.path);
    CHECK(Unwrap(ParseConfig("saved.cfg", config.filled_text, {{"vars.fold", "4"}}))
              .training.train.path == "/da\"ta/fold 4 $5.spacy");
  }
}

TEST_CASE("Bad references are refused where they stand") {
  CheckBadInput(Parse("[training]\nseed = ${system.sed}"),
                "my.cfg:40: training.seed refers to ${system.sed}, which does not exist: did you "
                "mean ${system.seed}?");
  CheckBadInput(Parse("[vars]\na = ${b}\nb = ${a}"), "circle of references");
  CheckBadInput(Parse("[vars]\na = ${vars}"), "circle of references");
  CheckBadInput(Parse("[vars]\na = x${paths}"), "whole section in a string");
  CheckBadInput(Parse("[vars]\na = ${paths.dev"), "never closed");
  std::string doubling = "[vars]\nv0 = x\n";
  for (int i = 1; i < 30; ++i) {
    const std::string before = "${v" + std::to_string(i - 1) + "}";
    doubling.append("v").append(std::to_string(i)).append("=").append(before + before + "\n");
  }
  CheckBadInput(Parse(doubling), "grows past");
}

TEST_CASE("Broken syntax is refused with its line") {
  CheckBadInput(Parse("[training\n"), "my.cfg:39: cannot read `[training`");
  CheckBadInput(Parse("[training]\nseed 4"), "my.cfg:40: cannot read `seed 4`");
  CheckBadInput(Parse("[nlp]\n"), "my.cfg:39: nlp is already on line 5");
  CheckBadInput(Parse("width = 3\n"), "is already on line 38");
  CheckBadInput(ParseConfig("my.cfg", "a = 1", {}), "before any section");
  CheckBadInput(ParseConfig("my.cfg", "# nothing", {}), "my.cfg is empty");
  CheckBadInput(ParseConfig("my.cfg", std::string("\xFF\xFE[\0", 4), {}), "UTF-8");
  CheckBadInput(ParseChanged("\"en\"", "'en'"), "double quotes");
  CheckBadInput(ParseChanged("[500, 250]", std::string(50'000, '[') + std::string(50'000, ']')),
                "must be a list of whole numbers");
}

TEST_CASE("Overrides are taken from among the other arguments") {
  std::vector<std::string> arguments = {"my.cfg", "--a.b",       "-1", "--output=x.y",
                                        "--c.d",  "--e.f=g=h.i", "-V"};
  std::vector<std::string> taken;
  for (const Override& setting : Unwrap(TakeOverrides(arguments))) {
    taken.push_back(setting.path + " " + setting.value);
  }
  CHECK(taken == std::vector<std::string>{"a.b -1", "c.d true", "e.f g=h.i"});
  CHECK(arguments == std::vector<std::string>{"my.cfg", "--output=x.y", "-V"});
  arguments = {"--training.", "1"};
  CheckBadInput(TakeOverrides(arguments), "--section.key VALUE");
}

TEST_CASE("Overrides reach defaults and whatever refers to the key") {
  const Config config = Unwrap(Parse("", {{"system.seed", "7"},
                                          {"training.batcher.size.start", "500"},
                                          {"components.tok2vec.model.encode.width", "32"}}));
  CHECK(config.training.seed == 7);
  CHECK(config.training.batcher.size(1) == Approx(500.5));
  CHECK(config.layout.spec.encoders[0].width == 32);
  CHECK(Unwrap(Parse("", {{"training.batcher.size", "64"}})).training.batcher.size(9) == 64);
  CheckBadInput(Parse("[training.batcher]\nsize = 5", {{"training.batcher.size.start", "9"}}),
                "use --training.batcher.size");
}

TEST_CASE("A misspelt name is refused with the near miss") {
  CheckBadInput(Parse("[training]\ndropuot = 0.2"),
                "my.cfg:40: training.dropuot is an unknown key: did you mean dropout?");
  CheckBadInput(ParseChanged("depth", "dpeth"),
                "encode.dpeth is an unknown key: did you mean depth");
  CheckBadInput(Parse("[trainig]\nseed = 1"), "did you mean training?");
  CheckBadInput(Parse("[system]\nsede = 1"), "did you mean seed?");
  CheckBadInput(Parse("[corpora.trian]\nlimit = 1"), "did you mean train?");
  CheckBadInput(Parse("[training.optimiser]\nlearn_rate = 1"), "did you mean optimizer?");
  CheckRefused("paths.trian", "c.spacy", "did you mean train?");
  CheckRefused("training.batcher.size.strat", "5", "did you mean start?");
  CheckRefused("training.score_weights.ent_f", "1", "did you mean ents_f?");
  CheckRefused("components.tok2vec.model.encode.@architectures", "spacy.MaxoutWindowEncoder.v3",
               "did you mean spacy.MaxoutWindowEncoder.v2?");
  CheckRefused("nlp.pipeline", R"(["tok2vec", "nre"])", "did you mean ner?");
  for (const char* section : {"nlp", "nlp.tokenizer", "components", "components.ner", "initialize",
                              "components.ner.model.tok2vec", "corpora", "corpora.dev", "system",
                              "training.logger", "training.optimizer", "nowhere"}) {
    CheckRefused(std::string(section) + ".xylophone", "1", "is an unknown key");
  }
}

TEST_CASE("Values out of range are refused") {
  CheckRefused("training.dropout", "1", "from 0 to below 1");
  CheckRefused("training.dropout", "nan", "from 0 to below 1");
  CheckRefused("training.eval_frequency", "0", "of 1 or more");
  CheckRefused("training.max_steps", "2.5", "whole number");
  CheckRefused("training.optimizer.learn_rate", "-1", "of 0 or more");
  CheckRefused("training.optimizer", "3", "must be a section");
  CheckRefused("training.batcher.size", "0", "starts below 1");
  CheckRefused("training.train_corpus", "corpora.test", "no section");
  CheckRefused("components.ner.model.tok2vec.width", "96", "the encoder's width is 48");
  CheckRefused("components.ner.model.tok2vec.upstream", "other", "no tok2vec");
  CheckRefused("components.tok2vec.model.embed.rows", "[5]", "1 numbers for 2 attrs");
  CheckRefused("components.tok2vec.model.embed.attrs", R"(["ORTH", "COLOUR"])", "COLOUR");
  CheckBadInput(Parse("", {{"paths.dev", "null"}}), "give --paths.dev FILE");
}

TEST_CASE("What peertrain lacks is refused when it would have an effect") {
  CheckBadInput(Parse("", {{"components.ner.source", "en_core_web_sm"}}), "keep one");
  CheckRefused("components.ner.factory", "parser", "add it to training.frozen_components");
  CheckRefused("components.ner.factory", "nre", "did you mean ner?");
  CheckRefused("components.ner.incorrect_spans_key", "bad", "incorrect spans");
  CheckRefused("components.ner.model.extra_state_tokens", "true", "set it to false");
  CheckRefused("nlp.pipeline", R"(["tok2vec"])", "nothing that peertrain can train");
  CheckRefused("nlp.pipeline", R"(["tok2vec", "ner", "ner"])", "twice");
  CheckRefused("training.frozen_components", R"(["nre"])", "did you mean ner?");
  CheckBadInput(Parse("", {{"nlp.pipeline", R"(["ner", "tok2vec"])"}}), "no tok2vec");
  CheckBadInput(Parse("", {{"training.frozen_components", R"(["tok2vec"])"}}),
                "never been trained");
  CheckRefused("training.score_weights.speed", "0.5", "no score that can be weighted");
  CheckRefused("corpora.train.augmenter", R"({"@augmenters": "spacy.lower_case.v1"})", "augmenter");
  CheckRefused("initialize.lookups", R"({"@misc": "spacy.LookupsDataLoader.v1"})", "only spaCy");
  CHECK(Unwrap(Parse("[training.score_weights]\ntag_acc = 0.0\nents_per_type = null\n"
                     "[initialize.components.ner]\n[pretraining]\nmax_epochs = 3\n"))
            .warnings.empty());
}

TEST_CASE("What cannot matter to the result only warns") {
  CheckWarns(Parse("[training.logger]\n@loggers = \"spacy.WandbLogger.v3\"\nproject_name = \"x\""),
             "spacy.WandbLogger.v3");
  CheckWarns(Parse("", {{"training.annotating_components", R"(["ner"])"}}), "no annotations");
  CheckWarns(Parse("", {{"training.score_weights.dep_las", "0.5"}}), "has no effect");
  CheckWarns(Parse("[training]\nseed = 1", {{"system.seed", "2"}}), "has no effect");
  CheckWarns(Parse("[components.tagger]\nfactory = \"tagger\""), "not in nlp.pipeline");
  CheckWarns(Parse("[notes]\nauthor = \"me\""), "nothing refers to it");
}

TEST_CASE("Components may have any name") {
  const std::string text =
      absl::StrReplaceAll(kConfig, {{"components.tok2vec", "components.cnn"},
                                    {"components.ner", "components.drugs"},
                                    {R"("tok2vec", "ner")", R"("cnn", "drugs")"}});
  const PipelineLayout layout = Unwrap(ParseConfig("my.cfg", text, {})).layout;
  CHECK(layout.components.at(0).name == "cnn");
  CHECK(layout.components.at(1).name == "drugs");
}

TEST_CASE("A component with only a factory gets spaCy's model, with an encoder of its own") {
  const Config config =
      Unwrap(Parse("[components.senter]\nfactory = senter\n"
                   "[components.cats]\nfactory = \"textcat\"\n",
                   {{"nlp.pipeline", R"(["tok2vec", "senter", "ner", "cats"])"},
                    {"components.senter.model.tok2vec.width", "20"}}));
  const ModelSpec& spec = config.layout.spec;
  REQUIRE(spec.heads.size() == 3);
  const EncoderSpec& senter = spec.encoders.at(spec.heads[0].encoder);
  CHECK(senter.prefix == "senter.");
  CHECK(senter.width == 20);
  CHECK(senter.rows == std::vector<int>{2000, 1000, 1000, 1000});
  CHECK(spec.encoders.at(spec.heads[1].encoder).prefix.empty());
  CHECK(spec.heads[2].textcat.kind == TextcatSpec::Kind::kEnsemble);
  CHECK(config.training.score_weights.at("sents_f") == Approx(1.0 / 3));
  CHECK(config.training.train.options.categories);
  CHECK_FALSE(config.training.train.options.classes[kTagTask]);
}

TEST_CASE("Score weights are added to the default and normalized") {
  const ScoreWeights weights =
      Unwrap(Parse("", {{"training.score_weights.ents_r", "3"}})).training.score_weights;
  CHECK(weights == ScoreWeights{{"ents_f", 0.25}, {"ents_r", 0.75}});
  CheckBadInput(Parse("", {{"training.score_weights.ents_f", "null"}}), "all zero");
}

TEST_CASE("Workers compare settings but not file names") {
  const auto values = Unwrap(Parse("")).values;
  CHECK(Unwrap(Parse("", {{"paths.train", "elsewhere.spacy"}})).values == values);
  CHECK(Unwrap(Parse("", {{"training.batcher.size.stop", "999"}})).values != values);
}

TEST_CASE("A trained pipeline's training sections do not matter") {
  const std::string text = kConfig + std::string("[training]\nseed = ${gone.away}\nodd = 1\n");
  CHECK(Unwrap(ParsePipelineLayout("config.cfg", text)).spec.margin() == 6);
}

TEST_CASE("Schedules give Thinc's values") {
  CheckSeries("0.5", {0.5, 0.5});
  CheckSeries("[3, 2, 1]", {3, 2, 1, 1});
  CheckSeries(R"({"@schedules": "compounding.v1", "start": 1, "stop": 5, "compound": 2})",
              {1, 2, 4, 5, 5});
  CheckSeries(R"({"@schedules": "compounding.v1", "start": 8, "stop": 3, "compound": 0.5})",
              {8, 4, 3, 3});
  CheckSeries(R"({"@schedules": "decaying.v1", "base_rate": 6, "decay": 1, "t": 1})", {3, 2, 1.5});
  CheckSeries(R"({"@schedules": "warmup_linear.v1", "initial_rate": 4, "warmup_steps": 2,
                  "total_steps": 6})",
              {0, 2, 4, 3, 2, 1, 0, 0});
  CheckSeries(R"({"@schedules": "slanted_triangular.v1", "max_rate": 8, "num_steps": 8,
                  "cut_frac": 0.25, "ratio": 4})",
              {5, 8, 7, 6, 5, 4, 3, 2});
  CheckSeries(R"({"@schedules": "cyclic_triangular.v1", "min_lr": 1, "max_lr": 3, "period": 2})",
              {2, 3, 2, 1, 2, 3});
  CheckSeries(R"({"@schedules": "constant_then.v1", "rate": 9, "steps": 2, "schedule": [1, 2]})",
              {9, 9, 1, 2, 2});
}

}  // namespace
}  // namespace peertrain::trainer
