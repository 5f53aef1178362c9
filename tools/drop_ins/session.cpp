#include "tools/drop_ins/session.h"

#include <fmt/format.h>

#include "bench/control/client.h"
#include "bench/control/drop_in_connect.h"
#include "bench/doctor/probe.h"
#include "bench/plan/options.h"
#include "bench/protocol/native/wire.h"
#include "bench/worker/route.h"
#include "common/host.h"
#include "common/signals.h"
#include "transports/capabilities.h"

namespace fabperf::drop_ins {
namespace {

std::vector<Port> usable_ports() {
  const Hardware hardware = survey_hardware(backends());
  if (hardware.usable.empty()) {
    fail_without_device(hardware.present);
  }
  return hardware.usable;
}

void use_port(Job& job, const Port& port) {
  job.plan.client.device = port.device;
  job.plan.client.port = port.number;
  // perftest goes by a table of NICs, and sends nothing inline on a device that is not in it.
  if (job.guesses_inline && is_software(port)) {
    job.plan.inline_bytes = 0;
  }
}

/// Before any waiting, so that a server with no device fails at once.
void choose_device(Job& job) {
  static_cast<void>(find_backend(backends(), job.plan.transport));
  if (job.uses_libfabric()) {
    job.plan.client.port = job.plan.client.device.empty() ? 0 : job.plan.client.port;
    return;
  }
  const std::vector<Port> ports = usable_ports();
  PortFilter request{.device = job.plan.client.device, .port = std::max(job.plan.client.port, 1U)};
  const auto first =
      std::ranges::find_if(ports, [&](const Port& port) { return port.active() && port.number == request.port; });
  if (request.device.empty()) {
    request.device = (first == ports.end() ? ports.front() : *first).device;
  }
  if (job.uses_rdma_cm() && job.plan.client.device.empty()) {
    request = {};
  }
  use_port(job, choose_port(ports, request).port);
}

/// perftest lowers a datagram's size to the MTU.
void fit_datagrams(Plan& plan) {
  if (!info_of(plan.qp_type).one_packet) {
    return;
  }
  for (const Inventory::PortEntry& port : take_inventory().ports) {
    if (port.device == plan.client.device && port.number == plan.client.port) {
      const std::uint64_t mtu = std::min(port.mtu == 0 ? 4096 : port.mtu, plan.mtu.value_or(4096));
      std::erase_if(plan.sizes, [&](std::uint64_t size) { return size > mtu; });
      plan.sizes = plan.sizes.empty() ? std::vector{mtu} : plan.sizes;
    }
  }
}

/// With rdma_cm the route to the host is the data path, whatever -d says.
void follow_route(Job& job, const Address& own) {
  const auto interfaces = interface_addresses();
  for (const Port& port : usable_ports()) {
    if (std::ranges::count(addresses_of(port, interfaces), own) != 0) {
      use_port(job, port);
      return;
    }
  }
  if (own.text() != "::1" && !own.text().starts_with("127.")) {
    throw machine_error("no_address",
                        fmt::format("the connection uses {}, which belongs to no RDMA device", own.text()),
                        "with rdma_cm, give the client the address of the server's RDMA interface");
  }
}

Fd meet(Program& program) {
  const Job& job = program.job();
  if (job.side() == Side::server) {
    return stock::await_client(job.own_address, job.port, job.uses_rdma_cm(), [&] { program.on_listening(); });
  }
  try {
    return connect_to(
        {job.host, job.port}, job.plan.timeout, [] {}, Address::parse(job.own_address));
  } catch (const Error& error) {
    if (error.problem().code != "connect_failed") {
      throw;
    }
    throw peer_error(
        "connect_failed", error.what(),
        job.uses_rdma_cm()
            ? "with rdma_cm both ends must be fabperf: a stock server then has no TCP port. Otherwise start the server "
              "first"
            : "start the same program there first, without a host, and let its TCP port through any firewall");
  }
}

/// The client's plan, on this server's own device and with its own path flags.
Plan adopt(const Job& job, const Json& offered) {
  const Plan& own = job.plan;
  Plan plan = plan_from_json(offered);
  if (plan.test != own.test || (plan.asked_op() != own.asked_op() && !(is_atomic(plan.op) && is_atomic(own.op))) ||
      plan.transport != own.transport) {
    throw peer_error("flag_mismatch",
                     fmt::format("the client runs {} {} over {}, and the server {} {} over {}", name_of(plan.op),
                                 name_of(plan.test), plan.transport, name_of(own.op), name_of(own.test), own.transport),
                     "run the same program at both ends, and ask for rdma_cm or libfabric at both or at neither");
  }
  // There is no token, so a client gets no more than -a would have taken.
  const std::uint64_t largest = std::max<std::uint64_t>(own.largest_size(), 8U << 20U);
  if (plan.largest_size() > largest || plan.threads != 1 || plan.verify || plan.mix || plan.working_set != 0 ||
      !plan.drop_in || !plan.no_pin) {
    throw peer_error(
        "flag_mismatch",
        fmt::format("this server takes only a drop-in's run, with messages of up to {}", format_size(largest)),
        "give the server the same -s");
  }
  plan.server = own.client;
  plan.repeat = 1;
  plan.timeout = own.timeout;
  for (const auto flag : {&Plan::mtu, &Plan::service_level, &Plan::traffic_class, &Plan::pkey_index}) {
    plan.*flag = own.*flag ? own.*flag : plan.*flag;
  }
  return plan;
}

class Session final : public Observer {
 public:
  Session(Program& program, const std::vector<std::string>& command)
      : program_(program), job_(program.job()), command_(command), view_{job_.plan, job_.side()} {
    begin(job_.plan);
  }

  View run() {
    std::optional<Problem> problem;
    try {
      choose_device(job_);
      fit_datagrams(job_.plan);
      problem = talk(meet(program_));
    } catch (...) {
      problem = current_problem();
      problem->side = problem->side.empty() ? name_of(job_.side()) : problem->side;
    }
    result_->head.finish(problem);
    // In silence, even if it fails: scripts expect the stock program's lines and no others.
    static_cast<void>(Store("", true).save(result_->writer()));
    if (problem) {
      throw Error(*problem);
    }
    return std::move(view_);
  }

  void on_report(Side from, const Report& report) override {
    if (const auto* own = std::get_if<QueuePairsReport>(&report); own != nullptr && from == job_.side()) {
      view_.wiring = own->wiring;
    } else if (const auto* totals = std::get_if<PeerTotalsReport>(&report)) {
      peak_shares_[totals->case_index] = totals->peak_share;
    }
  }

  void on_case(std::size_t index, unsigned /*repetition*/) override {
    if (index == 0) {
      view_.settings = result_->settings(0);
      view_.machine = result_->machine(own_end());
      program_.on_connected(view_);
    }
  }

  void on_interval(const IntervalFigures& interval) override { program_.on_interval(view_, interval); }

  void on_repetition(std::size_t index, const FullRepetition& figures) override {
    view_.rows.push_back({result_->identity(index).size_bytes, figures, peak_shares_[index]});
  }

 private:
  [[nodiscard]] std::size_t own_end() const { return static_cast<std::size_t>(job_.side()); }

  void begin(const Plan& plan) {
    view_.plan = plan;
    view_.plan.op = plan.asked_op();
    view_.side = plan.role_of(job_.side());
    result_.emplace(start_result(plan, command_, job_.side()));
  }

  std::optional<Problem> talk(Fd socket) {
    keep_alive(socket, job_.plan.timeout);
    const bool can_speak_stock =
        capabilities_of(job_.plan.transport).connects_qps_itself && job_.dialect != Dialect::own;
    if (can_speak_stock && job_.dialect == Dialect::pingpong) {
      return with_stock_peer(std::move(socket), Json::object());
    }
    const stock::Version version = stock::trade_greetings(socket, job_.side() == Side::client, job_.plan.timeout);
    if (version.is_fabperf) {
      Channel channel(std::move(socket));
      return with_fabperf(channel);
    }
    if (!can_speak_stock) {
      throw peer_error(
          "stock_peer",
          fmt::format("the peer is stock perftest {}, and this run needs fabperf at both ends", version.text),
          "use fabperf there too, or run the same ib_* program here, without -R or --transport");
    }
    return with_stock_peer(std::move(socket), {{"perftest", version.text}});
  }

  std::optional<Problem> with_stock_peer(Fd socket, Json peer) {
    Plan plan = job_.plan;
    plan.speak(job_.dialect);
    if (job_.side() == Side::server) {
      plan.server = std::exchange(plan.client, {});
    }
    // A passive end cannot tell one size from the next, and is told only of the last.
    if (const Side role = plan.role_of(job_.side()); !plan.measures(role) && !plan.times_arrivals(role)) {
      plan.sizes = {plan.largest_size()};
    }
    begin(plan);
    peer["hostname"] = peer_name(socket.get()).host;
    result_->describe_end(1 - own_end(), peer);
    const Assignment assignment{plan, job_.side(), new_run_id(), local_address(socket.get()), job_.manners};
    Recorder recorder(view_.plan, job_.side(), 0, *result_, *this);
    auto problem = supervise_with_stock_peer(assignment, std::move(socket), recorder);
    recorder.flush();
    return problem;
  }

  /// Agrees on the plan with another fabperf.
  Assignment arrange(Channel& peer) {
    const auto address = local_address(peer.fd());
    if (job_.uses_rdma_cm()) {
      follow_route(job_, address.value_or(Address{}));
    }
    const std::string own_id = new_run_id();
    peer.send({{"type", "run"}, {"run_id", own_id}, {"plan", plan_to_json(job_.plan)}, {"machine", describe_host()}});
    const Json heard = await_message(peer, job_.plan.timeout, fmt::format("the {}", name_of(other(job_.side()))));
    if (heard.at("type") == "finished") {
      throw Error(heard.at("problem").get<Problem>());
    }
    const bool is_client = job_.side() == Side::client;
    begin(is_client ? job_.plan : adopt(job_, heard.at("plan")));
    result_->describe_end(1 - own_end(), heard.at("machine"));
    return {view_.plan, job_.side(), is_client ? own_id : checked_run_id(heard.at("run_id")), address};
  }

  std::optional<Problem> with_fabperf(Channel& peer) {
    std::optional<Assignment> assignment;
    try {
      assignment = arrange(peer);
    } catch (...) {
      Problem problem = current_problem();
      problem.side = problem.side.empty() ? name_of(job_.side()) : problem.side;
      turn_away(peer, problem);
      return problem;
    }
    Recorder recorder(view_.plan, job_.side(), 0, *result_, *this);
    Forwarder both(job_.side(), peer, &recorder);
    auto problem = supervise(*assignment, peer, both);
    recorder.flush();
    return problem;
  }

  Program& program_;
  Job& job_;
  const std::vector<std::string>& command_;
  View view_;
  std::optional<ResultBuilder> result_;
  std::map<std::size_t, double> peak_shares_;
};

}  // namespace

View run_job(Program& program, const std::vector<std::string>& command) {
  signals::catch_stop_requests();
  return Session(program, command).run();
}

}  // namespace fabperf::drop_ins
