// Lists of hosts, and what a launcher tells its agents. tests/e2e/test_hosts*.py has the rest.

#include <fstream>
#include <optional>
#include <string>

#include "base/status.h"
#include "hosts/channel.h"
#include "hosts/host_list.h"
#include "launch/process.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::server {
namespace {

std::string Dealt(const absl::StatusOr<std::vector<Host>>& entries,
                  std::optional<int> workers = {}) {
  const absl::StatusOr<std::vector<Host>> hosts =
      entries.ok() ? DealRanks(*entries, workers) : entries;
  if (!hosts.ok()) return std::string(hosts.status().message());
  std::string text;
  for (const Host& host : *hosts) absl::StrAppend(&text, host.name, " ", NameRanksOf(host), "; ");
  return text;
}

absl::StatusOr<std::vector<Host>> FromHostfile(const std::string& text) {
  const test::ScratchDir folder;
  std::ofstream(folder / "hosts") << text;
  return ReadHostfile(folder / "hosts");
}

TEST_CASE("Ranks follow the list of hosts") {
  CHECK(Dealt(ParseHosts("a:2,me@b,a")) == "a ranks 0-2; me@b rank 3; ");
  CHECK(Dealt(ParseHosts("[fd00::1]:2,fd00::2,me@[fd00::3]")) ==
        "fd00::1 ranks 0-1; fd00::2 rank 2; me@fd00::3 rank 3; ");
  CHECK(Dealt(ParseHosts("a:2,b:2,c:2"), 3) == "a ranks 0-1; b rank 2; ");
  CHECK(Dealt(ParseHosts("a,b"), 5) == "a ranks 0-2; b ranks 3-4; ");
  for (const char* list : {"", "a,,b", "a b", "-a", "me@-a", "a;b", "$(a)", "a:1:2"}) {
    test::CheckBadInput(ParseHosts(list), "is not a host's name");
  }
}

TEST_CASE("A hostfile is read as Open MPI reads it") {
  CHECK(Dealt(FromHostfile("\xEF\xBB\xBF# ours\r\na slots=2 max_slots=8\r\n\nb\tslots = 1 # c\nb\n"
                           "d max-slots=2")) == "a ranks 0-1; b ranks 2-3; d ranks 4-5; ");
  test::CheckBadInput(FromHostfile("a\nb port=22\n"), "line 2: \"port\" is out of place");
  test::CheckBadInput(FromHostfile("a slots=\n"), "line 1");
  test::CheckBadInput(FromHostfile("a slots=1 slots=2\n"), "once at most");
  test::CheckBadInput(FromHostfile("a slots=3 max_slots=2\n"), "more than max_slots");
  test::CheckBadInput(FromHostfile("a:4\n"), "write HOST slots=N");
  test::CheckBadInput(FromHostfile("# none\n"), "names no host");
}

TEST_CASE("A letter larger than a pipe arrives whole, after whatever a login script prints") {
  Descriptor reading, writing;
  REQUIRE(OpenPipe(reading, writing));
  Channel sender({}, std::move(writing)), receiver(std::move(reading), {});
  Assignment sent{.folder = "a b"};
  sent.plan.command = {"run", "", "it's\n", std::string(300'000, 'x')};
  sent.plan.variables = {{"EMPTY", ""}, {"EQUATION", "a=b"}};
  sender.SendLine(std::string("Welcome!\nno newline") + kGreeting + "7");
  sender.Send({Letter::Kind::kAssignment, sent.Encode()});
  while (sender.backlog() > 0) {
    sender.Exchange();
    receiver.Exchange();
  }
  CHECK(receiver.TakeLineAfter(kGreeting) == "7");
  const Assignment got =
      Assignment::Decode(receiver.Take().value_or(Letter()).text).value_or(Assignment());
  CHECK(got.folder == sent.folder);
  CHECK(got.plan.variables == sent.plan.variables);
  const bool same_command = got.plan.command == sent.plan.command;
  CHECK(same_command);
}

}  // namespace
}  // namespace peertrain::server
