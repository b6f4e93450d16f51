#include "training/gpu_advice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

struct BatchWords {
  int64_t too_few;
  double advised;
};
// With too few, a layer's product has fewer tiles than a large GPU has multiprocessors.
constexpr BatchWords kAlone{4000, 10000};
// With too few, a large GPU is done before a few megabytes have gone to its peers and back.
constexpr BatchWords kWithPeers{30000, 100000};

// With fewer, larger batches would cost more epochs than more GPUs could make up for.
constexpr double kFewestUpdatesPerEpoch = 10;

// The first batches load kernels and capture graphs.
constexpr int64_t kWarmUpBatches = 10;
constexpr int64_t kMeasuredBatches = 20;

constexpr double kLeastBusyShare = 0.5;
// The advice aims at this much computing for each second of anything else.
constexpr double kWantedRatio = 4;

}  // namespace

std::string GpuAdvice::Mend(double words) const {
  words = std::max(words, (workers_ > 1 ? kWithPeers : kAlone).advised);
  if (workers_ > 1 && words * workers_ * kFewestUpdatesPerEpoch > corpus_words_) {
    return absl::StrCat("a corpus of ", FormatCount(corpus_words_, "word", "words"),
                        " cannot fill batches that would suit ", workers_,
                        " workers, so try --workers 1");
  }
  const double size = words / words_per_size_;
  const double magnitude = std::pow(10, std::max(0.0, std::floor(std::log10(size))));
  return absl::StrFormat(
      "--training.batcher.size %.0f makes batches larger (and so fewer: max_steps, "
      "eval_frequency and patience count batches)",
      std::ceil(size / magnitude) * magnitude);
}

std::string GpuAdvice::AtStart(int64_t mean_batch_words) {
  said_small_ = mean_batch_words < (workers_ > 1 ? kWithPeers : kAlone).too_few;
  if (!said_small_) return "";
  return absl::StrCat("batches of about ", FormatCount(mean_batch_words, "word", "words"),
                      " are too small to keep ", workers_ > 1 ? "the GPUs" : "a GPU",
                      " busy: ", Mend(0));
}

std::string GpuAdvice::AfterBatch(const BatchTimes& times) {
  if (++batches_ <= kWarmUpBatches) return "";
  total_.words += times.words;
  total_.wait += times.wait;
  total_.compute += times.compute;
  total_.busy += times.busy;
  if (batches_ != kWarmUpBatches + kMeasuredBatches) return "";

  const double words = static_cast<double>(total_.words) / kMeasuredBatches;
  if (workers_ > 1 && total_.wait > total_.compute) {
    return absl::StrFormat(
        "a batch computes for %.2f ms and then waits %.2f ms for the exchange, so %d workers "
        "may be slower than fewer: %s",
        1000 * total_.compute / kMeasuredBatches, 1000 * total_.wait / kMeasuredBatches, workers_,
        Mend(words * kWantedRatio * total_.wait / total_.compute));
  }
  const double share = total_.busy / (total_.wait + total_.compute);
  if (said_small_ || share >= kLeastBusyShare) return "";
  return absl::StrFormat("the GPU computes for only %.0f%% of the time: %s", 100 * share,
                         Mend(words * kWantedRatio));
}

}  // namespace peertrain::trainer
