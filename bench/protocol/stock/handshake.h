#pragma once

#include "bench/protocol/assignment.h"
#include "bench/protocol/conversation.h"
#include "bench/protocol/shared_status.h"
#include "bench/protocol/stock/records.h"
#include "common/json.h"

namespace fabperf::stock {

/// Translates between our topics and a stock program's records. Whatever that program does not negotiate, this end
/// settles alone, by agreeing with itself.
class Handshake : public Conversation {
 public:
  Handshake(const Assignment& assignment, Fd socket, const SharedStatus& board, Conversation& supervisor)
      : assignment_(assignment), socket_(std::move(socket)), board_(board), supervisor_(supervisor) {}

  [[nodiscard]] Json exchange(std::string_view topic, const Json& own, const Wait& wait) final;
  void report(const Json& news) final { supervisor_.report(news); }

 protected:
  struct Opening {
    unsigned mtu = 0;
    std::optional<Record> client;  ///< A server hears the client's first record before it has to choose a GID.
  };

  virtual Opening open(unsigned own_mtu) = 0;
  /// Returns the peer's records, one for each of ours.
  virtual std::vector<Record> trade_records(const std::vector<Record>& own) = 0;
  virtual void after_connecting() {}
  virtual void before_traffic() = 0;
  virtual void after_traffic(const Json& /*counts*/) {}
  virtual void part() {}

  void say(std::string_view bytes) const;
  [[nodiscard]] std::string hear(std::size_t count) const;
  void hang_up() { socket_ = Fd(); }

  [[nodiscard]] const Assignment& assignment() const { return assignment_; }
  [[nodiscard]] const Plan& plan() const { return assignment_.plan; }
  [[nodiscard]] bool is_client() const { return assignment_.side == Side::client; }
  [[nodiscard]] bool initiates() const { return assignment_.role() == Side::client; }
  [[nodiscard]] const SharedStatus& board() const { return board_; }
  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] bool is_talking() const { return wait_ != nullptr; }
  [[nodiscard]] Error hung_up() const;

 private:
  [[nodiscard]] Json answer(std::string_view topic, const Json& own);
  [[nodiscard]] Json answer_offer(const Json& own);
  [[nodiscard]] Json answer_address(const Json& own);
  [[nodiscard]] Json path_to(const Record& peer) const;

  const Assignment& assignment_;
  Fd socket_;
  const SharedStatus& board_;
  Conversation& supervisor_;
  const Wait* wait_ = nullptr;
  Json own_path_;
  Record first_peer_;
};

[[nodiscard]] std::unique_ptr<Conversation> perftest_handshake(const Assignment& assignment, Fd socket,
                                                               const SharedStatus& board, Conversation& supervisor);
[[nodiscard]] std::unique_ptr<Conversation> pingpong_handshake(const Assignment& assignment, Fd socket,
                                                               const SharedStatus& board, Conversation& supervisor);

}  // namespace fabperf::stock
