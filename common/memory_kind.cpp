#include "common/memory_kind.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabperf {
namespace {

constexpr std::array memory_names{"host", "huge", "odp", "null", "cuda", "rocm"};

}  // namespace

MemoryKind MemoryKind::parse(std::string_view text) {
  const std::string word = plain_word(text);
  const std::size_t colon = word.find(':');
  const auto* name = std::ranges::find(memory_names, word.substr(0, colon));
  MemoryKind kind{static_cast<Type>(name - memory_names.begin()), std::nullopt};
  if (name == memory_names.end() || (!kind.is_gpu() && colon != std::string::npos)) {
    throw usage_error(fmt::format("'{}' is not a kind of memory", text),
                      "choose from host, huge, odp, null, cuda:N, rocm:N; N may be auto");
  }
  if (kind.is_gpu() && !word.ends_with(":auto")) {
    kind.gpu = colon == std::string::npos ? 0 : static_cast<unsigned>(parse_count(word.substr(colon + 1), 0, 1023));
  }
  return kind;
}

std::string MemoryKind::text() const {
  return is_gpu() ? fmt::format("{}:{}", memory_names.at(type), gpu ? std::to_string(*gpu) : "auto")
                  : memory_names.at(type);
}

}  // namespace fabperf
