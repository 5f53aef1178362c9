#include "bench/mesh/agent.h"

#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <list>
#include <set>
#include <thread>

#include "bench/control/client.h"
#include "bench/control/server.h"
#include "bench/mesh/rank_channel.h"
#include "bench/mesh/roster.h"
#include "bench/plan/options.h"
#include "common/signals.h"
#include "common/socket.h"
#include "results/mesh/record.h"

namespace fabperf::mesh {
namespace {

/// One pair, on a thread of its own. It is an ordinary client, except that it waits for the word to start measuring.
class Flight final : public Observer {
 public:
  enum class State : std::uint8_t { running, waiting, done };

  Flight(const Plan& plan, const Destination& destination, Json order, const EventFd& news)
      : order_(std::move(order)), news_(news), document_(start_result(plan, {})), thread_([this, plan, destination] {
          Store nowhere("", false);
          problem_ = run_plan(plan, destination, document_, nowhere, *this);
          enter(State::done);
        }) {}

  [[nodiscard]] State state() const { return state_; }

  void start() {
    if (State waiting = State::waiting; state_.compare_exchange_strong(waiting, State::running)) {
      start_.notify();
    }
  }

  [[nodiscard]] Json report(RecordCodec& codec) const {
    Json report = {{"id", order_.at("id")}, {"records", Json::array()}};
    for (std::size_t index = 0; index < document_.case_count(); ++index) {
      const Json entry = document_.whole_case(index);
      report["records"].push_back(codec.encode(record_of(entry)));
      for (const Json& repetition : entry.at("repetitions")) {
        if (const Json risen = risen_errors_of(repetition); !risen.is_null()) {
          report["counters"].push_back(risen);
        }
      }
    }
    if (problem_) {
      report["problem"] = *problem_;
    }
    if (order_.contains("describe")) {
      report["machines"] = {document_.machine(0), document_.machine(1)};
    }
    if (!warnings_.empty()) {
      report["warnings"] = warnings_;
    }
    return report;
  }

 private:
  int hold_start() override {
    start_.clear();
    enter(State::waiting);
    return start_.fd();
  }
  void on_warning(const Problem& warning) override { warnings_.push_back(warning); }

  void enter(State state) {
    state_ = state;
    news_.notify();
  }

  Json order_;
  const EventFd& news_;
  EventFd start_;
  Document document_;
  std::optional<Problem> problem_;
  std::vector<Problem> warnings_;
  std::atomic<State> state_{State::running};
  std::jthread thread_;
};

/// `fabperf serve`, for this job's ranks alone.
class RankServer {
 public:
  RankServer(const std::string& address, const std::string& secret) : listeners_(listen_on(address, 0)) {
    settings_.token = Token{secret, "the job"};
    settings_.limits.clients = 65536;
    settings_.limits.memory_bytes = std::numeric_limits<std::uint64_t>::max();
    settings_.limits.concurrent = settings_.limits.silent = true;
    settings_.stop_fd = stop_.fd();
    thread_ = std::jthread([this] {
      try {
        static_cast<void>(serve(listeners_, settings_, [](const std::string& /*refusal*/) {}));
      } catch (const Error&) {
        // Its clients fail by their deadline, and name this host.
      }
    });
  }
  RankServer(const RankServer&) = delete;
  RankServer& operator=(const RankServer&) = delete;
  ~RankServer() { stop_.notify(); }

  [[nodiscard]] std::string name() const { return local_name(listeners_.front().get()).text(); }

 private:
  std::vector<Fd> listeners_;
  EventFd stop_;
  ServerSettings settings_;
  std::jthread thread_;
};

class Agent {
 public:
  Agent(Channel& conductor, Duration timeout) : conductor_(conductor), timeout_(timeout) {}
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() {
    // Flows that the job has left behind end as on any other stop request.
    if (!flights_.empty() && !signals::stop_requested()) {
      static_cast<void>(std::raise(SIGTERM));
    }
  }

  void run() {
    conductor_.send({{"type", "hello"}, {"introduction", introduce_rank()}});
    for (Deadline heard_at = Steady::now(), beat_at = heard_at;;) {
      std::array fds{conductor_.interest(), readable(news_.fd()), readable(signals::stop_fd())};
      wait_for(fds, beat_at);
      while (const auto message = conductor_.receive()) {
        heard_at = Steady::now();
        if (message->at("type") == "end") {
          return;
        }
        follow(*message);
      }
      if (signals::stop_requested()) {
        throw signals::interruption();
      }
      if (conductor_.closed() || Steady::now() - heard_at > long_patience(timeout_)) {
        throw peer_error("rank_lost",
                         conductor_.closed() ? "this rank's connection to MPI has closed" : "rank 0 has gone silent",
                         "the launcher's output may say why");
      }
      if (Steady::now() >= beat_at) {
        conductor_.send({{"type", "heartbeat"}});
        beat_at = Steady::now() + heartbeat_period(timeout_);
      }
      tell_progress();
    }
  }

 private:
  void follow(const Json& message) {
    const auto type = message.at("type").get<std::string>();
    if (type == "welcome") {
      welcome(message);
    } else if (type == "round") {
      std::ranges::for_each(message.at("flows"), [&](const Json& order) { launch(order); });
    } else if (type == "go") {
      std::ranges::for_each(flights_, &Flight::start);
      said_ready_ = false;
    }
  }

  void welcome(const Json& message) {
    Json answer = {{"type", "listening"}};
    try {
      plan_ = plan_from_json(message.at("plan"));
      secret_ = message.at("secret").get<std::string>();
      if (message.contains("address")) {
        answer["server"] = server_.emplace(message.at("address").get<std::string>(), secret_).name();
      }
    } catch (const Error& error) {
      answer["problem"] = error.problem();
    }
    conductor_.send(answer);
  }

  void launch(const Json& order) {
    Plan plan = plan_.value();
    for (const char* name : {"device", "remote-device"}) {
      if (order.contains(name)) {
        apply(*find_option(name), plan, text_at(order, name));
      }
    }
    Destination destination;
    destination.secret = secret_;
    if (order.contains("server")) {
      destination.server = HostPort::parse(text_at(order, "server"), 0);
    }
    flights_.emplace_back(plan, destination, order, news_);
  }

  void tell_progress() {
    news_.clear();
    const auto any_is = [&](Flight::State state) { return std::ranges::count(flights_, state, &Flight::state) != 0; };
    if (flights_.empty() || any_is(Flight::State::running)) {
      return;
    }
    if (any_is(Flight::State::waiting)) {
      if (!std::exchange(said_ready_, true)) {
        conductor_.send({{"type", "ready"}});
      }
      return;
    }
    Json done = {{"type", "done"}, {"flows", Json::array()}};
    for (const Flight& flight : flights_) {
      Json report = flight.report(codec_);
      // Rank 0 keeps one of each kind.
      if (std::ranges::count_if(member(report, "warnings"),
                                [&](const Json& one) { return warned_of_.insert(text_at(one, "code")).second; }) == 0) {
        report.erase("warnings");
      }
      done["flows"].push_back(std::move(report));
    }
    conductor_.send(done);
    flights_.clear();
    said_ready_ = false;
  }

  Channel& conductor_;
  Duration timeout_;
  EventFd news_;
  std::optional<Plan> plan_;
  std::string secret_;
  std::optional<RankServer> server_;
  std::list<Flight> flights_;
  RecordCodec codec_;
  std::set<std::string> warned_of_;
  bool said_ready_ = false;
};

}  // namespace

void run_agent(Channel& conductor, Duration timeout) { Agent(conductor, timeout).run(); }

}  // namespace fabperf::mesh
