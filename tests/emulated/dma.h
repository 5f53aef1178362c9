#pragma once

// The NIC's access to the memory of this process and of others.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace emulated::dma {

/// Thrown when the process has ended, or no longer maps the address.
struct Unreachable {};

pid_t own_process();
/// For the child of a fork().
void forget_own_process();

void read(pid_t process, std::uint64_t address, void* bytes, std::size_t length);

/// The last byte lands last. Drivers rely on that for a completion's owner bit, and latency tests for a write.
void write(pid_t process, std::uint64_t address, const void* bytes, std::size_t length);

/// Reads a word that its owner may be changing.
std::uint32_t read_doorbell(pid_t process, std::uint64_t address);

}  // namespace emulated::dma
