#include "tests/model/fabric.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace model {
namespace {

Table* map_table() {
  // Each end copies straight into the other's memory, which Yama would otherwise forbid between siblings.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const int fd = open((settings().folder + "/fabric").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0 || flock(fd, LOCK_EX) != 0 || ftruncate(fd, sizeof(Table)) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  auto* mapped = static_cast<Table*>(mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  if (mapped->generation == 0) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mapped->lock, &attributes);
    mapped->generation = 1;
  }
  flock(fd, LOCK_UN);
  close(fd);
  return mapped;
}

template <class Entries>
auto* take_free(Entries& entries) {
  auto* entry = entries.begin();
  while (entry != entries.end() && entry->owner != 0 && (entry->owner == getpid() || kill(entry->owner, 0) == 0)) {
    ++entry;
  }
  table().generation = table().generation % 16000 + 1;
  return entry == entries.end() ? nullptr : entry;
}

}  // namespace

Table& table() {
  static Table* const mapped = map_table();
  return *mapped;
}

Locked::Locked() {
  if (pthread_mutex_lock(&table().lock) == EOWNERDEAD) {
    pthread_mutex_consistent(&table().lock);
  }
}

Locked::~Locked() { pthread_mutex_unlock(&table().lock); }

SharedQp* take_shared_qp() {
  SharedQp* shared_qp = take_free(table().queue_pairs);
  if (shared_qp != nullptr) {
    shared_qp->owner = getpid();
    shared_qp->number =
        table().generation * strict_queue_pairs + static_cast<std::uint32_t>(shared_qp - table().queue_pairs.data());
    shared_qp->attributes = {};
    shared_qp->must_receive_first = false;
    shared_qp->receives_posted = 0;
    shared_qp->receives_used = 0;
  }
  return shared_qp;
}

Region* take_region() {
  Region* region = take_free(table().regions);
  if (region != nullptr) {
    region->owner = getpid();
    region->key = 2 * (table().generation * 256 + static_cast<std::uint32_t>(region - table().regions.data()));
  }
  return region;
}

}  // namespace model
