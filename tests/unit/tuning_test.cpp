#include "bench/plan/tuning.h"

#include <random>

#include "bench/control/root_cause.h"
#include "bench/plan/plan_json.h"
#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

constexpr Traits verbs_traits{.proves_arrival = true, .favours_batching = true};

TEST(Tuning, DefaultsFitAnyDeviceAndAreAcceptedByTheServer) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const Op op = all_ops.at(random() % all_ops.size());
    const Json options = {{"op", name_of(op)},
                          {"size", is_atomic(op) ? "8" : "all"},
                          {"qps", 1 + random() % 1000},
                          {"verify", random() % 2 == 0},
                          {"bidir", random() % 2 == 0}};
    const Plan plan = plan_of(random() % 2 == 0 ? "bw" : "lat", options);
    const Limits limits{.send_slots = 33 + random() % 300, .receive_slots = 16 + random() % 300, .completions = 32767};
    SCOPED_TRACE(to_text(plan_to_json(plan)));
    const Tuning tuning = tune(plan, limits, verbs_traits);
    EXPECT_EQ(Json(read_tuning(tuning, plan)), Json(tuning));
    for (const QueueParams& pace : tuning.queue_params) {
      EXPECT_LE(pace.batch, std::clamp(pace.depth / 4, 1U, 32U));
    }
  }
}

TEST(Tuning, ScalesWithTheSize) {
  const Tuning tuning = tune(plan_of("bw", {{"size", "8,64K,8M"}}), {}, verbs_traits);
  EXPECT_EQ(Json(tuning)["paces"], Json::parse(R"([{"depth": 128, "batch": 32, "signal_every": 32},
      {"depth": 128, "batch": 4, "signal_every": 4}, {"depth": 4, "batch": 1, "signal_every": 1}])"));
  EXPECT_EQ(tuning.inline_bytes, 8U);
}

TEST(Tuning, RefusesWhatItCannotApply) {
  const auto refusal = [](const Json& options, const Limits& limits) {
    return problem_of([&] { return tune(plan_of("bw", options), limits, verbs_traits); }).message;
  };
  EXPECT_THAT(refusal({{"depth", 64}}, {.send_slots = 64}), HasSubstr("needs 65 slots in a send queue"));
  EXPECT_THAT(refusal({{"depth", 64}, {"qps", 2}}, {.completions = 100}), HasSubstr("needs 132 entries"));
  EXPECT_THAT(refusal({{"size", "4G"}}, {.message_bytes = 1U << 30U}), HasSubstr("bytes in one message"));
  Json tampered = tune(plan_of("bw"), {}, verbs_traits);
  tampered["paces"][0]["batch"] = 0;
  EXPECT_EQ(problem_of([&] { return read_tuning(tampered, plan_of("bw")); }).code, "protocol");
}

TEST(Blame, GoesToTheCauseAndNotToItsEchoAtTheOtherEnd) {
  const Problem flushed{Exit::peer, "completion_error", "", "", "client"};
  for (const Problem& cause :
       {Problem{Exit::corrupt, "corrupt_data", "", "", "server"}, Problem{Exit::peer, "worker_died", "", "", "server"},
        Problem{Exit::peer, "peer_lost", "", "", "server"}, Problem{Exit::machine, "no_device", "", "", "server"}}) {
    EXPECT_TRUE(explains_better(cause, flushed)) << cause.code;
    EXPECT_FALSE(explains_better(flushed, cause)) << cause.code;
  }
}

}  // namespace
}  // namespace fabperf::testing
