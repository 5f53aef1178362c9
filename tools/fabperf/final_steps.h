#pragma once

#include <functional>

#include "results/io/store.h"
#include "tools/fabperf/shared_flags.h"

namespace fabperf {

/// The last steps of a command that measures. Each step runs even if an earlier one failed, and the first failure
/// gives the exit code.
class FinalSteps {
 public:
  FinalSteps(const OutputFlags& flags, Store& store, const std::optional<Problem>& problem)
      : store_(store),
        prints_(!flags.quiet && !store.takes_standard_output()),
        exit_(problem ? problem->exit : Exit::ok) {}

  void attempt(const std::function<void()>& step);
  /// The same, but skipped with --quiet or when the result goes to standard output.
  void print(const std::function<void()>& step);
  void note(Exit exit) { exit_ = exit_ == Exit::ok ? exit : exit_; }
  void save_now(const TextProducer& produce);
  /// Prints the name of the file that was saved, and returns the exit code.
  [[nodiscard]] Exit finish();
  [[nodiscard]] Exit save(const TextProducer& produce) {
    save_now(produce);
    return finish();
  }

 private:
  Store& store_;
  bool prints_;
  Exit exit_;
};

}  // namespace fabperf
