#include <cmath>

#include "bench/loops/features/schedule.h"
#include "common/gpu.h"
#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

Schedule schedule_for(const char* arrivals) {
  const Plan plan = plan_of("lat", {{"rate", "100k/s"}, {"arrivals", arrivals}});
  const Tuning tuning = tune(plan, {}, {});
  return Schedule(LoopConfig(plan, tuning, {}, Side::client, 1, work_for(plan, tuning, {}, 0, 0), 1));
}

TEST(Schedule, SpacesMessagesEvenlyOrExponentially) {
  for (const auto& [arrivals, deviation] : {std::pair{"even", 0.0}, {"poisson", 10'000.0}}) {
    Schedule schedule = schedule_for(arrivals);
    Histogram gaps;
    for (int message = 0; message < 400'000; ++message) {
      const std::uint64_t before = schedule.due();
      schedule.advance();
      gaps.record(Clock::get().to_ns(schedule.due() - before));
    }
    EXPECT_NEAR(gaps.mean(), 10'000, 60);
    EXPECT_NEAR(gaps.stddev(), deviation, 150);
    EXPECT_NEAR(gaps.percentile(500'000).value_or(0), deviation == 0 ? 10'000 : 10'000 * std::log(2), 100);
  }
}

TEST(Mix, KeepsItsWeightsInEveryShortStretch) {
  const Mix mix("write:4K:70%, Read:64k:20,send:8:10");
  EXPECT_EQ(mix.text(), "write:4K:70,read:64K:20,send:8:10");
  for (std::uint64_t messages = 0; messages < 3000; messages += 7) {
    EXPECT_NEAR(static_cast<double>(mix.count_of(0, messages)), 0.7 * static_cast<double>(messages), 2);
    EXPECT_EQ(mix.sends_in(messages), mix.count_of(2, messages));
  }
}

TEST(Mix, KeepsAnyWeightsExactlyForEver) {
  for (const std::uint64_t writes : {1U, 2U, 99U, 700U, 1023U, 1999U, 49'997U}) {
    const Mix mix("write:64:" + std::to_string(writes) + ",send:64K:3");
    const auto share = 3 / static_cast<double>(writes + 3);
    EXPECT_NEAR(mix.mean_size(), 65536 * share + 64 * (1 - share), 1e-6);
    for (const std::uint64_t laps : {std::uint64_t{1}, std::uint64_t{1000}, UINT64_MAX / (writes + 3)}) {
      EXPECT_EQ(mix.count_of(0, laps * (writes + 3)), laps * writes);
      EXPECT_EQ(mix.sends_in(laps * (writes + 3)), laps * 3);
      EXPECT_EQ(mix.at(laps * (writes + 3) - 1).op, mix.at(writes + 2).op);
    }
  }
}

TEST(Series, KeepsRecentIntervalsAtTheirFirstWidthForEver) {
  Series series(10);
  for (std::uint64_t time = 1; time <= 100'001; ++time) {
    series.at(time).record(time);
  }
  EXPECT_EQ(series.closed(), 10'000U);
  EXPECT_EQ(series.recent(9'999).count, 10U);
  EXPECT_EQ(series.recent(9'999).max_ns, 100'000U);
  EXPECT_LE(series.intervals().size(), Series::capacity);
}

TEST(Fairness, IsJainsIndex) {
  EXPECT_DOUBLE_EQ(fairness_of({5, 5, 5}).jain, 1);
  EXPECT_DOUBLE_EQ(fairness_of({8, 0, 0, 0}).jain, 0.25);
}

TEST(Gpu, TheNearestSharesTheMostBridgesWithTheNic) {
  const ScratchFolder root;
  const std::vector<Path> devices{"far/switch/gpu", "near/other/gpu", "near/switch/gpu", "near/switch/nic",
                                  "aside/gpu"};
  std::vector<Path> folders;
  for (const Path& device : devices) {
    root.write(device / "numa_node", device == devices[0] ? "1" : "0");
    folders.push_back(root.path() / device);
  }
  EXPECT_EQ(nearest_device({folders[0], folders[1], folders[2]}, folders[3]), 2U);
  EXPECT_EQ(nearest_device({folders[0], folders[4]}, folders[3]), 1U);
}

}  // namespace
}  // namespace fabperf::testing
