#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace fabperf {

/// `bytes` unpredictable bytes, as lower-case hexadecimal.
[[nodiscard]] std::string random_hex(std::size_t bytes);

/// HMAC-SHA-256 of the message, as lower-case hexadecimal.
[[nodiscard]] std::string keyed_digest(std::string_view key, std::string_view message);

/// Takes the same time wherever the two differ.
[[nodiscard]] bool same_secret(std::string_view left, std::string_view right);

}  // namespace fabperf
