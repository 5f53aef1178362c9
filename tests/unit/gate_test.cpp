#include "results/gate/gate.h"

#include <random>

#include "results/gate/statistics.h"
#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

// The two data sets are Hollander and Wolfe's (Nonparametric Statistical Methods, 1973). The p-values are those that
// R's wilcox.test gives for them.

TEST(RankTests, AgreeWithThePublishedRankSumExample) {
  const Shift shift =
      shift_between({1.15, 0.88, 0.90, 0.74, 1.21}, {0.80, 0.83, 1.89, 1.04, 1.45, 1.38, 1.91, 1.64, 0.73, 1.46});
  EXPECT_NEAR(shift.p_above, 0.1272, 5e-5);
  EXPECT_NEAR(shift.estimate, 0.305, 1e-9);
  EXPECT_NEAR(shift.interval->low, -0.15, 1e-9);
  EXPECT_NEAR(shift.interval->high, 0.76, 1e-9);
}

TEST(RankTests, AgreeWithThePublishedSignedRankExample) {
  const Sample first{1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30};
  Sample differences{0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29};
  std::ranges::transform(first, differences, differences.begin(), std::minus());
  const Shift shift = shift_of_pairs(differences);
  EXPECT_NEAR(shift.p_above, 0.01953, 5e-6);
  EXPECT_NEAR(shift.estimate, 0.46, 1e-9);
  EXPECT_NEAR(shift.interval->low, 0.010, 1e-9);
  EXPECT_NEAR(shift.interval->high, 0.786, 1e-9);
}

TEST(RankTests, HaveNoIntervalBelowFourASideOrSixPairs) {
  EXPECT_FALSE(shift_between({1, 2, 3}, {4, 5, 6}).interval);
  EXPECT_DOUBLE_EQ(shift_between({1, 2, 3}, {4, 5, 6}).p_above, 0.05);
  EXPECT_TRUE(shift_between({1, 2, 3, 4}, {5, 6, 7, 8}).interval);
  EXPECT_FALSE(shift_of_pairs({1, 2, 3, 4, 5}).interval);
  EXPECT_TRUE(shift_of_pairs({1, 2, 3, 4, 5, 6}).interval);
}

TEST(RankTests, SeeNothingInEqualValues) {
  for (const std::size_t count : {1U, 10U, 50U}) {
    EXPECT_NEAR(shift_between(Sample(count, 1), Sample(count, 1)).p_above, 1, 1e-9);
    EXPECT_NEAR(shift_of_pairs(Sample(count, 0)).p_below, 1, 1e-9);
  }
}

TEST(RankTests, IntervalsCoverTheTrueShiftNineteenTimesInTwenty) {
  std::mt19937_64 random(1);
  std::exponential_distribution<double> skewed;
  for (const std::size_t count : {10U, 45U}) {
    std::array<int, 2> covered{};
    for (int trial = 0; trial < 400; ++trial) {
      Sample before(count);
      Sample after(count);
      Sample differences(count);
      std::ranges::generate(before, [&] { return skewed(random); });
      std::ranges::generate(after, [&] { return skewed(random) + 3; });
      std::ranges::transform(after, before, differences.begin(), std::minus());
      const auto covers = [](const Shift& shift) {
        return shift.interval->low <= 3 && 3 <= shift.interval->high ? 1 : 0;
      };
      covered[0] += covers(shift_between(before, after));
      covered[1] += covers(shift_of_pairs(differences));
    }
    EXPECT_THAT(covered, ::testing::Each(::testing::AllOf(::testing::Gt(367), ::testing::Lt(394))));
  }
}

TEST(Holm, StepsDownAndNeverReorders) {
  using ::testing::DoubleEq;
  EXPECT_THAT(adjust_holm({0.01, 0.04, 0.03, 0.005}),
              ElementsAre(DoubleEq(0.03), DoubleEq(0.06), DoubleEq(0.06), DoubleEq(0.02)));
}

TEST(Gate, KnowsHowFewRepetitionsCanReachTheCorrectedLevel) {
  EXPECT_EQ(fewest_repetitions(50, false), 7U);
  EXPECT_EQ(fewest_repetitions(50, true), 10U);
  EXPECT_EQ(fewest_repetitions(1, false), 4U);
  EXPECT_EQ(fewest_repetitions(1, true), 6U);
  EXPECT_EQ(fewest_repetitions(50, false, 1), 0U);
}

TEST(Gate, KeepsARegressionOnlyIfTheRetestRepeatsIt) {
  Comparison first;
  Comparison retest;
  for (const auto& [name, again] : {std::pair{"repeated", -6.0}, {"gone", -4.0}}) {
    first.cases.push_back({name, false, 8, Verdict::regressed});
    retest.cases.push_back({name, false, 8, Verdict::inconclusive, {}, again});
  }
  confirm(first, retest);
  EXPECT_EQ(first.cases[0].verdict, Verdict::regressed);
  EXPECT_EQ(first.cases[1].verdict, Verdict::inconclusive);
}

}  // namespace
}  // namespace fabperf::testing
