#include "peertrain/safetensors.h"

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <limits>

#include "base/status.h"
#include "lib/threaded_job.h"
#include "support/scratch_dir.h"

namespace peertrain::test {
namespace {

using Floats = std::vector<float>;

template <typename T>
std::string Bytes(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

std::string File(const std::string& json, const std::string& data) {
  return Bytes<uint64_t>({json.size()}) + json + data;
}

// A file of the one tensor "a.w".
std::string FileOf(const std::string& dtype, const std::string& shape, const std::string& data) {
  return File(absl::StrCat(R"({"a.w":{"dtype":")", dtype, R"(","shape":)", shape,
                           R"(,"data_offsets":[0,)", data.size(), "]}}"),
              data);
}

std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Model ModelOf(const Shape& shape) {
  Model model;
  model.Add({"a", "w"}, shape, Constant(-1));
  return model;
}

// The initial values from `offset` on.
Floats Initial(const Model& model, int index, int64_t offset = 0) {
  Floats values(model.params()[index].size() - offset);
  model.params()[index].Initialize(/*seed=*/0, offset, values);
  return values;
}

absl::Status SaveInitial(const Model& model, const std::string& path) {
  ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({}), {.placement = Placement{}}));
  RETURN_IF_ERROR(worker.Finish());
  return SaveSafetensors(worker, path);
}

TEST_CASE("Format 1 still loads, and is still what is written") {
  const std::string path = PEERTRAIN_SOURCE_DIR "/tests/data/format-1.safetensors";
  Model model;
  model.Add({"dense", "weight"}, {2, 3}, Constant(0));
  model.Add({"", "scale"}, {1}, Constant(0));
  model.Add({"naïve \"layer\"\n", "b"}, {2}, Constant(0), {.frozen = true});
  CHECK(Unwrap(LoadSafetensors(model, path)).size() == 3);
  CHECK(Initial(model, 0) == Floats{1, 2, 3, 4, 5, 6});
  CHECK(Initial(model, 1) == Floats{0.5});
  CHECK(Initial(model, 2) == Floats{-1, -2});
  CHECK(model.params()[2].options.frozen);

  const ScratchDir dir;
  REQUIRE_OK(SaveInitial(model, dir / "again"));
  CHECK(Contents(dir / "again") == Contents(path));
  CHECK(dir.List() == std::set<std::string>{"again"});
}

TEST_CASE("A sparse table of several slices is loaded by its owners and saved by one worker") {
  const ScratchDir dir;
  Model dense;
  dense.Add({"a", "w"}, {1100, 1000}, Normal(0, 1));
  REQUIRE_OK(SaveInitial(dense, dir / "in"));

  const bool on_rank_zero = GENERATE(false, true);
  const JobOptions options = {.initialize_on_rank_zero = on_rank_zero};
  const auto statuses = RunWorkers(3, options, [&](const JobOptions& own) {
    Model model;
    model.Add({"a", "w"}, {1100, 1000}, Constant(0), {.sparse = true});
    if (!on_rank_zero || own.placement->rank == 0) {
      RETURN_IF_ERROR(LoadSafetensors(model, dir / "in").status());
    }
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Sgd({}), own));
    ASSIGN_OR_RETURN(Pause pause, worker.BeginPause());
    if (worker.rank() == 1) RETURN_IF_ERROR(SaveSafetensors(pause, dir / "out"));
    return worker.Finish();
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
  CHECK((Contents(dir / "out") == Contents(dir / "in")));
}

TEST_CASE("A pause saves the latest values or their averages") {
  const ScratchDir dir;
  Model model = ModelOf({1});
  Worker worker = Unwrap(
      Worker::Join(model, Sgd({.learn_rate = 1}).WithAverages(0.125), {.placement = Placement{}}));
  Batch batch = Unwrap(worker.BeginBatch());
  REQUIRE_OK(batch.SetGradient({0}, Floats{8}));
  REQUIRE_OK(batch.End({}));
  CheckError(SaveSafetensors(worker, dir / "m"), absl::StatusCode::kFailedPrecondition, "Finish");
  Pause pause = Unwrap(worker.BeginPause());
  for (const auto& [weights, value] : {std::pair(Weights::kLatest, -9), {Weights::kAveraged, -8}}) {
    REQUIRE_OK(SaveSafetensors(pause, dir / "m", weights));
    REQUIRE_OK(LoadSafetensors(model, dir / "m"));
    CHECK(Initial(model, 0)[0] == value);
  }
  REQUIRE_OK(worker.Finish());
}

TEST_CASE("A save that fails leaves the earlier file and nothing else") {
  const ScratchDir dir;
  const std::string path = dir.Write("m", "earlier");
  CheckBadInput(SaveInitial(ModelOf({1}), dir / "no/m"), "no/m: No such file");
  CheckBadInput(SaveInitial(ModelOf({1}), dir / "."), "not a regular file");

  Model odd;
  odd.Add({"a.b", "c"}, {1}, Constant(0));
  SECTION("two keys with one name") {
    odd.Add({"a", "b.c"}, {1}, Constant(0));
    CheckBadInput(SaveInitial(odd, path), "a.b/c and a/b.c would both be the tensor a.b.c");
  }
  SECTION("a sparse table after the job") {
    odd.Add({"t", "E"}, {2, 2}, Constant(0), {.sparse = true});
    CheckError(SaveInitial(odd, path), absl::StatusCode::kFailedPrecondition, "t/E is a sparse");
  }
  SECTION("averages that were not kept") {
    Worker worker = Unwrap(Worker::Join(odd, Sgd({}), {.placement = Placement{}}));
    Pause pause = Unwrap(worker.BeginPause());
    CHECK_FALSE(SaveSafetensors(pause, path, Weights::kAveraged).ok());
    REQUIRE_OK(worker.Finish());
  }
  SECTION("no room") {
    rlimit before = {};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
    const rlimit small = {1000, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const absl::Status status = SaveInitial(ModelOf({500}), path);
    setrlimit(RLIMIT_FSIZE, &before);
    std::signal(SIGXFSZ, handler);
    CheckError(status, absl::StatusCode::kDataLoss, "File too large");
  }
  CHECK(Contents(path) == "earlier");
  CHECK(dir.List() == std::set<std::string>{"m"});
}

TEST_CASE("F16, BF16 and F64 are converted, from any offset") {
  const ScratchDir dir;
  const auto load = [&](const std::string& dtype, const std::string& data, int64_t size) {
    Model model = ModelOf({size});
    const std::string file = FileOf(dtype, absl::StrCat("[", size, "]"), data);
    REQUIRE_OK(LoadSafetensors(model, dir.Write(dtype, file)));
    return Initial(model, 0, /*offset=*/1);
  };
  const float inf = std::numeric_limits<float>::infinity();
  CHECK(load("F16", Bytes<uint16_t>({0, 0x3c00, 0xc100, 0x7bff, 0x0001, 0x83ff, 0xfc00}), 7) ==
        Floats{1, -2.5, 65504, 0x1p-24, -1023 * 0x1p-24, -inf});
  CHECK(load("BF16", Bytes<uint16_t>({0, 0x3f80, 0xc020}), 3) == Floats{1, -2.5});

  std::vector<double> many(70'000);
  for (int i = 0; i < many.size(); ++i) many[i] = i + 0.1;
  CHECK((load("F64", Bytes(many), 70'000) == Floats(many.begin() + 1, many.end())));
}

TEST_CASE("A file within another is opened, and its tensors fill parameters of any name") {
  const ScratchDir dir;
  const std::string inner = FileOf("F32", "[2]", Bytes<float>({3, 4}));
  const std::string path = dir.Write("outer", "abc" + inner + "z");
  const auto tensors = OpenSafetensors(path, 3, inner.size());
  REQUIRE_OK(tensors);
  Model model;
  model.Add({"other", "name"}, tensors->at("a.w").shape, tensors->at("a.w").initializer);
  CHECK(Initial(model, 0) == Floats{3, 4});

  CHECK(absl::IsInvalidArgument(OpenSafetensors(path).status()));
  CHECK(absl::IsInvalidArgument(OpenSafetensors(path, 3, inner.size() - 1).status()));
  CHECK(absl::IsInvalidArgument(OpenSafetensors(path, 3, inner.size() + 2).status()));
  const auto whole_numbers = OpenSafetensors(dir.Write("i", FileOf("I32", "[1]", "abcd")));
  CHECK(whole_numbers->at("a.w").initializer == nullptr);
}

TEST_CASE("A file that differs from the model is refused, unless that difference is allowed") {
  const ScratchDir dir;
  Model saved;
  saved.Add({"a", "w"}, {2}, Constant(1));
  saved.Add({"head", "w"}, {2, 3}, Constant(2));
  REQUIRE_OK(SaveInitial(saved, dir / "m"));

  Model model = ModelOf({2});
  model.SetFact("labels", "x y");
  LoadOptions needed;
  std::string error;
  SECTION("extra") {
    needed.allow_extra = true;
    error = "no parameter for tensor head.w of shape [2, 3]";
  }
  SECTION("another shape") {
    model.Add({"head", "w"}, {3, 2}, Constant(7));
    needed.allow_other_shapes = true;
    error = "head.w has shape [2, 3], but the model has head/w of shape [3, 2]";
  }
  SECTION("missing") {
    model.Add({"head", "w"}, {2, 3}, Constant(0));
    model.Add({"new", "w"}, {4}, Constant(7));
    needed.allow_missing = true;
    error = "no tensor new.w for new/w of shape [4]";
  }
  const LoadOptions others = {!needed.allow_missing, !needed.allow_extra,
                              !needed.allow_other_shapes};
  CheckBadInput(LoadSafetensors(model, dir / "m", others), error);
  CHECK(Initial(model, 0) == Floats{-1, -1});

  CHECK(Unwrap(LoadSafetensors(model, dir / "m", needed)).size() == 1 + needed.allow_missing);
  CHECK(Initial(model, 0) == Floats{1, 1});
  CHECK(model.facts().at("labels") == "x y");
  if (!needed.allow_extra) CHECK(Initial(model, model.params().size() - 1)[0] == 7);

  Model unrelated = ModelOf({9});
  CheckBadInput(LoadSafetensors(unrelated, dir / "m", {true, true, true}), "none of its tensors");
}

TEST_CASE("A damaged file is refused with its cause") {
  const ScratchDir dir;
  const std::string data = Bytes<float>({1, 2});
  const std::string good = FileOf("F32", "[2]", data);
  const std::string entry = R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not a safetensors file"},
      {"version https://git-lfs.github.com/spec/v1", "not a safetensors file"},
      {good.substr(0, 20), "cut short: its header"},
      {good.substr(0, good.size() - 1), "cut short: its tensors take 8 bytes, but 7 follow"},
      {good + "x", "too long"},
      {File("{\"a.w\":", data), "not valid JSON"},
      {File("{\"a\":" + std::string(5000, '[') + std::string(5000, ']') + "}", ""), "nests"},
      {File(R"({"\")" + std::string(50, '[') + R"(":3})", ""), "[[[ has no \"dtype\""},
      {File(R"({"a.w":3})", data), "a.w has no \"dtype\""},
      {File(R"({"a.w":{"dtype":"F32","shape":[2],"data_offsets":[8]}})", data), "data_offsets [8]"},
      {File("{\"a.w\":" + entry + ",\"b\":" + entry + "}", data), "b begins at byte 0"},
      {File(R"({"__metadata__":{"peertrain_format":"2"}})", ""), "peertrain_format is \"2\""},
      {FileOf("F32", "[3]", data), "has 8 bytes, but F32 of shape [3] takes 12"},
      {FileOf("F32", "[4294967296,4294967296]", ""), "has 0 bytes"},
      {FileOf("F32", "[-2]", data), "other than a count"},
      {FileOf("F32", "[2.5]", data), "other than a count"},
      {FileOf("I32", "[2]", data), "is I32, but a/w needs F32"}};
  Model model = ModelOf({2});
  for (const auto& [bytes, cause] : cases) {
    CheckBadInput(LoadSafetensors(model, dir.Write("m", bytes)), cause);
  }
  CheckBadInput(LoadSafetensors(model, dir / "none"), "none: No such file");
  CheckBadInput(LoadSafetensors(model, dir / "."), "not a regular file");
  CHECK(Initial(model, 0) == Floats{-1, -1});
}

TEST_CASE("A loaded file may be replaced or deleted, but is not trusted once written in place") {
  const ScratchDir dir;
  const std::string path = dir.Write("m", FileOf("F32", "[]", Bytes<float>({3})));
  Model model = ModelOf({1});
  REQUIRE_OK(LoadSafetensors(model, path));
  SECTION("replaced") {
    REQUIRE_OK(SaveInitial(ModelOf({5}), path));
    CHECK(Initial(model, 0) == Floats{3});
  }
  SECTION("deleted") {
    std::filesystem::remove(path);
    CHECK(Initial(model, 0) == Floats{3});
  }
  SECTION("written in place") {
    dir.Write("m", FileOf("F32", "[2]", Bytes<float>({4, 5})));
    CHECK(std::isnan(Initial(model, 0)[0]));
    CheckBadInput(Worker::Join(model, Sgd({}), {.placement = Placement{}}), "a/w");
  }
}

}  // namespace
}  // namespace peertrain::test
