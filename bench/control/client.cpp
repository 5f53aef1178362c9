#include "bench/control/client.h"

#include <fmt/format.h>

#include <map>

#include "bench/control/protocol.h"
#include "bench/control/recorder.h"
#include "bench/control/service.h"
#include "bench/control/supervisor.h"
#include "bench/control/token.h"
#include "bench/options.h"
#include "common/host.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"
#include "results/suspicions.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

/// The control connection, to a server or to an other end that we start ourselves.
class Control {
 public:
  Control(const Destination& destination, Duration timeout, Audience& audience) {
    if (destination.server) {
      name_ = "the server at " + destination.server->text();
      channel_.emplace(connect_to(*destination.server, timeout, [&] { audience.on_waiting("waiting for " + name_); }));
      channel_->send({{"type", "hello"}, {"protocol", protocol_version}});
    } else {
      auto [ours, theirs] = socket_pair();
      local_end_.emplace(std::vector<std::string>{local_service_command}, std::vector{theirs.get()},
                         Child::Output::to_stderr);
      channel_.emplace(std::move(ours));
    }
    await_admission(destination, timeout, audience);
  }

  Control(const Control&) = delete;
  Control& operator=(const Control&) = delete;

  ~Control() {
    channel_.reset();
    if (local_end_) {
      local_end_->wait_until(Steady::now() + 300ms);
    }
  }

  [[nodiscard]] Channel& channel() { return *channel_; }
  [[nodiscard]] const Json& machine() const { return machine_; }

 private:
  void await_admission(const Destination& destination, Duration timeout, Audience& audience) {
    bool queued = false;
    while (machine_.is_null()) {
      // A busy server speaks up every second.
      const Json message = await_message(*channel_, queued ? std::max<Duration>(timeout, 3s) : timeout, name_);
      const auto type = message.at("type").get<std::string>();
      if (type == "challenge") {
        answer(message, destination);
      } else if (type == "refused") {
        auto problem = message.at("problem").get<Problem>();
        problem.exit = Exit::peer;
        problem.message +=
            token_source_.empty() || problem.code != "auth_failed" ? "" : " (it came from " + token_source_ + ")";
        throw Error(problem);
      } else if (type == "queued" && !std::exchange(queued, true)) {
        audience.on_waiting(name_ + " is busy with another run; waiting for our turn");
      } else if (type == "ready") {
        machine_ = Json::object();
        machine_.update(message.at("machine"));
      }
    }
  }

  void answer(const Json& challenge, const Destination& destination) {
    const auto token = find_token(destination.token_file);
    // Without a token we still answer, so that the refusal can say where the server keeps its own.
    token_source_ = token ? token->source : "";
    channel_->send(
        {{"type", "proof"}, {"proof", token ? token->prove(challenge.at("challenge").get<std::string>()) : ""}});
  }

  std::string name_ = "the local server";
  std::string token_source_;
  Json machine_;
  std::optional<Child> local_end_;
  std::optional<Channel> channel_;
};

std::optional<Problem> run_repetitions(const Plan& plan, Channel& channel, Document& document, Store& store,
                                       Audience& audience) {
  for (unsigned repetition = 0; repetition < plan.repeat; ++repetition) {
    if (signals::stop_requested()) {
      throw signals::interruption();
    }
    store.checkpoint(document.author());
    const Assignment assignment{plan, Side::client, new_run_id(), local_address(channel.fd())};
    channel.send({{"type", "run"}, {"run_id", assignment.run_id}, {"plan", plan_to_json(plan)}});
    Recorder recorder(plan, Side::client, repetition, document, audience);
    auto problem = supervise(assignment, channel, recorder);
    recorder.flush();
    if (problem) {
      return problem;
    }
  }
  channel.send({{"type", "bye"}});
  return std::nullopt;
}

}  // namespace

Document start_document(const Plan& plan, const std::vector<std::string>& command, Side own_side) {
  Document document(command, plan_to_json(plan), plan.repeat, plan.bidirectional ? 2 : 1);
  document.describe_end(static_cast<std::size_t>(own_side), describe_host());
  for (const std::uint64_t size : plan.sizes) {
    document.add_case(identify_case(plan, size));
  }
  return document;
}

std::optional<Problem> run_plan(const Plan& plan, const Destination& destination, Document& document, Store& store,
                                Audience& audience) {
  std::optional<Problem> problem;
  try {
    Control control(destination, plan.timeout, audience);
    document.describe_end(1, control.machine());
    problem = run_repetitions(plan, control.channel(), document, store, audience);
  } catch (...) {
    problem = current_problem();
    problem->side = problem->side.empty() ? "client" : problem->side;
  }
  document.finish(problem);
  return problem;
}

}  // namespace fabperf
