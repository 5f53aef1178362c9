#include "bench/protocol/stock/handshake.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <bit>

#include "results/model/figures.h"

namespace fabperf::stock {
namespace {

/// The version has already been swapped, since it decides who handles the rest.
class PerftestHandshake final : public Handshake {
 public:
  using Handshake::Handshake;

  [[nodiscard]] pollfd lookout() const override { return {is_talking() || closed_at_ ? -1 : socket(), POLLRDHUP, 0}; }

  void check_peer() override {
    std::array watched{lookout()};
    wait_for(watched, Steady::now());
    if (watched[0].revents != 0) {
      closed_at_ = Steady::now();
    }
    // With no closing swap, a peer that has finished may leave while our last completion is still to be read.
    if (closed_at_ && (has_closing_swap() || Steady::now() - *closed_at_ > std::chrono::milliseconds(500))) {
      throw hung_up();
    }
  }

 private:
  [[nodiscard]] bool sends() const { return plan().op == Op::send; }
  [[nodiscard]] bool sweeps() const { return plan().sizes.size() > 1; }
  [[nodiscard]] bool has_closing_swap() const { return plan().streams() || plan().op != Op::write; }

  std::string trade(std::string_view own) {
    if (is_client()) {
      say(own);
    }
    std::string heard = hear(own.size());
    if (!is_client()) {
      say(own);
    }
    return heard;
  }

  /// The short form ends where the long form's GID begins.
  Record hear_key() {
    std::string bytes = hear(short_key_bytes);
    if (bytes.back() != '\0') {
      static_cast<void>(read_key(bytes));
      bytes += hear(long_key_bytes - short_key_bytes);
    }
    return read_key(bytes);
  }

  Record trade_key(std::size_t link) {
    if (is_client()) {
      say(write_key(own_.at(link)));
    }
    const Record heard = early_ ? *std::exchange(early_, std::nullopt) : hear_key();
    if (!is_client()) {
      say(write_key(own_.at(link)));
    }
    return heard;
  }

  /// Every later record repeats an earlier one, so a peer with another count of queue pairs shows at once.
  void repeat_key(std::size_t link = 0) {
    if (trade_key(link).number != peers_.at(link).number) {
      throw mismatch("it has another number of queue pairs");
    }
  }

  Opening open(unsigned own_mtu) override {
    static_cast<void>(trade(big_endian(page_bytes(), 4)));
    static_cast<void>(trade(big_endian(cache_line_bytes, 4)));
    const char code = trade(std::to_string(std::bit_width(own_mtu >> 8U)) + '\0').front();
    if (code < '1' || code > '5') {
      throw mismatch("it sent no MTU");
    }
    if (!is_client()) {
      early_ = hear_key();
    }
    return {std::min(own_mtu, 128U << static_cast<unsigned>(code - '0')), early_};
  }

  std::vector<Record> trade_records(const std::vector<Record>& own) override {
    own_ = own;
    for (std::size_t link = 0; link < own.size(); ++link) {
      board().begin_step("swapping queue pair numbers");
      peers_.push_back(trade_key(link));
      if (link != 0 && peers_.back().number == peers_.front().number) {
        throw mismatch(fmt::format("it has {} of this end's {} queue pairs", link, own.size()));
      }
    }
    if (!plan().streams() && !sends()) {
      repeat_key();
    }
    return peers_;
  }

  void after_connecting() override {
    if (sends()) {
      repeat_key();
    }
    for (std::size_t link = 0; link < own_.size(); ++link) {
      board().begin_step("confirming queue pair numbers");
      repeat_key(link);
    }
  }

  void before_traffic() override {
    // The last swap of the set-up is held back to here, so that the peer's clock does not run while we start threads.
    if (case_ == 0 && !sends()) {
      repeat_key();
    }
    if (sends() || plan().bidirectional) {
      repeat_key();
    }
  }

  void after_traffic(const Json& counts) override {
    const bool is_last = case_ + 1 == plan().sizes.size();
    board().begin_step("waiting for the peer to finish");
    // These waits may span traffic of which this end sees nothing.
    if (plan().bidirectional || (!initiates() && !plan().is_symmetric_ping_pong())) {
      board().excuse_until(Deadline::max());
    }
    if (plan().streams() && sends()) {
      finish_sends(counts);
    } else if (plan().streams() && (plan().bidirectional || is_last)) {
      if (!plan().bidirectional || sweeps()) {
        repeat_key();
      }
      trade_reports(counts);
    }
    if (is_last && has_closing_swap()) {
      repeat_key();
      // Releases up to 6.16 write this. None reads it.
      static_cast<void>(send(socket(), "done", 5, MSG_NOSIGNAL));
      hang_up();
    }
    board().excuse_until({});
    ++case_;
  }

  void finish_sends(const Json& counts) {
    if (plan().bidirectional && plan().iterations) {
      trade_reports(counts);
    } else if (plan().bidirectional) {
      report_totals(plan().sizes.at(case_), counts.at("arrived").get<std::uint64_t>(),
                    counts.at("measured").get<Measurement>().flow->elapsed_ns, 0);
    }
    if (sweeps()) {
      repeat_key();
    }
  }

  [[nodiscard]] Totals own_report(const Json& counts) const {
    if (!counts.contains("measured")) {
      return {};
    }
    const CaseIdentity identity = identify_case(plan(), plan().sizes.at(case_));
    const FlowFigures figures =
        repetition_of(identity, {counts.at("measured").get<Measurement>(), std::nullopt}, 1).value();
    const double unit =
        static_cast<double>(identity.size_bytes) / (assignment().manners.gigabits ? 1e9 / 8 : 1U << 20U);
    const auto rate = figures.messages_per_s;
    return {identity.size_bytes, figures.messages, assignment().manners.shows_peak ? figures.peak_rate() * unit : 0,
            rate * unit, rate / 1e6};
  }

  void trade_reports(const Json& counts) {
    const std::string own = write_report(own_report(counts));
    std::string heard;
    for (std::size_t offset = 0; offset < report_bytes; offset += 8) {
      heard += trade(std::string_view(own).substr(offset, 8));
    }
    if (initiates() && !plan().bidirectional) {
      return;
    }
    const Totals peer = read_report(heard);
    if (plan().bidirectional && peer.size != plan().sizes.at(case_)) {
      throw mismatch(fmt::format("it measured {} bytes, and this end {}", peer.size, plan().sizes.at(case_)));
    }
    // Its bandwidths are in a unit that it does not name, so only their ratio is used.
    report_totals(peer.size, peer.messages,
                  static_cast<std::uint64_t>(static_cast<double>(peer.messages) * 1e3 / peer.millions_per_s),
                  peer.peak / peer.average);
  }

  void report_totals(std::uint64_t size, std::uint64_t messages, std::uint64_t elapsed_ns, double peak_share) {
    report({{"case", case_},
            {"stock_totals",
             {{"size_bytes", size}, {"messages", messages}, {"elapsed_ns", elapsed_ns}, {"peak_share", peak_share}}}});
  }

  void part() override {
    if (!has_closing_swap()) {
      // The peer's last write may still need our queue pair, to acknowledge it again.
      shutdown(socket(), SHUT_WR);
      std::array closing{pollfd{socket(), POLLRDHUP, 0}};
      wait_for(closing, Steady::now() + std::min<Duration>(plan().timeout / 2, std::chrono::milliseconds(600)));
    }
  }

  std::vector<Record> own_;
  std::vector<Record> peers_;
  std::optional<Record> early_;
  std::optional<Deadline> closed_at_;
  std::size_t case_ = 0;
};

}  // namespace

std::unique_ptr<Conversation> perftest_handshake(const Assignment& assignment, Fd socket, const SharedStatus& board,
                                                 Conversation& supervisor) {
  return std::make_unique<PerftestHandshake>(assignment, std::move(socket), board, supervisor);
}

}  // namespace fabperf::stock
