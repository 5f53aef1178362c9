#pragma once

#include <optional>
#include <string>

#include "bench/control/control.h"
#include "bench/control/recorder.h"
#include "bench/plan/plan.h"
#include "common/address.h"
#include "results/io/document.h"
#include "results/io/store.h"

namespace fabperf {

/// A document with this machine's description and an empty case for each size.
[[nodiscard]] Document start_document(const Plan& plan, const std::vector<std::string>& command,
                                      Side own_side = Side::client);

/// One repetition. `connect` gives a server that has admitted us. It is called only once any load has had its turn,
/// because a server does not wait that long for a silent client.
[[nodiscard]] std::optional<Problem> run_repetition(const Plan& plan, const Destination& destination,
                                                    const std::function<Channel&()>& connect, Recorder& recorder,
                                                    Observer& observer);

/// Runs every repetition of a settled plan into `document`, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, Document& document,
                                              Store& store, Observer& observer);

}  // namespace fabperf
