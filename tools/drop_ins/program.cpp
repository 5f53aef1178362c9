#include "tools/drop_ins/program.h"

#include <fmt/format.h>

#include <cmath>

#include "bench/plan/options.h"
#include "common/text.h"

namespace fabperf::drop_ins {

Json View::end(const char* which) const {
  if (!wiring.is_null()) {
    return wiring.at(which);
  }
  return {{"lid", 0},
          {"reads", 0},
          {"key", 0},
          {"address", 0},
          {"queue_pairs", std::vector(plan.queue_pairs.value_or(1), std::array{0, 0})}};
}

Json View::direction(const Row& row, Side initiator) const {
  if (!plan.bidirectional) {
    return initiator == Side::client ? row.figures : Json();
  }
  for (const Json& flow : row.figures.at("directions")) {
    if (flow.at("initiator") == name_of(initiator)) {
      return flow;
    }
  }
  return nullptr;
}

Program::Program(Test test, Op op) : job_(test) {
  plan().op = op;
  plan().transport = "verbs";
  plan().warmup = Duration(0);
  plan().drop_in = plan().no_pin = true;
  add(
      'p', "port", "<port>", "TCP port of the server (default 18515)",
      [this](const std::string& text) { job_.port = static_cast<std::uint16_t>(stock_number(text, 1, 65535)); },
      "--port");
  add(
      'd', "ib-dev", "<dev>", "RDMA device (default: the first that is up)",
      [this](const std::string& text) { plan().client.device = text; }, "--device");
  add('i', "ib-port", "<port>", "Port of the device (default 1)",
      [this](const std::string& text) { plan().client.port = stock_number(text, 1, 255); });
  const auto use_libfabric = [this](const std::string& name) {
    if (lower(name) != "libfabric" && lower(name) != "verbs") {
      throw usage_error(fmt::format("'{}' is not supported", name), "choose from verbs, libfabric");
    }
    plan().transport = lower(name) == "verbs" && job_.uses_rdma_cm() ? "rdmacm" : lower(name);
  };
  add(0, "transport", "<verbs/libfabric>", "fabperf only: libfabric needs no RDMA hardware, and fabperf at both ends",
      use_libfabric);
  pass(0, "provider", "<name>", "fabperf only: the provider for --transport libfabric, such as tcp or shm", "provider");
  pass(0, "timeout", "<time>", "fabperf only: give up after this long with no server or no progress (default 10s)",
       "timeout");
  add('h', "help", "", "Show these flags", [this](const std::string& /*on*/) { ask_for("help"); });
}

void Program::add(char letter, const char* name, const std::string& value, const std::string& help, Setter set,
                  const char* native) {
  flags_.push_back({letter, name, value, help, native, std::move(set)});
}

void Program::pass(char letter, const char* name, const std::string& value, const std::string& help,
                   const char* option) {
  const auto set = [this, option](const std::string& text) {
    const bool is_prefixed = text.size() > 1 && text[0] == '0' &&
                             (text[1] == 'x' || text.find_first_not_of("01234567") == std::string::npos);
    apply(*std::ranges::find(options(), std::string_view(option), &Option::name), plan(),
          is_prefixed ? std::to_string(stock_number(text, 0, ~0U)) : text);
  };
  add(letter, name, value, help, set, fmt::format("--{}", option).c_str());
}

void Program::add_switch(char letter, const char* name, const std::string& help, bool& target, const char* native) {
  add(
      letter, name, "", help, [&target](const std::string& /*on*/) { target = true; }, native);
}

void Program::add_size(std::uint64_t usual) {
  plan().sizes = {usual};
  const auto set = [this](const std::string& text) {
    plan().sizes = {text.starts_with("0x") ? stock_number(text, 1, 1U << 31U)
                                           : parse_sizes(std::to_string(parse_bytes(text))).front()};
  };
  add('s', "size", "<size>", fmt::format("Bytes in a message (default {})", usual), set, "--size");
}

void Program::add_iterations(unsigned least, unsigned usual) {
  plan().iterations = usual;
  add(
      'n', "iters", "<iters>", fmt::format("Messages on each queue pair (at least {}, default {})", least, usual),
      [this, least](const std::string& text) { plan().iterations = stock_number(text, least, ~0U); }, "--iters");
}

void Program::add_rdma_cm(char letter, const char* name) {
  add(
      letter, name, "", "Connect through rdma_cm, on the path to <host>; needs fabperf at both ends",
      [this](const std::string& /*on*/) { plan().transport = job_.uses_libfabric() ? "libfabric" : "rdmacm"; },
      "--transport rdmacm");
}

double percentile_ns(const Json& figures, double share) {
  const Json& latency = figures.at("latency_ns");
  auto before = std::ceil(share * latency.at("samples").get<double>());
  for (const Json& bucket : figures.at("histogram_ns")) {
    before -= bucket.at(2).get<double>();
    if (before <= 0 && &bucket != &figures.at("histogram_ns").back()) {
      return std::max((bucket.at(0).get<double>() + bucket.at(1).get<double>()) / 2, latency.at("min").get<double>());
    }
  }
  return latency.at("max").get<double>();
}

std::string sample_lines(const Json& figures, bool sorted, const char* unit, double unit_ns) {
  auto samples = figures.value("samples_ns", std::vector<double>());
  if (sorted) {
    std::ranges::sort(samples);
  }
  std::string text = fmt::format("#, {}\n", unit);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    text += fmt::format("{}, {:g}\n", index + 1, samples[index] / unit_ns);
  }
  return text;
}

}  // namespace fabperf::drop_ins
