#include "bench/suite/campaign.h"

#include <fmt/format.h>

#include <numeric>

#include "bench/suite/plan_file.h"
#include "common/host.h"
#include "common/shuffle.h"
#include "common/signals.h"

namespace fabperf {
namespace {

double step_seconds(const Plan& plan) {
  constexpr double set_up_s = 0.05;
  return planned_seconds(plan) + set_up_s;
}

std::vector<std::size_t> first_numbers(std::size_t count) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Campaign::Campaign(const std::vector<SuiteCase>& cases, std::vector<Variant> variants, Document& document)
    : variants_(std::move(variants)), document_(document) {
  for (const SuiteCase& entry : cases) {
    for (std::size_t variant = 0; variant < variants_.size(); ++variant) {
      Typed typed = entry.typed;
      for (const auto& [name, text] : variants_[variant].flags) {
        override_option(typed, name, text);
      }
      try {
        entries_.push_back({plan_from(typed), variant});
      } catch (const Error& error) {
        throw usage_error(fmt::format("{}{}: {}", entry.name, variants_[variant].suffix, error.what()),
                          error.problem().hint);
      }
      const Plan& plan = entries_.back().plan;
      CaseIdentity identity = identify_case(plan, plan.sizes.front());
      identity.name = entry.name + variants_[variant].suffix;
      add_case(document, plan, identity);
      total_s_ += step_seconds(plan) * plan.repeat;
      variants_[variant].destination.needs_several = cases.size() > 1 || plan.repeat > 1 || !plan.load.rates.empty();
    }
  }
}

std::optional<Problem> Campaign::run(std::uint64_t seed, Store& store, CampaignObserver& observer) {
  std::mt19937_64 random(seed);
  std::vector<std::size_t> due = first_numbers(entries_.size() / variants_.size());
  std::vector<std::size_t> turns = first_numbers(variants_.size());
  store.checkpoint_eagerly();
  try {
    for (unsigned round = 0; !due.empty(); ++round) {
      shuffle(due, random);
      for (const std::size_t entry : due) {
        shuffle(turns, random);
        for (const std::size_t variant : turns) {
          run_step(entry * variants_.size() + variant, round, observer);
          store.checkpoint(document_.author());
        }
      }
      std::erase_if(due,
                    [&](std::size_t entry) { return entries_[entry * variants_.size()].plan.repeat == round + 1; });
    }
  } catch (...) {
    problem_ = current_problem();
    problem_->side = problem_->side.empty() ? "client" : problem_->side;
  }
  document_.finish(problem_);
  return problem_;
}

void Campaign::run_step(std::size_t index, unsigned round, CampaignObserver& observer) {
  const Destination& destination = variants_[entries_[index].variant].destination;
  const Plan& plan = entries_[index].plan;
  if (document_.has_failed(index)) {
    total_s_ -= step_seconds(plan);
    return;
  }
  if (signals::stop_requested()) {
    throw signals::interruption();
  }
  observer.on_step(index, done_s_, step_seconds(plan), total_s_);
  done_s_ += step_seconds(plan);
  document_.describe_end(0, describe_host());
  // A server that cannot be reached ends the campaign: every other case would only wait for it in turn.
  std::optional<Control> control;
  const auto connect = [&]() -> Channel& {
    document_.describe_end(1, control.emplace(destination, plan.timeout, observer).machine());
    return control->channel();
  };
  // The server is asked for one repetition, and holds its limits against that.
  Plan once = plan;
  once.repeat = 1;
  Recorder recorder(once, Side::client, round, document_, observer, index);
  const std::optional<Problem> problem = run_repetition(once, destination, connect, recorder, observer);
  document_.hand_ends_to(index);
  if (!problem) {
    return control->channel().send({{"type", "bye"}});
  }
  if (signals::stop_requested()) {
    throw signals::interruption();
  }
  document_.fail_case(index, *problem);
  observer.on_failure(index, *problem);
  if (!problem_ || (problem->exit == Exit::corrupt && problem_->exit != Exit::corrupt)) {
    problem_ = problem;
    problem_->message = fmt::format("{}: {}", document_.identity(index).name, problem->message);
  }
}

}  // namespace fabperf
