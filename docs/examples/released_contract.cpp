// Names everything in the backend contract of release 0.2.0. It is only compiled: a name that goes, or a type that
// changes, fails the build. Never edit it to fit.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/json.h"
#include "transports/endpoint.h"
#include "transports/lane.h"
#include "transports/mailbox.h"
#include "transports/operation.h"
#include "transports/verbs/data_path.h"

namespace fabperf::released {

using U32 = std::uint32_t;
using U64 = std::uint64_t;
using Text = std::string;
using Buffers = std::shared_ptr<Buffer>;

/// Compiles only if all of the values have this type.
template <class T, std::same_as<T>... Values>
void expect(const Values&... /*values*/) {}

// operation.h
static_assert(all_ops == std::array{Op::send, Op::write, Op::write_imm, Op::read, Op::fetch_add, Op::cmp_swap});
static_assert(atomic_bytes == 8 && is_atomic(Op::cmp_swap) && fetches(Op::read) && notifies(Op::write_imm));
static_assert(name_of(Op::write_imm) == "write-imm" && name_of(other(Side::client)) == name_of(Side::server));
static_assert(name_of(QpType::rc) == "rc" && name_of(QpType::uc) == "uc" && name_of(QpType::ud) == "ud");

// The peer reads and writes a Mailbox, so its layout is part of the protocol.
static_assert(sizeof(Note) == 32 && sizeof(Mailbox) == 128 && offsetof(Mailbox, published) == 0);
static_assert(offsetof(Mailbox, announced) == 32 && offsetof(Mailbox, fetched) == 64);
static_assert(offsetof(Mailbox, outgoing) == 96);

void use_mailbox(Mailbox& mailbox) {
  const Counts counts{.done = 1, .allowance = 2};
  expect<U64>(counts.done, counts.allowance);
  expect<Note>(mailbox.published, mailbox.announced, mailbox.fetched, mailbox.outgoing);
  mailbox.outgoing.write(counts);
  expect<std::optional<Counts>>(mailbox.fetched.read());
}

/// A lane with exactly the released methods, the optional ones included.
struct FullLane {
  void prepare(const Work& work);
  void aim(U32 count, U32 index, Aim aim);
  U32 post(U32 link, Burst burst);
  template <Sink S>
  U32 poll(S& sink);
  U32 refill(U32 link, U32 count);
  bool refill_at(U32 link, U64 offset);
  bool probe(U32 link);
  bool announce(U32 link);
  void sleep();
  void recast(U32 index, Op op, U64 size);
  Landing landing();
};
static_assert(Lane<FullLane> && Sleeper<FullLane> && Mixer<FullLane> && Loose<FullLane> && Sink<DiscardingSink>);
static_assert(!Lane<int> && !Sleeper<int> && !Mixer<int> && !Loose<int> && !Sink<int>);

void use_lane(const Work& work, const Aim& aim, const Burst& burst, const Landing& landing, DiscardingSink& sink) {
  expect<Op>(work.op);
  expect<U64>(work.size, work.receive_size, work.stride, aim.local, aim.remote, aim.operand, aim.compare);
  expect<U32>(work.batch, work.signal_every, work.receive_batch, work.steps);
  expect<bool>(work.inlined, work.verified, work.numbered, burst.closes);
  expect<U32>(burst.count, burst.first_signal, burst.signal_every, burst.unsignalled, landing.number);
  expect<U64>(landing.offset);
  expect<Burst>(Burst::quiet(1), Burst::self_contained(1));
  burst.for_each_signal([&](U32 index, U32 count) { sink.on_retired(index, count); });
  sink.on_arrived(0, 0);
  sink.on_control_done(0);
}

void use_request(const Request& request) {
  expect<Side>(request.side, request.place);
  expect<Text>(request.run_id, request.provider, request.endpoint_type, request.device, request.post_api,
               request.verbs_only_flag);
  expect<std::optional<Address>>(request.control_address);
  expect<unsigned>(request.port, request.pieces);
  expect<std::optional<unsigned>>(request.gid_index, request.mtu, request.service_level, request.traffic_class,
                                  request.qp_timeout, request.retries, request.pkey_index, request.flow_label,
                                  request.read_depth, request.depth);
  expect<Op>(request.op);
  expect<bool>(request.streams, request.verified, request.threaded, request.skips_signals,
               request.forbids_relaxed_ordering, request.sleeps, request.takes_less, request.shares_receives,
               request.involves_gpu, request.uses(Op::send));
  expect<std::vector<Op>>(request.mixed_ops, request.ops());
  expect<QpType>(request.qp_type);
  expect<MemoryKind>(request.memory);
}

void use_set_up_types(const Shape& shape, const Memory& memory) {
  // A backend fills these with designated initialisers, so the order of their fields counts too.
  const Limits limits{.message_bytes = Limits::none, .links = 1, .send_slots = 1, .receive_slots = 1, .completions = 1};
  const Traits traits{.needs_progress = true,
                      .proves_arrival = true,
                      .needs_credits = true,
                      .needs_greeting = true,
                      .favours_batching = true,
                      .silent_inline = true,
                      .polling_contends = true};
  const Location location{.name = Text(), .numa_node = 0U, .device_folder = Path(), .port = 1};
  const CapacityBounds bounds;
  expect<U64>(limits.links, bounds.contexts, bounds.queue_pairs, bounds.memory_bytes, memory.lane_bytes);
  expect<bool>(traits.needs_progress, shape.responds, shape.probes, shape.announces, shape.relaxed_ordering);
  expect<unsigned>(location.port);
  expect<std::vector<U32>>(shape.lane_links);
  expect<U32>(shape.send_slots, shape.receive_slots, shape.inline_bytes, shape.first_link(0), shape.links());
  expect<Buffers>(memory.local, memory.exposed, memory.mailboxes);
}

struct FullPulse final : Pulse {
  void step(std::string_view /*doing*/) override {}
  void check() override {}
  void lap(std::string_view /*part*/, Duration /*took*/) override {}
};

void use_functions() {
  FullPulse pulse;
  const Lap lap(pulse, "part");
  expect<Text>(link_ticket("id", 1), shared_file_prefix("id"));
  expect<std::optional<U32>>(ticket_link("id", std::string_view()));
  refuse_option("message", "hint");
}

/// Only the methods that a backend had to write. A new pure virtual method would leave it abstract.
struct LeastEndpoint : Endpoint {
  [[nodiscard]] Json offer() const override;
  void agree(const Json& peer_offer) override;
  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override;
  void connect(const Json& peer_address) override;
  [[nodiscard]] Json keys() const override;
  void attach(const Json& peer_keys) override;
  void disconnect() noexcept override;
  [[nodiscard]] Limits limits() const override;
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] Location location() const override;
  [[nodiscard]] Json describe() const override;
  [[nodiscard]] U32 inline_bytes() const override;
  [[nodiscard]] std::shared_ptr<void> register_spare(const Buffers& buffer) override;
  [[nodiscard]] Json settings() const override;
};
static_assert(!std::is_abstract_v<LeastEndpoint>);

struct FullEndpoint final : LeastEndpoint {
  void settle() noexcept override;
  [[nodiscard]] bool writes_in_order() const override;
  [[nodiscard]] Json wiring(std::size_t links) const override;
  [[nodiscard]] std::vector<int> event_fds() const override;
  void check_events() override;
};

/// A backend that only connects queue pairs, as rdmacm does.
class OverDataPath final : public verbs::DataPath {
 public:
  OverDataPath(const Request& request, Pulse& pulse) : DataPath(request, pulse) {}

  [[nodiscard]] Json offer() const override { return offer_device(); }
  void agree(const Json& peer_offer) override { agree_device(peer_offer); }
  void disconnect() noexcept override { stop_queues(); }

  [[nodiscard]] Json create(const Shape& shape, const Memory& memory) override {
    adopt(Handle<ibv_context>());
    create_queues(shape, memory);
    const MakeQueuePair make = [](ibv_qp_init_attr_ex& /*attributes*/, const Parents&) { return Handle<ibv_qp>(); };
    create_queue_pair(0, make);
    return {};
  }

  void connect(const Json& /*peer_address*/) override {
    address_datagrams(ibv_ah_attr{}, IBV_MTU_1024, std::vector<U32>());
    const ReadDepths depths = read_depths();
    expect<std::uint8_t>(ack_timeout(), retry_count(), min_rnr_timer, rnr_retry_count, depths.outgoing,
                         depths.incoming);
    expect<Request>(request());
    expect<Pulse>(pulse());
    expect<Port>(port());
    expect<ibv_context*>(context());
    expect<std::vector<Handle<ibv_qp>>>(queue_pairs());
    expect<unsigned>(remote_access());
  }
};
static_assert(!std::is_abstract_v<OverDataPath>);

void use_data_path(OverDataPath& path) {
  expect<Json>(path.keys(), path.describe(), path.settings(), path.wiring(1));
  path.attach(Json());
  expect<Limits>(path.limits());
  expect<Traits>(path.traits());
  expect<Location>(path.location());
  expect<U32>(path.inline_bytes());
  expect<std::shared_ptr<void>>(path.register_spare(nullptr));
  expect<bool>(path.writes_in_order());
  expect<std::vector<int>>(path.event_fds());
  path.check_events();
  path.with_lane(0, []<Lane L>(L& /*lane*/) {});
}

}  // namespace fabperf::released
