#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/error.h"
#include "common/files.h"

namespace fabperf {

/// Takes the next piece of an output text.
using Emit = std::function<void(std::string_view)>;
/// Writes a whole text, piece by piece.
using TextProducer = std::function<void(const Emit&)>;

/// Where a result, an export or a report is saved.
class Store {
 public:
  /// `json_path` is a file, "-" for standard output, or empty for the state folder. Throws a usage error at once if a
  /// named file cannot be written, so that no run is wasted.
  Store(const std::string& json_path, bool use_state_folder, const std::string& flag = "--json");

  /// From now on, checkpoints have no minimum spacing, and only their cost limits them.
  void checkpoint_eagerly() {
    spacing_ = Duration(0);
    next_checkpoint_ = {};
  }

  /// Saves the run so far, if the last save is old enough and the destination can be replaced.
  void checkpoint(const TextProducer& produce, bool force = false);

  /// Throws if a named destination fails. A state folder that fails only gives a warning, which is returned.
  std::optional<Problem> save(const TextProducer& produce);

  /// The file that was saved; empty for a stream or when there is none.
  [[nodiscard]] Path saved_file() const { return saved_ ? file_ : Path(); }
  [[nodiscard]] bool takes_standard_output() const { return takes_standard_output_; }

 private:
  void replace_file(const TextProducer& produce);

  Path file_;
  Fd stream_;  ///< A pipe or a device, which is written once and never replaced.
  bool takes_standard_output_ = false;
  bool in_state_folder_ = false;
  bool saved_ = false;
  Duration spacing_ = std::chrono::seconds(5);
  Deadline next_checkpoint_ = Steady::now() + spacing_;
};

/// Throws a usage error if the output that `flag` names would replace an input.
void refuse_overwrite(const std::string& flag, const Path& output, const Path& input);

/// Removes all but the newest `keep` results that fabperf itself named.
void prune_runs(const Path& folder, std::size_t keep);

}  // namespace fabperf
