#include <fmt/format.h>

#include <set>

#include "bench/protocol/native/wire.h"
#include "common/text.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/suite_run.h"

namespace fabperf {
namespace {

struct VariantFlags {
  OptionValues environment;
  OptionValues flags;
  std::string server;

  void declare(CLI::App& command, const std::string& letter) {
    for (CLI::Option* option :
         {add_each(command, "--env-" + letter, "NAME=VALUE",
                   "In this variant's environment, at the ends that this machine starts",
                   [this](const std::string& text) { add_variable(text); }),
          add_each(command, "--flags-" + letter, "FLAGS", "This variant's flags, in quotes: \"--depth 16\"",
                   [this](const std::string& text) { add_flags(text); }),
          add_value(command, "--server-" + letter, "HOST[:PORT]", "This variant's server, in place of HOST",
                    [this](const std::string& text) { server = HostPort::parse(text, default_port).text(); })}) {
      option->group("Variants");
    }
  }

  void add_variable(const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw usage_error(fmt::format("'{}' is not NAME=VALUE", text),
                        "write LD_LIBRARY_PATH=/opt/new/lib, once for each variable");
    }
    environment[text.substr(0, equals)] = text.substr(equals + 1);
  }

  void add_flags(const std::string& text) {
    CLI::App parser;
    PlanFlags given;
    parser.set_help_flag();
    given.declare(parser);
    try {
      parser.parse(text);
    } catch (const CLI::Error& error) {
      throw usage_error(error.what(),
                        "give the flags of `fabperf bw` that shape a run, such as \"--depth 16 --batch 4\"");
    }
    Plan trial(Test::bandwidth);
    given.apply_to(trial);
    if (trial.sizes.size() > 1 || given.given().contains("repeat")) {
      throw usage_error("both variants must have the same cases and the same number of repetitions",
                        "give --repeat and lists of sizes to `ab` itself");
    }
    for (const auto& [name, value] : given.given()) {
      flags[name] = value;
    }
  }

  [[nodiscard]] Variant make(std::size_t index, Destination destination) const {
    if (!server.empty()) {
      destination.server = HostPort::parse(server, default_port);
    }
    for (const auto& [name, value] : environment) {
      destination.environment.push_back(fmt::format("{}={}", name, value));
    }
    return {variant_suffix(index), std::move(destination), flags};
  }
};

const char* end_of_flag(const std::string& name, bool local) {
  if (name.starts_with("remote-")) {
    return "server";
  }
  const bool own = name == "cpus" || name == "memory" || (!local && (name == "device" || name == "gid-index"));
  return own ? "client" : "both";
}

/// Says how the variants differ and where, to the user and in the result.
void describe_variants(const std::array<VariantFlags, 2>& given, SuiteRun& run) {
  const bool local = !run.variants[0].destination.server && !run.variants[1].destination.server;
  std::vector<VariantDifference>& listed = run.variant_differences.emplace();
  const auto state = [&](const char* kind, const std::string& name, const std::string& a, const std::string& b,
                         const std::string& end) {
    if (a == b) {
      return;
    }
    listed.push_back({kind, name, a, b, end});
    run.preamble.push_back(fmt::format("{} {}: a (old) has {}, b (new) has {}; this applies to {}", kind, name,
                                       a.empty() ? "none" : a, b.empty() ? "none" : b,
                                       end == "both" ? "both ends" : "the " + end + " only"));
  };
  const auto each = [&](OptionValues VariantFlags::*part, auto say) {
    OptionValues a = given[0].*part;
    OptionValues b = given[1].*part;
    OptionValues all = a;
    all.insert(b.begin(), b.end());
    for (const auto& entry : all) {
      say(entry.first, a[entry.first], b[entry.first]);
    }
  };
  each(&VariantFlags::environment, [&](const auto& name, const auto& a, const auto& b) {
    state("environment", name, a, b, local ? "both" : "client");
  });
  each(&VariantFlags::flags, [&](const auto& name, const auto& a, const auto& b) {
    state("flag", "--" + name, a, b, end_of_flag(name, local));
  });
  const auto server = [&](std::size_t index) {
    const auto& address = run.variants.at(index).destination.server;
    return address ? address->text() : "";
  };
  state("server", "address", server(0), server(1), "server");
  if (listed.empty()) {
    run.preamble.emplace_back("the two variants are the same, so this measures the noise");
  } else if (!local && given[0].environment != given[1].environment) {
    run.preamble.emplace_back(
        "a client cannot set a server's environment: start one in each, and give --server-a and --server-b");
  }
}

}  // namespace

Runner declare_ab(CLI::App& command) {
  const auto flags = std::make_shared<SuiteFlags>();
  const auto given = std::make_shared<std::array<VariantFlags, 2>>();
  flags->declare(command);
  add_gate_rules(command, flags->rules, true);
  given->front().declare(command, "a");
  given->back().declare(command, "b");
  return [flags, given](const std::vector<std::string>& args) {
    const Destination destination = flags->host.destination();
    SuiteRun run{
        flags->read(), {given->front().make(0, destination), given->back().make(1, destination)}, compare_variants};
    const std::uint64_t fewest = fewest_repetitions(run.suite.cases.size(), true);
    for (SuiteCase& entry : run.suite.cases) {
      entry.options.try_emplace("repeat", std::to_string(std::max<std::uint64_t>(fewest, 10)));
      require_repetitions(entry, fewest, run.suite.cases.size());
    }
    describe_variants(*given, run);
    return run_suite(run, *flags, args);
  };
}

}  // namespace fabperf
