#include "training/wait_advice.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace peertrain::trainer {
namespace {

constexpr int64_t kFewestBatchesToJudge = 10;
// With more, each update's messages are many and small.
constexpr int kAdvisedOwners = 8;

// These are in milliseconds for each of a worker's batches.
struct Pace {
  const WorkerInfo* info;
  double own_batch;
  double optimizer;
  double wait;

  double work() const { return own_batch + optimizer; }
};

Pace PaceOf(const WorkerTime& worker) {
  const TimeSplit& time = worker.lately;
  const double scale = 1000.0 / static_cast<double>(worker.batches_lately);
  return {&worker.info, scale * (time.data + time.compute), scale * time.optimizer,
          scale * time.wait};
}

std::string Milliseconds(double count) {
  return absl::StrFormat("%.*f ms", count < 1 ? 2 : count < 10 ? 1 : 0, count);
}

// From the next three, "" means that it is not the cause.

std::string BlameSmallUpdates(const WaitingJob& job) {
  const int workers = std::ssize(job.workers);
  const int quorum = job.batches_per_update;
  const int places = (quorum + workers - 1) / workers * workers;
  if (!job.exchange.InLockstep() || 3 * quorum > 2 * places) return "";
  return absl::StrFormat("updates of %d leave some of the %d idle: give --batches-per-update %d",
                         quorum, workers, places);
}

// Whoever holds the others up waits least, and that much is the exchange's part in every wait.
std::string BlameOneRank(const WaitingJob& job, const Pace& slowest, const Pace& typical) {
  const double lag = slowest.work() - typical.work();
  if (lag <= slowest.wait) return "";
  const std::string rank = absl::StrCat("rank ", slowest.info->rank, " on ", slowest.info->host);
  const int workers = std::ssize(job.workers);
  if (job.exchange.OwnersAmong(workers) < workers &&
      slowest.optimizer - typical.optimizer > lag / 2) {
    return absl::StrCat(rank, " spends ", Milliseconds(slowest.optimizer),
                        " a batch in the optimizer: raise --owners to share its work");
  }
  return absl::StrCat(rank, " needs ", Milliseconds(slowest.work()),
                      ", and no mode lessens its share: free its ",
                      slowest.info->device == "cpu" ? "cores" : "GPU",
                      " of other work, or go on without it with --resume");
}

std::string BlameCrowding(const WaitingJob& job) {
  const std::string& host = job.workers.front().info.host;
  int threads = 0;
  for (const WorkerTime& worker : job.workers) {
    if (worker.info.host == host && worker.info.device == "cpu") threads += worker.info.threads;
  }
  if (threads <= job.cores) return "";
  return absl::StrFormat("%s runs %d threads on %d %s: lower --workers or --threads", host, threads,
                         job.cores, job.cores == 1 ? "core" : "cores");
}

std::string BlameExchange(const WaitingJob& job) {
  const ModeOptions& exchange = job.exchange;
  const auto is_remote = [&](const WorkerTime& worker) {
    return worker.info.host != job.workers.front().info.host;
  };
  std::vector<std::string> mends = {"a larger --training.batcher.size"};
  if (exchange.mode == Mode::kLocal) {
    mends.push_back(absl::StrCat("--local-steps ", 4 * *exchange.LocalStepsInUse()));
  } else {
    if (exchange.mode == Mode::kSync) mends.emplace_back("--mode stale");
    mends.emplace_back("--mode local");
  }
  if (exchange.wire == Wire::kFp32 && std::ranges::any_of(job.workers, is_remote)) {
    mends.emplace_back("--wire bf16");
  }
  if (exchange.OwnersAmong(std::ssize(job.workers)) > 2 * kAdvisedOwners) {
    mends.push_back(absl::StrCat("--owners ", kAdvisedOwners));
  }
  return absl::StrCat("the exchange is slow or they are late in turns: try ",
                      absl::StrJoin(mends, ", "), " or fewer workers");
}

}  // namespace

std::string AdviseOnWaiting(const WaitingJob& job) {
  std::vector<Pace> paces;
  for (const WorkerTime& worker : job.workers) {
    if (worker.batches_lately < kFewestBatchesToJudge) return "";
    paces.push_back(PaceOf(worker));
  }
  if (paces.size() < 2) return "";
  std::ranges::sort(paces, {}, &Pace::work);
  const Pace& slowest = paces.back();
  std::vector<Pace> waiters;
  std::ranges::copy_if(paces, std::back_inserter(waiters),
                       [](const Pace& pace) { return pace.wait > pace.work(); });
  if (2 * waiters.size() < paces.size()) return "";
  const Pace& typical = waiters[(waiters.size() - 1) / 2];

  std::string cause = BlameSmallUpdates(job);
  if (cause.empty()) cause = BlameOneRank(job, slowest, typical);
  if (cause.empty()) cause = BlameCrowding(job);
  if (cause.empty()) cause = BlameExchange(job);
  return absl::StrCat("Workers wait ", Milliseconds(typical.wait), " for each batch of ",
                      Milliseconds(typical.work()), ", because ", cause, ".");
}

}  // namespace peertrain::trainer
