#include "bench/worker/setup_session.h"

#include "bench/worker/connection.h"
#include "common/json.h"

namespace fabperf {
namespace {

class Logbook {
 public:
  explicit Logbook(const Plan& plan) : cases_(identify_cases(plan)), flows_(cases_.size()) {}

  /// Registrations count only while this is set, and so those of the connection's own buffers do not.
  std::uint64_t size = 0;

  void note(std::string_view part, Duration took) {
    for (std::size_t index = 0; index < cases_.size(); ++index) {
      if (cases_[index].op == part && cases_[index].size_bytes == size) {
        Flow& flow = flows_[index];
        flow.round_trips.record(static_cast<std::uint64_t>(took.count()));
        flow.elapsed_ns += static_cast<std::uint64_t>(took.count());
        ++flow.messages;
      }
    }
  }

  void report(Conversation& conversation, const Json& settings, bool is_client, bool complete) {
    for (std::size_t index = 0; index < flows_.size(); ++index) {
      flows_[index].complete = complete;
      flows_[index].confirmed = true;
      conversation.report({{"case", index}, {"settings", settings}});
      conversation.report({{"case", index},
                           {"measured", Measurement{is_client ? std::optional(flows_[index]) : std::nullopt, {}, {}}}});
    }
  }

 private:
  std::vector<CaseIdentity> cases_;
  std::vector<Flow> flows_;
};

}  // namespace

void time_set_up(const Assignment& assignment, const std::vector<Backend>& available, Conversation& conversation,
                 const SharedStatus& board) {
  const bool is_client = assignment.side == Side::client;
  Assignment each = assignment;
  each.plan.test = Test::bandwidth;
  each.plan.sizes = {page_bytes()};
  Logbook logbook(assignment.plan);
  Json settings;
  bool going = true;
  for (std::uint64_t round = 0; going && round < assignment.plan.iterations.value_or(0); ++round) {
    Connection connection(each, conversation, board);
    connection.timekeeper = [&](std::string_view part, Duration took) { logbook.note(part, took); };
    const bool worked = connection.reporting_failure([&] {
      connection.establish(available);
      settings = connection.settings_for(0);
      for (std::size_t index = 0; is_client && index < assignment.plan.sizes.size(); ++index) {
        connection.rehearse_registration(logbook.size = assignment.plan.sizes[index]);
      }
      logbook.size = 0;
      const bool stop = board.stop() != Stop::no;
      going = !connection.exchange("again", {{"stop", stop}}).at("stop").get<bool>() && !stop;
      connection.say_goodbye();
    });
    going = connection.reporting_failure([&] { connection.close(); }) && worked && going;
  }
  if (!settings.is_null()) {
    logbook.report(conversation, settings, is_client, going);
  }
}

}  // namespace fabperf
