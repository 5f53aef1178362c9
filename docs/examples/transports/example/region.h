#pragma once

#include <memory>
#include <string>

#include "common/buffer.h"

namespace fabperf::example {

/// This backend's memory registration. It moves a buffer's pages into a file in /dev/shm, at the same address, so that
/// the peer can map them.
class Region {
 public:
  Region(std::string name, std::shared_ptr<Buffer> buffer);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

 private:
  std::string name_;
  std::shared_ptr<Buffer> buffer_;
};

/// Maps the whole of a region that the peer has registered.
[[nodiscard]] std::shared_ptr<Buffer> map_peer_region(const std::string& name);

}  // namespace fabperf::example
