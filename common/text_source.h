#pragma once

#include <cstdint>
#include <memory>
#include <streambuf>
#include <string>

#include "common/files.h"

namespace fabperf {

/// Reads a user's text file as UTF-8, one block at a time. The file may be UTF-8, UTF-16 or UTF-32, with or without a
/// byte-order mark. Failures are usage errors that name the file.
class TextSource final : public std::streambuf {
 public:
  /// "-" is standard input.
  TextSource(const Path& path, std::uint64_t max_bytes);
  /// For the bytes of a file that are already in memory.
  TextSource(std::string name, std::string bytes);
  ~TextSource() override;

  [[nodiscard]] const std::string& name() const { return name_; }
  /// "name:line:column" of the character `back` before the last one read.
  [[nodiscard]] std::string place(std::size_t back = 0);
  /// All the text that has not been read yet.
  [[nodiscard]] std::string rest();

 protected:
  int_type underflow() override;

 private:
  struct Decoder;

  void count_lines();

  std::string name_;
  std::unique_ptr<Decoder> decoder_;
  std::string block_;
  std::size_t counted_ = 0;  ///< Bytes of `block_` that `line_` and `column_` include.
  std::uint64_t line_ = 1;
  std::uint64_t column_ = 0;
};

}  // namespace fabperf
