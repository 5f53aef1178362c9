// What fabperf's own pieces cost, with nothing underneath them.

#include <benchmark/benchmark.h>

#include <array>
#include <vector>

#include "bench/loops/variants/make_loop.h"
#include "bench/plan/defaults.h"

namespace fabperf {
namespace {

/// Completes each signalled request at the next poll, and answers each send at once. It holds one link.
class NullLane {
 public:
  void prepare(const Work& work) { answers_ = work.op == Op::send ? 1 : 0; }
  void aim(std::uint32_t /*count*/, std::uint32_t /*index*/, const WrAddress& /*aim*/) {}

  std::uint32_t post(std::uint32_t /*link*/, const Burst& burst) {
    burst.for_each_signal([&](std::uint32_t /*index*/, std::uint32_t retires) { retired_ += retires; });
    arrived_ += answers_;
    // As opaque to the compiler as a real provider is.
    benchmark::ClobberMemory();
    return burst.count;
  }

  template <Sink S>
  std::uint32_t poll(S& sink) {
    benchmark::ClobberMemory();
    if (retired_ != 0) {
      sink.on_retired(0, std::exchange(retired_, 0));
    }
    for (; arrived_ != 0; --arrived_) {
      sink.on_arrived(0, 0);
    }
    return 1;
  }

  static std::uint32_t refill(std::uint32_t /*link*/, std::uint32_t count) { return count; }
  static bool refill_at(std::uint32_t /*link*/, std::uint64_t /*offset*/) { return true; }
  static bool probe(std::uint32_t /*link*/) { return false; }
  static bool announce(std::uint32_t /*link*/) { return false; }

 private:
  std::uint32_t answers_ = 0;
  std::uint32_t retired_ = 0;
  std::uint32_t arrived_ = 0;
};

/// One iteration is one message.
void run_loop(benchmark::State& state, Plan plan) {
  plan.sizes = {8};
  complete_plan(plan);
  const Traits traits{.proves_arrival = true, .favours_batching = true};
  const Tuning tuning = tune(plan, Limits{}, traits);
  const LoopConfig config(plan, tuning, traits, Side::client, 1, work_for(plan, tuning, traits, 0, 0),
                          tuning.queue_params[0].depth);
  Mailbox mailbox;
  LaneState lane_state(1, {nullptr, nullptr, &mailbox, 0});
  const std::atomic<Stop> stop{Stop::no};
  std::atomic<std::uint64_t> progress{0};
  NullLane lane;
  constexpr std::uint64_t messages = 100'000;
  Flow flow;
  const std::unique_ptr<Loop> loop = make_loop(lane, config, lane_state, {&stop, &progress});
  loop->open();
  while (state.KeepRunningBatch(messages)) {
    flow.messages = 0;
    flow.series = Series(100'000'000);
    Meter meter{flow, Clock::get(), Clock::get().ticks(), {messages}};
    loop->run(meter);
  }
}

void stream_loop(benchmark::State& state) {
  Plan plan(Test::bandwidth);
  plan.batch = state.range(0);
  plan.signal_every = state.range(1);
  plan.depth = 128;
  run_loop(state, plan);
}

void round_trip_loop(benchmark::State& state, Op op) {
  Plan plan(Test::latency);
  plan.op = op;
  run_loop(state, plan);
}

void clock_reading(benchmark::State& state) {
  const Clock& clock = Clock::get();
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(clock.ticks());
  }
}

void histogram_recording(benchmark::State& state) {
  Histogram histogram;
  for (std::uint64_t value = 0; state.KeepRunning(); value += 97) {
    histogram.record(2000 + (value & 1023U));
    benchmark::DoNotOptimize(&histogram);
  }
}

void pattern_filling(benchmark::State& state) {
  std::vector<std::byte> data(static_cast<std::size_t>(state.range(0)));
  for (std::uint64_t message = 0; state.KeepRunning(); ++message) {
    Pattern(Side::client, 0, message).fill(data);
    benchmark::DoNotOptimize(data.data());
  }
  state.SetBytesProcessed(static_cast<std::int64_t>(state.iterations()) * state.range(0));
}

void pattern_checking(benchmark::State& state) {
  std::vector<std::byte> data(static_cast<std::size_t>(state.range(0)));
  Pattern(Side::client, 0, 0).fill(data);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(Pattern(Side::client, 0, 0).first_difference(data));
  }
  state.SetBytesProcessed(static_cast<std::int64_t>(state.iterations()) * state.range(0));
}

// NOLINTBEGIN(cert-err58-cpp): this is how the library registers.
BENCHMARK(stream_loop)->ArgNames({"batch", "signal_every"})->Args({1, 1})->Args({1, 100})->Args({32, 32});
BENCHMARK_CAPTURE(round_trip_loop, read, Op::read);
BENCHMARK_CAPTURE(round_trip_loop, send, Op::send);
BENCHMARK(clock_reading);
BENCHMARK(histogram_recording);
BENCHMARK(pattern_filling)->Arg(8)->Arg(65536);
BENCHMARK(pattern_checking)->Arg(8)->Arg(65536);
// NOLINTEND(cert-err58-cpp)

}  // namespace
}  // namespace fabperf

BENCHMARK_MAIN();
