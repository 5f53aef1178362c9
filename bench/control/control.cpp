#include "bench/control/control.h"

#include "bench/control/service.h"
#include "bench/control/token.h"
#include "bench/protocol/native/wire.h"
#include "common/socket.h"

namespace fabperf {

using namespace std::chrono_literals;

Control::Control(const Destination& destination, Duration timeout, Observer& observer) {
  if (destination.server) {
    name_ = "the server at " + destination.server->text();
    channel_.emplace(connect_to(*destination.server, timeout, [&] { observer.on_waiting("waiting for " + name_); }));
    channel_->send({{"type", "hello"}, {"protocol", protocol_version}});
  } else {
    auto [ours, theirs] = socket_pair();
    local_end_.emplace(std::vector<std::string>{local_service_command}, std::vector{theirs.get()},
                       Child::Output::to_stderr, destination.environment);
    channel_.emplace(std::move(ours));
  }
  await_admission(destination, timeout, observer);
}

Control::~Control() {
  channel_.reset();
  if (local_end_) {
    local_end_->wait_until(Steady::now() + grace(300ms));
  }
}

void Control::await_admission(const Destination& destination, Duration timeout, Observer& observer) {
  bool queued = false;
  while (machine_.is_null()) {
    // A server of release 0.1 queues clients before it admits them, and speaks up every second.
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
      observer.on_waiting(name_ + " is busy with another run; waiting for our turn");
    } else if (type == "ready") {
      if (destination.needs_several && message.value("once", false)) {
        throw peer_error("server_once", name_ + " will exit after one connection, and this needs several",
                         "start it without --once");
      }
      machine_ = Json::object();
      machine_.update(message.at("machine"));
    }
  }
}

void Control::answer(const Json& challenge, const Destination& destination) {
  const auto token =
      destination.secret.empty() ? find_token(destination.token_file) : Token{destination.secret, "the job"};
  // Without a token we still answer, so that the refusal can say where the server keeps its own.
  token_source_ = token ? token->source : "";
  channel_->send(
      {{"type", "proof"}, {"proof", token ? token->prove(challenge.at("challenge").get<std::string>()) : ""}});
}

}  // namespace fabperf
