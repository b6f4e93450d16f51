// How --max-memory is written, and how it is shared out. A bound of 0 is none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace peertrain::trainer {

// "512M", "1.5G" or "2GiB", in powers of 1024. Nothing for a number without a unit.
std::optional<int64_t> ParseMemorySize(const std::string& text);
// In the form that ParseMemorySize reads, rounded up to "M".
std::string FormatMemorySize(int64_t bytes);

// A corpus that takes more is read from disk. This changes no result.
int64_t CorpusMemoryBytes(int64_t max_memory, int64_t max_epochs);

// What decides the size of a pass. It does not depend on the worker count, because results do.
struct PassBounds {
  int64_t max_memory = 0;
  int64_t micro_batch = 0;
  // The activations of one row in training.
  int64_t bytes_per_row = 0;
  // Then passes lie in the device's memory, which --max-memory does not bound.
  bool on_gpu = false;
  // A text categorizer does, so a pass is as long as the bound allows.
  bool learns_from_whole_docs = false;
};

// The most rows in a pass, or 0 for the device's default.
int64_t PassRows(const PassBounds& bounds);

}  // namespace peertrain::trainer
