#include "tests/contract/pair.h"

#include <thread>

#include "bench/protocol/native/messages.h"
#include "bench/protocol/native/report_json.h"
#include "bench/worker/session.h"
#include "common/channel.h"
#include "common/process.h"
#include "common/socket.h"

namespace fabperf::testing {
namespace {

constexpr unsigned max_lanes = 4;

/// What the two processes share for as long as they live.
struct Shared {
  Side side = Side::client;
  std::unique_ptr<Channel> test_channel;
  std::unique_ptr<Channel> worker_channel;  ///< Joins the two workers directly, with no supervisors.
  std::array<Fd, 2> status_files;
};

Shared shared;

/// Sends `own`, and returns what the other process sent.
Json exchange(const Json& own) {
  Channel& channel = *shared.test_channel;
  channel.send({{"value", own}});
  const Json peer = await_message(channel, std::chrono::hours(1), "the other end's process");
  channel.flush(Deadline::max());
  return peer.at("value");
}

Pair::End summarise(const Json& reports) {
  Pair::End end;
  for (const Json& json : reports) {
    const Report report = native::report_from_json(json);
    if (const auto* settings = std::get_if<SettingsReport>(&report)) {
      end.settings.push_back(settings->settings);
    } else if (const auto* measured = std::get_if<MeasurementReport>(&report)) {
      end.measurements.push_back(measured->measurement);
    } else if (const auto* failure = std::get_if<FailureReport>(&report)) {
      end.failures.push_back(failure->problem);
    }
  }
  return end;
}

}  // namespace

pid_t split_into_two_ends() {
  auto test_sockets = socket_pair();
  auto worker_sockets = socket_pair();
  shared.status_files = {SharedStatus::create_file(max_lanes), SharedStatus::create_file(max_lanes)};
  const pid_t server = fork();
  if (server == 0) {
    die_with_parent();
    shared.side = Side::server;
  }
  shared.test_channel = std::make_unique<Channel>(std::move(server == 0 ? test_sockets.second : test_sockets.first));
  shared.worker_channel =
      std::make_unique<Channel>(std::move(server == 0 ? worker_sockets.second : worker_sockets.first));
  return server;
}

std::array<Pair::End, 2> Pair::run() const {
  std::vector<Backend> wrapped = backends();
  for (Backend& backend : wrapped) {
    backend.run_lane = [this, real = backend.run_lane](Endpoint& endpoint, LaneJob& job) {
      around_lane(job, [&] { real(endpoint, job); });
    };
  }
  const bool is_client = shared.side == Side::client;
  const SharedStatus status(shared.status_files.at(is_client ? 0 : 1), plan.threads);
  const SharedStatus peer_status(shared.status_files.at(is_client ? 1 : 0), plan.threads);
  status.stop() = Stop::no;
  status.lane(0).progress = 0;
  while (shared.worker_channel->receive()) {
    // Left over from the last run.
  }
  const std::string own_id = new_run_id();
  const auto peer_id = exchange(own_id).get<std::string>();

  Json reports = Json::array();
  const Reporter report = [&](const Report& each) {
    reports.push_back(native::report_to_json(each));
    if (std::holds_alternative<FailureReport>(each)) {
      peer_status.stop() = Stop::abandon;
    }
  };
  RunSpec spec{plan, shared.side, is_client ? own_id : peer_id, std::nullopt};
  const auto peer = native_dialect.make_peer({spec, status, *shared.worker_channel, report}, Fd());
  std::string stuck_at;
  std::jthread watchdog([&](const std::stop_token& ended) {
    const Deadline deadline = Steady::now() + std::chrono::minutes(1);
    while (!ended.stop_requested() && status.stop() != Stop::abandon) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (Steady::now() > deadline) {
        stuck_at = status.step();
        status.stop() = Stop::abandon;
      }
    }
    if (status.stop() == Stop::abandon) {
      peer_status.stop() = Stop::abandon;
    }
  });
  // On a thread, because a session narrows its thread's CPU mask.
  std::thread([&] { run_session({spec, status, *peer, report}, wrapped); }).join();
  watchdog.request_stop();
  watchdog.join();
  if (!stuck_at.empty()) {
    report(FailureReport{peer_error("timeout", "stuck while " + stuck_at, "").problem()});
  }
  native::send_to_supervisor(*shared.worker_channel, native::WakeWorker{});
  const Json peer_reports = exchange(reports);
  return {summarise(is_client ? reports : peer_reports), summarise(is_client ? peer_reports : reports)};
}

}  // namespace fabperf::testing
