#pragma once

#include <cstdint>
#include <functional>
#include <streambuf>
#include <string>

#include "common/files.h"

namespace fabperf {

/// A text file as UTF-8, a block at a time, whichever way an editor or a shell saved it: with a byte-order mark or
/// without, as UTF-8 or as UTF-16. It knows how far it has been read. Failures are usage errors that name the file.
class TextSource final : public std::streambuf {
 public:
  /// "-" is standard input.
  TextSource(const Path& path, std::uint64_t most_bytes);
  /// Text that is already in memory.
  TextSource(std::string name, std::string text);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// "name:line:column" of the character `back` before the last one read.
  [[nodiscard]] std::string place(std::size_t back = 0);
  [[nodiscard]] std::string rest();

 protected:
  int_type underflow() override;

 private:
  enum class Encoding : std::uint8_t { unknown, utf8, utf16_little, utf16_big };

  bool read_more();
  void detect_encoding();
  void decode_utf16();
  void count_lines();

  std::string name_;
  Fd file_;
  std::uint64_t most_bytes_ = 0;
  std::uint64_t bytes_read_ = 0;
  Encoding encoding_ = Encoding::unknown;
  std::string raw_;
  std::string text_;
  std::size_t counted_ = 0;
  std::uint64_t line_ = 1;
  std::uint64_t column_ = 0;
};

}  // namespace fabperf
