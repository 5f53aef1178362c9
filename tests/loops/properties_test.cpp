#include <fmt/format.h>

#include <numeric>

#include "bench/plan/plan_json.h"
#include "tests/loops/trial.h"
#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

constexpr Traits infiniband_traits{.proves_arrival = true, .favours_batching = true};
constexpr Traits iwarp_traits{.needs_credits = true, .favours_batching = true};
constexpr Traits libfabric_traits{.needs_progress = true, .silent_inline = true};

// A sanitized build is twenty times slower, and is there for memory errors, which show in the first few seeds.
#ifdef _GLIBCXX_ASSERTIONS
constexpr std::uint64_t seed_divisor = 10;
#else
constexpr std::uint64_t seed_divisor = 1;
#endif

/// Draws a trial from its seed. `forced` overrides what is drawn.
Trial draw(std::uint64_t seed, const char* test, const Json& forced = Json::object()) {
  std::mt19937_64 random(seed);
  const auto between = [&](unsigned least, unsigned most) {
    return least + static_cast<unsigned>(random() % (most - least + 1));
  };
  const Op op = all_ops.at(seed % all_ops.size());
  Json options = {{"op", name_of(op)},
                  {"iters", between(1, 60)},
                  {"qps", between(1, 4)},
                  {"bidir", between(0, 2) == 0},
                  {"verify", between(0, 1) == 0}};
  if (!is_atomic(op)) {
    options["size"] = {between(1, 20), between(21, 6000), between(1, 300)};
  }
  const bool streams = std::string_view(test) == "bw";
  const unsigned depth = between(1, 24);
  if (streams && between(0, 4) != 0) {
    options.update({{"depth", depth}, {"batch", between(1, depth)}, {"signal-every", between(1, depth)}});
  } else if (!streams && !fetches(op) && between(0, 1) == 0) {
    options["signal-every"] = depth;
  }
  // A third of the trials each take one of the workloads.
  const unsigned workload = between(0, 8);
  if (workload == 0) {
    options.update({{"rate", "300k/s"}, {"arrivals", seed % 2 == 0 ? "even" : "poisson"}});
  } else if (workload == 1) {
    options.update({{"working-set", "256K"}, {"walk", seed % 2 == 0 ? "sequential" : "random"}});
  } else if (workload == 2 && streams && !forced.contains("size")) {
    options.erase("op");
    options.erase("size");
    options["mix"] =
        std::array{"write:9:3,read:700,send:33:2", "read:8,write:5000:4", "send:1:5,send:90", "read:1,read:64"}.at(
            between(0, 3));
  }
  options.update(forced);
  if (options.contains("duration")) {
    options.erase("iters");
  }
  constexpr std::array kinds{infiniband_traits, iwarp_traits, libfabric_traits};
  return {plan_of(test, options),
          kinds.at(between(0, 2)),
          {between(0, 1) * 30, between(0, 2) * 35, between(0, 1) == 0},
          seed};
}

std::string describe(const Trial& trial) {
  return fmt::format("seed {}: {}", trial.seed, to_text(plan_to_json(trial.plan)));
}

std::string failure_of(const std::array<Trial::End, 2>& ends) {
  return ends[0].problem.value_or(ends[1].problem.value_or(Problem{})).message;
}

/// What holds of every case that ends in good order, however long it ran.
void expect_true_counts(const Trial& trial, const Trial::Outcome& outcome) {
  EXPECT_EQ(outcome.delivered, outcome.posted) << "the clock stopped before the last arrival";
  EXPECT_EQ(outcome.messages, std::accumulate(outcome.posted.begin(), outcome.posted.end(), std::uint64_t{0}));
  EXPECT_EQ(outcome.in_series, outcome.messages);
  EXPECT_EQ(outcome.samples, trial.plan.streams() ? 0 : outcome.messages);
}

class Loops : public ::testing::TestWithParam<const char*> {};

TEST_P(Loops, MoveExactlyTheMessagesAskedForAndAllocateNothing) {
  for (std::uint64_t seed = 0; seed < 600 / seed_divisor && !HasFailure(); ++seed) {
    const Trial trial = draw(seed, GetParam());
    SCOPED_TRACE(describe(trial));
    const auto ends = trial.run();
    ASSERT_EQ(failure_of(ends), "");
    for (const Side side : {Side::client, Side::server}) {
      const Trial::End& end = ends.at(static_cast<std::size_t>(side));
      const bool measures = trial.plan.measures(side);
      EXPECT_EQ(end.allocations, 0U);
      ASSERT_EQ(end.cases.size(), trial.plan.sizes.size());
      for (const Trial::Outcome& outcome : end.cases) {
        EXPECT_EQ(outcome.posted, std::vector(measures ? *trial.plan.queue_pairs : 0, *trial.plan.iterations));
        EXPECT_EQ(outcome.complete, measures);
        expect_true_counts(trial, outcome);
      }
    }
  }
}

TEST_P(Loops, DrainAndConfirmWhenTheTimeIsUp) {
  for (std::uint64_t seed = 1000; seed < 1000 + 120 / seed_divisor && !HasFailure(); ++seed) {
    const Trial trial = draw(seed, GetParam(), {{"duration", "300us"}});
    SCOPED_TRACE(describe(trial));
    const auto ends = trial.run();
    ASSERT_EQ(failure_of(ends), "");
    for (const Trial::Outcome& outcome : ends[0].cases) {
      EXPECT_TRUE(outcome.complete);
      expect_true_counts(trial, outcome);
    }
  }
}

TEST_P(Loops, DrainAndConfirmWhenAskedToStop) {
  for (std::uint64_t seed = 2000; seed < 2000 + 120 / seed_divisor && !HasFailure(); ++seed) {
    Trial trial = draw(seed, GetParam(), {{"iters", 1'000'000'000}, {"size", 8}});
    trial.stop_at = 1 + seed % 97;
    SCOPED_TRACE(describe(trial));
    const auto ends = trial.run();
    ASSERT_EQ(failure_of(ends), "");
    EXPECT_FALSE(ends[0].cases.at(0).complete);
    expect_true_counts(trial, ends[0].cases.at(0));
  }
}

TEST_P(Loops, BothEndsLeaveWhenARequestFails) {
  for (std::uint64_t seed = 3000; seed < 3120; ++seed) {
    Trial trial = draw(seed, GetParam(), {{"iters", 50}});
    trial.misbehaviour.fail_at = 1 + seed % 50;
    ASSERT_EQ(failure_of(trial.run()), "the planned failure") << describe(trial);
  }
}

TEST_P(Loops, NameTheOffsetOfOneWrongBit) {
  for (std::uint64_t seed = 4000; seed < 4090; ++seed) {
    const bool atomic = is_atomic(all_ops.at(seed % all_ops.size()));
    const std::uint64_t size = atomic ? 8 : 1 + seed * 37 % 3000;
    Trial trial = draw(seed, GetParam(), {{"iters", 40}, {"verify", true}, {"size", size}});
    trial.misbehaviour.corrupt_at = 1 + seed % 40;
    trial.misbehaviour.corrupt_offset = seed % 5 == 0 ? size - 1 : seed * 101 % size;
    EXPECT_THAT(failure_of(trial.run()),
                HasSubstr(fmt::format("first bad byte is at offset {}:", trial.misbehaviour.corrupt_offset)))
        << describe(trial);
  }
}

INSTANTIATE_TEST_SUITE_P(Both, Loops, ::testing::Values("bw", "lat"), [](const auto& named) { return named.param; });

TEST(Stream, NoticesAMessageThatCompletesWithoutMovingItsOneByte) {
  for (std::uint64_t seed = 5000; seed < 5300; ++seed) {
    const bool atomic = is_atomic(all_ops.at(seed % all_ops.size()));
    Trial trial = draw(seed, "bw", {{"iters", 60}, {"verify", true}, {"size", atomic ? 8 : 1}});
    trial.misbehaviour.drop_at = 1 + seed % 59;
    EXPECT_THAT(failure_of(trial.run()), HasSubstr("is corrupt")) << describe(trial);
  }
}

TEST(Stream, PostsOnlyTheMeasuredOperationInWholeBatchesOnInfiniBand) {
  for (const Op op : all_ops) {
    const Trial trial{
        plan_of("bw", {{"op", name_of(op)}, {"size", 8}, {"iters", 3200}}), infiniband_traits, {0, 50, false}};
    const auto ends = trial.run();
    EXPECT_EQ(ends[0].controls + ends[1].controls, 0U);
    EXPECT_EQ(ends[0].bursts, 100U);
    EXPECT_EQ(ends[1].bursts, 0U);
  }
}

TEST_P(Loops, NeverRunAheadOfASetRate) {
  for (std::uint64_t seed = 6000; seed < 6030; ++seed) {
    const Trial trial = draw(seed, GetParam(), {{"rate", "50k/s"}, {"arrivals", "even"}, {"size", 8}});
    const Trial::Outcome outcome = trial.run()[0].cases.at(0);
    EXPECT_GE(outcome.elapsed_ns + 1000, outcome.messages * 20'000) << describe(trial);
  }
}

TEST_P(Loops, WalkTheWholeWorkingSetAndNoFurther) {
  for (std::uint64_t seed = 7000; seed < 7024; ++seed) {
    const Trial trial =
        draw(seed, GetParam(), {{"working-set", "4K"}, {"size", 8}, {"iters", 1200}, {"qps", 1}, {"bidir", false}});
    EXPECT_EQ(trial.run()[0].places, std::max<std::uint64_t>(64, tune(trial.plan, {}, trial.traits).message_slots))
        << describe(trial);
  }
}

TEST_P(Loops, OutliveAndCountLostMessages) {
  std::uint64_t lost = 0;
  for (std::uint64_t seed = 8000; seed < 8040 && !HasFailure(); ++seed) {
    // A closed loop waits a long time for each lost answer, so it gets few chances.
    const bool is_closed = std::string_view(GetParam()) == "lat" && seed % 8 == 0;
    Json forced = {{"qp-type", "uc"}, {"op", seed % 2 == 0 ? "send" : "write"},
                   {"size", 40},      {"iters", is_closed ? 4 : 40},
                   {"qps", 1},        {"bidir", false}};
    forced.update(is_closed ? Json::object() : Json{{"rate", "1M/s"}});
    Trial trial = draw(seed, GetParam(), forced);
    trial.traits = infiniband_traits;
    trial.misbehaviour.loss_percent = 5;
    SCOPED_TRACE(describe(trial));
    const auto ends = trial.run();
    ASSERT_EQ(failure_of(ends), "");
    const Trial::Outcome& outcome = ends[0].cases.at(0);
    EXPECT_EQ(outcome.messages + outcome.lost, trial.plan.iterations);
    EXPECT_EQ(ends[1].arrived, outcome.delivered.at(0));
    EXPECT_EQ(outcome.samples, ends[0].arrived);
    lost += outcome.posted.at(0) - outcome.delivered.at(0);
  }
  EXPECT_GT(lost, 20U);
}

TEST(Allocations, AreCounted) {
  const std::uint64_t before = allocations();
  EXPECT_EQ(random_hex(64).size(), 128U);
  EXPECT_GT(allocations(), before);
}

}  // namespace
}  // namespace fabperf::testing
