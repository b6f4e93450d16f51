// Checks every access that a device makes to memory: where it lands, whether what it reads was ever
// written, and whether it races with an earlier one. Each 4-byte word remembers its last write and
// one read, so a race shows whichever way this run happened to order it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda_emulator/device/abi.h"

namespace peertrain::emulator {

// Before the threads of the kernel at `code` run. They report their own accesses, through
// device/hooks.cc.
void ExpectAccesses(const void* code);

// For a copy or a GEMM, of bytes that CheckRange has passed. It ignores pageable memory.
void NoteAccess(const void* begin, size_t bytes, Access access);

// Faults if one of the elements has never been written.
void CheckInitialized(const char* what, const void* begin, size_t bytes, size_t element_bytes);

bool DeviceWroteAfter(uint64_t time, const void* begin, size_t bytes);

}  // namespace peertrain::emulator
