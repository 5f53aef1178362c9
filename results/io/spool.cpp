#include "results/io/spool.h"

#include <fcntl.h>

#include <cerrno>

#include "common/error.h"
#include "common/text.h"

namespace fabperf {

Spool::Piece Spool::keep(std::string_view text) {
  // An ordinary run stays below this, and so creates no file.
  constexpr std::size_t memory_allowance = std::size_t{1} << 20U;
  const auto length = static_cast<std::uint32_t>(text.size());
  if (!tried_file_ && memory_.size() + length > memory_allowance) {
    tried_file_ = true;
    const std::string folder = environment("TMPDIR");
    file_ = Fd(open(folder.empty() ? "/tmp" : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  }
  if (file_ && pwrite(file_.get(), text.data(), length, static_cast<off_t>(file_bytes_)) == length) {
    file_bytes_ += length;
    return {file_bytes_ - length, length, false};
  }
  memory_ += text;
  return {memory_.size() - length, length, true};
}

std::string Spool::fetch(const Piece& piece) const {
  if (piece.in_memory) {
    return memory_.substr(piece.offset, piece.length);
  }
  std::string text(piece.length, '\0');
  if (pread(file_.get(), text.data(), piece.length, static_cast<off_t>(piece.offset)) != piece.length) {
    throw call_error("reading back a temporary file", errno);
  }
  return text;
}

}  // namespace fabperf
