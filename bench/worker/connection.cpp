#include "bench/worker/connection.h"

#include <fmt/format.h>

#include "bench/loops/stop.h"
#include "common/handle.h"
#include "common/host.h"
#include "common/json.h"
#include "transports/capabilities.h"
#include "transports/host/checks.h"
#include "transports/host/counters.h"
#include "transports/host/description.h"

namespace fabperf {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, message_bytes, links, send_slots, receive_slots, completions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traits, needs_progress, proves_arrival, needs_credits, needs_greeting,
                                   favours_batching, silent_inline, polling_contends)

namespace {

/// The parts of a lane that one end needs: one to post from, one to be posted to, or both.
std::uint64_t regions_of(const Plan& plan, Side side) {
  return (plan.posts(side) ? 1U : 0U) + (plan.posts(other(side)) ? 1U : 0U);
}

void require_within_server_limit(std::uint64_t bytes, std::uint64_t most) {
  if (bytes > most) {
    throw machine_error(
        "server_limit",
        fmt::format("this run needs {} of memory, and the server allows {}", format_bytes(bytes), format_bytes(most)),
        "lower --size (a load's is --load-size), --working-set, --threads or --qps, or start the server with a higher "
        "--max-memory");
  }
}

const char* arrival_word(const LoopConfig& config) {
  if (config.times_arrivals || config.counts_loss) {
    return "receive";
  }
  if (config.streams) {
    constexpr std::array words{"completion", "probe", "peer_count"};
    return words.at(static_cast<std::size_t>(config.mailbox.proof));
  }
  if (fetches(config.work.op)) {
    return "completion";
  }
  return notifies(config.work.op) ? "receive" : "last_byte";
}

}  // namespace

Connection::Connection(const Assignment& assignment, Conversation& conversation, const SharedStatus& board)
    : assignment_(assignment), plan_(assignment.plan), conversation_(conversation), board_(board) {}

void Connection::step(std::string_view doing) {
  check();
  board_.begin_step(doing);
}

void Connection::check() {
  if (board_.stop() == Stop::abandon) {
    throw Abandoned();
  }
}

void Connection::wait(std::vector<int> fds) {
  check();
  if (connected_) {
    std::ranges::copy(endpoint_->event_fds(), std::back_inserter(fds));
  }
  std::vector<pollfd> watched(fds.size());
  std::ranges::transform(fds, watched.begin(), readable);
  watched.push_back(conversation_.lookout());
  // The supervisor holds the deadlines, and wakes us when one passes.
  wait_for(watched, Steady::now() + std::chrono::seconds(1));
  check();
  if (connected_) {
    endpoint_->check_events();
  }
  if (connected_ && !verbs_folder_.empty() && access(verbs_folder_.c_str(), F_OK) != 0) {
    throw peer_error("device_event", location_.name + " is being removed", "the kernel log (dmesg) may say why");
  }
  conversation_.check_peer();
}

Json Connection::exchange(std::string_view topic, const Json& own) {
  step(fmt::format("waiting for the {} ({})", name_of(other(assignment_.side)), topic));
  return conversation_.exchange(topic, own, [this](int fd) { wait({fd}); });
}

void Connection::warn(Problem warning) const {
  warning.side = name_of(assignment_.side);
  conversation_.report({{"warning", warning}});
}

void Connection::establish(const std::vector<Backend>& available) {
  // The least that the run could need, checked before anything is opened.
  const std::uint64_t regions = regions_of(plan_, assignment_.role()) * (assignment_.control_address ? 1 : 2);
  require_within_server_limit(plan_.largest_size() * plan_.threads, assignment_.most_memory);
  require_memory(plan_.end(assignment_.side).memory.is_gpu() ? 0 : plan_.largest_size() * plan_.threads * regions);
  open(available);
  describe();
  await_turn();
  agree();
  allocate();
  connect();
  if (assignment_.side == Side::client || plan_.has_stock_peer()) {
    explain_path();
  }
  if (plan_.drop_in) {
    conversation_.report({{"wiring", endpoint_->wiring(shape_.links())}});
  }
}

void Connection::open(const std::vector<Backend>& available) {
  Request request = assignment_.request();
  if (assignment_.side == Side::client) {
    step("looking for RDMA hardware");
    route_ = choose_route(plan_, request, needs_survey(plan_) ? survey_hardware(available) : Hardware{});
    backend_ = &find_backend(available, route_.transport);
    exchange("route", {{"transport", route_.transport}, {"provider", route_.provider}, {"fallback", route_.fell_back}});
  } else {
    const Json chosen = exchange("route", Json::object());
    route_ = {chosen.at("transport").get<std::string>(), chosen.at("provider").get<std::string>(),
              chosen.value("fallback", false)};
    backend_ = &find_backend(available, route_.transport);
  }
  step("reading the CPU topology");
  placement_ = std::make_unique<Placement>(plan_.end(assignment_.side).cpus, !plan_.no_pin);
  request.provider = route_.provider;
  board_.set_subject(
      fmt::format("{} {}", route_.transport, route_.provider.empty() ? request.device : route_.provider));
  {
    const SetupTimer timed(*this, "open");
    endpoint_ = backend_->open(request, *this);
  }
  location_ = endpoint_->location();
  verbs_folder_ = verbs_folder_of(location_);
  if (request.memory.is_gpu()) {
    step("opening " + request.memory.text());
    // A GPU runtime can take many seconds to start, and shows nothing meanwhile.
    board_.excuse_until(Steady::now() + std::chrono::minutes(1));
    gpu_ = Gpu::open(request.memory, location_.device_folder / "device");
    board_.excuse_until({});
  }
}

void Connection::await_turn() {
  if (!assignment_.takes_turns) {
    return;
  }
  // The ports of one NIC share its PCIe link.
  const std::string nic = location_.name.substr(0, location_.name.find(':'));
  conversation_.await_turn(nic, [&](int fd) {
    // Waiting in a queue counts as progress, at both ends.
    step(fmt::format("{} on {}", queueing_step, nic));
    std::array answer{readable(fd)};
    wait_for(answer, Steady::now() + std::chrono::milliseconds(20));
  });
}

void Connection::agree() {
  const Json peer = exchange("offer", {{"host", boot_id()},
                                       {"location", location_.name},
                                       {"label", own_label_},
                                       {"limits", nlohmann::json(endpoint_->limits())},
                                       {"traits", nlohmann::json(endpoint_->traits())},
                                       {"path", endpoint_->offer()}});
  peer_label_ = peer.value("label", peer_label_);
  same_host_ = !assignment_.control_address || (peer.at("host") == boot_id() && !boot_id().empty());
  loopback_ = same_host_ && peer.at("location") == location_.name;
  if (provider_has(route_.provider, Quirk::uses_shared_memory) && !same_host_) {
    refuse_option("shm cannot reach another machine", "use --provider tcp, or leave HOST out");
  }
  step("agreeing on a path");
  endpoint_->agree(peer.at("path"));
  traits_ = cautious_union(endpoint_->traits(), nlohmann::json(peer.at("traits")).get<Traits>());
  const Limits limits = tighter_of(endpoint_->limits(), nlohmann::json(peer.at("limits")).get<Limits>());
  tuning_ = tune(plan_, limits, traits_);
  shape_.lane_links = links_by_lane(plan_);
  const LoopConfig config(plan_, tuning_, traits_, assignment_.role(), shape_.lane_links.front(),
                          work_for(plan_, tuning_, traits_, 0, 0), 1);
  placement_->settle_near(location_.numa_node, config.polls() ? plan_.threads : 0);

  const Json clients = exchange("tuning", tuning_);
  if (assignment_.side == Side::server) {
    tuning_ = read_tuning(clients, plan_);
  }
  placement_->choose_cpus();
}

void Connection::allocate() {
  const Side side = assignment_.role();
  const MailboxRules rules(plan_, traits_);
  shape_.responds = plan_.posts(other(side));
  shape_.send_slots = (plan_.posts(side) ? tuning_.send_slots : 0) + 1;
  shape_.receive_slots = shape_.responds ? tuning_.receive_slots : 0;
  shape_.inline_bytes =
      plan_.posts(side) && plan_.end(assignment_.side).memory.is_readable() ? tuning_.inline_bytes : 0;
  shape_.probes = rules.probes() || traits_.needs_greeting;
  shape_.announces = rules.announces;
  // Relaxed ordering lets writes land in any order, which would break both polling and checking.
  shape_.relaxed_ordering = plan_.streams() && !plan_.verify && !plan_.no_relaxed_ordering;

  memory_.lane_bytes = BufferLayout(plan_, tuning_).lane_bytes;
  const std::uint64_t bytes = memory_.lane_bytes * plan_.threads;
  // A queue entry is a cache line or two on most NICs, and each has its completion.
  locked_bytes_ = bytes * regions_of(plan_, side) +
                  std::uint64_t{shape_.links()} * (shape_.send_slots + shape_.receive_slots) * 2 * cache_line_bytes;
  require_within_server_limit(locked_bytes_, assignment_.most_memory);
  require_memory(gpu_ ? 0 : bytes * regions_of(plan_, side) * (same_host_ ? 2 : 1));
  // Neither end starts to take memory until both have seen that there is enough.
  exchange("memory", Json::object());
  if (plan_.posts(side)) {
    // Not zeroes, which some layers treat specially.
    memory_.local = allocate_payload(bytes, std::byte{0x5a});
  }
  if (shape_.responds) {
    memory_.exposed = allocate_payload(bytes, std::byte{0});
  }
  memory_.mailboxes = placement_->allocate(shape_.links() * sizeof(Mailbox), std::byte{0}, *this);
  mark_pages();
}

std::shared_ptr<Buffer> Connection::allocate_payload(std::uint64_t bytes, std::byte filling) {
  if (gpu_) {
    step(fmt::format("preparing {} on {}", format_bytes(bytes), gpu_->kind().text()));
    return std::make_shared<Buffer>(gpu_, bytes, filling);
  }
  return placement_->allocate(bytes, filling, *this, plan_.end(assignment_.side).memory.type == MemoryKind::huge);
}

void Connection::lap(std::string_view part, Duration took) {
  if (timekeeper) {
    timekeeper(part, took);
  }
}

void Connection::rehearse_registration(std::uint64_t bytes) {
  require_memory(gpu_ ? 0 : bytes);
  const std::shared_ptr<Buffer> buffer = allocate_payload(bytes, std::byte{0});
  const std::uint64_t locked_before = std::exchange(locked_bytes_, locked_bytes_ + bytes);
  excuse_pinning();
  std::shared_ptr<void> region = endpoint_->register_spare(buffer);
  locked_bytes_ = locked_before;
  const SetupTimer timed(*this, "deregister");
  region.reset();
}

void Connection::mark_pages() {
  // The stock program sends back what it was sent, so the server's messages carry the marks too.
  for (std::uint64_t offset = 0; plan_.marks_pages && memory_.local && memory_.exposed && offset < plan_.largest_size();
       offset += page_bytes()) {
    memory_.local->data()[offset] = std::byte{0};
    memory_.exposed->data()[offset] = std::byte{0xff};
  }
}

void Connection::check_page_marks() const {
  const bool checks =
      plan_.marks_pages && assignment_.side == Side::server && memory_.exposed && board_.stop() == Stop::no;
  for (std::uint64_t offset = 0; checks && offset < plan_.largest_size(); offset += page_bytes()) {
    if (memory_.exposed->data()[offset] != std::byte{0}) {
      throw Error({Exit::corrupt,
                   "corrupt_data",
                   fmt::format("invalid data in page {}", offset / page_bytes()),
                   "give the client -c and the same size too; if it has them, suspect the NIC, PCIe or memory",
                   {}});
    }
  }
}

void Connection::excuse_pinning() const {
  // Registering a buffer is one call, however long it takes. No machine is slower than this at it.
  constexpr std::uint64_t bytes_per_ms = 256U << 10U;
  board_.excuse_until(Steady::now() + std::chrono::milliseconds(locked_bytes_ / bytes_per_ms));
}

void Connection::connect() {
  excuse_pinning();
  Json own_address = endpoint_->create(shape_, memory_);
  board_.excuse_until({});
  if (plan_.has_stock_peer()) {
    own_address["keys"] = endpoint_->keys();
  }
  const Json peer_address = exchange("address", own_address);
  if (plan_.has_stock_peer()) {
    // Its one record holds the path, the address and the keys.
    endpoint_->agree(peer_address.at("path"));
    loopback_ = peer_address.at("loopback").get<bool>();
  }
  {
    const SetupTimer timed(*this, "connect");
    endpoint_->connect(peer_address);
  }
  if (plan_.inline_bytes && !plan_.drop_in && endpoint_->inline_bytes() < shape_.inline_bytes) {
    throw machine_error("device_limit",
                        fmt::format("{} cannot send {} bytes inline", location_.name, shape_.inline_bytes),
                        fmt::format("--inline {} works", endpoint_->inline_bytes()));
  }
  const Json peer_keys = exchange("keys", endpoint_->keys());
  endpoint_->attach(peer_keys);
  connected_ = true;
  describe();
  if (const Json peer = endpoint_->wiring(1); !peer.is_null()) {
    const Json& remote = peer.at("remote");
    peer_label_ += remote.contains("gid") ? " at GID " + remote.at("gid").get<std::string>()
                                          : " at LID " + to_text(remote.at("lid"));
  }
}

bool Connection::reporting_failure(const std::function<void()>& work) const {
  try {
    work();
    return true;
  } catch (const Abandoned&) {
    // The supervisor told us to leave, and knows why.
  } catch (...) {
    conversation_.report({{"failed", explain(current_problem())}});
  }
  return false;
}

Problem Connection::explain(Problem problem) const {
  const bool uses_verbs = uses_libibverbs(route_.transport, route_.provider);
  if (problem.code == "completion_error" || problem.code == "post_failed" || problem.code == "unreachable") {
    problem.message += fmt::format(", between {} and {}", own_label_, peer_label_);
  }
  if (!uses_verbs || (problem.code != "call_failed" && problem.code != "no_provider" &&
                      problem.code != "no_connection_manager" && problem.code != "wrong_device")) {
    return problem;
  }
  const auto memlock = locked_memory_limit();
  const std::string device = endpoint_ ? location_.device_folder.filename().string() : assignment_.request().device;
  if (const auto fault = find_access_fault(device, needs_rdma_cm(route_.transport, route_.provider))) {
    problem.message += ": " + fault->message;
    problem.hint = fault->fix;
  } else if (memlock && (problem.error_number == ENOMEM || problem.error_number == EPERM ||
                         (problem.code == "no_provider" && *memlock < 1U << 20U))) {
    const std::uint64_t least = std::max<std::uint64_t>(locked_bytes_, plan_.largest_size());
    problem.message +=
        fmt::format(": this run needs {} of locked memory, and what the libraries add, and the limit is {}",
                    format_bytes(least), format_bytes(*memlock));
    problem.hint = fmt::format("lower --size or --qps, or raise the hard limit (ulimit -l): {}", memlock_fix);
  }
  return problem;
}

void Connection::report_odometer(std::size_t case_index) const {
  const Side poster = fetches(plan_.op) ? assignment_.role() : other(assignment_.role());
  if (const auto odometer = find_rx_counter(location_); odometer && plan_.posts(poster)) {
    const std::uint64_t in_flight = plan_.sizes.at(case_index) * tuning_.paces.at(case_index).depth * shape_.links();
    conversation_.report(
        {{"odometer",
          {{"file", odometer->file}, {"unit_bytes", odometer->unit_bytes}, {"in_flight_bytes", in_flight}}}});
  }
}

void Connection::describe() {
  Json facts = endpoint_->describe();
  const std::string address = facts.value("gid", facts.value("address", ""));
  own_label_ =
      fmt::format("the {} ({}, {}{})", name_of(assignment_.side), describe_host().at("hostname").get<std::string>(),
                  location_.name, address.empty() ? "" : ", " + address);
  std::string subject = location_.name;
  for (const auto& library : facts.at("libraries").items()) {
    subject += fmt::format(", {} {}", library.key(), library.value().get<std::string>());
  }
  board_.set_subject(subject);
  if (!facts.contains("nics")) {
    facts["nics"] = describe_nics(kernel_ports());
  }
  if (gpu_) {
    facts["gpu"] = {{"name", gpu_->kind().text()}, {"address", gpu_->pci_address()}};
  }
  facts.update(placement_->describe());
  facts["clock"] = {{"source", Clock::get().name()}, {"tick_ns", Clock::get().tick_ns()}};
  conversation_.report({{"machine", std::move(facts)}});
}

void Connection::explain_path() const {
  if (!is_rdma(route_.provider)) {
    warn(warning("not_rdma",
                 fmt::format("this is not RDMA: {}the data goes through {}",
                             route_.fell_back ? "this machine has no RDMA hardware, so " : "",
                             provider_has(route_.provider, Quirk::uses_shared_memory) ? "shared memory"
                                                                                      : "the kernel's sockets"),
                 "the figures describe CPUs and software, not a NIC"));
  }
  if (loopback_) {
    warn(warning("loopback", fmt::format("loopback within {}: no cable or switch was tested", location_.name),
                 "to test the fabric, run `fabperf serve` on another host and name it as HOST"));
  }
  if (const Json level = endpoint_->settings().value("sl", Json());
      plan_.service_level && level != *plan_.service_level) {
    warn(warning(
        "unconfirmed_setting",
        fmt::format("{} accepted --sl {}, but reports {}", location_.name, *plan_.service_level, to_text(level)),
        "some RoCE drivers drop the service level, and some only fail to report it; --tclass is the surer way"));
  }
  if (plan_.echoes() && plan_.op == Op::write && !plan_.verify && !endpoint_->writes_in_order()) {
    warn(warning("assumes_write_order",
                 fmt::format("arrival is seen by a write's last byte, and {} does not promise that it lands last",
                             location_.name),
                 "perftest assumes the same; --op write-imm needs no such assumption"));
  }
}

LoopConfig Connection::script_for(std::size_t case_index, std::size_t lane) const {
  LoopConfig config{plan_,
                    tuning_,
                    traits_,
                    assignment_.role(),
                    shape_.lane_links.at(lane),
                    work_for(plan_, tuning_, traits_, case_index, endpoint_->inline_bytes()),
                    tuning_.paces.at(case_index).depth};
  config.seed = (2 * lane + static_cast<std::size_t>(assignment_.side)) << 32U;
  return config;
}

LaneMemory Connection::memory_of(std::size_t lane) const {
  const auto part = [&](const std::shared_ptr<Buffer>& buffer) {
    return buffer ? buffer->data() + lane * memory_.lane_bytes : nullptr;
  };
  const std::uint32_t first = shape_.first_link(lane);
  return {part(memory_.local), part(memory_.exposed), reinterpret_cast<Mailbox*>(memory_.mailboxes->data()) + first,
          first, gpu_.get()};
}

Json Connection::settings_for(std::size_t case_index) const {
  const LoopConfig config = script_for(case_index, 0);
  const auto seconds = [](const std::optional<Duration>& span) {
    return span ? Json(to_seconds(*span)) : Json(nullptr);
  };
  Json settings = {{"transport", route_.transport}};
  settings.update(endpoint_->settings());
  settings.update({{"fallback", route_.fell_back},
                   {"loopback", loopback_},
                   {"bidir", plan_.bidirectional},
                   {"reverse", plan_.reverse},
                   {"verified", plan_.verify},
                   {"events", plan_.events},
                   {"pinned", !plan_.no_pin},
                   {"qps", or_null(plan_.queue_pairs)},
                   {"threads", plan_.threads},
                   {"depth", config.depth},
                   {"batch", config.work.batch},
                   {"signal_every", config.work.signal_every},
                   {"receive_depth", tuning_.receive_slots * (plan_.shares_receives ? config.links : 1)},
                   {"inline_bytes", endpoint_->inline_bytes()},
                   {"inlined", config.work.inlined},
                   {"arrival", arrival_word(config)},
                   {"memory", plan_.client.memory.text()},
                   {"remote_memory", plan_.server.memory.text()},
                   {"duration_s", seconds(plan_.duration)},
                   {"iters", or_null(plan_.iterations)},
                   {"warmup_s", seconds(plan_.warmup)},
                   {"cooldown_s", seconds(plan_.cooldown)}});
  if (plan_.rate) {
    const double size = plan_.mean_size(config.work.size);
    settings.update({{"rate_messages_per_s", plan_.rate.messages_per_s(size)},
                     {"rate_gbps", plan_.rate.messages_per_s(size) * size * 8 / 1e9},
                     {"arrivals", plan_.poisson ? "poisson" : "even"}});
  }
  if (config.has_working_set) {
    const std::uint64_t walked = plan_.verify ? config.layout.slot_bytes * config.layout.slots * config.links
                                              : config.addresses.count * config.addresses.stride;
    settings.update(
        {{"working_set_bytes", walked * plan_.threads}, {"walk", plan_.walks_at_random ? "random" : "sequential"}});
  }
  return settings;
}

void Connection::say_goodbye() {
  // From here on, a device event may be only the peer leaving first.
  connected_ = false;
  exchange("goodbye", Json::object());
  parted_ = true;
}

void Connection::close() {
  connected_ = false;
  board_.begin_step(fmt::format("{} {}", closing_step, location_.name));
  excuse_pinning();
  if (endpoint_ && !parted_) {
    endpoint_->settle();
  }
  if (endpoint_) {
    const SetupTimer timed(*this, "teardown");
    endpoint_->disconnect();
    endpoint_.reset();
  }
  memory_ = {};
  gpu_.reset();
  placement_.reset();
  check_releases();
}

}  // namespace fabperf
