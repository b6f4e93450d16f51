#include "spacy_io/pipeline.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/staging_folder.h"
#include "io/files.h"
#include "io/msgpack.h"
#include "spacy_io/model_nodes.h"
#include "spacy_io/trained_components.h"
#include "spacy_io/vocab.h"
#include "support/ner_sizes.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::trainer {
namespace {

using test::CheckBadInput;
using test::Unwrap;
using Strings = std::vector<std::string>;

std::string Names(const Moves& moves) {
  std::string names;
  for (const Tag tag : moves.classes) {
    names += "-BILUO"[static_cast<int>(tag.move)];
    names += (tag.label == kNoLabel ? "" : moves.labels[tag.label]) + " ";
  }
  return names;
}

absl::StatusOr<Moves> FromJson(const std::string& json) {
  return ParseMoves(MsgWriter().Map(1).String("moves").String(json).Take());
}

// Its weights count up from `first`.
Pipeline MakePipeline(float first) {
  const Moves moves = MovesFromCounts(Strings{"a", "b"}, std::vector<int64_t>{2, 5});
  const NerSizes sizes{.attrs = {"ORTH", "SHAPE"}, .rows = {500, 7}, .width = 8, .depth = 2};
  Pipeline pipeline = {.layout = {.components = {{"tok2vec", "tok2vec", 0}, {"ner", "ner", -1, 0}},
                                  .spec = sizes.With(moves.classes)},
                       .config = "config",
                       .tokenizer = "rules",
                       .labels = {.entities = moves.labels},
                       .moves = moves,
                       .performance = R"({"ents_f":0.5})"};
  (*pipeline.kept)["vocab/lookups.bin"] =
      MsgWriter().Map(1).String("lexeme_norm").Map(1).Integer(UINT64_MAX).String("norm").Take();
  const ModelSpec& spec = pipeline.layout.spec;
  for (const auto& nodes :
       {EncoderNodes(spec.encoders[0], 0), HeadNodes(spec, spec.heads[0], true)}) {
    for (const ModelNode& node : nodes) {
      for (const auto& [name, shape] : node.shapes) {
        SpacyTensor& tensor = pipeline.tensors[node.layer + "/" + name] = {shape};
        int64_t size = 1;
        for (const int64_t dim : shape) size *= dim;
        while (tensor.values.size() < size) tensor.values.push_back(first++);
      }
    }
  }
  return pipeline;
}

void CheckHolds(const std::string& dir, const Pipeline& expected) {
  const Pipeline found = Unwrap(ReadPipeline(dir, expected.layout));
  CHECK(found.config == expected.config);
  CHECK(found.tokenizer == expected.tokenizer);
  CHECK(Unwrap(ReadNorms(dir)) == NormTable{{UINT64_MAX, "norm"}});
  CHECK(found.performance == expected.performance);
  CHECK(Names(found.moves) == Names(expected.moves));
  for (const auto& [name, tensor] : expected.tensors) {
    INFO(name);
    CHECK((found.tensors.at(name).values == tensor.values));
  }
}

// As the folder's next writer.
absl::Status Save(const std::string& dir, const Pipeline& pipeline, bool again = false) {
  const std::filesystem::path parent = std::filesystem::path(dir + "/..").lexically_normal();
  ASSIGN_OR_RETURN(const auto staging, StagingFolder::Create(parent));
  RETURN_IF_ERROR(staging->FenceOffEarlierWriters());
  return WritePipeline(dir, pipeline, SerializePipeline(pipeline), *staging, again);
}

// Saves in a child process whose files cannot grow beyond `bytes`. Returns its wait status.
int SaveWithLimit(const std::string& dir, const Pipeline& pipeline, rlim_t bytes,
                  void (*at_limit)(int)) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit = {bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, at_limit);
    _exit(Save(dir, pipeline).ok() ? 0 : 1);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

TEST_CASE("Classes go by move, then by falling count and label") {
  const Moves moves = MovesFromCounts(Strings{"a", "b", "c", "dev"}, std::vector<int64_t>{1, 1, 9});
  CHECK(moves.labels == Strings{"a", "b", "c"});
  CHECK(Names(moves) == "Bc Bb Ba Ic Ib Ia Lc Lb La Uc Ub Ua U O ");
  CHECK(Names(Unwrap(ParseMoves(SerializeMoves(moves)))) == Names(moves));
}

TEST_CASE("Labels that were added later follow O, in the order of their adding") {
  const std::string counts = R"("a":-1,"m":4,"z":-2)";
  const Moves moves = Unwrap(FromJson(R"({"1":{)" + counts + R"(},"2":{)" + counts + R"(},"3":{)" +
                                      counts + R"(},"4":{"":1,)" + counts + R"(},"5":{"":1}})"));
  CHECK(Names(moves) == "Bm Im Lm Um U O Ba Ia La Ua Bz Iz Lz Uz ");
}

TEST_CASE("Moves that could strand the decoder are refused") {
  CheckBadInput(FromJson(R"({"1":{"a":1},"2":{},"3":{},"4":{},"5":{"":1}})"), "for \"a\"");
  CheckBadInput(FromJson(R"({"1":{},"2":{},"3":{},"4":{},"5":{}})"), "move O");
  CheckBadInput(FromJson("{"), "damaged");
}

TEST_CASE("A component's name must not be another part of the folder") {
  REQUIRE_OK(CheckComponentName("my ner"));
  CheckBadInput(CheckComponentName(GENERATE("vocab", "tokenizer", "../x", "")), "Rename");
}

TEST_CASE("A saved pipeline") {
  const test::ScratchDir scratch;
  const std::string dir = scratch / "model";
  Pipeline pipeline = MakePipeline(0);
  REQUIRE_OK(Save(dir, pipeline));

  SECTION("reads back the same, and is replaced without leftovers") {
    CheckHolds(dir, pipeline);
    scratch.Write("model/stale", "");
    REQUIRE_OK(Save(dir + "/", MakePipeline(1)));
    CheckHolds(dir, MakePipeline(1));
    CHECK_FALSE(std::filesystem::exists(dir + "/stale"));
    CHECK(scratch.List() == std::set<std::string>{"model"});
  }
  SECTION("takes over the kept files of the same job's last save, unless they were changed") {
    const std::string lookups = dir + "/vocab/lookups.bin";
    std::filesystem::create_hard_link(lookups, scratch / "first");
    REQUIRE_OK(Save(dir, pipeline, /*again=*/true));
    CHECK(std::filesystem::equivalent(lookups, scratch / "first"));
    std::filesystem::resize_file(lookups, 1);
    REQUIRE_OK(Save(dir, pipeline, /*again=*/true));
    CheckHolds(dir, pipeline);
  }
  SECTION("takes new labels after its own, with no weights and the lowest bias") {
    const std::vector<float> bias = pipeline.tensors["ner.upper/b"].values;
    pipeline.labels.entities = {"a", "b", "z", "c"};
    AddLabels(4, pipeline.layout.spec.heads[0], pipeline);
    CHECK(Names(pipeline.moves).ends_with("U O Bz Iz Lz Uz Bc Ic Lc Uc "));
    CHECK(pipeline.tensors["ner.upper/W"].values.back() == 0);
    CHECK(pipeline.tensors["ner.upper/b"].values[9] == bias[9]);
    CHECK(pipeline.tensors["ner.upper/b"].values[17] == bias[0]);
    REQUIRE_OK(Save(dir, pipeline));
    CheckHolds(dir, pipeline);
  }
  SECTION("survives a save that runs out of room") {
    const int status = SaveWithLimit(dir, MakePipeline(1), 10'000, SIG_IGN);
    CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 1));
    CheckHolds(dir, pipeline);
    CHECK(scratch.List() == std::set<std::string>{"model"});
  }
  SECTION("survives a save that is killed, which the next one tidies up") {
    const int status = SaveWithLimit(dir, MakePipeline(1), 10'000, [](int) { raise(SIGKILL); });
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    CheckHolds(dir, pipeline);
    REQUIRE_OK(Save(dir, pipeline));
    CHECK(scratch.List() == std::set<std::string>{"model"});
  }
  SECTION("is refused under a config of other sizes") {
    pipeline.layout.spec.encoders[0].rows[1] = 9;
    CheckBadInput(ReadPipeline(dir, pipeline.layout), "embed.1/E has the shape [7, 8]");
    pipeline.layout.spec.encoders[0].depth = 3;
    CheckBadInput(ReadPipeline(dir, pipeline.layout), "layers");
  }
  SECTION("is refused with a truncated file") {
    const std::string name =
        GENERATE("tok2vec/model", "ner/model", "ner/moves", "meta.json", "vocab/lookups.bin");
    const std::string bytes = Unwrap(ReadFile(dir + "/" + name));
    scratch.Write("model/" + name, bytes.substr(0, bytes.size() / 2));
    absl::Status status = ReadPipeline(dir, pipeline.layout).status();
    status.Update(ReadNorms(dir).status());
    CheckBadInput(status, name);
  }
  SECTION("is refused in a later format") {
    scratch.Write("model/meta.json", R"({"peertrain": {"format": 2}})");
    CheckBadInput(ReadPipelineConfig(dir), "Upgrade peertrain");
  }
  SECTION("is pointed to from its output folder") {
    std::filesystem::rename(dir, scratch / "model-best");
    CheckBadInput(ReadPipelineConfig(scratch / ""), scratch / "model-best");
  }
}

}  // namespace
}  // namespace peertrain::trainer
