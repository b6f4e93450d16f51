// What the launcher's processes ask of the system.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "launch/descriptor.h"

namespace peertrain::server {

// Sets errno when it fails. Neither end outlives an exec.
bool OpenPipe(Descriptor& reading, Descriptor& writing);
void NeverBlock(const Descriptor& descriptor);
// One read of up to 64 KiB. Closes the descriptor at its end, or on an error.
std::string ReadAvailable(Descriptor& from);
// For one that blocks.
std::string ReadToEnd(Descriptor from);

// In a forked child: runs the command with signals as a program expects them. Returns the errno.
int Execute(std::vector<std::string>& command);

// Blocks the signals that the launcher acts on, and returns where to read them.
absl::StatusOr<Descriptor> CatchSignals();
// For while no worker runs. Waits this long for a signal that says to stop, and returns it, or 0.
int AwaitStopSignal(int signals, int milliseconds);

// Raises the usual soft limit of 1024 descriptors only when this many could reach it.
void AllowDescriptors(int wanted);

}  // namespace peertrain::server
