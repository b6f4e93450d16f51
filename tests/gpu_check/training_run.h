#pragma once

#include <memory>
#include <string>
#include <vector>

#include "components/pipeline_model.h"
#include "gpu_check/first_gpu.h"
#include "gpu_check/lone_worker.h"
#include "gpu_check/workload.h"

namespace peertrain::gpu_check {

// Trains a model from scratch on synthetic docs, on one GPU.
class TrainingRun {
 public:
  struct Totals {
    int64_t batches = 0;
    int64_t words = 0;
    double loss = 0;
    double seconds = 0;
    // GpuDevice::busy_seconds
    double busy_seconds = 0;
  };

  TrainingRun(const FirstGpu& gpu, const Workload& workload, trainer::Precision precision,
              bool graphs);

  // The first one, or empty. Train does nothing after it.
  std::string failure() const;

  // Reserves the memory for batches of about this many words, which Train then takes.
  void UseBatchesOf(int words);
  // Goes on until both limits are reached.
  Totals Train(int64_t batches, double seconds = 0);

  std::vector<float> DownloadValues() { return worker_.DownloadValues(); }

 private:
  std::vector<const trainer::Doc*> DocsOf(int64_t batch) const;
  void LayOutNext();

  const Workload& workload_;
  const trainer::WordTable words_ = trainer::synthetic::Words();
  std::vector<trainer::Doc> docs_;
  std::unique_ptr<trainer::GpuDevice> device_;
  Model model_;
  trainer::PipelineModel ner_;
  LoneWorker worker_;
  std::string failure_;

  int batch_docs_ = 1;
  int64_t next_batch_ = 0;
  trainer::BatchLayout layout_;
  int64_t layout_words_ = 0;
};

}  // namespace peertrain::gpu_check
