#include "common/signals.h"

#include <atomic>
#include <cerrno>
#include <csignal>

#include "common/fd.h"

namespace fabperf::signals {
namespace {

std::atomic<int> first_signal{0};
std::atomic<Steady::rep> first_signal_time{0};
std::atomic<const Bell*> stop_bell{nullptr};

void on_signal(int number) {
  const int saved_errno = errno;
  const auto now = Steady::now().time_since_epoch();
  if (first_signal == 0) {
    first_signal_time = now.count();
    first_signal = number;
    stop_bell.load()->ring();
  } else if (now - Steady::duration(first_signal_time) > std::chrono::milliseconds(500)) {
    static_cast<void>(std::signal(number, SIG_DFL));
    static_cast<void>(std::raise(number));
  }
  errno = saved_errno;
}

}  // namespace

void catch_stop_requests() {
  static const Bell bell;
  stop_bell = &bell;
  struct sigaction action {};
  action.sa_handler = on_signal;
  sigemptyset(&action.sa_mask);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    sigaddset(&action.sa_mask, number);
  }
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under nohup a hang-up stays ignored.
  if (struct sigaction old{}; sigaction(SIGHUP, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

int stop_fd() { return stop_bell == nullptr ? -1 : stop_bell.load()->fd(); }

bool stop_requested() { return first_signal != 0; }

Error interruption() {
  const auto by = [](Exit exit, const std::string& name) {
    return Error({exit, "interrupted", "interrupted by " + name, "", {}});
  };
  if (first_signal == SIGINT) {
    return by(Exit::interrupted, "SIGINT");
  }
  return first_signal == SIGHUP ? by(Exit::hung_up, "SIGHUP") : by(Exit::terminated, "SIGTERM");
}

}  // namespace fabperf::signals
