#include "common/text_source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/error.h"

namespace fabperf {
namespace {

constexpr std::size_t text_block_bytes = 65536;

Error unreadable(const std::string& name, int error) {
  return usage_error(fmt::format("cannot read {}: {}", name, errno_text(error)), "check its path and permissions");
}

Error oversized(const std::string& name, std::uint64_t max_bytes) {
  return usage_error(fmt::format("{} is larger than the limit of {}", name, format_bytes(max_bytes)),
                     "check that it is the right file, or split the work over several");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's stream concept fixes these names.
/// The bytes in `buffer`, and then those of `file`, as a RapidJSON input stream.
struct FileByteStream {
  using Ch = char;

  std::string name;
  std::string buffer;
  Fd file;
  std::uint64_t max_bytes = 0;
  std::uint64_t bytes_read = 0;
  std::size_t position = 0;
  bool past_end = false;
  std::string first_four;  ///< Padded with spaces, for a very short file.

  const char* Peek4() {
    while (buffer.size() < 4 && read_more()) {
    }
    return (first_four = buffer.substr(0, 4) + "    ").data();
  }

  char Take() {
    if (position == buffer.size() && !read_more()) {
      past_end = true;
      return 0;
    }
    return buffer[position++];
  }

  bool read_more() {
    if (!file) {
      return false;
    }
    buffer.erase(0, std::exchange(position, 0));
    const std::size_t had = buffer.size();
    buffer.resize(had + text_block_bytes);
    const ssize_t got = read(file.get(), &buffer[had], text_block_bytes);
    if (got < 0) {
      throw unreadable(name, errno);
    }
    buffer.resize(had + static_cast<std::size_t>(got));
    if ((bytes_read += static_cast<std::uint64_t>(got)) > max_bytes) {
      throw oversized(name, max_bytes);
    }
    if (got == 0) {
      file = Fd();
    }
    return got != 0;
  }
};
// NOLINTEND(readability-identifier-naming)

struct TextSource::Decoder {
  explicit Decoder(FileByteStream stream) : bytes(std::move(stream)) {}

  FileByteStream bytes;
  /// RapidJSON uses the second argument only if the file starts with zero bytes that match none of its patterns.
  rapidjson::AutoUTFInputStream<unsigned, FileByteStream> input{bytes, rapidjson::kUTF16LE};
};

TextSource::TextSource(const Path& path, std::uint64_t max_bytes)
    : name_(path == "-" ? "standard input" : path.string()) {
  Fd file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) {
    throw unreadable(name_, errno);
  }
  if (static_cast<std::uint64_t>(status.st_size) > max_bytes) {
    throw oversized(name_, max_bytes);
  }
  decoder_ = std::make_unique<Decoder>(FileByteStream{name_, "", std::move(file), max_bytes});
}

TextSource::TextSource(std::string name, std::string bytes)
    : name_(std::move(name)), decoder_(std::make_unique<Decoder>(FileByteStream{name_, std::move(bytes)})) {}

TextSource::~TextSource() = default;

TextSource::int_type TextSource::underflow() {
  count_lines();
  rapidjson::StringBuffer text;
  for (auto& input = decoder_->input; !decoder_->bytes.past_end && text.GetSize() < text_block_bytes;) {
    if (input.GetType() == rapidjson::kUTF8) {
      // Not validated here, because a comment may hold any bytes.
      text.Put(static_cast<char>(input.Take()));
    } else if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, text)) {
      rapidjson::UTF8<>::Encode(text, 0xfffd);
    }
  }
  const char* start = text.GetString();
  block_.assign(start, text.GetSize());
  counted_ = 0;
  setg(block_.data(), block_.data(), block_.data() + block_.size());
  return block_.empty() ? traits_type::eof() : traits_type::to_int_type(block_.front());
}

void TextSource::count_lines() {
  for (const auto taken = static_cast<std::size_t>(gptr() - eback()); counted_ < taken; ++counted_) {
    if (block_[counted_] == '\n') {
      ++line_;
      column_ = 0;
    } else if ((static_cast<unsigned char>(block_[counted_]) & 0xc0U) != 0x80) {
      ++column_;
    }
  }
}

std::string TextSource::place(std::size_t back) {
  count_lines();
  return fmt::format("{}:{}:{}", name_, line_, column_ > back ? column_ - back : 1);
}

std::string TextSource::rest() { return {std::istreambuf_iterator<char>(this), {}}; }

}  // namespace fabperf
