#include "bench/protocol/stock/handshake.h"

namespace fabperf::stock {
namespace {

/// Each end holds back its last word until its receives are posted, because the peer's clock starts on it.
class PingpongHandshake final : public Handshake {
 public:
  using Handshake::Handshake;

 private:
  static constexpr std::string_view done{"done\0", 5};

  Opening open(unsigned own_mtu) override {
    if (!is_client()) {
      peer_ = read_pingpong(hear(pingpong_bytes));
    }
    return {own_mtu, peer_};
  }

  std::vector<Record> trade_records(const std::vector<Record>& own) override {
    own_ = own.front();
    if (is_client()) {
      say(write_pingpong(own_));
      peer_ = read_pingpong(hear(pingpong_bytes));
    }
    return {*peer_};
  }

  void before_traffic() override {
    if (is_client()) {
      say(done);
    } else {
      say(write_pingpong(own_));
      static_cast<void>(hear(done.size()));
    }
    hang_up();
  }

  Record own_;
  std::optional<Record> peer_;
};

}  // namespace

std::unique_ptr<Conversation> pingpong_handshake(const Assignment& assignment, Fd socket, const SharedStatus& board,
                                                 Conversation& supervisor) {
  return std::make_unique<PingpongHandshake>(assignment, std::move(socket), board, supervisor);
}

}  // namespace fabperf::stock
