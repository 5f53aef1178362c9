#include "bench/worker/session.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "bench/worker/connection.h"
#include "bench/worker/crew.h"
#include "common/json.h"

namespace fabperf {
namespace {

Measurement::Usage process_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](const timeval& time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  return {seconds(usage.ru_utime), seconds(usage.ru_stime)};
}

/// Conducts this end's threads through one case, in step with the peer.
class CaseRun {
 public:
  CaseRun(const Assignment& assignment, Conversation& conversation, const Board& board, Connection& connection,
          std::size_t index)
      : assignment_(assignment),
        conversation_(conversation),
        board_(board),
        connection_(connection),
        index_(index),
        crew_(board) {}

  /// Returns false if either end asked to stop before there was anything to measure.
  bool run(std::vector<std::unique_ptr<LaneState>>& states) {
    connection_.report_odometer(index_);
    start_crew(states);
    await_crew("posting receives");
    if (agree_to_stop("ready")) {
      return false;
    }
    conversation_.report({{"case", index_}, {"settings", connection_.settings_for(index_)}});
    play(Stage::greet, "making first contact");
    if (index_ == 0 && connection_.needs_greeting()) {
      exchange("greeted", Json::object());
    }
    play(Stage::warm_up, "warming up");
    exchange("warm", Json::object());
    crew_.cue(Stage::pause);
    const PortCounters counters = read_counters(connection_.location());
    if (agree_to_stop("start")) {
      return false;
    }
    Measurement measurement = measure();
    measurement.counters = changes(counters, read_counters(connection_.location()));
    conversation_.report({{"case", index_}, {"measured", measurement}});
    board_.set_open_case(std::nullopt);
    return true;
  }

 private:
  void start_crew(std::vector<std::unique_ptr<LaneState>>& states) {
    const Plan& plan = assignment_.plan;
    const bool crowded = connection_.placement().crowded();
    if (crowded) {
      connection_.warn(
          warning("shared_cpu",
                  "there are fewer free cores than polling threads, so threads take turns and the figures are low",
                  "use fewer --threads, widen --cpus or the CPU mask, or wait for other runs on this host"));
    }
    const bool greets = index_ == 0 && connection_.needs_greeting() && assignment_.side == Side::client;
    const bool has_curtain = plan.has_stock_peer() && plan.duration && (plan.rallies() || notifies(plan.op));
    for (std::size_t lane = 0; lane < plan.threads; ++lane) {
      Script script = connection_.script_for(index_, lane);
      script.crowded = crowded;
      if (script.polls()) {
        crew_.jobs().push_back({lane,
                                plan.threads,
                                script,
                                {plan.iterations, plan.duration.value_or(Duration(0))},
                                plan.warmup,
                                plan.cooldown,
                                plan.series_width(),
                                greets,
                                has_curtain,
                                crew_.cues(),
                                board_});
        if (plan.keeps_samples) {
          crew_.jobs().back().samples_ns.resize(plan.iterations.value_or(0) * script.leads.count);
        }
      }
    }
    crew_.start([&connection = connection_, &states](LaneJob& job) {
      connection.placement().pin_lane(job.index);
      std::unique_ptr<LaneState>& state = states[job.index];
      if (!state) {
        state = std::make_unique<LaneState>(job.script.links, connection.memory_of(job.index));
      }
      job.state = state.get();
      connection.run_lane(job);
    });
  }

  Measurement measure() {
    const Plan& plan = assignment_.plan;
    const bool leads = plan.measures(assignment_.side);
    const bool measures = leads || plan.listens(assignment_.side);
    const Measurement::Usage before = process_usage();
    board_.set_open_case(measures ? std::optional(index_) : std::nullopt);
    play(Stage::measure, "measuring");
    Measurement::Usage usage = process_usage();
    if (leads) {
      play(Stage::cool_down, "cooling down");
    }
    const Json peer = exchange("counts", own_counts(leads, measures));
    // A target learns only now that the traffic has ended.
    usage = measures ? usage : process_usage();
    usage.user_s -= before.user_s;
    usage.system_s -= before.system_s;
    for (LaneJob& job : crew_.jobs()) {
      if (!plan.has_stock_peer()) {
        job.expected = peer.at("posted").at(job.index).get<std::uint64_t>();
      }
    }
    connection_.check_page_marks();
    play(Stage::finish, "counting the last arrivals");
    crew_.join();
    for (const LaneJob& job : crew_.jobs()) {
      usage.preemptions += job.interference.preemptions;
      usage.off_cpu_s = std::max(usage.off_cpu_s, to_seconds(job.interference.off_cpu));
    }
    Measurement measurement{measures ? std::optional(board_.flow()) : std::nullopt, usage, {}};
    for (LaneJob& job : crew_.jobs()) {
      job.samples_ns.resize(std::min<std::size_t>(job.samples_ns.size(), board_.lane(job.index).flow.messages));
      std::ranges::copy(job.samples_ns, std::back_inserter(measurement.samples_ns));
    }
    return measurement;
  }

  [[nodiscard]] Json own_counts(bool leads, bool measures) {
    Json counts = {{"posted", Json::array()}};
    for (std::size_t lane = 0; lane < assignment_.plan.threads; ++lane) {
      counts["posted"].push_back(leads ? crew_.jobs()[lane].posted : 0);
    }
    // perftest swaps its figures at this point.
    if (measures && assignment_.plan.has_stock_peer()) {
      counts["measured"] = Measurement{board_.flow(), {}, {}};
      counts["arrived"] = crew_.jobs().front().arrived_meanwhile;
    }
    return counts;
  }

  void play(Stage stage, std::string_view doing) {
    crew_.cue(stage);
    await_crew(doing);
  }

  void await_crew(std::string_view doing) {
    const Plan& plan = assignment_.plan;
    connection_.step(fmt::format("{} ({} of {} bytes on {})", doing, name_of(plan.op), plan.sizes[index_],
                                 connection_.location().name));
    while (!crew_.has_reported()) {
      connection_.wait({crew_.cues().bell.fd()});
    }
  }

  Json exchange(std::string_view topic, const Json& own) {
    return conversation_.exchange(topic, own, [this](int fd) {
      connection_.wait({fd, crew_.cues().bell.fd()});
      static_cast<void>(crew_.has_reported());
    });
  }

  bool agree_to_stop(std::string_view topic) {
    const bool stop = board_.stop() != Stop::no;
    return exchange(topic, {{"stop", stop}}).at("stop").get<bool>() || stop;
  }

  const Assignment& assignment_;
  Conversation& conversation_;
  const Board& board_;
  Connection& connection_;
  std::size_t index_;
  Crew crew_;
};

/// Runs `work`, and reports whatever it throws.
template <class Work>
void reporting_failure(Conversation& conversation, const Connection& connection, Work work) {
  try {
    work();
  } catch (const Abandoned&) {
    // The supervisor told us to leave, and knows why.
  } catch (...) {
    conversation.report({{"failed", connection.explain(current_problem())}});
  }
}

}  // namespace

void run_session(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const Board& board) {
  Connection connection(assignment, conversation, board);
  std::vector<std::unique_ptr<LaneState>> states(assignment.plan.threads);
  // Outside the guarded part, so that a failure is reported before we wait for threads that may be stuck.
  std::unique_ptr<CaseRun> current;
  reporting_failure(conversation, connection, [&] {
    connection.establish(available);
    for (std::size_t index = 0; index < assignment.plan.sizes.size(); ++index) {
      current = std::make_unique<CaseRun>(assignment, conversation, board, connection, index);
      if (!current->run(states)) {
        return;
      }
    }
    connection.say_goodbye();
  });
  current.reset();
  reporting_failure(conversation, connection, [&] { connection.close(); });
}

}  // namespace fabperf
