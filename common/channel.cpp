#include "common/channel.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/json_file.h"

namespace fabperf {
namespace {

constexpr std::string_view frame_magic = "FABP";
constexpr std::size_t frame_header_bytes = frame_magic.size() + sizeof(std::uint32_t);

}  // namespace

Channel::Channel(Fd socket, std::size_t max_message_bytes, unsigned max_depth)
    : socket_(std::move(socket)), max_message_bytes_(max_message_bytes), max_depth_(max_depth) {}

void Channel::send(const Json& message) {
  const std::string text = to_text(message);
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(text.size()));
  outgoing_.append(frame_magic).append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  push();
}

void Channel::push() {
  while (!outgoing_.empty()) {
    const ssize_t sent = ::send(fd(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      outgoing_.erase(0, static_cast<std::size_t>(sent));
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {
      // The other end has gone. Its last messages may still be unread, so `receive` is left to notice.
      outgoing_.clear();
    }
  }
}

bool Channel::fill_to(std::size_t length) {
  std::array<char, 16384> block{};
  while (incoming_.size() < length && !closed_) {
    const ssize_t got = recv(fd(), block.data(), std::min(block.size(), length - incoming_.size()), MSG_DONTWAIT);
    if (got > 0) {
      incoming_.append(block.data(), static_cast<std::size_t>(got));
    } else if (got < 0 && errno == EAGAIN) {
      break;
    } else if (got == 0 || errno != EINTR) {
      closed_ = true;
    }
  }
  return incoming_.size() >= length;
}

std::optional<Json> Channel::receive() {
  push();
  if (!fill_to(frame_header_bytes)) {
    return std::nullopt;
  }
  std::uint32_t length = 0;
  std::memcpy(&length, &incoming_[frame_magic.size()], sizeof length);
  length = ntohl(length);
  if (!incoming_.starts_with(frame_magic)) {
    closed_ = true;
    throw protocol_error(fmt::format("it sent '{}'", std::exchange(incoming_, {})));
  }
  if (length > max_message_bytes_) {
    closed_ = true;
    incoming_.clear();
    throw protocol_error(fmt::format("a message of {} bytes is over the limit of {}", length, max_message_bytes_));
  }
  if (!fill_to(frame_header_bytes + length)) {
    return std::nullopt;
  }
  const std::string frame = std::exchange(incoming_, {});
  return parse_message(std::string_view(frame).substr(frame_header_bytes), max_depth_);
}

void Channel::flush(Deadline deadline) {
  for (push(); !outgoing_.empty() && Steady::now() < deadline; push()) {
    std::array writable{pollfd{fd(), POLLOUT, 0}};
    wait_for(writable, deadline);
  }
}

pollfd Channel::interest() const {
  return {closed_ ? -1 : fd(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

}  // namespace fabperf
