#include "tests/contract/pair.h"

#include <thread>

#include "bench/worker/session.h"
#include "common/channel.h"
#include "common/process.h"
#include "common/socket.h"

namespace fabperf::testing {
namespace {

constexpr unsigned most_lanes = 4;

/// What the two processes share for as long as they live.
struct Twins {
  Side side = Side::client;
  std::unique_ptr<Channel> channel;
  std::array<Fd, 2> board_files;
};

Twins twins;

/// Sends `own`, and returns what the other process sent under the same key. Anything before it is stale.
Json trade(const char* key, const Json& own, std::optional<Json> early = std::nullopt) {
  twins.channel->send({{key, own}});
  while (!early || !early->contains(key)) {
    early = twins.channel->receive();
    if (twins.channel->closed()) {
      throw std::runtime_error("the other end's process has died");
    }
    std::array input{twins.channel->interest()};
    wait_for(input, early ? Steady::now() : Deadline::max());
  }
  twins.channel->flush(Deadline::max());
  return early->at(key);
}

class DirectConversation final : public Conversation {
 public:
  explicit DirectConversation(const SharedStatus& peer_board) : peer_board_(peer_board) {}

  Json exchange(std::string_view /*topic*/, const Json& own, const Wait& wait) override {
    twins.channel->send({{"talk", own}});
    twins.channel->flush(Deadline::max());
    while (!(last_heard = twins.channel->receive()) && !twins.channel->closed()) {
      wait(twins.channel->fd());
    }
    if (!last_heard || !last_heard->contains("talk")) {
      throw Abandoned();
    }
    return last_heard->at("talk");
  }

  void report(const Json& news) override {
    reports.push_back(news);
    if (news.contains("failed")) {
      peer_board_.stop() = Stop::abandon;
    }
  }

  Json reports = Json::array();
  std::optional<Json> last_heard;

 private:
  const SharedStatus& peer_board_;
};

Pair::End digest(const Json& reports) {
  Pair::End end;
  for (const Json& news : reports) {
    if (news.contains("settings")) {
      end.settings.push_back(news.at("settings"));
    } else if (news.contains("measured")) {
      end.measurements.push_back(news.at("measured").get<Measurement>());
    } else if (news.contains("failed")) {
      end.failures.push_back(news.at("failed").get<Problem>());
    }
  }
  return end;
}

}  // namespace

pid_t split_into_two_ends() {
  auto [client_socket, server_socket] = socket_pair();
  twins.board_files = {SharedStatus::create_file(most_lanes), SharedStatus::create_file(most_lanes)};
  const pid_t server = fork();
  if (server == 0) {
    die_with_parent();
    twins.side = Side::server;
  }
  twins.channel = std::make_unique<Channel>(std::move(server == 0 ? server_socket : client_socket));
  return server;
}

std::array<Pair::End, 2> Pair::run() const {
  std::vector<Backend> wrapped = backends();
  for (Backend& backend : wrapped) {
    backend.run_lane = [this, real = backend.run_lane](Endpoint& endpoint, LaneJob& job) {
      around_lane(job, [&] { real(endpoint, job); });
    };
  }
  const bool is_client = twins.side == Side::client;
  const SharedStatus board(twins.board_files.at(is_client ? 0 : 1), plan.threads);
  const SharedStatus peer_board(twins.board_files.at(is_client ? 1 : 0), plan.threads);
  board.stop() = Stop::no;
  board.lane(0).progress = 0;
  const std::string own_id = new_run_id();
  const auto peer_id = trade("run_id", own_id).get<std::string>();

  DirectConversation conversation(peer_board);
  std::string stuck_at;
  std::jthread watchdog([&](const std::stop_token& ended) {
    const Deadline deadline = Steady::now() + std::chrono::minutes(1);
    while (!ended.stop_requested() && board.stop() != Stop::abandon) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (Steady::now() > deadline) {
        stuck_at = board.step();
        board.stop() = Stop::abandon;
      }
    }
    if (board.stop() == Stop::abandon) {
      peer_board.stop() = Stop::abandon;
    }
  });
  // On a thread, because a session narrows its thread's CPU mask.
  std::thread([&] {
    run_session({plan, twins.side, is_client ? own_id : peer_id, std::nullopt}, wrapped, conversation, board);
  }).join();
  watchdog.request_stop();
  watchdog.join();
  if (!stuck_at.empty()) {
    conversation.report({{"failed", peer_error("timeout", "stuck while " + stuck_at, "").problem()}});
  }
  const End own = digest(conversation.reports);
  const End peer = digest(trade("reports", conversation.reports, conversation.last_heard));
  return {is_client ? own : peer, is_client ? peer : own};
}

}  // namespace fabperf::testing
