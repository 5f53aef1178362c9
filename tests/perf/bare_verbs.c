// The least that a correct program can do to stream 8-byte RDMA writes: one queue pair, connected to itself, with
// addresses that step through the cache lines of a page. It prints messages a second.
//
//   bare_verbs MESSAGES      (a multiple of 32; they go in batches of 32, with the last of each signalled)

#include "tests/perf/bare_qp.h"

enum { depth = 128, batch = 32 };

static struct ibv_send_wr requests[lines];
static struct ibv_sge pieces[lines];
static struct ibv_wc completions[16];
static _Alignas(page) char buffer[2 * page];

static long reap(struct ibv_cq* queue) {
  const int count = ibv_poll_cq(queue, 16, completions);
  for (int index = 0; index < count; ++index) {
    require(completions[index].status == IBV_WC_SUCCESS, "a request");
  }
  return count;
}

static void stream_batches(struct ibv_qp* pair, struct ibv_cq* queue, long messages) {
  struct ibv_send_wr* refused = NULL;
  for (long posted = 0, retired = 0; retired < messages; retired += batch * reap(queue)) {
    for (; posted < messages && posted + batch <= retired + depth; posted += batch) {
      require(ibv_post_send(pair, &requests[(unsigned long)posted % lines], &refused) == 0, "posting");
    }
  }
}

int main(int argc, char** argv) {
  require(argc == 2, "reading MESSAGES");
  const long messages = number(argv[1]);
  require(messages % batch == 0, "checking the arguments");
  struct ibv_context* context = open_first_device();
  struct ibv_pd* domain = ibv_alloc_pd(context);
  struct ibv_mr* region = ibv_reg_mr(domain, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct ibv_cq* queue = ibv_create_cq(context, depth + 1, NULL, NULL, 0);
  require(region != NULL && queue != NULL, "creating the queues");
  struct ibv_qp_init_attr shape = {
      .send_cq = queue, .recv_cq = queue, .cap = {depth, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* pair = ibv_create_qp(domain, &shape);
  connect_to_self(pair);
  for (long index = 0; index < lines; ++index) {
    const int is_last = (index + 1) % batch == 0;
    pieces[index] = (struct ibv_sge){(uintptr_t)buffer + (uintptr_t)(index * line), size, region->lkey};
    requests[index] = (struct ibv_send_wr){.next = is_last ? NULL : &requests[index + 1],
                                           .sg_list = &pieces[index],
                                           .num_sge = 1,
                                           .opcode = IBV_WR_RDMA_WRITE,
                                           .send_flags = is_last ? IBV_SEND_SIGNALED : 0,
                                           .wr.rdma = {pieces[index].addr + page, region->rkey}};
  }
  const double start = seconds();
  stream_batches(pair, queue, messages);
  return printf("%.0f\n", (double)messages / (seconds() - start)) < 0;
}
