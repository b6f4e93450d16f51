#include "peertrain/proxy.h"

#include <array>
#include <cmath>
#include <future>

#include "base/status.h"
#include "lib/threaded_job.h"

namespace peertrain::test {
namespace {

using Floats = std::vector<float>;

Key W() { return {"dense", "W"}; }
Key B() { return {"dense", "b"}; }

// With Step(), an update subtracts the mean gradient.
Model TwoParams() {
  Model model;
  model.Add(W(), {2}, Constant(10));
  model.Add(B(), {1}, Constant(20));
  return model;
}
Optimizer Step() { return Sgd({.learn_rate = 1}); }

Worker Alone(const Model& model, JobOptions options = {}) {
  options.placement = Placement{};
  return Unwrap(Worker::Join(model, Step(), options));
}

Floats Copy(TensorView<const float> view) { return {view.begin(), view.end()}; }
Floats Got(PeerProxy& proxy, const Key& key) { return Copy(Unwrap(proxy.Get(key))); }

// Runs `body` on each worker, then the proxy's Finish. Returns the final values by rank.
std::vector<Floats> RunProxies(const Model& model, int workers, const JobOptions& options,
                               const std::function<absl::Status(PeerProxy&, int rank)>& body) {
  std::vector<Floats> finals(workers);
  const auto statuses = RunWorkers(workers, options, [&](const JobOptions& own) {
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, Step(), own));
    PeerProxy proxy(worker);
    RETURN_IF_ERROR(body(proxy, worker.rank()));
    RETURN_IF_ERROR(proxy.Finish());
    for (int index = 0; index < model.params().size(); ++index) {
      for (const float value : worker.Pull({index})) finals[worker.rank()].push_back(value);
    }
    return absl::OkStatus();
  });
  for (const absl::Status& status : statuses) REQUIRE_OK(status);
  return finals;
}

TEST_CASE("The proxy's values hold still until EndBatch, and its gradients add up") {
  Worker worker = Alone(TwoParams());
  PeerProxy proxy(worker);
  REQUIRE_OK(proxy.AddGradient(W(), Floats{100, 100}));
  REQUIRE_OK(proxy.SetGradient(W(), Floats{1, 2}, 0));
  REQUIRE_OK(proxy.AddGradient(W(), Floats{2, 2}, 0));
  REQUIRE_OK(proxy.Push(W()));
  CHECK(Got(proxy, W()) == Floats{10, 10});
  CHECK(Unwrap(proxy.Version(W())) == 0);
  REQUIRE_OK(proxy.EndBatch({.loss = 7}));

  CHECK(Copy(Unwrap(proxy.Get(W(), 1))) == Floats{7, 6});
  CHECK(Got(proxy, B()) == Floats{20});
  REQUIRE_OK(proxy.CheckVersion(W(), 1));
  REQUIRE_OK(proxy.Finish());
  CHECK(worker.job_stats().loss == 7);
}

TEST_CASE("The proxy's errors name the key and both values, and change nothing") {
  Worker worker = Alone(TwoParams());
  PeerProxy proxy(worker);
  const Key unknown = {"dense", "V"};
  for (const absl::Status& status :
       {proxy.Get(unknown).status(), proxy.Version(unknown).status(), proxy.Push(unknown),
        proxy.CheckVersion(unknown, 0), proxy.Set(unknown, Floats{1}),
        proxy.SetGradient(unknown, Floats{1}), proxy.AddGradient(unknown, Floats{1}),
        proxy.OwnersOf(unknown).status()}) {
    CheckBadInput(status, "no parameter dense/V");
  }
  CheckBadInput(proxy.Set(W(), Floats{1}), "1 values for parameter dense/W, but needs 2");
  CheckBadInput(proxy.Set(W(), Floats{1, std::nanf("")}), "NaN at offset 1 of parameter dense/W");
  CheckBadInput(proxy.AddGradient(W(), Floats{1, 2, 3}), "3 values for parameter dense/W");
  CheckError(proxy.Push(W()), kOutOfTurn, "cannot push dense/W: no batch is open");
  CheckError(proxy.EndBatch(), kOutOfTurn, "no batch is open");

  for (const absl::Status& status :
       {proxy.Get(W(), 5).status(), proxy.CheckVersion(W(), 5),
        proxy.SetGradient(W(), Floats{1, 1}, 5), proxy.AddGradient(W(), Floats{1, 1}, 5)}) {
    CheckError(status, kOutOfTurn, "dense/W is held at version 0, not 5");
  }
  REQUIRE_OK(proxy.AddGradient(B(), Floats{1}));
  REQUIRE_OK(proxy.Push(B()));
  CheckError(proxy.AddGradient(B(), Floats{1}), kOutOfTurn, "dense/b");
  CheckBadInput(proxy.EndBatch({.weight = -1}), "-1");
  REQUIRE_OK(proxy.EndBatch());

  REQUIRE_OK(proxy.Finish());
  CHECK(worker.job_stats().batches == 1);
  CHECK(Copy(worker.Pull({0})) == Floats{10, 10});
  CHECK(Copy(worker.Pull({1})) == Floats{19});
  CheckError(proxy.Get(W()), kOutOfTurn, "dense/W");
  CheckError(proxy.Set(W(), Floats{1, 2}), kOutOfTurn, "cannot set dense/W");
}

TEST_CASE("What is Set shows on its own worker at once, and on the others after SendOwned") {
  std::array<Floats, 3> before;
  std::array<Floats, 3> after;
  RunProxies(TwoParams(), 3, {}, [&](PeerProxy& proxy, int rank) {
    const auto own = static_cast<float>(rank);
    if (rank > 0) RETURN_IF_ERROR(proxy.Set(W(), Floats{own, own}));
    ASSIGN_OR_RETURN(auto view, proxy.Get(W()));
    before[rank] = Copy(view);
    RETURN_IF_ERROR(proxy.SendOwned());
    ASSIGN_OR_RETURN(view, proxy.Get(W()));
    after[rank] = Copy(view);
    return absl::OkStatus();
  });
  CHECK(before == std::array{Floats{10, 10}, Floats{1, 1}, Floats{2, 2}});
  // The lowest rank that set it wins.
  CHECK(after == std::array{Floats{1, 1}, Floats{1, 1}, Floats{1, 1}});
}

TEST_CASE("A batch left open counts only if it was given a gradient") {
  const auto finals = RunProxies(TwoParams(), 2, {}, [](PeerProxy& proxy, int rank) {
    return rank == 0 ? proxy.AddGradient(W(), Floats{4, 2}) : proxy.Get(W()).status();
  });
  CHECK(finals[1] == Floats{6, 8, 20});
}

TEST_CASE("Finish serves peers that go on, and loses nothing that was Set, in every mode") {
  const Mode mode = GENERATE(Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal);
  CAPTURE(mode);
  const auto finals = RunProxies(TwoParams(), 3, {.mode = mode}, [](PeerProxy& proxy, int rank) {
    if (rank == 0) return proxy.Set(W(), Floats{5, 6});
    if (rank == 1) return absl::OkStatus();
    for (int round = 0; round < 3; ++round) {
      RETURN_IF_ERROR(proxy.SendOwned());
      RETURN_IF_ERROR(proxy.AddGradient(W(), Floats{1, 1}));
    }
    return proxy.Set(B(), Floats{7});
  });
  for (const Floats& values : finals) CHECK(values == Floats{2, 3, 7});
}

TEST_CASE("With spacy-ray's rule, a gradient of an old version is dropped and counted") {
  std::promise<void> computed;
  std::promise<void> updated;
  std::array<double, 2> shares = {};
  const JobOptions options = {.batches_per_update = 1, .mode = Mode::kAsync, .staleness = 0};
  Model model;
  model.Add(B(), {1}, Constant(20));
  const auto finals = RunProxies(model, 2, options, [&](PeerProxy& proxy, int rank) {
    if (rank == 0) {
      computed.get_future().wait();
      RETURN_IF_ERROR(proxy.AddGradient(B(), Floats{1}, 0));
      RETURN_IF_ERROR(proxy.EndBatch());
      updated.set_value();
    } else {
      const absl::Status added = proxy.AddGradient(B(), Floats{1}, 0);
      computed.set_value();
      RETURN_IF_ERROR(added);
      updated.get_future().wait_for(std::chrono::minutes(1));
    }
    RETURN_IF_ERROR(proxy.SendOwned());
    shares[rank] = proxy.share_used();
    return absl::OkStatus();
  });
  // Both were computed on version 0, so whichever arrived second was too old.
  CHECK(finals[0] == Floats{19});
  CHECK(shares == std::array{0.5, 0.5});
}

TEST_CASE("A key is listed by exactly its owners") {
  Model model = TwoParams();
  model.Add({"big", "W"}, {1000, 1000}, Constant(0));
  model.Add({"fixed", "W"}, {4}, Constant(0), {.frozen = true});
  std::array<std::vector<Key>, 2> owned;
  std::vector<std::vector<int>> owners;
  int quorum = 0;
  RunProxies(model, 2, {}, [&](PeerProxy& proxy, int rank) {
    owned[rank] = proxy.OwnedKeys();
    if (rank == 1) return absl::OkStatus();
    quorum = proxy.batches_per_update();
    for (const ParamSpec& spec : model.params()) {
      ASSIGN_OR_RETURN(owners.emplace_back(), proxy.OwnersOf(spec.key));
    }
    return absl::OkStatus();
  });
  CHECK(quorum == 2);
  CHECK(owners[0].size() == 1);
  CHECK(owners[2] == std::vector{0, 1});
  CHECK(owners[3].empty());
  std::array<std::vector<Key>, 2> expected;
  for (int index = 0; index < owners.size(); ++index) {
    for (const int rank : owners[index]) expected[rank].push_back(model.params()[index].key);
  }
  CHECK(owned == expected);
}

TEST_CASE("The proxy sees the rows of a table that Prefetch named") {
  const Key key = {"embed", "E"};
  const bool sparse = GENERATE(true, false);
  Model model;
  const Param table =
      model.Add(key, {4, 1}, Floats{0, 10, 20, 30}, {.row_transport = !sparse, .sparse = sparse});
  Worker worker = Alone(model);
  PeerProxy proxy(worker);
  const RowNames rows = RowNames().Add(table, std::array<uint32_t, 3>{3, 1, 3});

  REQUIRE_OK(worker.Prefetch(rows));
  REQUIRE_OK(proxy.AddGradient(key, sparse ? Floats{1, 3} : Floats{0, 1, 0, 3}));
  REQUIRE_OK(proxy.EndBatch());
  REQUIRE_OK(worker.Prefetch(rows));
  const Floats values = Got(proxy, key);
  CHECK((sparse ? values : Floats{values[1], values[3]}) == Floats{9, 27});
  REQUIRE_OK(proxy.EndBatch());

  if (sparse) {
    REQUIRE_OK(proxy.Set(key, Floats{4, 5, 6, 7}));
    CheckError(proxy.Get(key), kOutOfTurn, "call SendOwned first");
    REQUIRE_OK(proxy.SendOwned());
    REQUIRE_OK(worker.Prefetch(rows));
    CHECK(Got(proxy, key) == Floats{5, 7});
  } else {
    CheckBadInput(proxy.Get(key), "Get was called for embed/E");
    CheckBadInput(proxy.AddGradient(key, Floats(4, 1)), "did not name it");
  }
  REQUIRE_OK(proxy.Finish());
}

TEST_CASE("In an indexed job the proxy sends at the job's own pauses") {
  Worker worker = Alone(TwoParams(), {.batches = 2, .pause_every = 1});
  PeerProxy proxy(worker);
  REQUIRE_OK(proxy.Set(B(), Floats{5}));
  CHECK(absl::IsFailedPrecondition(proxy.SendOwned()));
  REQUIRE_OK(proxy.AddGradient(B(), Floats{1}));
  REQUIRE_OK(proxy.SendOwned());
  REQUIRE_OK(proxy.AddGradient(B(), Floats{1}));
  REQUIRE_OK(proxy.Finish());
  CHECK(Copy(worker.Pull({1})) == Floats{4});
}

TEST_CASE("SendOwned between an indexed job's pauses is refused, and leaves the batch open") {
  Worker worker = Alone(TwoParams(), {.batches = 2});
  PeerProxy proxy(worker);
  REQUIRE_OK(proxy.AddGradient(B(), Floats{1}));
  CheckError(proxy.SendOwned(), kOutOfTurn, "batch 1 of an indexed job comes next");
  CHECK(proxy.EndBatch().ok());
}

TEST_CASE("A proxy leaves its worker usable, and tells of a Set that the job's end overtook") {
  Worker worker = Alone(TwoParams());
  REQUIRE_OK(PeerProxy(worker).AddGradient(B(), Floats{1}));
  PeerProxy proxy(worker);
  REQUIRE_OK(proxy.Set(B(), Floats{5}));
  REQUIRE_OK(worker.Finish());
  CheckError(proxy.Finish(), kOutOfTurn, "dense/b was Set, but the job ended");
  CHECK(Copy(worker.Pull({1})) == Floats{20});
}

}  // namespace
}  // namespace peertrain::test
