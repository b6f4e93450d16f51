#include "training/job_record.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "absl/strings/match.h"
#include "base/staging_folder.h"
#include "config/config.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;
using test::Unwrap;
using Names = std::set<std::string>;

const Names kSaved = {"metrics.jsonl", "model-best", "model-last", "report.html"};

std::string Line(int batches) { return absl::StrCat(R"({"batches":)", batches, "}\n"); }

bool IsEmptied(const std::string& path) {
  return path.ends_with(".peertrain") && fs::is_empty(path);
}

// Its tokenizer file tells who saved it.
Pipeline PipelineBy(const std::string& writer) {
  const std::string dir = PEERTRAIN_SOURCE_DIR "/tests/data/pipeline-format-1";
  const PipelineLayout layout = Unwrap(ParsePipelineLayout(dir, Unwrap(ReadPipelineConfig(dir))));
  Pipeline pipeline = Unwrap(ReadPipeline(dir, layout));
  pipeline.tokenizer = writer;
  return pipeline;
}

// The pause after `batches`, in a job that has one every 10.
absl::Status Evaluate(OutputFolder& output, const std::string& writer, int batches) {
  RETURN_IF_ERROR(output.Claim(batches - 10));
  RETURN_IF_ERROR(output.Save({PipelineBy(writer), /*best=*/true}, Line(batches), {}));
  return output.FinishSaving();
}

TEST_CASE("The trainer's state of format 1 is still read") {
  const std::string kept =
      R"({"batches":40,"best_batches":30,"best_score":0.30000000000000004,)"
      R"("evaluation_seconds":0.5,"evaluations":4,"first_batch_at":0.25,"improved_at":20,)"
      R"("loss":1234.5678901234567,"resumed_at":2.5,"rollbacks":3,"saved_at":2.75,)"
      R"("train_seconds":1.75,"trainer_state":1,"words":9000000000})";
  JobState state = Unwrap(ParseJobState(kept));
  CHECK(state.best.score == 0.1 + 0.2);
  CHECK(state.best.improved_at == 20);
  CHECK(state.words == 9'000'000'000);
  CHECK(TotalSeconds(state.time_split) == 0);
  state.time_split = {.data = 1, .compute = 2, .wait = 3, .optimizer = 4, .pause = 5};
  const std::string split =
      R"("time_split":{"compute":2.0,"data":1.0,"optimizer":4.0,"pause":5.0,"wait":3.0},)";
  CHECK(Serialize(state) == std::string(kept).insert(kept.find(R"("train_seconds")"), split));
  CHECK(Unwrap(ParseJobState(Serialize(state))).time_split.optimizer == 4);
  state.loss = std::numeric_limits<double>::infinity();
  CHECK(Unwrap(ParseJobState(Serialize(state))).loss == state.loss);

  test::CheckBadInput(ParseJobState(R"({"trainer_state":2})"), "Upgrade peertrain");
  test::CheckBadInput(ParseJobState(R"({"trainer_state":1})"), "has no number for");
  test::CheckBadInput(ParseJobState("\xff"), "not from `peertrain train`");
}

TEST_CASE("Scores go back at a rollback, but the clock and the count of rollbacks go on") {
  const std::string saved = Serialize({.evaluations = 2, .saved_at = 1e6, .rollbacks = 1});
  const Restart restart{.batches = 24, .states = {saved}};

  JobRecord resumed("", Arrival::kFounder);
  REQUIRE_OK(resumed.Restore(restart));
  CHECK(resumed.state().rollbacks == 1);
  CHECK(resumed.Seconds() >= 1e6);
  resumed.BeginTraining();
  for (const int rollbacks : {2, 3}) {
    resumed.state().evaluations = 5;
    const double before = resumed.Seconds();
    REQUIRE_OK(resumed.Restore(restart));
    CHECK(resumed.state().evaluations == 2);
    CHECK(resumed.state().rollbacks == rollbacks);
    CHECK(resumed.Seconds() >= before);
  }
  REQUIRE_OK(resumed.Restore({}));
  CHECK(resumed.state().evaluations == 0);

  JobRecord late("", Arrival::kExtra);
  REQUIRE_OK(late.Restore(restart));
  CHECK(late.state().rollbacks == 2);
  CHECK(late.restarted_at() == 24);
}

TEST_CASE("A snapshot waits for the models that it stands for") {
  const test::ScratchDir dir;
  JobRecord record(dir / "", Arrival::kFounder);
  REQUIRE_OK(record.output()->Claim(0));
  REQUIRE_OK(record.output()->Save({PipelineBy("first"), /*best=*/true}, Line(10), {}));
  REQUIRE_OK(record.Save());
  CHECK(Unwrap(ReadFile(dir / "metrics.jsonl")) == Line(10));
}

TEST_CASE("The output folder after its writer has changed") {
  const test::ScratchDir dir;
  OutputFolder old(dir / "");
  OutputFolder next(dir / "");
  for (const int batches : {10, 20, 30}) REQUIRE_OK(Evaluate(old, "old", batches));
  const auto check_holds = [&](const std::string& writer, const std::string& metrics) {
    CHECK(Unwrap(ReadFile(dir / "model-best/tokenizer")) == writer);
    CHECK(Unwrap(ReadFile(dir / "model-last/tokenizer")) == writer);
    CHECK(Unwrap(ReadFile(dir / "metrics.jsonl")) == metrics);
    old.Release();
    next.Release();
    Names names = dir.List();
    std::erase_if(names, [&](const auto& name) { return IsEmptied(dir / name); });
    CHECK(std::erase_if(names, [](const auto& name) { return name.starts_with("events."); }) == 1);
    CHECK(names == kSaved);
    const std::string status = absl::StrCat("after ", std::ranges::count(metrics, '\n'), " eval");
    CHECK(absl::StrContains(Unwrap(ReadFile(dir / "report.html")), status));
  };

  SECTION("has no later line, torn line or summary") {
    REQUIRE_OK(old.WriteSummary("{}"));
    dir.Write("metrics.jsonl", Line(10) + Line(20) + R"({"batches":3)");
    REQUIRE_OK(Evaluate(next, "next", 20));
    check_holds("next", Line(10) + Line(20));
  }

  SECTION("is closed to the old one, which fails only if no rollback explains that") {
    REQUIRE_OK(old.Claim(30));
    REQUIRE_OK(Evaluate(next, "next", 20));
    REQUIRE_OK(old.Save({PipelineBy("old"), /*best=*/true}, Line(40), {}));
    REQUIRE_OK(old.WriteSummary("{}"));
    CHECK_FALSE(old.CheckKept().ok());
    test::CheckError(Evaluate(old, "old", 50), absl::StatusCode::kInternal, "moved or deleted");
    check_holds("next", Line(10) + Line(20));
    REQUIRE_OK(old.CheckKept());
  }

  SECTION("is not taken by a claim alone, or by one from before the writer's") {
    OutputFolder frozen(dir / "");
    REQUIRE_OK(frozen.Claim(0));
    REQUIRE_OK(Evaluate(next, "next", 20));
    REQUIRE_OK(frozen.Save({PipelineBy("frozen"), /*best=*/true}, Line(10), {}));
    frozen.Release();
    REQUIRE_OK(frozen.Claim(0));
    REQUIRE_OK(Evaluate(next, "next", 30));
    frozen.Release();
    check_holds("next", Line(10) + Line(20) + Line(30));
  }

  SECTION("can go back to the old one") {
    REQUIRE_OK(Evaluate(next, "next", 20));
    old.Release();
    REQUIRE_OK(Evaluate(old, "old again", 30));
    check_holds("old again", Line(10) + Line(20) + Line(30));
  }

  SECTION("keeps only a few emptied event files") {
    for (int rollback = 0; rollback < 7; ++rollback) {
      old.Release();
      REQUIRE_OK(Evaluate(old, "old", 10));
    }
    check_holds("old", Line(10));
    CHECK(dir.List().size() == kSaved.size() + 1 + 4);
  }

  SECTION("gets back a best model that a kill left aside") {
    const auto killed = Unwrap(StagingFolder::Create(dir / ""));
    fs::rename(dir / "model-best", killed->path() / "model-best.old");
    REQUIRE_OK(next.Claim(30));
    REQUIRE_OK(next.Save({PipelineBy("old"), /*best=*/false}, Line(40), {}));
    REQUIRE_OK(next.FinishSaving());
    check_holds("old", Line(10) + Line(20) + Line(30) + Line(40));
  }
}

}  // namespace
}  // namespace peertrain::trainer
