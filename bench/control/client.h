#pragma once

#include <optional>
#include <string>

#include "bench/control/control.h"
#include "bench/control/recorder.h"
#include "bench/plan/plan.h"
#include "common/address.h"
#include "results/io/store.h"

namespace fabperf {

/// Adds a case with the plan's repetitions, directions and marks.
void add_planned_case(ResultBuilder& result, const Plan& plan, CaseIdentity identity);

/// A result with this machine's description and an empty case for each size.
[[nodiscard]] ResultBuilder start_result(const Plan& plan, const std::vector<std::string>& command,
                                         Side own_side = Side::client);

/// Runs one repetition. `connect` returns a channel to a server that has admitted this client. It is called only after
/// any --load has started, because that may take longer than a server waits for a silent client.
[[nodiscard]] std::optional<Problem> run_repetition(const Plan& plan, const Destination& destination,
                                                    const std::function<Channel&()>& connect, Recorder& recorder,
                                                    Observer& observer);

/// Runs every repetition of a completed plan into `result`, and returns what went wrong, if anything.
[[nodiscard]] std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, ResultBuilder& result,
                                              Store& store, Observer& observer);

}  // namespace fabperf
