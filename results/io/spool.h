#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace fabperf {

/// Keeps finished pieces of a result in an unnamed temporary file, so that memory does not grow with the run.
/// Where no such file can be written, it keeps them in memory.
class Spool {
 public:
  struct Piece {
    std::uint64_t offset = 0;
    std::uint32_t length = 0;
    bool in_memory = false;
  };

  [[nodiscard]] Piece keep(std::string_view text);
  [[nodiscard]] std::string fetch(const Piece& piece) const;

 private:
  Fd file_;
  bool tried_file_ = false;
  std::uint64_t file_bytes_ = 0;
  std::string memory_;
};

}  // namespace fabperf
