#include "tests/emulated/dma.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "tests/emulated/settings.h"

namespace emulated::dma {
namespace {

pid_t cached_process = 0;

void check_copy(ssize_t copied, std::size_t length) {
  if (copied == static_cast<ssize_t>(length)) {
    return;
  }
  if (copied >= 0 || errno == EFAULT) {
    violation("memory was unmapped while the NIC could still use it");
  } else if (errno != ESRCH) {
    violation(std::string("this host does not let the emulator reach another process: ") + std::strerror(errno));
  }
  throw Unreachable{};
}

}  // namespace

pid_t own_process() { return cached_process != 0 ? cached_process : cached_process = getpid(); }

void forget_own_process() { cached_process = 0; }

void read(pid_t process, std::uint64_t address, void* bytes, std::size_t length) {
  if (process == own_process()) {
    std::memmove(bytes, reinterpret_cast<void*>(address), length);
    return;
  }
  const iovec local{bytes, length};
  const iovec remote{reinterpret_cast<void*>(address), length};
  check_copy(process_vm_readv(process, &local, 1, &remote, 1, 0), length);
}

void write(pid_t process, std::uint64_t address, const void* bytes, std::size_t length) {
  if (length == 0) {
    return;
  }
  auto* target = reinterpret_cast<char*>(address);
  if (process == own_process()) {
    const char last = static_cast<const char*>(bytes)[length - 1];
    std::memmove(target, bytes, length - 1);
    std::atomic_ref(target[length - 1]).store(last, std::memory_order_release);
    return;
  }
  const iovec local{const_cast<void*>(bytes), length};
  const std::array remote{iovec{target, length - 1}, iovec{target + length - 1, 1}};
  check_copy(process_vm_writev(process, &local, 1, remote.data(), remote.size(), 0), length);
}

std::uint32_t read_doorbell(pid_t process, std::uint64_t address) {
  if (process == own_process()) {
    return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(address)).load(std::memory_order_acquire);
  }
  // The kernel may copy byte by byte, so only two equal readings can be trusted.
  std::uint32_t word = 0;
  read(process, address, &word, sizeof word);
  for (std::uint32_t before = ~word; before != word;) {
    before = word;
    read(process, address, &word, sizeof word);
  }
  return word;
}

}  // namespace emulated::dma
