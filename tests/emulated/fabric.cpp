#include "tests/emulated/fabric.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace emulated {
namespace {

Fabric* map_fabric() {
  // Each process copies straight into its peers' memory, which Yama would otherwise forbid between siblings.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const std::string file = settings().folder + "/fabric";
  const int fd = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = MAP_FAILED;
  if (fd >= 0 && flock(fd, LOCK_EX) == 0 && ftruncate(fd, sizeof(Fabric)) == 0) {
    memory = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), file);
  }
  // The file is sparse, and reading ahead would fill megabytes with zeroes.
  madvise(memory, sizeof(Fabric), MADV_RANDOM);
  auto* mapped = static_cast<Fabric*>(memory);
  if (!mapped->is_initialised) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mapped->mutex, &attributes);
    mapped->is_initialised = true;
  }
  flock(fd, LOCK_UN);
  close(fd);
  return mapped;
}

}  // namespace

bool is_alive(pid_t process) { return kill(process, 0) == 0; }

Fabric& fabric() {
  static Fabric* const mapped = map_fabric();
  return *mapped;
}

void Fabric::lock() {
  if (pthread_mutex_lock(&mutex) == EOWNERDEAD) {
    pthread_mutex_consistent(&mutex);
  }
}

void Fabric::unlock() { pthread_mutex_unlock(&mutex); }

}  // namespace emulated
