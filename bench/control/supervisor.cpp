#include "bench/control/supervisor.h"

#include <fmt/format.h>

#include <csignal>

#include "bench/control/slow_link.h"
#include "bench/worker/worker.h"
#include "common/json.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

// The way out, step by step. Together they stay under two seconds.
constexpr Duration time_to_drain = 800ms;
constexpr Duration time_to_release = 500ms;
constexpr Duration time_for_last_words = 300ms;

int explanatory_power(const Problem& problem) {
  if (problem.exit == Exit::corrupt) {
    return 6;
  }
  if (problem.code == "interrupted") {
    return 5;
  }
  if (problem.exit != Exit::peer || problem.code == "worker_died") {
    return 4;
  }
  if (problem.code == "peer_lost" || problem.code == "peer_silent") {
    return 3;
  }
  // A failed request says more than a deadline does, and a device's own event says more than either.
  return (problem.code == "timeout" ? 0 : 1) + (problem.code == "device_event" ? 1 : 0);
}

class Supervisor {
 public:
  Supervisor(const Assignment& assignment, Channel* peer, Fd side_socket, Listener& listener)
      : assignment_(assignment),
        timeout_(assignment.plan.timeout),
        peer_(peer),
        side_socket_(std::move(side_socket)),
        listener_(listener),
        peer_finished_(peer == nullptr) {}

  std::optional<Problem> run() {
    guarded([&] { start_worker(); });
    if (!worker_) {
      say_finished();
    }
    while (worker_ || (!peer_finished_ && Steady::now() < give_up_at_)) {
      std::array fds{worker_ ? to_worker_->interest() : readable(-1), peer_finished_ ? readable(-1) : peer_->interest(),
                     readable(problem_ ? -1 : signals::stop_fd()), readable(start_signal_)};
      wait_for(fds, std::min({next_tick_, abandon_at_, kill_at_, worker_ ? Deadline::max() : give_up_at_}));
      if (signals::stop_requested() && !problem_) {
        stop(own(signals::interruption().problem()), true);
      }
      if (start_signal_ >= 0 && (fds.back().revents != 0 || problem_)) {
        start_signal_ = -1;
        tell_peer(held_start_);
      }
      guarded([&] { hear_worker(); });
      guarded([&] { hear_peer(); });
      guarded([&] { keep_time(); });
    }
    if (peer_ != nullptr) {
      peer_->flush(Steady::now() + grace(time_for_last_words));
    }
    remove_shared_files();
    return problem_;
  }

 private:
  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (...) {
      fail(own(current_problem()));
    }
  }

  [[nodiscard]] Problem own(Problem problem) const {
    problem.side = name_of(assignment_.side);
    return problem;
  }

  [[nodiscard]] std::string_view peer_name() const { return name_of(other(assignment_.side)); }

  void tell_peer(const Json& message) {
    if (peer_ != nullptr) {
      peer_->send(message);
    }
  }

  void start_worker() {
    const Fd board_file = SharedStatus::create_file(assignment_.plan.threads);
    board_ = std::make_unique<SharedStatus>(board_file, assignment_.plan.threads);
    auto [ours, theirs] = socket_pair();
    to_worker_ = std::make_unique<Channel>(std::move(ours));
    to_worker_->send(assignment_to_json(assignment_));
    std::vector descriptors{theirs.get(), board_file.get()};
    // The worker gets the only copy, so that the peer sees it close when the worker goes.
    const Fd side_socket = std::move(side_socket_);
    if (side_socket) {
      descriptors.push_back(side_socket.get());
    }
    // Whatever a provider prints must not end up among the JSON.
    worker_ = std::make_unique<Child>(std::vector<std::string>{worker_command}, descriptors, Child::Output::to_stderr,
                                      assignment_.environment);
  }

  void consider(const Problem& problem) {
    if (problem.exit == Exit::ok) {
      throw protocol_error("it reported a failure that is none");
    }
    if (!problem_ || explains_better(problem, *problem_)) {
      problem_ = problem;
    }
  }

  /// Asks the worker to end the case properly, which needs the peer's help.
  void stop(const Problem& reason, bool pass_on) {
    if (problem_) {
      return;
    }
    consider(reason);
    if (pass_on) {
      tell_peer({{"type", "stop"}, {"problem", reason}});
    }
    Stop running = Stop::no;
    board_->stop().compare_exchange_strong(running, Stop::finish);
    abandon_at_ = Steady::now() + grace(time_to_drain);
  }

  void fail(const Problem& problem) {
    consider(problem);
    if (!finished_) {
      tell_peer({{"type", "abort"}, {"problem", problem}});
    }
    abandon();
  }

  void abandon() {
    abandon_at_ = Deadline::max();
    give_up_at_ = std::min(give_up_at_, Steady::now() + grace(time_to_release) + grace(time_for_last_words));
    if (worker_ && kill_at_ == Deadline::max()) {
      board_->stop() = Stop::abandon;
      to_worker_->send({{"type", "wake"}});
      kill_at_ = Steady::now() + grace(time_to_release);
    }
  }

  void hear_worker() {
    if (!worker_) {
      return;
    }
    relay_worker();
    if (to_worker_->closed()) {
      // It closes the channel as it returns, and its exit may still run the libraries' destructors.
      if (const auto status = worker_->wait_until(std::min(Steady::now() + 20ms, kill_at_))) {
        bury_worker(*status);
      } else {
        next_tick_ = Steady::now();
      }
    }
  }

  void relay_worker() {
    while (const auto message = to_worker_->receive()) {
      if (message->at("type") == "talk") {
        start_signal_ = message->at("topic") == "start" && !problem_ ? listener_.hold_start() : -1;
        if (start_signal_ < 0) {
          tell_peer(*message);
        } else {
          held_start_ = *message;
        }
      } else {
        take_report(report_from_json(message->at("news")));
      }
    }
  }

  void take_report(const Report& report) {
    if (const auto* failure = std::get_if<FailureReport>(&report)) {
      fail(own(failure->problem));
    } else if (const auto* counter = std::get_if<RxCounterReport>(&report)) {
      slow_link_.watch(*counter);
    } else {
      if (const auto* measured = std::get_if<MeasurementReport>(&report)) {
        last_reported_ = measured->case_index;
      }
      listener_.on_report(assignment_.side, report);
    }
  }

  void bury_worker(int status) {
    worker_.reset();
    kill_at_ = Deadline::max();
    // A provider that crashes while it is closed after a failure did not cause that failure.
    if (status != 0 && !(problem_ && board_->step().starts_with(closing_step))) {
      fail(own(
          peer_error(
              "worker_died",
              fmt::format("the {}'s worker process {}", name_of(assignment_.side), board_->describe_death(status)),
              "if nobody killed it, suspect the provider or driver of that step; the kernel log (dmesg) may say more")
              .problem()));
    }
    if (const auto index = board_->open_case(); index && index != last_reported_) {
      guarded([&] { listener_.on_report(assignment_.side, MeasurementReport{*index, {board_->flow(), {}, {}}}); });
    }
    say_finished();
  }

  void say_finished() {
    finished_ = true;
    tell_peer({{"type", "finished"}, {"problem", or_null(problem_)}});
  }

  void hear_peer() {
    while (!peer_finished_) {
      const auto message = peer_->receive();
      if (!message) {
        break;
      }
      heard_at_ = Steady::now();
      follow(*message);
    }
    if (!peer_finished_ && peer_->closed()) {
      lose_peer("peer_lost", fmt::format("the {} went away: its control connection closed", peer_name()),
                "it was killed, or its machine or the network failed; its own output may say more");
    }
  }

  void follow(const Json& message) {
    const auto type = message.at("type").get<std::string>();
    if (type == "talk" && worker_) {
      to_worker_->send(message);
    } else if (type == "report") {
      listener_.on_report(other(assignment_.side), report_from_json(message.at("news")));
    } else if (type == "heartbeat") {
      peer_progress_ = message.at("progress").get<std::uint64_t>();
      progressed_at_ = message.value("slow", false) ? Steady::now() : progressed_at_;
    } else if (type == "stop") {
      stop(message.at("problem").get<Problem>(), false);
    } else if (type == "abort" || type == "finished") {
      peer_finished_ = type == "finished";
      if (!message.at("problem").is_null()) {
        consider(message.at("problem").get<Problem>());
        abandon();
      }
    }
  }

  void lose_peer(const char* code, const std::string& message, const char* hint) {
    Problem problem = peer_error(code, message, hint).problem();
    problem.side = peer_name();
    peer_finished_ = true;
    fail(problem);
  }

  void keep_time() {
    const Deadline now = Steady::now();
    if (now >= abandon_at_) {
      abandon();
    }
    if (worker_ && now >= kill_at_) {
      worker_->send_signal(SIGKILL);
      worker_->wait_until(now + grace(time_for_last_words));
      guarded([&] { relay_worker(); });
      bury_worker(0);
    }
    if (now >= next_tick_) {
      // Time in which this process was itself suspended is no evidence against anyone else.
      if (now - next_tick_ > timeout_ / 2) {
        heard_at_ = progressed_at_ = now;
      }
      next_tick_ = now + std::min<Duration>(200ms, timeout_ / 8);
      tick(now);
    }
  }

  void tick(Deadline now) {
    const std::uint64_t progress = board_ ? board_->progress() : 0;

    // The target of one-sided operations sees nothing move, so progress at either end counts.
    if (progress + peer_progress_ != known_progress_) {
      known_progress_ = progress + peer_progress_;
      progressed_at_ = completed_at_ = now;
      slow_link_.on_completion();
    }
    const bool is_slow = worker_ && (start_signal_ >= 0 || board_->is_excused() ||
                                     (now - completed_at_ >= timeout_ / 4 && slow_link_.is_moving()));
    progressed_at_ = is_slow ? now : progressed_at_;
    if (!finished_) {
      tell_peer({{"type", "heartbeat"}, {"progress", progress}, {"slow", is_slow}});
    }
    if (problem_) {
      return;
    }
    const Duration silence = peer_finished_ ? Duration(0) : now - heard_at_;
    if (silence > timeout_ || (now - progressed_at_ > timeout_ && silence > timeout_ / 2)) {
      lose_peer("peer_silent",
                fmt::format("nothing has been heard from the {} within {}", peer_name(), format_duration(timeout_)),
                "it is frozen, or the network between the two is down");
    } else if (now - progressed_at_ > timeout_) {
      throw peer_error(
          "timeout", fmt::format("no progress for {} while {}", format_duration(timeout_), board_->step()),
          peer_ == nullptr
              ? "a stock peer needs the same program and flags as this end, and says nothing when it freezes or dies. "
                "If it is only slow, raise --timeout"
              : "the control connection works, so suspect the data path: the link, its MTU or a firewall. If it is "
                "only slow, raise --timeout");
    } else if (worker_) {
      listener_.on_tick(*board_);
      tell_intervals();
    }
  }

  /// An endless run's intervals go out as they close, since its series coarsens and its end never comes.
  void tell_intervals() {
    const unsigned lanes = assignment_.plan.threads;
    std::uint64_t closed = assignment_.plan.endless && board_->open_case() ? board_->lane(0).flow.series.closed() : 0;
    for (unsigned lane = 1; lane < lanes; ++lane) {
      closed = std::min(closed, board_->lane(lane).flow.series.closed());
    }
    // Any that are about to be overwritten are skipped.
    for (next_interval_ = std::max(next_interval_, closed - std::min(closed, Series::kept_recent / 2));
         next_interval_ < closed; ++next_interval_) {
      Interval all;
      for (unsigned lane = 0; lane < lanes; ++lane) {
        all.merge(board_->lane(lane).flow.series.recent(next_interval_));
      }
      listener_.on_report(assignment_.side, IntervalReport{0, next_interval_, all});
    }
  }

  /// Removes what a worker at either end left on this host.
  void remove_shared_files() const {
    const Path folder = "/dev/shm";
    for (const std::string& name : list_folder(folder)) {
      if (name.starts_with(shared_file_prefix(assignment_.run_id))) {
        unlink((folder / name).c_str());
      }
    }
  }

  const Assignment& assignment_;
  const Duration timeout_;
  Channel* peer_;   ///< Null with a stock peer.
  Fd side_socket_;  ///< For the worker: to a stock peer, or to the server that gives out turns.
  Listener& listener_;
  std::unique_ptr<SharedStatus> board_;
  std::unique_ptr<Channel> to_worker_;
  std::unique_ptr<Child> worker_;

  std::optional<Problem> problem_;
  std::optional<std::size_t> last_reported_;
  int start_signal_ = -1;  ///< While `held_start_` is kept from the peer.
  Json held_start_;
  bool finished_ = false;
  bool peer_finished_;
  std::uint64_t peer_progress_ = 0;
  std::uint64_t known_progress_ = 0;
  std::uint64_t next_interval_ = 0;

  Deadline next_tick_ = Steady::now();
  Deadline heard_at_ = Steady::now();
  Deadline progressed_at_ = Steady::now();
  Deadline completed_at_ = Steady::now();
  SlowLink slow_link_;
  Deadline abandon_at_ = Deadline::max();
  Deadline kill_at_ = Deadline::max();
  Deadline give_up_at_ = Deadline::max();
};

}  // namespace

void Forwarder::on_report(Side from, const Report& report) {
  if (from == side_) {
    peer_.send({{"type", "report"}, {"news", report_to_json(report)}});
  }
  if (keeper_ != nullptr) {
    keeper_->on_report(from, report);
  }
}

bool explains_better(const Problem& candidate, const Problem& known) {
  const auto rank = [](const Problem& problem) {
    return std::pair(explanatory_power(problem), problem.side == "client");
  };
  return rank(candidate) > rank(known);
}

std::optional<Problem> supervise(const Assignment& assignment, Channel& peer, Listener& listener, Fd turnstile) {
  return Supervisor(assignment, &peer, std::move(turnstile), listener).run();
}

std::optional<Problem> supervise_with_stock_peer(const Assignment& assignment, Fd socket, Listener& listener) {
  return Supervisor(assignment, nullptr, std::move(socket), listener).run();
}

}  // namespace fabperf
