#include "bench/doctor/probe.h"

#include <fmt/format.h>

#include "bench/protocol/shared_status.h"
#include "bench/worker/route.h"
#include "common/channel.h"
#include "common/host.h"
#include "common/json.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"
#include "transports/host/diagnosis.h"

namespace fabperf {
namespace {

class StatusMonitor final : public SetupMonitor {
 public:
  explicit StatusMonitor(const SharedStatus& board) : board_(board) {}
  void step(std::string_view doing) override { board_.begin_step(doing); }
  void check() override {}

 private:
  const SharedStatus& board_;
};

Json inventory_here(SetupMonitor& pulse) {
  Json inventory = {{"schema", "fabperf.devices/1"},
                    {"host", describe_host()},
                    {"backends", Json::array()},
                    {"ports", Json::array()},
                    {"providers", Json::array()}};
  for (const Backend& backend : backends()) {
    Json entry = {{"name", backend.name}, {"built", backend.built()}, {"error", nullptr}};
    pulse.step(fmt::format("listing the devices of {}", backend.name));
    try {
      Json found = backend.built() ? backend.inventory() : Json::object();
      for (const auto& item : found.items()) {
        (item.value().is_array() ? inventory : entry)[item.key()] = item.value();
      }
    } catch (const Error& error) {
      entry["error"] = error.what();
    }
    if (!backend.built()) {
      entry["error"] = fmt::format("not in this build; install {} and build again", backend.needs);
    }
    inventory["backends"].push_back(std::move(entry));
  }
  // Hardware that the kernel has must not go unmentioned just because it cannot be used.
  Json& ports = inventory["ports"];
  for (const Port& port : kernel_ports()) {
    if (std::none_of(ports.begin(), ports.end(), [&](const Json& listed) {
          return listed.at("device") == port.device && listed.at("port") == port.number;
        })) {
      ports.push_back(describe(port));
      const Finding cause = Diagnosis().verbs_access(port.device, false);
      ports.back()["error"] = fmt::format("libibverbs cannot use it: {} ({})", cause.message, cause.fix);
      ports.back()["listed"] = false;
      ports.back()["sysfs"] = port.folder;
    }
  }
  return inventory;
}

Json ask_probe(const Json& orders) {
  const Duration patience = grace(std::chrono::seconds(10));
  const Fd board_file = SharedStatus::create_file(1);
  const SharedStatus board(board_file, 1);
  auto [ours, theirs] = socket_pair();
  Channel channel(std::move(ours));
  channel.send(orders);
  Child probe({probe_command}, {theirs.get(), board_file.get()}, Child::Output::to_stderr);
  theirs = Fd();
  std::optional<Json> answer;
  for (std::uint64_t progress = board.progress(); !answer && !channel.closed(); answer = channel.receive()) {
    std::array fds{channel.interest(), readable(signals::stop_fd())};
    wait_for(fds, Steady::now() + patience);
    if (signals::stop_requested()) {
      throw signals::interruption();
    }
    if (fds[0].revents == 0 && std::exchange(progress, board.progress()) == board.progress()) {
      throw machine_error("timeout",
                          fmt::format("no progress for {} while {}", format_duration(patience), board.step()),
                          "suspect the provider or the driver; dmesg may say more");
    }
  }
  const auto status = probe.wait_until(Steady::now() + patience);
  if (!answer) {
    throw machine_error("worker_died",
                        "the process that examines the devices " + board.describe_death(status.value_or(0)),
                        "suspect that library or its driver; dmesg may say more");
  }
  if (answer->contains("failed")) {
    throw Error(answer->at("failed").get<Problem>());
  }
  return *answer;
}

}  // namespace

Json take_inventory() { return ask_probe(Json::object()); }

Json measure_capacity(const std::string& device, const CapacityBounds& bounds) {
  return ask_probe({{"device", device}, {"bounds", {bounds.contexts, bounds.queue_pairs, bounds.memory_bytes}}});
}

void run_probe() {
  die_with_parent();
  raise_soft_limits();
  Channel parent(inherited_fd(0));
  const SharedStatus board(inherited_fd(1), 1);
  board.watch_for_crashes();
  StatusMonitor pulse(board);
  try {
    const Json orders = parent.receive().value_or(Json());
    if (orders.contains("device")) {
      const auto bounds = orders.at("bounds").get<std::array<std::uint64_t, 3>>();
      parent.send(find_backend(backends(), "verbs")
                      .capacity(orders.at("device").get<std::string>(), {bounds[0], bounds[1], bounds[2]}, pulse));
    } else {
      parent.send(inventory_here(pulse));
    }
  } catch (...) {
    parent.send({{"failed", current_problem()}});
  }
  parent.flush(Deadline::max());
}

}  // namespace fabperf
