#include <fmt/printf.h>
#include <unistd.h>

#include "results/model/figures.h"
#include "tools/drop_ins/program.h"
#include "tools/terminal/console.h"

namespace fabperf::drop_ins {
namespace {

/// rdma_bw and rdma_lat, which perftest dropped in 2012.
class Classic final : public Program {
 public:
  explicit Classic(Test test) : Program(test, Op::write), depth_(plan().streams() ? 100 : 50) {
    add_size(plan().streams() ? 65536 : 1);
    add_iterations(2, 1000);
    add(
        't', "tx-depth", "<dep>", fmt::format("Size of the send queue (default {})", depth_),
        [this](const std::string& text) { depth_ = stock_number(text, 1, 32768); }, "--depth");
    pass('S', "sl", "<sl>", "Service level (default 0)", "sl");
    pass('T', "tos", "<tos>", "Type of service (default 0)", "tclass");
    add_rdma_cm('c', "cma");
    if (plan().streams()) {
      pass('b', "bidirectional", "", "Write in both directions at once", "bidir");
    } else {
      pass('I', "inline_size", "<size>", "Send messages up to this size inline (default 400)", "inline");
      add_switch('C', "report-cycles", "Report clock cycles instead of microseconds", in_cycles_);
      add_switch('H', "report-histogram", "Print every sample, sorted", sorted_, "--samples");
      add_switch('U', "report-unsorted", "Print every sample, in order", unsorted_);
    }
  }

  void complete_plan() override {
    plan().batch = plan().signal_every = 1;
    plan().keeps_samples = sorted_ || unsorted_;
    plan().inline_bytes = plan().inline_bytes.value_or(plan().streams() ? 0 : 400);
    plan().no_relaxed_ordering = plan().streams() && !job().uses_libfabric();
    if (plan().streams()) {
      plan().depth = depth_;
    }
    // A class of 0 is the default, and needs no route header.
    if (plan().traffic_class == 0U) {
      plan().traffic_class.reset();
    }
    if (!job().uses_libfabric()) {
      plan().mtu = plan().streams() ? 2048 : 256;
      plan().post_api = "list";
    }
  }

  void on_listening() const override { print_settings(asked().plan); }

  void on_connected(const View& view) const override {
    if (view.side == Side::client) {
      print_settings(view.plan);
    }
    const auto address = [&](const char* form, const auto& label, const char* which) {
      const Json end = view.end(which);
      const Json& pair = end.at("queue_pairs").at(0);
      console::print_verbatim(fmt::sprintf(form, label, end.at("lid").get<unsigned>(), pair.at(0).get<unsigned>(),
                                           pair.at(1).get<unsigned>(), end.at("key").get<unsigned>(),
                                           end.at("address").get<std::uint64_t>()));
    };
    if (view.plan.streams() || asked().uses_rdma_cm()) {
      address("%d: Local address:  LID %#04x, QPN %#06x, PSN %#06x RKey %#08x VAddr %#016lx\n", getpid(), "local");
      address("%d: Remote address: LID %#04x, QPN %#06x, PSN %#06x, RKey %#08x VAddr %#016lx\n\n", getpid(), "remote");
      return;
    }
    for (const char* which : {"local", "remote"}) {
      address("%8s address: LID %#04x QPN %#06x PSN %#06x RKey %#08x VAddr %#016lx\n", which, which);
    }
  }

  void on_success(const View& view) const override {
    if (!view.plan.streams()) {
      print_latency(view);
    } else if (view.plan.measures(view.side)) {
      print_bandwidth(view);
    }
  }

 private:
  void print_settings(const Plan& shown) const {
    if (shown.streams()) {
      console::print(fmt::format(
          "{}: | port={} | ib_port={} | size={} | tx_depth={} | sl={} | iters={} | duplex={:d} | cma={:d} |", getpid(),
          asked().port, std::max(shown.client.port, 1U), shown.largest_size(), depth_, shown.service_level.value_or(0),
          shown.iterations.value_or(0), shown.bidirectional, asked().uses_rdma_cm()));
    }
  }

  static void print_bandwidth(const View& view) {
    const View::Row& row = view.rows.at(0);
    const Json own = view.direction(row, view.side);
    const Json peer = view.direction(row, other(view.side));
    // Which of this end's messages its best interval held.
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    for (const Json& interval : own.at("intervals")) {
      first += std::exchange(count, interval.at("messages").get<std::uint64_t>());
      if (interval.at("messages_per_s") == peak_rate(own)) {
        break;
      }
    }
    const auto size = static_cast<double>(row.size);
    const double peak = size * (peak_rate(own) + (peer.is_null() ? 0 : peak_rate(peer)));
    const double average = size * row.figures.at("messages_per_s").get<double>();
    const auto cycles = [&](double bytes_per_s) {
      return static_cast<std::uint64_t>(1024 / bytes_per_s * 1e9 / view.tick_ns());
    };
    console::print_verbatim(fmt::format(
        "\n{0}: Bandwidth peak (#{1} to #{2}): {3:g} MB/sec\n{0}: Bandwidth average: {4:g} MB/sec\n"
        "{0}: Service Demand peak (#{1} to #{2}): {5} cycles/KB\n{0}: Service Demand Avg  : {6} cycles/KB\n",
        getpid(), first, first + count - 1, peak / 0x100000, average / 0x100000, cycles(peak), cycles(average)));
  }

  void print_latency(const View& view) const {
    const Json& figures = view.rows.at(0).figures;
    const char* unit = in_cycles_ ? "cycles" : "usec";
    const double unit_ns = in_cycles_ ? view.tick_ns() : 1000;
    if (sorted_ || unsorted_) {
      console::print_verbatim(sample_lines(figures, !unsorted_, unit, unit_ns));
    }
    const Json& latency = figures.at("latency_ns");
    console::print_verbatim(
        fmt::format("Latency typical: {1:g} {0}\nLatency best   : {2:g} {0}\nLatency worst  : {3:g} {0}\n", unit,
                    percentile_ns(figures, 0.5) / unit_ns, latency.at("min").get<double>() / unit_ns,
                    latency.at("max").get<double>() / unit_ns));
  }

  unsigned depth_;
  bool in_cycles_ = false;
  bool sorted_ = false;
  bool unsorted_ = false;
};

}  // namespace

std::unique_ptr<Program> make_classic(Test test) { return std::make_unique<Classic>(test); }

}  // namespace fabperf::drop_ins
