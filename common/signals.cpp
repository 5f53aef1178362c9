#include "common/signals.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <span>

#include "common/fd.h"

namespace fabperf::signals {
namespace {

std::atomic<int> first_signal{0};
std::atomic<Steady::rep> first_signal_time{0};
std::atomic<const EventFd*> stop_event{nullptr};

std::atomic<void (*)(const char*)> crash_reporter{nullptr};
std::array<struct sigaction, NSIG> earlier_actions{};

void on_fault(int number, siginfo_t* cause, void* /*context*/) {
  sigaction(number, &earlier_actions.at(static_cast<std::size_t>(number)), nullptr);
  std::array<void*, 24> frames{};
  const int depth = backtrace(frames.data(), frames.size());
  // This handler comes first, then the C library's return path. A fault in the C library is reported for its caller.
  bool has_left_handler = false;
  for (void* frame : std::span(frames.data(), static_cast<std::size_t>(depth))) {
    Dl_info place{};
    const std::string_view path = dladdr(frame, &place) != 0 ? place.dli_fname : "";
    const std::string_view file = path.substr(path.rfind('/') + 1);
    if (file.empty() || file.starts_with("libc.so") || file.starts_with("linux-vdso")) {
      has_left_handler = true;
    } else if (has_left_handler) {
      crash_reporter.load()(file.data());
      break;
    }
  }
  // After a real fault, returning runs the faulting instruction again.
  if (cause->si_code <= 0) {
    static_cast<void>(std::raise(number));
  }
}

void on_signal(int number) {
  const int saved_errno = errno;
  const auto now = Steady::now().time_since_epoch();
  if (first_signal == 0) {
    first_signal_time = now.count();
    first_signal = number;
    stop_event.load()->notify();
  } else if (now - Steady::duration(first_signal_time) > std::chrono::milliseconds(500)) {
    static_cast<void>(std::signal(number, SIG_DFL));
    static_cast<void>(std::raise(number));
  }
  errno = saved_errno;
}

}  // namespace

void catch_stop_requests() {
  static const EventFd event;
  stop_event = &event;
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

void on_crash(void (*report)(const char* library)) {
  // The first backtrace may load the unwinder, which a handler must not do.
  void* frame = nullptr;
  backtrace(&frame, 1);
  crash_reporter = report;
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    sigaction(number, &action, &earlier_actions.at(static_cast<std::size_t>(number)));
  }
}

int stop_fd() { return stop_event == nullptr ? -1 : stop_event.load()->fd(); }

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
