#include "common/text_source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/error.h"

namespace fabperf {
namespace {

Error unreadable(const std::string& name, int error_number) {
  return usage_error(fmt::format("cannot read {}: {}", name, errno_text(error_number)),
                     "check its path and permissions");
}

Error oversized(const std::string& name, std::uint64_t most_bytes) {
  return usage_error(fmt::format("{} is larger than the limit of {}", name, format_bytes(most_bytes)),
                     "check that it is the right file, or split the work over several");
}

void append_utf8(std::string& text, std::uint32_t code_point) {
  const unsigned more =
      (code_point >= 0x80 ? 1U : 0U) + (code_point >= 0x800 ? 1U : 0U) + (code_point >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((more == 0 ? 0 : 0xff80U >> more) | code_point >> (6 * more));
  for (unsigned left = more; left != 0; --left) {
    text += static_cast<char>(0x80U | (code_point >> (6 * (left - 1)) & 0x3fU));
  }
}

}  // namespace

TextSource::TextSource(const Path& path, std::uint64_t most_bytes)
    : name_(path == "-" ? "standard input" : path.string()),
      file_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      most_bytes_(most_bytes) {
  struct stat facts {};
  if (!file_ || fstat(file_.get(), &facts) != 0) {
    throw unreadable(name_, errno);
  }
  if (static_cast<std::uint64_t>(facts.st_size) > most_bytes) {
    throw oversized(name_, most_bytes);
  }
}

TextSource::TextSource(std::string name, std::string text) : name_(std::move(name)), raw_(std::move(text)) {}

bool TextSource::read_more() {
  constexpr std::size_t block = 65536;
  if (!file_) {
    return false;
  }
  const std::size_t had = raw_.size();
  raw_.resize(had + block);
  const ssize_t got = read(file_.get(), &raw_[had], block);
  if (got < 0) {
    throw unreadable(name_, errno);
  }
  raw_.resize(had + static_cast<std::size_t>(got));
  if ((bytes_read_ += static_cast<std::uint64_t>(got)) > most_bytes_) {
    throw oversized(name_, most_bytes_);
  }
  if (got == 0) {
    file_ = Fd();
  }
  return got != 0;
}

void TextSource::detect_encoding() {
  while (raw_.size() < 3 && read_more()) {
  }
  // Without a mark, the first character is still ASCII, and so half of it is zero.
  const bool paired = raw_.size() >= 2;
  if (raw_.starts_with("\xff\xfe") || (paired && raw_[0] != 0 && raw_[1] == 0)) {
    encoding_ = Encoding::utf16_little;
  } else if (raw_.starts_with("\xfe\xff") || (paired && raw_[0] == 0 && raw_[1] != 0)) {
    encoding_ = Encoding::utf16_big;
  } else {
    encoding_ = Encoding::utf8;
  }
  for (const std::string_view mark : {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) {
    raw_.erase(0, raw_.starts_with(mark) ? mark.size() : 0);
  }
}

void TextSource::decode_utf16() {
  const std::size_t high = encoding_ == Encoding::utf16_big ? 0 : 1;
  const auto unit = [&](std::size_t at) {
    return std::uint32_t{static_cast<unsigned char>(raw_[at + high])} << 8U |
           static_cast<unsigned char>(raw_[at + 1 - high]);
  };
  std::size_t at = 0;
  for (; at + 2 <= raw_.size(); at += 2) {
    std::uint32_t code_point = unit(at);
    if ((code_point & 0xfc00U) == 0xd800) {
      if (at + 4 > raw_.size()) {
        break;
      }
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text_, code_point);
  }
  raw_.erase(0, at);
}

TextSource::int_type TextSource::underflow() {
  count_lines();
  text_.clear();
  counted_ = 0;
  setg(text_.data(), text_.data(), text_.data());
  if (encoding_ == Encoding::unknown) {
    detect_encoding();
  }
  do {
    if (encoding_ == Encoding::utf8) {
      std::swap(text_, raw_);
    } else {
      decode_utf16();
    }
  } while (text_.empty() && read_more());
  setg(text_.data(), text_.data(), text_.data() + text_.size());
  return text_.empty() ? traits_type::eof() : traits_type::to_int_type(text_.front());
}

void TextSource::count_lines() {
  for (const auto taken = static_cast<std::size_t>(gptr() - eback()); counted_ < taken; ++counted_) {
    if (text_[counted_] == '\n') {
      ++line_;
      column_ = 0;
    } else if ((static_cast<unsigned char>(text_[counted_]) & 0xc0U) != 0x80) {
      ++column_;
    }
  }
}

std::string TextSource::place(std::size_t back) {
  count_lines();
  return fmt::format("{}:{}:{}", name_, line_, column_ > back ? column_ - back : 1);
}

std::string TextSource::rest() {
  std::string all;
  while (sgetc() != traits_type::eof()) {
    all.append(gptr(), egptr());
    setg(eback(), egptr(), egptr());
  }
  return all;
}

}  // namespace fabperf
