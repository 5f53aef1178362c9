#include "bench/protocol/stock/records.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cmath>

#include "common/text.h"

namespace fabperf::stock {
namespace {

constexpr std::string_view own_mark = " fabperf";

/// Reads fixed-width hexadecimal fields from left to right.
class Fields {
 public:
  Fields(std::string_view bytes, const char* what) : whole_(bytes), rest_(bytes), what_(what) {}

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

std::uint64_t word_at(std::string_view bytes, std::size_t index) {
  std::uint64_t value = 0;
  for (const char byte : bytes.substr(8 * index, 8)) {
    value = value << 8U | static_cast<unsigned char>(byte);
  }
  return value;
}

}  // namespace

Error mismatch(const std::string& detail) {
  return peer_error("flag_mismatch", "the peer is not running the same test: " + detail,
                    "a stock peer needs the same program and the same -a, -b, -q, -n, -D and -s as this end");
}

std::string own_greeting() {
  std::string greeting = fmt::format("{}{}", imitated_version, own_mark);
  greeting.resize(version_bytes);
  return greeting;
}

Version read_greeting(std::string_view bytes) {
  const std::string text(bytes.substr(0, bytes.find('\0')));
  const double number = std::strtod(text.c_str(), nullptr);
  if (text.size() < 3 || text[1] != '.' || !(number >= 1)) {
    throw peer_error("protocol", fmt::format("the peer opened with '{}', which is not perftest's greeting", text),
                     "run the same program at both ends, with the same --transport");
  }
  const long hundredths = std::lround(std::min(number, 100.0) * 100);
  if (hundredths < 570 || hundredths == 628) {
    throw peer_error("protocol_version",
                     fmt::format("the peer is perftest {}, whose handshake differs from its other releases'", text),
                     "use perftest 5.70 to 6.27, 6.29 or later, or fabperf there");
  }
  return {text.substr(0, text.find(' ')), text.ends_with(own_mark)};
}

std::string write_key(const Record& record) {
  std::string text = fmt::format("{:04x}:{:04x}:{:06x}:{:06x}:{:08x}:{:016x}:", record.lid, record.reads, record.number,
                                 record.sequence, record.key, record.address);
  // The last field numbers an XRC receive queue.
  text += record.gid ? fmt::format("{:02x}:00000000:", fmt::join(record.gid->bytes, ":")) : "00000000";
  return text + '\0';
}

Record read_key(std::string_view bytes) {
  Fields fields(bytes, "a queue pair's record");
  Record record{fields.take<std::uint16_t>(4),
                fields.take<std::uint32_t>(4),
                fields.take<std::uint32_t>(6),
                fields.take<std::uint32_t>(6),
                fields.take<std::uint32_t>(8),
                fields.take<std::uint64_t>(16),
                std::nullopt};
  if (bytes.size() == long_key_bytes) {
    record.gid = fields.take_gid(":");
  }
  return record;
}

std::string write_pingpong(const Record& record) {
  return fmt::format("{:04x}:{:06x}:{:06x}:{:02x}", record.lid, record.number, record.sequence,
                     fmt::join(record.gid.value_or(Address{}).bytes, "")) +
         '\0';
}

Record read_pingpong(std::string_view bytes) {
  Fields fields(bytes, "rc_pingpong's record");
  Record record;
  record.lid = fields.take<std::uint16_t>(4);
  record.number = fields.take<std::uint32_t>(6);
  record.sequence = fields.take<std::uint32_t>(6);
  if (const Address gid = fields.take_gid(""); !gid.is_zero()) {
    record.gid = gid;
  }
  return record;
}

std::string big_endian(std::uint64_t value, std::size_t bytes) {
  std::string text(bytes, '\0');
  for (auto byte = text.rbegin(); byte != text.rend(); ++byte, value >>= 8U) {
    *byte = static_cast<char>(value & 0xffU);
  }
  return text;
}

std::string write_report(const Totals& report) {
  std::string bytes = big_endian(report.size, 8) + big_endian(report.messages, 8);
  for (const double figure : {report.peak, report.average, report.millions_per_s}) {
    bytes += big_endian(std::bit_cast<std::uint64_t>(figure), 8);
  }
  return bytes;
}

Totals read_report(std::string_view bytes) {
  const auto figure = [&](std::size_t index) { return std::bit_cast<double>(word_at(bytes, index)); };
  const Totals report{word_at(bytes, 0), word_at(bytes, 1), figure(2), figure(3), figure(4)};
  const double seconds = static_cast<double>(report.messages) / report.millions_per_s / 1e6;
  if (report.size == 0 || report.size > std::uint64_t{1} << 32U) {
    throw mismatch("it sent no figures");
  }
  if (!(seconds > 1e-9 && seconds < 1e9) || !std::isnormal(report.average) || !std::isfinite(report.peak)) {
    throw peer_error("stock_peer", "the peer's figures are not numbers",
                     "perftest sends those when it fails to calibrate its clock, as on a busy CPU; run it again, or "
                     "use fabperf there");
  }
  return report;
}

}  // namespace fabperf::stock
