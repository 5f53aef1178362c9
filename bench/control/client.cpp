#include "bench/control/client.h"

#include <fmt/format.h>

#include <map>

#include "bench/control/protocol.h"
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

/// Puts one repetition's news from both workers into the document.
class Recorder final : public Listener {
 public:
  Recorder(const Plan& plan, unsigned repetition, Document& document, Audience& audience)
      : plan_(plan), repetition_(repetition), document_(document), audience_(audience) {}

  void on_news(Side from, const Json& news) override {
    const auto end = static_cast<std::size_t>(from);
    if (news.contains("machine")) {
      document_.describe_end(end, news.at("machine"));
    } else if (news.contains("warning")) {
      warn(news.at("warning").get<Problem>());
    } else if (news.contains("settings") && from == Side::client) {
      document_.set_settings(case_of(news), news.at("settings"));
      shown_until_s_ = 0;
      audience_.on_case(case_of(news), repetition_);
    } else if (news.contains("measured")) {
      EndMeasurements& ends = unpaired_[case_of(news)];
      ends.at(end) = news.at("measured").get<Measurement>();
      if (ends[0] && ends[1]) {
        flush();
      }
    }
  }

  void on_tick(const Board& board) override {
    const auto index = board.open_case();
    if (!index) {
      return;
    }
    std::uint64_t messages = 0;
    std::uint64_t slowest_ns = std::numeric_limits<std::uint64_t>::max();
    for (unsigned lane = 0; lane < plan_.threads; ++lane) {
      messages += board.lane(lane).flow.messages;
      slowest_ns = std::min(slowest_ns, board.lane(lane).flow.elapsed_ns);
    }
    // With two directions, an interval is not known until the server has sent its half.
    if (plan_.interval && !plan_.bidirectional) {
      show_live_intervals(board, *index, slowest_ns);
    }
    const double share = plan_.iterations ? static_cast<double>(messages) /
                                                static_cast<double>(*plan_.iterations * plan_.queue_pairs.value_or(1))
                                          : to_seconds(Duration(slowest_ns)) / to_seconds(plan_.duration.value_or(1s));
    audience_.on_progress(std::min(share, 1.0));
  }

  /// Records what has come, even from one end alone.
  void flush() {
    while (!unpaired_.empty()) {
      const auto entry = unpaired_.extract(unpaired_.begin());
      const Json figures = document_.add_repetition(entry.key(), entry.mapped());
      if (figures.is_null()) {
        continue;
      }
      for (const Json& interval : figures.at("intervals")) {
        show_interval(interval);
      }
      audience_.on_repetition(entry.key(), figures);
      for (const Problem& doubt :
           suspicions(document_.identity(entry.key()), {&document_.machine(0), &document_.machine(1)},
                      document_.settings(entry.key()), figures)) {
        warn(doubt);
      }
    }
  }

 private:
  [[nodiscard]] std::size_t case_of(const Json& news) const {
    const auto index = news.at("case").get<std::size_t>();
    if (index >= document_.case_count()) {
      throw protocol_error("it reported a case that the plan does not have");
    }
    return index;
  }

  void warn(const Problem& warning) {
    if (document_.add_warning(warning)) {
      audience_.on_warning(warning);
    }
  }

  void show_interval(const Json& figures) {
    const auto start_s = figures.at("start_s").get<double>();
    const auto elapsed_s = figures.at("elapsed_s").get<double>();
    if (plan_.interval && start_s + elapsed_s * 0.75 > shown_until_s_) {
      shown_until_s_ = start_s + elapsed_s;
      audience_.on_interval(figures);
    }
  }

  void show_live_intervals(const Board& board, std::size_t index, std::uint64_t slowest_ns) {
    const Flow flow = board.flow();
    const std::uint64_t width = flow.series.width_ns();
    const auto intervals = flow.series.intervals();
    // An interval is final once it is too old to absorb the end of the run.
    for (std::size_t row = 0;
         row < intervals.size() && row * width + width * 3 / 2 <= slowest_ns && board.open_case() == index; ++row) {
      show_interval(interval_figures(document_.identity(index), intervals[row], row * width, width));
    }
  }

  const Plan& plan_;
  unsigned repetition_;
  Document& document_;
  Audience& audience_;
  std::map<std::size_t, EndMeasurements> unpaired_;
  double shown_until_s_ = 0;
};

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
    Recorder recorder(plan, repetition, document, audience);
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

Document start_document(const Plan& plan, const std::vector<std::string>& command) {
  Document document(command, plan_to_json(plan), plan.repeat, plan.bidirectional ? 2 : 1);
  document.describe_end(0, describe_host());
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
