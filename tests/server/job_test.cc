#include "coordinator/job.h"

#include <map>
#include <string>
#include <vector>

#include "server/job_table.h"

namespace peertrain::server {
namespace {

using absl::StatusCode;
using test::CheckBadInput;
using test::CheckError;

TEST_CASE("Nobody is welcomed until all have joined, in whatever order") {
  Table table(3);
  table.Join(2);
  table.Join(0);
  CHECK(table.job.TakeReplies().empty());

  table.Join(1);
  const auto told = table.Told<Membership>();
  REQUIRE(told.size() == 3);
  CHECK(told.at(1).job == kJobId);
  CHECK(told.at(1).epoch == 1);
  CHECK(told.at(1).members.at(2).address == "port 2");
}

TEST_CASE("A worker that does not fit is refused, and the job goes on") {
  constexpr CallId kStranger = 9;
  Table table(2);
  table.Join(0);

  SECTION("a rank that is taken") {
    table.job.Join(kStranger, {.member = {.rank = 0}, .workers = 2});
    table.CheckDismissed({kStranger}, StatusCode::kInvalidArgument, "rank 0 is taken");
  }
  SECTION("a rank out of range") {
    table.job.Join(kStranger, {.member = {.rank = GENERATE(-1, 2)}, .workers = 2});
    table.CheckDismissed({kStranger}, StatusCode::kInvalidArgument, "from 0 to 1");
  }
  SECTION("another worker count") {
    table.job.Join(kStranger, {.member = {.rank = 1}, .workers = 3});
    table.CheckDismissed({kStranger}, StatusCode::kInvalidArgument, "expects 3 workers");
  }
  SECTION("a message before the join") {
    table.job.Leave(kStranger, absl::InternalError("not one of us"));
    table.CheckDismissed({kStranger}, StatusCode::kInvalidArgument, "did not join first");
  }

  table.job.Disconnect(kStranger);
  table.Join(1);
  CHECK(table.Told<Membership>().size() == 2);
}

TEST_CASE("Workers whose facts differ are all refused, with the difference named") {
  const auto refusal = [](const Facts& usual, const Facts& odd) {
    Table table(3);
    table.Join(2, odd);
    table.Join(1, usual);
    table.Join(0, usual);
    const auto told = table.Told<absl::Status>();
    CHECK(told.at(0) == told.at(1));
    CHECK(told.at(0) == told.at(2));
    return told.at(0);
  };
  CheckBadInput(refusal({{"seed", "1"}, {"labels", "A"}}, {{"seed", "1"}, {"labels", "A, B"}}),
                R"(labels is "A" on rank 0 but "A, B" on rank 2)");
  CheckBadInput(refusal({{"seed", "1"}}, {}), R"(seed is "1" on rank 0 but absent on rank 2)");
  CheckBadInput(refusal({}, {{"seed", ""}}), R"(seed is absent on rank 0 but "" on rank 2)");
  CheckBadInput(refusal({{"a\n", "\x1b"}}, {}), R"(a\n is "\033")");

  const std::string padding(5000, 'x');
  const absl::Status cut =
      refusal({{"config", padding + "left" + padding}}, {{"config", padding + "right" + padding}});
  CheckBadInput(cut, "xleftx");
  CheckBadInput(cut, "xrightx");
  CHECK(cut.message().size() < 1000);
}

TEST_CASE("A gather gives every value to everyone, by rank, round after round") {
  Table table(2);
  table.JoinAll();
  for (const uint64_t round : {1, 2}) {
    const std::string name = std::to_string(round);
    table.Contribute(1, round, "b" + name);
    CHECK(table.job.TakeReplies().empty());
    table.Contribute(0, round, "a" + name);
    const auto told = table.Told<Gathered>();
    CHECK(told.size() == 2);
    CHECK(told.at(1).round == round);
    CHECK(told.at(1).values == std::vector<std::string>{"a" + name, "b" + name});
  }
}

TEST_CASE("A contribution out of turn dismisses its sender, and the rest go on") {
  Table table(2);
  table.JoinAll();
  SECTION("to another round") { table.Contribute(1, 2); }
  SECTION("of another job") { table.job.Contribute({1, kJobId + 1, 1}, 1, ""); }
  SECTION("of another epoch") { table.job.Contribute({1, kJobId, 2}, 1, ""); }
  table.CheckDismissed({1}, StatusCode::kInternal, "this worker ");
  CHECK(table.job.state() == JobState::kRunning);
}

TEST_CASE("When a worker gives up, everyone learns who was missing") {
  Table table(4);
  SECTION("at the join") {
    table.Join(0);
    table.Join(2);
    table.job.GiveUp(2, 0);
    table.CheckDismissed({0, 2}, StatusCode::kDeadlineExceeded, "ranks 1, 3 to join");
  }
  SECTION("at a gather") {
    table.JoinAll();
    for (const int rank : {0, 1, 3}) table.Contribute(rank, 1);
    table.job.GiveUp(0, 1);
    const auto told = table.Told<absl::Status>();
    CheckError(told.at(3), StatusCode::kDeadlineExceeded, "waiting for rank 2");
    CheckError(told.at(2), StatusCode::kAborted, "waiting for rank 2");
  }
  SECTION("unless the round was completed meanwhile") {
    table.JoinAll();
    table.job.GiveUp(0, 0);
    CHECK(table.job.TakeReplies().empty());
    CHECK(!table.job.over());
  }
}

TEST_CASE("The first failure ends the job for all, and stays its cause") {
  Table table(3);
  table.Join(0);
  table.Join(1);

  SECTION("a worker that is lost before the job begins") {
    table.job.Disconnect(1);
    table.CheckDismissed({0}, StatusCode::kAborted, "rank 1 was lost");
    table.job.Disconnect(0);
    table.Join(2);
    table.CheckDismissed({2}, StatusCode::kAborted, "rank 1 was lost");
  }
  SECTION("a worker's own error") {
    table.job.Leave(1, absl::InvalidArgumentError("no such file"));
    const auto told = table.Told<absl::Status>();
    REQUIRE_OK(told.at(1));
    CheckError(told.at(0), StatusCode::kAborted, "rank 1 failed: no such file");
    CheckBadInput(table.job.failure()->status, "no such file");
  }
  REQUIRE(table.job.failure());
  CHECK(table.job.failure()->rank == 1);
  CHECK(table.job.over());
}

TEST_CASE("A worker that leaves well disturbs only those who still need it") {
  Table table(2);
  table.JoinAll();
  table.job.Leave(0, absl::OkStatus());
  table.job.Disconnect(0);
  table.job.ProcessEnded(0, 1);
  table.CheckDismissed({0}, StatusCode::kOk, "");
  CHECK(!table.job.over());

  SECTION("the other leaves too") {
    table.job.Leave(1, absl::OkStatus());
    CHECK(table.job.over());
    CHECK(!table.job.failure());
  }
  SECTION("the other gathers") {
    table.Contribute(1, 1);
    table.CheckDismissed({1}, StatusCode::kAborted, "rank 0 left the job");
  }
}

TEST_CASE("A process that ends without joining fails the job once somebody waits for it") {
  Table table(2);
  if (GENERATE(true, false)) {
    table.job.ProcessEnded(1, 1);
    CHECK(!table.job.failure());
    table.Join(0);
  } else {
    table.Join(0);
    table.job.ProcessEnded(1, 1);
  }
  table.CheckDismissed({0}, StatusCode::kAborted, "rank 1 ended without joining");
}

}  // namespace
}  // namespace peertrain::server
