#pragma once

#include <fmt/format.h>

#include <charconv>
#include <string>
#include <string_view>

#include "common/address.h"
#include "common/error.h"

namespace fabperf::stock {

/// The error for a peer that has left the expected sequence.
[[nodiscard]] inline Error mismatch(const std::string& detail) {
  return peer_error("flag_mismatch", "the peer is not running the same test: " + detail,
                    "a stock peer needs the same program and the same -a, -b, -q, -n, -D and -s as this end");
}

/// Reads fixed-width hexadecimal fields from left to right, and throws at one that is malformed.
class HexFields {
 public:
  HexFields(std::string_view bytes, const char* what) : whole_(bytes), rest_(bytes), what_(what) {}

  template <class Number>
  Number take(std::size_t digits, std::string_view separator = ":") {
    Number value = 0;
    if (rest_.size() < digits + separator.size() ||
        std::from_chars(rest_.data(), rest_.data() + digits, value, 16).ptr != rest_.data() + digits ||
        rest_.substr(digits, separator.size()) != separator) {
      throw mismatch(fmt::format("it sent '{}' where {} was due", whole_.substr(0, 24), what_));
    }
    rest_.remove_prefix(digits + separator.size());
    return value;
  }

  Address take_gid(std::string_view separator) {
    Address gid;
    for (std::uint8_t& byte : gid.bytes) {
      byte = take<std::uint8_t>(2, separator);
    }
    return gid;
  }

 private:
  std::string_view whole_;
  std::string_view rest_;
  const char* what_;
};

}  // namespace fabperf::stock
