// The least that a correct program can do to stream 8-byte RDMA writes: one queue pair, connected to itself, with
// addresses that step through the cache lines of a page. It prints messages a second.
//
//   bare_verbs MESSAGES BATCH SIGNAL_EVERY      (MESSAGES is a multiple of both; a batch above 1 is signalled whole)

#include <infiniband/verbs.h>

#include "tests/perf/bare.h"

enum { depth = 128, size = 8, line = 64, page = 4096, lines = page / line };

static struct ibv_send_wr requests[lines];
static struct ibv_sge pieces[lines];
static struct ibv_wc completions[16];
static _Alignas(page) char buffer[2 * page];

static struct ibv_qp* connect_to_self(struct ibv_pd* domain, struct ibv_cq* queue) {
  struct ibv_port_attr port;
  require(ibv_query_port(domain->context, 1, &port) == 0, "querying the port");
  struct ibv_qp_init_attr shape = {
      .send_cq = queue, .recv_cq = queue, .cap = {depth, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* pair = ibv_create_qp(domain, &shape);
  require(pair != NULL, "creating a queue pair");
  struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
                              .path_mtu = port.active_mtu,
                              .dest_qp_num = pair->qp_num,
                              .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                              .ah_attr = {.dlid = port.lid, .port_num = 1},
                              .port_num = 1,
                              .timeout = 14,
                              .retry_cnt = 7};
  int status = ibv_modify_qp(pair, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  state.qp_state = IBV_QPS_RTR;
  status |= ibv_modify_qp(pair, &state,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  state.qp_state = IBV_QPS_RTS;
  status |= ibv_modify_qp(
      pair, &state,
      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  require(status == 0, "connecting over InfiniBand");
  return pair;
}

static long reap(struct ibv_cq* queue) {
  const int count = ibv_poll_cq(queue, 16, completions);
  for (int index = 0; index < count; ++index) {
    require(completions[index].status == IBV_WC_SUCCESS, "a request");
  }
  return count;
}

static void stream_singly(struct ibv_qp* pair, struct ibv_cq* queue, long messages, long every) {
  struct ibv_send_wr* refused = NULL;
  long until_signal = every;
  for (long posted = 0, retired = 0; retired < messages; retired += every * reap(queue)) {
    for (const long limit = retired + depth < messages ? retired + depth : messages; posted < limit; ++posted) {
      struct ibv_send_wr* request = &requests[(unsigned long)posted % lines];
      request->send_flags = 0;
      if (--until_signal == 0) {
        request->send_flags = IBV_SEND_SIGNALED;
        until_signal = every;
      }
      require(ibv_post_send(pair, request, &refused) == 0, "posting");
    }
  }
}

static void stream_batches(struct ibv_qp* pair, struct ibv_cq* queue, long messages, long batch) {
  struct ibv_send_wr* refused = NULL;
  for (long posted = 0, retired = 0; retired < messages; retired += batch * reap(queue)) {
    for (; posted < messages && posted + batch <= retired + depth; posted += batch) {
      require(ibv_post_send(pair, &requests[(unsigned long)posted % lines], &refused) == 0, "posting");
    }
  }
}

int main(int argc, char** argv) {
  require(argc == 4, "reading MESSAGES BATCH SIGNAL_EVERY");
  const long messages = number(argv[1]);
  const long batch = number(argv[2]);
  const long every = number(argv[3]);
  require(lines % batch == 0 && messages % every == 0 && (batch == 1 || batch == every), "checking the arguments");
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "finding a device");
  struct ibv_context* context = ibv_open_device(devices[0]);
  require(context != NULL, "opening the device");
  struct ibv_pd* domain = ibv_alloc_pd(context);
  struct ibv_mr* region = ibv_reg_mr(domain, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct ibv_cq* queue = ibv_create_cq(context, depth + 1, NULL, NULL, 0);
  require(region != NULL && queue != NULL, "creating the queues");
  struct ibv_qp* pair = connect_to_self(domain, queue);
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
  (batch == 1 ? stream_singly : stream_batches)(pair, queue, messages, every);
  return printf("%.0f\n", (double)messages / (seconds() - start)) < 0;
}
