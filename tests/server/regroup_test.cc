// The coordinator's rules for workers that come and go.

#include "server/job_table.h"

namespace peertrain::server {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

// Each rank holds its own part of the last snapshot and that of the rank before it.
struct Running : Table {
  explicit Running(int workers, int min_workers = 1) : Table(workers, min_workers) {
    JoinAll();
    Snapshot(1, 40);
    manifest = *Told<Settlement>().at(0).manifest;
  }

  void Snapshot(uint32_t serial, int64_t position) {
    for (int rank = 0; rank < workers; ++rank) {
      job.Hold({static_cast<CallId>(rank), kJobId, epoch},
               {.serial = serial, .bookmark = {{.position = position}, 0, {std::to_string(rank)}}});
    }
  }

  Application Returning(int rank, std::vector<uint64_t> unreachable = {}) const {
    Application application = ApplicationOf(rank);
    application.past = {
        .job = kJobId,
        .epoch = epoch,
        .workers = workers,
        .home = "home",
        .manifest = manifest,
        .holdings = {{manifest.id, rank}, {manifest.id, (rank + workers - 1) % workers}},
        .unreachable = std::move(unreachable)};
    return application;
  }

  Membership Regroup(const std::vector<int>& ranks, bool loses_snapshot = false) {
    for (const int rank : ranks) job.Join(rank, Returning(rank));
    if (loses_snapshot) job.Tick(1s);
    Membership membership = Told<Membership>(/*others=*/true).at(ranks.back());
    epoch = membership.epoch;
    return membership;
  }

  Manifest manifest;
};

std::vector<uint64_t> ProcessesOf(const Membership& membership) {
  std::vector<uint64_t> processes;
  for (const Member& member : membership.members) processes.push_back(member.process);
  return processes;
}

TEST_CASE("A snapshot is settled when all hold it, or as soon as one cannot") {
  Running table(2);
  CHECK(table.manifest.bookmark.states == std::vector<std::string>{"0", "1"});
  table.job.Hold({0, kJobId, 1}, {.serial = 2, .bookmark = {.states = {""}}});
  CHECK(table.job.TakeReplies().empty());
  table.job.Hold({1, kJobId, 1}, {2, absl::DataLossError("no room"), {.states = {""}}});
  const Settlement settlement = table.Told<Settlement>().at(0);
  CHECK(!settlement.manifest);
  CHECK(settlement.failure == "on rank 1, no room");
  table.job.Disconnect(1);
  CHECK(table.Regroup({0}).origin->id == table.manifest.id);
}

TEST_CASE("After a loss the rest go on from the snapshot, if each part has a holder") {
  Running table(4);
  table.job.Disconnect(0);
  CHECK(table.Told<Regroup>().size() == 3);
  SECTION("one worker") {
    const Membership next = table.Regroup({3, 1, 2});
    CHECK(ProcessesOf(next) == std::vector<uint64_t>{1, 2, 3});
    CHECK(next.holders == std::vector<int>{0, 0, 1, 2});
    CHECK(next.cause == "rank 0 was lost");
  }
  SECTION("an owner and its copy") {
    table.job.Disconnect(1);
    CHECK(!table.Regroup({2, 3}, /*loses_snapshot=*/true).origin);
  }
}

TEST_CASE("A coordinator that was away waits for the holders of the snapshot") {
  Running table(4);
  for (int rank = 0; rank < 4; ++rank) table.job.Disconnect(rank);
  table.job.Join(10, table.Returning(0));
  table.job.Tick(30s);
  CHECK(table.Told<Membership>(/*others=*/true).empty());
  table.job.Join(12, table.Returning(2));
  CHECK(table.Told<Membership>().at(10).origin->id == table.manifest.id);
}

TEST_CASE("A job that cannot take a snapshot turns a newcomer away, and loses nothing") {
  Running table(2);
  table.Join(6);
  table.job.Hold({1, kJobId, 1}, {2, absl::DataLossError("no room"), {.states = {""}}});
  table.CheckDismissed({6}, StatusCode::kResourceExhausted, "no room");
  for (const int rank : {0, 1}) table.Contribute(rank, 1);
  CHECK(table.Told<Gathered>().size() == 2);
}

TEST_CASE("What was sent in an epoch that has ended is ignored") {
  Running table(3);
  table.job.Disconnect(2);
  table.Regroup({0, 1});
  table.job.Contribute({0, kJobId, 1}, 1, "old");
  table.Contribute(1, 1, "b");
  table.Contribute(1, 1, "again");
  CHECK(table.job.TakeReplies().empty());
  table.Contribute(0, 1, "a");
  CHECK(table.Told<Gathered>().at(0).values == std::vector<std::string>{"a", "b"});
}

TEST_CASE("A newcomer is let in at the next snapshot, unless it differs") {
  Running table(2);
  table.Join(5, {{"labels", "B"}});
  table.CheckDismissed({5}, StatusCode::kInvalidArgument, R"(labels is absent in the job but "B")");
  Application elsewhere = table.ApplicationOf(7);
  elsewhere.checkpoint_folder = "/old";
  table.job.Join(7, elsewhere);
  table.CheckDismissed({7}, StatusCode::kInvalidArgument, "the job writes them to /saved");
  table.Join(6);
  CHECK(table.Told<Hurry>().size() == 2);
  table.Snapshot(2, 80);
  table.manifest = *table.Told<Settlement>(/*others=*/true).at(0).manifest;
  CHECK(ProcessesOf(table.Regroup({0, 1})) == std::vector<uint64_t>{0, 1, 6});
}

TEST_CASE("Of two that leave together, one stays while only it has a part") {
  Running table(4);
  table.job.Depart(1);
  table.job.Depart(2);
  table.Snapshot(2, 80);
  table.manifest = *table.Told<Settlement>(/*others=*/true).at(0).manifest;
  const Membership next = table.Regroup({0, 1, 2, 3});
  CHECK(ProcessesOf(next) == std::vector<uint64_t>{0, 2, 3});
  CHECK(next.origin->bookmark.progress.position == 80);
}

TEST_CASE("A job stops after its checkpoint, when told to or when too many would leave") {
  Running table(2, /*min_workers=*/2);
  if (GENERATE(true, false)) {
    table.job.Stop();
  } else {
    table.job.Depart(1);
  }
  table.Snapshot(2, 80);
  CHECK(table.Told<Settlement>(/*others=*/true).at(0).last);
  SECTION("which is written") {
    table.job.Saved({0, kJobId, 1}, absl::OkStatus());
    table.CheckDismissed({0, 1}, StatusCode::kCancelled, "checkpoint after 80 batches");
  }
  SECTION("which is not") {
    table.job.Saved({0, kJobId, 1}, absl::InternalError("the disk is full"));
    table.CheckDismissed({0, 1}, StatusCode::kAborted, "cannot be saved: the disk is full");
  }
}

TEST_CASE("Below its floor a job waits for workers, but not for ever") {
  Running table(2, /*min_workers=*/2);
  table.job.Disconnect(1);
  table.job.Join(0, table.Returning(0));
  table.job.Tick(59s);
  CHECK(table.Told<Membership>(/*others=*/true).empty());
  SECTION("one comes") {
    table.Join(7);
    CHECK(table.Told<Membership>().size() == 2);
  }
  SECTION("a replacement is slow to load") {
    table.job.ProcessEnded(1, /*alive=*/2);
    table.job.Tick(500s);
    CHECK(table.job.state() == JobState::kRunning);
  }
  SECTION("it is stopped, which needs no more") {
    table.job.Stop();
    CHECK(table.Told<Hurry>(/*others=*/true).size() == 1);
  }
  SECTION("none comes") {
    if (GENERATE(true, false)) {
      table.job.Tick(61s);
    } else {
      table.job.ProcessEnded(1, /*alive=*/1);
    }
    table.CheckDismissed({0}, StatusCode::kAborted, "1 worker of the 2 that --min-workers");
  }
}

TEST_CASE("Of a pair that cannot reach each other, one is evicted") {
  Running table(3);
  for (const int round : {1, 2}) {
    for (const int rank : {0, 1, 2}) table.Contribute(rank, round);
  }
  table.job.Join(0, table.Returning(0, {1}));
  table.job.Join(1, table.Returning(1, {0}));
  table.job.Join(2, table.Returning(2));
  table.CheckDismissed({1}, StatusCode::kUnavailable, "cannot reach rank 0");
  CHECK(table.job.last_members() == std::set<int>{0, 2});
}

TEST_CASE("A pair that has never connected is tried once more, and then fails the job") {
  Running table(2);
  const auto report = [&] {
    table.job.Join(0, table.Returning(0));
    table.job.Join(1, table.Returning(1, {0}));
  };
  report();
  CHECK(table.Told<Membership>(/*others=*/true).size() == 2);
  report();
  table.CheckDismissed({0, 1}, StatusCode::kAborted, "cannot connect to each other");
}

TEST_CASE("A batch in which two workers have died is named") {
  Running table(4);
  table.job.Disconnect(3);
  CHECK(table.Regroup({0, 1, 2}).careful >= 5s);
  table.job.Attempt({2, kJobId, table.epoch}, 47);
  table.job.Disconnect(2);
  table.Regroup({0, 1}, /*loses_snapshot=*/true);
  table.job.Attempt({1, kJobId, table.epoch}, 47);
  SECTION("the second dies in it") {
    table.job.Disconnect(1);
    table.CheckDismissed({0}, StatusCode::kAborted, "batch 47 kills every worker");
  }
  SECTION("the second dies after it") {
    table.job.Attempt({1, kJobId, table.epoch}, -1);
    table.job.Disconnect(1);
    CHECK(table.job.state() == JobState::kRunning);
  }
}

TEST_CASE("Workers that only ever regroup are given up") {
  Running table(1);
  for (int round = 0; round < 10; ++round) table.Regroup({0});
  table.job.Join(0, table.Returning(0));
  table.CheckDismissed({0}, StatusCode::kAborted, "without getting further");
}

TEST_CASE("A restarted coordinator takes a job over, and then serves no other") {
  const Running before(3);
  Table table(3);
  table.job.Join(0, before.Returning(0));
  table.Join(2);
  table.CheckDismissed({2}, StatusCode::kInvalidArgument, "rank 2 is taken");
  Application stranger = before.Returning(1);
  stranger.past->job = 5;
  table.job.Join(8, stranger);
  table.CheckDismissed({8}, StatusCode::kUnavailable, "another job");

  table.job.Join(1, before.Returning(1));
  CHECK(table.job.TakeReplies().empty());
  if (GENERATE(true, false)) {
    table.job.Join(9, before.Returning(2));
  } else {
    table.job.Tick(11s);
  }
  const Membership next = table.Told<Membership>().at(0);
  CHECK(next.epoch == 2);
  CHECK(next.origin->id == before.manifest.id);
  CHECK(!next.first);
}

TEST_CASE("A job with checkpoints does not go on without their host") {
  Table table(2);
  table.Join(0);
  Application away = table.ApplicationOf(1);
  away.member.host = "away";
  table.job.Join(1, away);
  table.job.Disconnect(0);
  away.past = {.job = kJobId, .epoch = 1};
  table.job.Join(1, away);
  table.job.Tick(61s);
  table.CheckDismissed({1}, StatusCode::kAborted, "no worker is left on home");
}

}  // namespace
}  // namespace peertrain::server
