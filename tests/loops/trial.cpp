#include "tests/loops/trial.h"

#include "bench/loops/variants/make_loop.h"

namespace fabperf::testing {
namespace {

class TrialRun {
 public:
  explicit TrialRun(const Trial& trial)
      : trial_(trial),
        tuning_(tune(trial.plan, Limits{}, trial.traits)),
        links_(links_by_lane(trial.plan).front()),
        fabric_(trial.seed, trial.traits, trial.misbehaviour) {}

  std::array<Trial::End, 2> run() {
    EndState client(*this, Side::client);
    EndState server(*this, Side::server);
    fabric_.on_delivery = [&] {
      if (fabric_.deliveries + 1 == trial_.stop_at) {
        stop_ = Stop::finish;
      }
    };
    fabric_.run([&](Side side) {
      EndState& own = side == Side::client ? client : server;
      try {
        for (std::size_t index = 0; index < trial_.plan.sizes.size(); ++index) {
          run_case(own, side, index);
        }
      } catch (const Abandoned&) {
        // The other end has the reason.
      } catch (...) {
        own.end.problem = current_problem();
        stop_ = Stop::abandon;
      }
      own.end.controls = own.lane.controls();
      own.end.places = own.lane.places_used();
      own.end.arrived = own.state.arrived;
      own.end.bursts = own.lane.bursts();
    });
    return {client.end, server.end};
  }

 private:
  struct EndState {
    EndState(TrialRun& run, Side side)
        : local(BufferLayout(run.trial_.plan, run.tuning_).lane_bytes),
          exposed(local.size()),
          mailboxes(run.links_),
          state(run.links_, {local.data(), exposed.data(), mailboxes.data(), 0}),
          lane(run.fabric_, side, run.links_, state.memory) {}

    Buffer local;
    Buffer exposed;
    std::vector<Mailbox> mailboxes;
    LaneState state;
    FakeLane lane;
    std::atomic<std::uint64_t> progress{0};
    unsigned barriers = 0;
    Trial::End end;
  };

  void barrier(Loop& loop, EndState& own) {
    ++at_barriers_;
    for (++own.barriers; at_barriers_ < 2 * own.barriers;) {
      loop.serve();
    }
  }

  static void record_counts(Trial::Outcome& outcome, const EndState& own, LinkRange leads, bool subtract) {
    outcome.posted.resize(leads.count);
    outcome.delivered.resize(leads.count);
    for (std::uint32_t link = 0; link < leads.count; ++link) {
      outcome.posted[link] = own.lane.posted(leads.first + link) - (subtract ? outcome.posted[link] : 0);
      outcome.delivered[link] = own.lane.delivered(leads.first + link) - (subtract ? outcome.delivered[link] : 0);
    }
  }

  void run_case(EndState& own, Side side, std::size_t index) {
    const LoopConfig config(trial_.plan, tuning_, trial_.traits, side, links_,
                            work_for(trial_.plan, tuning_, trial_.traits, index, tuning_.inline_bytes),
                            tuning_.queue_params[index].depth);
    own.lane.expect(config);
    Flow flow;
    flow.series = Series(1'000'000);
    Trial::Outcome outcome;
    record_counts(outcome, own, config.leads, false);
    const RunLength length{trial_.plan.iterations, trial_.plan.duration.value_or(Duration(0))};
    const Clock& clock = Clock::get();
    {
      const std::unique_ptr<Loop> chosen = make_loop(own.lane, config, own.state, {&stop_, &own.progress});
      Loop& loop = *chosen;
      loop.open();
      const std::uint64_t before = allocations();
      barrier(loop, own);
      if (config.leads.count != 0) {
        Meter meter{flow, clock, clock.ticks(), length};
        loop.run(meter);
        record_counts(outcome, own, config.leads, true);
      }
      barrier(loop, own);
      // As a worker does, once it has the peer's count.
      while (!fabric_.lanes[0]->is_idle() || !fabric_.lanes[1]->is_idle()) {
        loop.serve();
      }
      barrier(loop, own);
      own.end.allocations += allocations() - before;
    }
    outcome.messages = flow.messages;
    outcome.samples = flow.round_trips.count();
    outcome.lost = flow.lost;
    outcome.elapsed_ns = flow.elapsed_ns;
    outcome.complete = flow.complete;
    for (const Interval& interval : flow.series.intervals()) {
      outcome.in_series += interval.count;
    }
    own.end.cases.push_back(outcome);
  }

  const Trial& trial_;
  Tuning tuning_;
  std::uint32_t links_;
  FakeFabric fabric_;
  std::atomic<Stop> stop_{Stop::no};
  unsigned at_barriers_ = 0;
};

}  // namespace

std::array<Trial::End, 2> Trial::run() const { return TrialRun(*this).run(); }

}  // namespace fabperf::testing
