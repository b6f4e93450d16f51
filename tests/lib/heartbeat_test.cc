#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <list>
#include <thread>

#include "lib/test_peer.h"
#include "support/scratch_dir.h"

namespace peertrain::test {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kHeartbeat(1000);
constexpr char kChildCase[] = "A peer for the heartbeat's test";
// In the child, where its rank and the files of the job are.
constexpr char kChildVariable[] = "PEERTRAIN_TEST_PEER";

// Ranks 0 and 2 have one peer, which is rank 1.
Membership Around(const std::string& first, const std::string& middle) {
  return {.job = 1, .members = {{.address = first}, {.address = middle}, {}}};
}

TEST_CASE(kChildCase, "[.]") {
  const char* const variable = std::getenv(kChildVariable);
  REQUIRE(variable != nullptr);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int rank = variable[0] - '0';
  const std::string folder = variable + 1;
  TestPeer peer(
      {.credentials = Unwrap(LoadCredentials(folder + "credentials")), .heartbeat = kHeartbeat});
  std::string first, middle;
  if (rank == 0) {
    std::ofstream(folder + "draft") << peer.transport->address();
    std::filesystem::rename(folder + "draft", folder + "first");
  }
  std::ifstream(folder + "first") >> first;
  std::ifstream(folder + "middle") >> middle;
  peer.Connect(Around(first, middle), rank);
  for (;;) pause();
}

class Child {
 public:
  Child(int rank, const ScratchDir& folder) {
    setenv(kChildVariable, (std::to_string(rank) + folder / "").c_str(), 1);
    const char* const arguments[] = {"/proc/self/exe", kChildCase, nullptr};
    REQUIRE(posix_spawn(&pid_, arguments[0], nullptr, nullptr, const_cast<char**>(arguments),
                        environ) == 0);
    unsetenv(kChildVariable);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void Freeze() const {
    REQUIRE(kill(pid_, SIGSTOP) == 0);
    REQUIRE(waitpid(pid_, nullptr, WUNTRACED) == pid_);
  }

 private:
  pid_t pid_ = 0;
};

std::string AwaitFile(const std::string& path) {
  std::string text;
  for (int tries = 0; tries < 6000 && !(std::ifstream(path) >> text); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  REQUIRE_FALSE(text.empty());
  return text;
}

// This process is rank 1, between a child that it dials and one that dials it.
struct JobOfThree {
  explicit JobOfThree(std::chrono::milliseconds heartbeat)
      : middle({credentials, /*tls=*/false, heartbeat}) {
    REQUIRE_OK(SaveCredentials(*credentials, folder / "credentials"));
    folder.Write("middle", middle.transport->address());
    children.emplace_back(0, folder);
    middle.Connect(Around(AwaitFile(folder / "first"), ""), 1);
    children.emplace_back(2, folder);
    middle.Await(middle.connected, 2);
  }

  void FreezeChildren() const {
    for (const Child& child : children) child.Freeze();
  }
  void FillSockets() const {
    for (const int rank : {0, 2}) middle.Send(rank, floats);
  }

  const std::vector<float> floats = std::vector<float>(8'000'000);
  const ScratchDir folder;
  const std::shared_ptr<const Credentials> credentials = Unwrap(MakeCredentials());
  TestPeer middle;
  std::list<Child> children;
};

TEST_CASE("A frozen peer is lost after a heartbeat, whoever dialed, and a quiet one is not") {
  const bool sockets_full = GENERATE(false, true);
  CAPTURE(sockets_full);
  JobOfThree job(kHeartbeat);
  if (!sockets_full) std::this_thread::sleep_for(kHeartbeat * 3 / 2);
  job.middle.Await(job.middle.lost, 0);

  const Clock::time_point frozen = Clock::now();
  job.FreezeChildren();
  if (sockets_full) job.FillSockets();
  job.middle.Await(job.middle.lost, 2);
  CHECK(Clock::now() - frozen > kHeartbeat / 2);
}

TEST_CASE("A transport's end does not wait for the heartbeat of peers that are frozen") {
  const std::chrono::seconds heartbeat(120);
  JobOfThree job(heartbeat);
  job.FreezeChildren();
  job.FillSockets();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const Clock::time_point start = Clock::now();
  job.middle.transport.reset();
  CHECK(Clock::now() - start < heartbeat / 2);
}

}  // namespace
}  // namespace peertrain::test
