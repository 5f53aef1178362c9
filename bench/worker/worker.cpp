#include "bench/worker/worker.h"

#include <fmt/format.h>

#include "bench/loops/stop.h"
#include "bench/protocol/stock/conversation.h"
#include "bench/worker/session.h"
#include "common/channel.h"
#include "common/json.h"
#include "common/process.h"

namespace fabperf {
namespace {

/// fabperf's own conversation. The supervisors carry it over their control connection.
class RelayedConversation final : public Conversation {
 public:
  RelayedConversation(Channel& supervisor, const Assignment& assignment)
      : supervisor_(supervisor), side_(assignment.side) {
    if (assignment.takes_turns) {
      turnstile_.emplace(inherited_fd(2));
    }
  }

  void await_turn(const std::string& nic, const Wait& wait) override {
    if (!turnstile_) {
      return;
    }
    turnstile_->send({{"wants", nic}});
    while (true) {
      const std::optional<Json> answer = turnstile_->receive();
      if (turnstile_->closed()) {
        throw Abandoned();
      }
      if (!answer) {
        wait(turnstile_->fd());
      } else if (answer->at("ahead") == 0) {
        return;
      } else {
        report({{"waiting", fmt::format("the server's {} is busy with another run; waiting for our turn, behind {}",
                                        nic, to_text(answer->at("ahead")))}});
      }
    }
  }

  Json exchange(std::string_view topic, const Json& own, const Wait& wait) override {
    const Json message = {{"type", "talk"}, {"topic", topic}, {"body", own}};
    if (side_ == Side::client) {
      say(message);
    }
    Json heard = listen(wait);
    if (heard.at("topic") != topic) {
      throw protocol_error(fmt::format("it spoke of {} when the topic was {}", to_text(heard.at("topic")), topic));
    }
    if (side_ == Side::server) {
      say(message);
    }
    return std::move(heard.at("body"));
  }

  void report(const Json& news) override { say({{"type", "report"}, {"news", news}}); }

 private:
  void say(const Json& message) {
    supervisor_.send(message);
    // No deadline is needed: the supervisor reads, kills us, or dies and takes us with it.
    supervisor_.flush(Deadline::max());
  }

  Json listen(const Wait& wait) {
    while (true) {
      std::optional<Json> message = supervisor_.receive();
      if (message && message->at("type") == "talk") {
        return std::move(*message);
      }
      if (supervisor_.closed()) {
        throw Abandoned();
      }
      wait(supervisor_.fd());
    }
  }

  Channel& supervisor_;
  Side side_;
  std::optional<Channel> turnstile_;
};

}  // namespace

void run_worker() {
  die_with_parent();
  raise_soft_limits();
  Channel supervisor(inherited_fd(0));
  std::optional<Json> orders = supervisor.receive();
  while (!orders && !supervisor.closed()) {
    std::array input{supervisor.interest()};
    wait_for(input, Deadline::max());
    orders = supervisor.receive();
  }
  if (orders) {
    const Assignment assignment = assignment_from_json(*orders);
    const SharedStatus board(inherited_fd(1), assignment.plan.threads);
    board.watch_for_crashes();
    RelayedConversation conversation(supervisor, assignment);
    if (assignment.plan.has_stock_peer()) {
      run_session(assignment, backends(), *stock::converse(assignment, inherited_fd(2), board, conversation), board);
    } else {
      run_session(assignment, backends(), conversation, board);
    }
  }
}

}  // namespace fabperf
