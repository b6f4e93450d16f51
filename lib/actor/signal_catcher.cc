#include "actor/signal_catcher.h"

#include <atomic>
#include <csignal>
#include <mutex>

#include "peertrain/recovery.h"

namespace peertrain {
namespace {

struct Disposition {
  int signal;
  struct sigaction before;
};

std::atomic<int> caught = 0;

std::mutex mutex;  // Guards what follows.
int catchers = 0;
Disposition dispositions[] = {{.signal = SIGTERM}, {.signal = SIGINT}};

void Catch(int signal) { caught = signal; }

}  // namespace

int CaughtSignal() { return caught; }

SignalCatcher::SignalCatcher() {
  const std::lock_guard lock(mutex);
  if (catchers++ > 0) return;
  caught = 0;
  struct sigaction action {};
  action.sa_handler = Catch;
  for (Disposition& each : dispositions) {
    action.sa_flags = each.signal == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART;
    sigaction(each.signal, nullptr, &each.before);
    if (each.before.sa_handler != SIG_IGN) sigaction(each.signal, &action, nullptr);
  }
}

SignalCatcher::~SignalCatcher() {
  const std::lock_guard lock(mutex);
  if (--catchers > 0) return;
  for (const Disposition& each : dispositions) sigaction(each.signal, &each.before, nullptr);
}

}  // namespace peertrain
