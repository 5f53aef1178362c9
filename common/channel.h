#pragma once

#include <optional>
#include <string>

#include "common/fd.h"
#include "common/json_fwd.h"

namespace fabperf {

/// JSON objects over a stream socket, each behind the four bytes "FABP" and a big-endian 32-bit length. Nothing
/// blocks: wait on `interest()`, then call `receive()` until it gives nothing.
class Channel {
 public:
  /// The addresses of 65,536 queue pairs fit several times over.
  static constexpr std::size_t default_limit = std::size_t{8} << 20U;

  explicit Channel(Fd socket, std::size_t max_message_bytes = default_limit, unsigned max_depth = 32);

  void send(const Json& message);

  /// The next whole message. It never reads past that message, so the socket can be handed to another process.
  [[nodiscard]] std::optional<Json> receive();

  /// Waits until everything sent is in the socket, the other end has closed, or the deadline passes.
  void flush(Deadline deadline);

  /// True once `receive()` has given everything that the other end sent before it closed.
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] pollfd interest() const;
  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  void push();
  bool fill_to(std::size_t length);

  Fd socket_;
  std::size_t max_message_bytes_;
  unsigned max_depth_;
  std::string incoming_;
  std::string outgoing_;
  bool closed_ = false;
};

}  // namespace fabperf
