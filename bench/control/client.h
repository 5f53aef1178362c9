#pragma once

#include <optional>
#include <string>

#include "bench/plan.h"
#include "common/address.h"
#include "results/document.h"
#include "results/store.h"

namespace fabperf {

/// Shows a run as it goes. Anything that it throws ends the run.
class Audience {
 public:
  virtual ~Audience() = default;
  virtual void on_waiting(const std::string& reason) = 0;
  virtual void on_warning(const Problem& warning) = 0;
  /// The case's settings are now in the document.
  virtual void on_case(std::size_t index, unsigned repetition) = 0;
  /// `share` is how much of the current case has been measured, from 0 to 1.
  virtual void on_progress(double share) = 0;
  /// Only when the plan asks for intervals, and each once.
  virtual void on_interval(const Json& figures) = 0;
  virtual void on_repetition(std::size_t index, const Json& figures) = 0;
};

struct Destination {
  std::optional<HostPort> server;  ///< Empty: start the other end on this machine.
  std::string token_file;
};

/// A document with this machine's description and an empty case for each size.
[[nodiscard]] Document start_document(const Plan& plan, const std::vector<std::string>& command);

/// Runs every repetition of a settled plan into `document`, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, Document& document,
                                              Store& store, Audience& audience);

}  // namespace fabperf
