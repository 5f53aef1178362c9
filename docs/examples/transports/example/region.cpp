#include "transports/example/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "common/error.h"

namespace fabperf::example {

Region::Region(std::string name, std::shared_ptr<Buffer> buffer) : name_(std::move(name)), buffer_(std::move(buffer)) {
  const Fd file(shm_open(name_.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (!file) {
    throw call_error("creating " + name_, errno);
  }
  try {
    // Reserving the space turns a full /dev/shm into an error here, and not into a SIGBUS later.
    if (const int error = posix_fallocate(file.get(), 0, static_cast<off_t>(buffer_->size())); error != 0) {
      throw call_error("reserving space for " + name_, error);
    }
    const Buffer view(file, buffer_->size());
    std::memcpy(view.data(), buffer_->data(), view.size());
    if (mmap(buffer_->data(), view.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0) ==
        MAP_FAILED) {
      throw call_error("mapping " + name_, errno);
    }
  } catch (...) {
    shm_unlink(name_.c_str());
    throw;
  }
}

Region::~Region() { shm_unlink(name_.c_str()); }

std::shared_ptr<Buffer> map_peer_region(const std::string& name) {
  const Fd file(shm_open(name.c_str(), O_RDWR, 0));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) {
    throw call_error("opening " + name, errno);
  }
  return std::make_shared<Buffer>(file, static_cast<std::size_t>(status.st_size));
}

}  // namespace fabperf::example
