// Preloaded in front of libibverbs and librdmacm, or of the model device.

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <cerrno>

#include "tests/faults/injection.h"

namespace {

template <class Result, class... Arguments>
Result forward_call(const char* name, const std::string& detail, Result failure, Arguments... arguments) {
  if (injection::should_fail(name, detail)) {
    errno = EIO;
    return failure;
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class Object, class... Arguments>
Object* make(const char* name, Arguments... arguments) {
  return forward_call<Object*>(name, "", nullptr, arguments...);
}

template <class... Arguments>
int call_rdmacm(const char* name, Arguments... arguments) {
  return forward_call(name, "", -1, arguments...);
}

}  // namespace

extern "C" {

ibv_context* ibv_open_device(ibv_device* device) { return make<ibv_context>(__func__, device); }
ibv_pd* ibv_alloc_pd(ibv_context* context) { return make<ibv_pd>(__func__, context); }
ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) { return make<ibv_qp>(__func__, pd, qp_init_attr); }

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel, int comp_vector) {
  return make<ibv_cq>(__func__, context, cqe, cq_context, channel, comp_vector);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  const bool is_zeroed = std::string(static_cast<char*>(addr), length).find_first_not_of('\0') == std::string::npos;
  const std::string rights = std::string((access & IBV_ACCESS_REMOTE_READ) != 0 ? "r" : "") +
                             ((access & IBV_ACCESS_REMOTE_WRITE) != 0 ? "w" : "") +
                             ((access & IBV_ACCESS_REMOTE_ATOMIC) != 0 ? "a" : "");
  return forward_call<ibv_mr*>(__func__, rights.empty() ? "" : rights + (is_zeroed ? " zeroed" : " used"), nullptr, pd,
                               addr, length, iova, access);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return forward_call(__func__, "", EIO, context, device_attr);
}
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return forward_call(__func__, "", EIO, qp, attr, attr_mask);
}
int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
  return forward_call(__func__, "", EIO, qp, attr, attr_mask, init_attr);
}

rdma_event_channel* rdma_create_event_channel() { return make<rdma_event_channel>(__func__); }
int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space ps) {
  return call_rdmacm(__func__, channel, id, context, ps);
}
int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) { return call_rdmacm(__func__, id, addr); }
int rdma_listen(rdma_cm_id* id, int backlog) { return call_rdmacm(__func__, id, backlog); }
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
  return call_rdmacm(__func__, id, src_addr, dst_addr, timeout_ms);
}
int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) { return call_rdmacm(__func__, id, timeout_ms); }
int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  return call_rdmacm(__func__, id, qp_init_attr);
}
int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) { return call_rdmacm(__func__, id, conn_param); }
int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) { return call_rdmacm(__func__, id, conn_param); }

}  // extern "C"
