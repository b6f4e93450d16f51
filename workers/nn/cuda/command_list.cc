#include "nn/cuda/command_list.h"

namespace peertrain::trainer {
namespace {

// Far more than the size buckets of one job come to.
constexpr size_t kMostGraphs = 1024;

}  // namespace

CommandList::CommandList(CudaQueue& queue, cuda::Uploader& uploader, bool graphs)
    : queue_(queue), uploader_(uploader), use_graphs_(graphs) {
  held_.reserve(kSlots);
  PEERTRAIN_CUDA(queue_.errors, cudaMalloc(&slots_, kSlots * sizeof(Slot)));
}

CommandList::~CommandList() {
  PEERTRAIN_CUDA(queue_.errors, cudaStreamSynchronize(queue_.stream));
  ForgetGraphs();
  PEERTRAIN_CUDA(queue_.errors, cudaFree(slots_));
}

void CommandList::Run() {
  if (tape_.empty()) return;
  uploader_.Upload(held_.data(), held_.size() * sizeof(Slot), slots_);
  if (cudaGraphExec_t graph = use_graphs_ ? FindGraph() : nullptr) {
    PEERTRAIN_CUDA(queue_.errors, cudaGraphLaunch(graph, queue_.stream));
  } else {
    RunOneByOne();
  }
  tape_.clear();
}

void CommandList::Submit() {
  Run();
  held_.clear();
}

void CommandList::Discard() {
  tape_.clear();
  held_.clear();
}

void CommandList::RunOneByOne() {
  for (const char* at = tape_.data(); at < tape_.data() + tape_.size();) {
    const auto decode = Take<Decoder>(at);
    at = decode(queue_, at);
  }
}

// The first run of a tape is left uncaptured: it may never come again, and it lets CUDA and cuBLAS
// load their kernels outside a capture.
cudaGraphExec_t CommandList::FindGraph() {
  if (graphs_.size() == kMostGraphs) ForgetGraphs();
  const auto [entry, is_new] = graphs_.try_emplace(tape_, nullptr);
  if (!is_new && entry->second == nullptr) entry->second = Capture();
  return entry->second;
}

cudaGraphExec_t CommandList::Capture() {
  cuda::Errors& errors = queue_.errors;
  // The library's threads go on calling CUDA meanwhile.
  constexpr auto kMode = cudaStreamCaptureModeThreadLocal;
  if (!PEERTRAIN_CUDA(errors, cudaStreamBeginCapture(queue_.stream, kMode))) return nullptr;
  RunOneByOne();
  cudaGraph_t graph = nullptr;
  // Even after a failure, since the stream is also the library's.
  errors.Check(cudaStreamEndCapture(queue_.stream, &graph), "cudaStreamEndCapture");
  cudaGraphExec_t executable = nullptr;
  PEERTRAIN_CUDA(errors, cudaGraphInstantiateWithFlags(&executable, graph, 0));
  PEERTRAIN_CUDA(errors, cudaGraphDestroy(graph));
  return executable;
}

void CommandList::ForgetGraphs() {
  for (const auto& [tape, graph] : graphs_) {
    if (graph != nullptr) PEERTRAIN_CUDA(queue_.errors, cudaGraphExecDestroy(graph));
  }
  graphs_.clear();
}

}  // namespace peertrain::trainer
