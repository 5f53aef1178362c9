#pragma once

// The device node /dev/infiniband/uverbsN, as the kernel implements it. It has only the write() interface.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace emulated {

/// Cheap, because every write() and close() of the process asks.
bool is_device_node(int fd);

/// Returns 0 or an errno, like write_command().
int open_device_node(int fd, std::uint32_t device);
int write_command(int fd, std::span<const std::byte> bytes);
/// Returns what mmap() returns.
void* map_device_node(int fd, std::size_t length, off_t offset);
void close_device_node(int fd);

}  // namespace emulated
