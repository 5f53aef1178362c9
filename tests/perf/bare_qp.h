#pragma once

// What the bare verbs loops share: 8-byte writes that step through the cache lines of a page, on one queue pair.

#include <infiniband/verbs.h>

#include "tests/perf/bare.h"

enum { size = 8, line = 64, page = 4096, lines = page / line };

static inline struct ibv_context* open_first_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "finding a device");
  struct ibv_context* context = ibv_open_device(devices[0]);
  require(context != NULL, "opening the device");
  return context;
}

static inline void connect_to_self(struct ibv_qp* pair) {
  require(pair != NULL, "creating a queue pair");
  struct ibv_port_attr port;
  require(ibv_query_port(pair->context, 1, &port) == 0, "querying the port");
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
}
