#include <cmath>
#include <numeric>
#include <random>

#include "common/clock.h"
#include "common/histogram.h"
#include "common/series.h"
#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

TEST(Histogram, AgreesWithSortedSamplesAfterMergingAndTheWire) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    std::lognormal_distribution<double> latency(3 + seed, 0.1 + seed * 0.03);
    std::vector<std::uint64_t> samples(20000);
    std::array<Histogram, 2> halves;
    for (std::uint64_t& sample : samples) {
      sample = static_cast<std::uint64_t>(latency(random));
      halves.at(random() % 2).record(sample);
    }
    halves[0].merge(Json(halves[1]).get<Histogram>());
    const Histogram& all = halves[0];
    std::ranges::sort(samples);
    const long double mean = std::accumulate(samples.begin(), samples.end(), 0.0L) / 20000;
    long double squares = 0;
    for (const std::uint64_t sample : samples) {
      squares += (sample - mean) * (sample - mean);
    }
    EXPECT_EQ(all.min(), samples.front());
    EXPECT_EQ(all.max(), samples.back());
    EXPECT_DOUBLE_EQ(all.mean(), static_cast<double>(mean));
    EXPECT_NEAR(all.stddev(), static_cast<double>(std::sqrt(squares / 20000)), all.stddev() * 1e-12);
    for (const std::uint32_t parts : {500'000U, 900'000U, 990'000U, 999'000U}) {
      const auto exact = static_cast<double>(samples[parts / 50 - 1]);
      EXPECT_NEAR(all.percentile(parts).value(), exact, exact * 0.004) << seed;
    }
  }
}

TEST(Histogram, ASmallDeviationOnALargeMeanIsExact) {
  Histogram histogram;
  for (int pair = 0; pair < 1000; ++pair) {
    histogram.record(1'000'000'000'000);
    histogram.record(1'000'000'000'001);
  }
  EXPECT_DOUBLE_EQ(histogram.stddev(), 0.5);
}

TEST(Histogram, APercentileNeedsTenSamplesBeyondIt) {
  Histogram histogram;
  for (int sample = 0; sample < 999; ++sample) {
    histogram.record(1000);
  }
  EXPECT_EQ(histogram.percentile(990'000), std::nullopt);
  histogram.record(~std::uint64_t{0} >> 8U);
  EXPECT_NEAR(histogram.percentile(990'000).value(), 1000, 4);
  EXPECT_EQ(histogram.max(), ~std::uint64_t{0} >> 8U);
}

TEST(Series, CoarsensWithoutLosingOrMovingAnything) {
  Series dense(10);
  for (std::uint64_t time = 1; time <= 40'960; ++time) {
    dense.at(time).record(time);
  }
  Series brief(10);
  brief.at(41).record(7);
  brief.merge(dense);
  ASSERT_EQ(brief.width_ns(), 40U);
  ASSERT_EQ(brief.intervals().size(), Series::capacity);
  for (std::size_t index = 0; index < Series::capacity; ++index) {
    EXPECT_EQ(brief.intervals()[index].count, index == 1 ? 41U : 40U);
    EXPECT_EQ(brief.intervals()[index].max_ns, (index + 1) * 40);
  }
}

TEST(Clock, ConvertsBothWays) {
  const Clock& clock = Clock::get();
  EXPECT_NEAR(static_cast<double>(clock.to_ns(clock.to_ticks(std::chrono::hours(1)))), 3600e9, 3600e9 * 1e-7);
  const std::uint64_t first = clock.ticks();
  EXPECT_GE(clock.ticks(), first);
}

}  // namespace
}  // namespace fabperf::testing
