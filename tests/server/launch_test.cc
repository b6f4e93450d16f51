// The launcher's parts that need no processes. tests/e2e/test_launch*.py has the rest.

#include <sys/wait.h>

#include <csignal>
#include <set>
#include <string>
#include <vector>

#include "launch/crew.h"
#include "launch/error_filter.h"
#include "launch/lines.h"
#include "launch/verdict.h"
#include "support/test.h"

namespace peertrain::server {
namespace {

using Lines = std::vector<Line>;
using Strings = std::vector<std::string>;

Lines Split(const std::string& bytes, size_t step, bool transient_lines) {
  LineSplitter splitter(transient_lines);
  Lines lines;
  for (size_t at = 0; at < bytes.size(); at += step) {
    for (const Line& line : splitter.Feed(bytes.substr(at, step))) lines.push_back(line);
  }
  for (const Line& line : splitter.Finish()) lines.push_back(line);
  return lines;
}

TEST_CASE("Lines do not depend on where reads end") {
  const size_t step = GENERATE(1, 2, 100);
  CHECK(Split("one\n\ntwo\rthree", step, false) == Lines{{"one"}, {""}, {"two\rthree"}});
  CHECK(Split("10%\r20%\rdone\n", step, true) == Lines{{"10%", true}, {"20%", true}, {"done"}});
  CHECK(Split("dos\r\n90%\r", step, true) == Lines{{"dos", true}, {"dos"}, {"90%", true}});
}

TEST_CASE("A very long line is broken between characters") {
  const std::string start(LineSplitter::kLongestLine - 1, 'x');
  const bool as_expected = Split(start + "€y\n", 4096, false) == Lines{{start + "€"}, {"y"}};
  CHECK(as_expected);
  CHECK(Split(std::string(2 * LineSplitter::kLongestLine, '\x80'), 4096, false).size() == 2);
}

TEST_CASE("Errors are held back, and an identical one is shown once") {
  Strings shown;
  ErrorFilter filter(
      3, [&](int rank, const std::string& line) { shown.push_back(RankPrefix(rank) + line); });
  const ErrorFilter::Time start;
  const ErrorFilter::Time later = start + std::chrono::seconds(1);
  filter.Add(2, "warning", start);
  for (const int rank : {0, 1}) {
    filter.Add(rank, "error: bad key", rank == 0 ? start : later);
    filter.Add(rank, "  mend it", later);
  }
  filter.Add(1, "bye", later);
  CHECK(shown == Strings{"[2] warning"});
  CHECK(filter.oldest() == start);
  CHECK(filter.HasError(1));
  CHECK(!filter.HasError(2));
  shown.clear();

  SECTION("in time") {
    filter.ReleaseHeldSince(start);
    CHECK(shown == Strings{"[0] error: bad key", "[0]   mend it"});
    filter.ReleaseHeldSince(later);
    CHECK(shown == Strings{"[0] error: bad key", "[0]   mend it", "[1] bye"});
    CHECK(!filter.oldest());
  }
  SECTION("one that goes on differently is another error") {
    filter.Add(2, "error: bad key", later);
    filter.Add(2, "  mend another", later);
    filter.Release(0, /*with_errors=*/true);
    filter.Release(2, /*with_errors=*/true);
    CHECK(shown.size() == 4);
  }
  SECTION("dropping an error keeps what came after it") {
    filter.Release(1, /*with_errors=*/false);
    CHECK(shown == Strings{"[1] bye"});
  }
}

Exit Exited(int rank, int status, bool explained = true) {
  return {.rank = rank, .wait_status = W_EXITCODE(status, 0), .explained = explained};
}

Exit Killed(int rank, int signal) { return {.rank = rank, .wait_status = W_EXITCODE(0, signal)}; }

TEST_CASE("Bad input gives status 2 though its worker has not exited yet") {
  const Failure bad{Failure::Kind::kReported, 1, absl::InvalidArgumentError("no such label")};
  const Verdict verdict = Judge({}, bad);
  CHECK(verdict.exit_status == 2);
  CHECK(verdict.message == "no such label");
  CHECK(Judge({}, Failure{bad.kind, 1, absl::UnknownError("a bug")}).exit_status == 1);
}

TEST_CASE("The first cause is blamed, not the first exit") {
  using Kind = Failure::Kind;
  const auto blame = [](const std::vector<Exit>& exits, const std::optional<Failure>& failure) {
    const Verdict verdict = Judge(exits, failure);
    return std::to_string(verdict.exit_status) + ", rank " + std::to_string(verdict.rank) + ": " +
           verdict.message;
  };
  const Failure lost{Kind::kLost, 1, absl::AbortedError("rank 1 was lost")};

  // A peer that crashes on hearing the news is not the cause.
  CHECK(blame({Killed(0, SIGABRT), Exited(1, 3)}, lost) ==
        "1, rank 1: rank 1 exited with status 3");
  CHECK(blame({Exited(0, 1), Exited(1, 0)}, lost) ==
        "1, rank 1: rank 1 exited with status 0 before the job ended");
  CHECK(blame({Exited(0, 1)}, lost) == "1, rank 1: rank 1 was lost");

  // Nor is one that was quicker to report the loss than the coordinator was to see it.
  const Failure hearsay{Kind::kReported, 0, absl::AbortedError("rank 0 failed: rank 1 was lost")};
  CHECK(blame({Exited(0, 1), Killed(1, SIGSEGV)}, hearsay) ==
        "1, rank 1: rank 1 was killed by SIGSEGV (Segmentation fault)");

  const Failure bad_input{Kind::kReported, 1, absl::InvalidArgumentError("rank 1 failed: no file")};
  CHECK(blame({Exited(0, 1), Exited(1, 2)}, bad_input) == "2, rank 1: ");
  CHECK(blame({Exited(0, 1), Exited(1, 2, /*explained=*/false)}, bad_input) ==
        "2, rank 1: rank 1 failed: no file");
  CHECK(blame({Exited(1, 2, /*explained=*/false), Exited(0, 2)}, std::nullopt) == "2, rank 0: ");
}

Standing At(JobState state, uint32_t epoch, std::set<int> members) {
  return {.state = state, .last_members = std::move(members), .epoch = epoch};
}

TEST_CASE("Only a worker that died in a running job is replaced, while restarts are left") {
  using Sequel = Crew::Sequel;
  Crew crew(/*workers=*/3, /*min_workers=*/1, /*max_restarts=*/1);
  const Standing running = At(JobState::kRunning, 1, {0, 1, 2});
  SECTION("not before the job has begun") {
    CHECK(crew.Ended(Killed(1, SIGKILL), {}) == Sequel::kJudge);
    CHECK(AnyFailed(crew.Evidence({})));
  }
  SECTION("not one that chose to end") {
    CHECK(crew.Ended(Exited(1, GENERATE(0, 2, 130, 143)), running) == Sequel::kDoWithout);
    CHECK(crew.alive() == 2);
    CHECK(crew.Evidence(running).empty());
  }
  SECTION("once") {
    CHECK(crew.Ended(Exited(1, 1), running) == Sequel::kReplace);
    CHECK(crew.alive() == 3);
    CHECK(crew.Ended(Exited(2, 1), running) == Sequel::kDoWithout);
    CHECK(crew.TakeNotes(running) ==
          Strings{
              "rank 1 exited with status 1; replacing it (restart 1 of 1)",
              "rank 2 exited with status 1; no restarts are left, so the job goes on without it"});
  }
}

TEST_CASE("A replacement counts only once it has been in an epoch") {
  Crew crew(/*workers=*/2, /*min_workers=*/1, /*max_restarts=*/1);
  crew.Ended(Killed(1, SIGKILL), At(JobState::kRunning, 1, {0, 1}));
  const uint32_t epoch = GENERATE(1, 2);
  const Standing done = At(JobState::kDone, epoch, {0, 1});
  crew.Ended(Exited(0, 0), done);
  CHECK(crew.MembersHaveEnded(done) == (epoch == 1));
  crew.Ended(Exited(1, 1), done);
  CHECK(AnyFailed(crew.Evidence(done)) == (epoch == 2));
}

TEST_CASE("A loss that may end the job is told once it is known whether it has") {
  Crew crew(/*workers=*/2, /*min_workers=*/2, /*max_restarts=*/0);
  Standing standing = At(JobState::kRunning, 1, {0, 1});
  crew.Ended(Exited(1, 3), standing);
  CHECK(crew.TakeNotes(standing).empty());
  SECTION("another launcher's worker makes up the number") {
    CHECK(crew.TakeNotes(At(JobState::kRunning, 2, {0})) ==
          Strings{"rank 1 exited with status 3; the job goes on without it"});
  }
  SECTION("none does") {
    standing.state = JobState::kFailed;
    standing.failure = {Failure::Kind::kLost, 1, absl::AbortedError("too few")};
    CHECK(crew.TakeNotes(standing).empty());
    CHECK(Judge(crew.Evidence(standing), standing.failure).message ==
          "rank 1 exited with status 3\n  too few");
  }
}

}  // namespace
}  // namespace peertrain::server
