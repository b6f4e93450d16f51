#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/files.h"

namespace peertrain::trainer {

// Lets the first of a user's processes on a host make some files, and the others take them. The
// files have no name and last while any process holds them. Only a notice of a few bytes, in the
// ScratchFolder, says where under /proc they are.
class FileOffer {
 public:
  // Waits up to `patience` for a process that is making the files called `name`. Null if this one
  // can neither take nor offer them.
  static std::unique_ptr<FileOffer> Open(const std::string& name,
                                         std::chrono::milliseconds patience);
  FileOffer(const FileOffer&) = delete;
  FileOffer& operator=(const FileOffer&) = delete;
  // Withdraws what Offer offered.
  ~FileOffer();

  // Empty if it is for this process to make them. Others then wait for Offer or the destructor.
  std::vector<File> Take() { return std::move(taken_); }
  // The files must stay open and unchanged.
  void Offer(std::span<const int> descriptors);

 private:
  FileOffer() = default;

  std::string path_;
  // Locked until Offer.
  File notice_;
  std::vector<File> taken_;
};

}  // namespace peertrain::trainer
