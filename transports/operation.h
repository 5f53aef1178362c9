#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace fabperf {

enum class Op : std::uint8_t { send, write, write_imm, read, fetch_add, cmp_swap };

inline constexpr std::array all_ops{Op::send, Op::write, Op::write_imm, Op::read, Op::fetch_add, Op::cmp_swap};
inline constexpr std::uint64_t atomic_bytes = 8;

[[nodiscard]] constexpr std::string_view name_of(Op op) {
  constexpr std::array names{"send", "write", "write-imm", "read", "fetch-add", "cmp-swap"};
  return names.at(static_cast<std::size_t>(op));
}

[[nodiscard]] constexpr bool is_atomic(Op op) { return op == Op::fetch_add || op == Op::cmp_swap; }

/// The answer comes back to the initiator, so its completion always proves arrival.
[[nodiscard]] constexpr bool fetches(Op op) { return op == Op::read || is_atomic(op); }

/// The target gets a completion for each message.
[[nodiscard]] constexpr bool notifies(Op op) { return op == Op::send || op == Op::write_imm; }

enum class QpType : std::uint8_t { rc, uc, ud };

[[nodiscard]] constexpr std::string_view name_of(QpType type) {
  constexpr std::array names{"rc", "uc", "ud"};
  return names.at(static_cast<std::size_t>(type));
}

enum class Side : std::uint8_t { client, server };

[[nodiscard]] constexpr std::string_view name_of(Side side) { return side == Side::client ? "client" : "server"; }
[[nodiscard]] constexpr Side other(Side side) { return side == Side::client ? Side::server : Side::client; }

}  // namespace fabperf
