#include "common/buffer.h"

#include <sys/mman.h>

#include <cerrno>

#include "common/error.h"

namespace fabperf {

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Buffer::Buffer(std::size_t bytes) : Buffer(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1) {}

Buffer::Buffer(const Fd& file, std::size_t bytes) : Buffer(bytes, MAP_SHARED, file.get()) {}

Buffer::Buffer(std::size_t bytes, int flags, int fd)
    : data_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0))), size_(bytes) {
  if (data_ == MAP_FAILED) {
    throw machine_error("out_of_memory", "cannot map " + format_bytes(bytes) + " of memory: " + errno_text(errno),
                        "lower --size, --depth or --qps, or raise the limit on address space (ulimit -v)");
  }
}

Buffer::~Buffer() { munmap(data_, size_); }

Fd shared_memory_file(std::size_t bytes) {
  Fd file(memfd_create("fabperf", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    throw call_error("creating shared memory", errno);
  }
  return file;
}

}  // namespace fabperf
