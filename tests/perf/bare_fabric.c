// The least that a program can do to stream libfabric sends through a sliding window: two pinned processes, and a
// clock that stops on the receiver's reply. It prints messages a second.
//
//   bare_fabric shm|tcp SIZE DEPTH MESSAGES SENDER_CPU RECEIVER_CPU

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/perf/bare.h"

enum { line = 64, page = 4096 };

static struct fid_fabric* fabric;
static struct fid_domain* domain;
static struct fid_cq* queue;
static struct fid_ep* endpoint;
static fi_addr_t peer = FI_ADDR_UNSPEC;
static char* buffer;
static size_t size;
static size_t stride;

static struct fi_info* discover(const char* provider, const char* node, const char* service, uint64_t flags) {
  struct fi_info* hints = fi_allocinfo();
  struct fi_info* info = NULL;
  hints->caps = FI_MSG;
  hints->fabric_attr->prov_name = strdup(provider);
  hints->ep_attr->type = node == NULL ? FI_EP_RDM : FI_EP_MSG;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  require(fi_getinfo(FI_VERSION(1, 11), node, service, flags, hints, &info) == 0, "finding the provider");
  fi_freeinfo(hints);
  require(fi_fabric(info->fabric_attr, &fabric, NULL) == 0, "opening the fabric");
  require(fi_domain(fabric, info, &domain, NULL) == 0, "opening the domain");
  return info;
}

static void open_endpoint(struct fi_info* info, struct fid* companion) {
  struct fi_cq_attr shape = {.size = 1024, .format = FI_CQ_FORMAT_CONTEXT};
  require(fi_cq_open(domain, &shape, &queue, NULL) == 0 && fi_endpoint(domain, info, &endpoint, NULL) == 0 &&
              fi_ep_bind(endpoint, companion, 0) == 0 &&
              fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) == 0 && fi_enable(endpoint) == 0,
          "opening an endpoint");
}

static void swap_names(int wire, struct fid* own, char* name) {
  size_t length = FI_NAME_MAX;
  require((own == NULL || fi_getname(own, name, &length) == 0) && write(wire, name, FI_NAME_MAX) == FI_NAME_MAX &&
              read(wire, name, FI_NAME_MAX) == FI_NAME_MAX,
          "swapping names");
}

static void connect_shm(int wire) {
  struct fi_info* info = discover("shm", NULL, NULL, 0);
  struct fi_av_attr shape = {.type = FI_AV_TABLE};
  struct fid_av* addresses = NULL;
  char name[FI_NAME_MAX] = {0};
  require(fi_av_open(domain, &shape, &addresses, NULL) == 0, "opening an address vector");
  open_endpoint(info, &addresses->fid);
  swap_names(wire, &endpoint->fid, name);
  require(fi_av_insert(addresses, name, 1, &peer, 0, NULL) == 1, "inserting the peer");
}

static void connect_tcp(int wire, int listens) {
  struct fi_info* info = discover("tcp", "127.0.0.1", "0", FI_SOURCE);
  struct fi_eq_attr shape = {.wait_obj = FI_WAIT_UNSPEC};
  struct fid_eq* events = NULL;
  struct fid_pep* listener = NULL;
  struct fi_eq_cm_entry entry;
  uint32_t event = 0;
  char name[FI_NAME_MAX] = {0};
  require(fi_eq_open(fabric, &shape, &events, NULL) == 0, "opening an event queue");
  require(!listens || (fi_passive_ep(fabric, info, &listener, NULL) == 0 &&
                       fi_pep_bind(listener, &events->fid, 0) == 0 && fi_listen(listener) == 0),
          "listening");
  swap_names(wire, listens ? &listener->fid : NULL, name);
  require(!listens || fi_eq_sread(events, &event, &entry, sizeof entry, 10000, 0) > 0, "awaiting a request");
  open_endpoint(listens ? entry.info : info, &events->fid);
  require((listens ? fi_accept(endpoint, NULL, 0) : fi_connect(endpoint, name, NULL, 0)) == 0 &&
              fi_eq_sread(events, &event, &entry, sizeof entry, 10000, 0) > 0,
          "connecting");
}

static long reap(void) {
  struct fi_cq_entry entries[64];
  const ssize_t count = fi_cq_read(queue, entries, 64);
  require(count > 0 || count == -FI_EAGAIN, "a request");
  return count > 0 ? count : 0;
}

/// Keeps `window` sends or receives posted until `messages` have completed.
static void stream(int sends, long window, long messages) {
  size_t offset = 0;
  for (long posted = 0, done = 0; done < messages; done += reap()) {
    for (; posted < messages && posted - done < window; ++posted) {
      const ssize_t status = sends ? fi_send(endpoint, buffer + offset, size, NULL, peer, NULL)
                                   : fi_recv(endpoint, buffer + offset, size, NULL, FI_ADDR_UNSPEC, NULL);
      if (status == -FI_EAGAIN) {
        break;
      }
      require(status == 0, "posting");
      offset = offset + 2 * stride > page ? 0 : offset + stride;
    }
  }
}

/// The whole stream, and one message back.
static double timed_stream(int sends, long depth, long messages) {
  const double start = seconds();
  stream(sends, sends ? depth : 2 * depth, messages);
  const size_t full_size = size;
  size = 1;
  stream(!sends, 1, 1);
  size = full_size;
  return seconds() - start;
}

int main(int argc, char** argv) {
  require(argc == 7, "reading the arguments");
  size = (size_t)number(argv[2]);
  stride = (size + line - 1) / line * line;
  const long depth = number(argv[3]);
  const long messages = number(argv[4]);
  int wires[2];
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, wires) == 0, "creating a socket pair");
  const pid_t receiver = fork();
  const int sends = receiver != 0;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  alarm(120);
  if (strcmp(argv[1], "shm") == 0) {
    connect_shm(wires[sends]);
  } else {
    connect_tcp(wires[sends], !sends);
  }
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(strtoul(argv[sends ? 5 : 6], NULL, 10), &cpus);
  require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "pinning");
  buffer = aligned_alloc(page, (size / page + 2) * page);
  for (size_t offset = 0; offset < size + page; ++offset) {
    buffer[offset] = 0x5a;
  }
  timed_stream(sends, depth, messages / 10 + 1);
  const double elapsed = timed_stream(sends, depth, messages);
  // Neither may close while the other still needs it, and closing removes shm's files.
  char name[FI_NAME_MAX] = {0};
  swap_names(wires[sends], NULL, name);
  fi_close(&endpoint->fid);
  return sends && (printf("%.0f\n", (double)messages / elapsed) < 0 || waitpid(receiver, NULL, 0) != receiver);
}
