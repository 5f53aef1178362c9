#include "bench/control/client.h"

#include <fmt/format.h>

#include "bench/control/load.h"
#include "bench/control/recorder.h"
#include "bench/control/supervisor.h"
#include "bench/plan/case_names.h"
#include "bench/plan/plan_json.h"
#include "common/host.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"

namespace fabperf {
namespace {

std::optional<Problem> run_repetitions(const Plan& plan, Destination destination, ResultBuilder& result, Store& store,
                                       Observer& observer) {
  destination.needs_several = destination.needs_several || !plan.load.rates.empty();
  std::optional<Control> control;
  const auto connect = [&]() -> Channel& {
    if (!control) {
      result.describe_end(1, control.emplace(destination, plan.timeout, observer).machine());
    }
    return control->channel();
  };
  const std::vector<Plan> connections = connections_of(plan);
  for (unsigned repetition = 0; repetition < plan.repeat; ++repetition) {
    for (std::size_t index = 0; index < connections.size(); ++index) {
      if (signals::stop_requested()) {
        throw signals::interruption();
      }
      store.checkpoint(result.writer());
      Recorder recorder(connections[index], Side::client, repetition, result, observer, index);
      if (auto problem = run_repetition(connections[index], destination, connect, recorder, observer)) {
        return problem;
      }
      // An open connection keeps its place on the server, and would block the next load.
      if (!plan.load.rates.empty() || repetition + 1 == plan.repeat) {
        native::send(connect(), native::Bye{});
        control.reset();
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void add_planned_case(ResultBuilder& result, const Plan& plan, CaseIdentity identity) {
  result.add_case(std::move(identity), plan.repeat, plan.bidirectional ? 2 : 1, plan.marks);
}

ResultBuilder start_result(const Plan& plan, const std::vector<std::string>& command, Side own_side) {
  ResultBuilder result(command, plan_to_json(plan));
  result.describe_end(static_cast<std::size_t>(own_side), describe_host());
  for (const Plan& connection : connections_of(plan)) {
    for (CaseIdentity& identity : identify_cases(connection)) {
      add_planned_case(result, plan, std::move(identity));
    }
  }
  return result;
}

std::optional<Problem> run_repetition(const Plan& plan, const Destination& destination,
                                      const std::function<Channel&()>& connect, Recorder& recorder,
                                      Observer& observer) {
  RunSpec spec{plan, Side::client, new_run_id(), std::nullopt};
  spec.environment = destination.environment;
  std::optional<Load> load;
  if (!plan.load.rates.empty()) {
    if (plan.load.rates.front()) {
      try {
        load.emplace(plan, destination, observer);
      } catch (const Error& error) {
        Problem problem = error.problem();
        problem.side = problem.side.empty() ? "client" : problem.side;
        return problem;
      }
      // The load already has its place on the server, so this run must not queue behind it.
      spec.plan.concurrent = true;
    }
    recorder.stop_load = [&] {
      if (load) {
        load->stop();
      }
      return load ? load->figures() : LoadFigures{};
    };
  }
  Channel& channel = connect();
  spec.control_address = local_address(channel.fd());
  native::send(channel, native::Run{spec.run_id, spec.plan});
  auto problem = supervise(spec, &channel, recorder);
  recorder.flush();
  if (load) {
    load->stop();
  }
  return problem || !load ? problem : load->problem();
}

std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, ResultBuilder& result, Store& store,
                                Observer& observer) {
  std::optional<Problem> problem;
  try {
    problem = run_repetitions(plan, destination, result, store, observer);
  } catch (...) {
    problem = current_problem();
    problem->side = problem->side.empty() ? "client" : problem->side;
  }
  result.head.finish(problem);
  return problem;
}

}  // namespace fabperf
