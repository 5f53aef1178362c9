#include "bench/worker/poller_threads.h"

namespace fabperf {

PollerThreads::~PollerThreads() {
  if (!threads_.empty()) {
    board_.stop() = Stop::abandon;
  }
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

void PollerThreads::start(const std::function<void(LaneJob&)>& run) {
  reports_due_ = static_cast<unsigned>(jobs_.size());
  threads_.reserve(jobs_.size());
  for (LaneJob& job : jobs_) {
    threads_.emplace_back([this, run, &job] {
      try {
        run(job);
        job.report();
      } catch (...) {
        const std::lock_guard lock(failure_guard_);
        failure_ = failure_ ? failure_ : std::current_exception();
        cues_.reported.notify();
      }
    });
  }
}

void PollerThreads::cue(Phase stage) {
  for (const LaneJob& job : jobs_) {
    reports_due_ += job.has_part_in(stage) ? 1U : 0U;
  }
  cues_.phase.store(stage, std::memory_order_release);
}

bool PollerThreads::has_reported() {
  cues_.reported.clear();
  rethrow_failure();
  return cues_.reports == reports_due_;
}

void PollerThreads::rethrow_failure() {
  const std::lock_guard lock(failure_guard_);
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void PollerThreads::join() {
  for (std::thread& thread : threads_) {
    thread.join();
  }
  threads_.clear();
}

}  // namespace fabperf
