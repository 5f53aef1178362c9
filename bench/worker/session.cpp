#include "bench/worker/session.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "bench/worker/connection.h"
#include "bench/worker/poller_threads.h"
#include "bench/worker/setup_session.h"
#include "common/json.h"
#include "transports/host/counters.h"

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
  CaseRun(const Assignment& assignment, Conversation& conversation, const SharedStatus& board, Connection& connection,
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
    play(Phase::greet, "making first contact");
    if (index_ == 0 && connection_.needs_greeting()) {
      exchange("greeted", Json::object());
    }
    play(Phase::warm_up, "warming up");
    const Json warm = exchange("warm", own_counts(assignment_.plan.measures(assignment_.role()), false));
    if (assignment_.plan.counts_loss()) {
      expect_counts(warm);
    }
    play(Phase::pause, "warming up");
    const PortCounters counters = read_counters(connection_.location());
    if (agree_to_stop("start")) {
      return false;
    }
    Measurement measurement = measure();
    measurement.counters = changes(counters, read_counters(connection_.location()));
    conversation_.report({{"case", index_}, {"measured", measurement}});
    board_.set_open_case(std::nullopt);
    const bool heard_nothing = measurement.arrivals
                                   ? measurement.arrivals->messages == 0
                                   : measurement.flow && measurement.flow->messages == 0 && measurement.flow->lost != 0;
    if (heard_nothing && board_.stop() == Stop::no) {
      throw peer_error("unreachable", "every message was lost",
                       "check that the two chosen ports and GIDs reach each other, and try --mtu 1024");
    }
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
    const bool greets = index_ == 0 && connection_.needs_greeting() && assignment_.role() == Side::client;
    for (std::size_t lane = 0; lane < plan.threads; ++lane) {
      LoopConfig config = connection_.script_for(index_, lane);
      config.shares_cpu = crowded;
      if (config.polls()) {
        crew_.jobs().push_back({lane,
                                plan.threads,
                                config,
                                {plan.iterations, plan.length()},
                                plan.warmup,
                                plan.counts_loss() ? Duration(0) : plan.cooldown,
                                plan.series_width(),
                                greets,
                                crew_.cues(),
                                board_});
        crew_.jobs().back().shares.resize(plan.streams() ? config.leads.count : 0);
        if (plan.keeps_samples) {
          crew_.jobs().back().samples_ns.resize(plan.iterations.value_or(0) * config.leads.count);
        }
      }
    }
    crew_.start([&connection = connection_, &states](LaneJob& job) {
      connection.placement().pin_lane(job.index);
      std::unique_ptr<LaneState>& state = states[job.index];
      if (!state) {
        state = std::make_unique<LaneState>(job.config.links, connection.memory_of(job.index));
      }
      job.state = state.get();
      connection.run_lane(job);
    });
  }

  Measurement measure() {
    const Plan& plan = assignment_.plan;
    const bool leads = plan.measures(assignment_.role());
    const bool measures = leads || plan.times_arrivals(assignment_.role());
    const Measurement::Usage before = process_usage();
    board_.set_open_case(measures ? std::optional(index_) : std::nullopt);
    play(Phase::measure, "measuring");
    Measurement::Usage usage = process_usage();
    if (leads) {
      play(Phase::cool_down, "cooling down");
    }
    const Json peer = exchange("counts", own_counts(leads, measures));
    // A target learns only now that the traffic has ended.
    usage = measures ? usage : process_usage();
    usage.user_s -= before.user_s;
    usage.system_s -= before.system_s;
    if (!plan.has_stock_peer()) {
      expect_counts(peer);
    }
    connection_.check_page_marks();
    play(Phase::finish, "counting the last arrivals");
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
    add_shares(measurement);
    return measurement;
  }

  void expect_counts(const Json& peer) {
    for (LaneJob& job : crew_.jobs()) {
      job.expected = peer.at("posted").at(job.index).get<std::uint64_t>();
    }
  }

  void add_shares(Measurement& measurement) {
    const auto rate = [](std::uint64_t messages, std::uint64_t nanoseconds) {
      return static_cast<double>(messages) * 1e9 / static_cast<double>(std::max<std::uint64_t>(nanoseconds, 1));
    };
    measurement.counts_loss = assignment_.plan.counts_loss() || (measurement.flow && measurement.flow->lost != 0);
    for (const LaneJob& job : crew_.jobs()) {
      if (job.counts_arrivals()) {
        const auto so_far = measurement.arrivals.value_or(Measurement::Arrivals{});
        measurement.arrivals = {so_far.messages + job.arrivals.messages,
                                std::max(so_far.span_ns, job.arrivals.span_ns)};
      }
      for (const LaneJob::LinkShare& share : job.shares) {
        measurement.link_rates.push_back(rate(share.messages, share.elapsed_ns));
      }
      if (const Flow& flow = board_.lane(job.index).flow; !job.shares.empty()) {
        measurement.thread_rates.push_back(rate(flow.messages, flow.elapsed_ns));
      }
    }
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

  void play(Phase stage, std::string_view doing) {
    crew_.cue(stage);
    await_crew(doing);
  }

  void await_crew(std::string_view doing) {
    const Plan& plan = assignment_.plan;
    connection_.step(fmt::format("{} ({} of {} bytes on {})", doing, name_of(plan.op), plan.sizes[index_],
                                 connection_.location().name));
    while (!crew_.has_reported()) {
      connection_.wait({crew_.cues().reported.fd()});
    }
  }

  Json exchange(std::string_view topic, const Json& own) {
    return conversation_.exchange(topic, own, [this](int fd) {
      connection_.wait({fd, crew_.cues().reported.fd()});
      static_cast<void>(crew_.has_reported());
    });
  }

  bool agree_to_stop(std::string_view topic) {
    const bool stop = board_.stop() != Stop::no;
    return exchange(topic, {{"stop", stop}}).at("stop").get<bool>() || stop;
  }

  const Assignment& assignment_;
  Conversation& conversation_;
  const SharedStatus& board_;
  Connection& connection_;
  std::size_t index_;
  PollerThreads crew_;
};

}  // namespace

void run_session(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const SharedStatus& board) {
  if (assignment.plan.test == Test::setup) {
    return time_set_up(assignment, available, conversation, board);
  }
  Connection connection(assignment, conversation, board);
  std::vector<std::unique_ptr<LaneState>> states(assignment.plan.threads);
  // Outside the guarded part, so that a failure is reported before we wait for threads that may be stuck.
  std::unique_ptr<CaseRun> current;
  connection.reporting_failure([&] {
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
  connection.reporting_failure([&] { connection.close(); });
}

}  // namespace fabperf
