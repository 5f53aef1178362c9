#pragma once

#include <optional>
#include <string>

#include "bench/control/control.h"
#include "bench/control/recorder.h"
#include "bench/plan.h"
#include "common/address.h"
#include "results/document.h"
#include "results/store.h"

namespace fabperf {

/// A document with this machine's description and an empty case for each size.
[[nodiscard]] Document start_document(const Plan& plan, const std::vector<std::string>& command,
                                      Side own_side = Side::client);

/// One repetition, with a server that has admitted us.
[[nodiscard]] std::optional<Problem> run_repetition(const Plan& plan, const Destination& destination, Channel& channel,
                                                    Recorder& recorder, Audience& audience);

/// Runs every repetition of a settled plan into `document`, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, Document& document,
                                              Store& store, Audience& audience);

}  // namespace fabperf
