#include "transports/verbs/datapath/lane.h"

#include <fmt/format.h>

#include "common/error.h"
#include "common/handle.h"
#include "transports/mailbox.h"

namespace fabperf::verbs {
namespace {

const char* likely_cause(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      return "the peer stopped answering: check that the two chosen ports and GIDs reach each other, and that the "
             "path carries this MTU (try --mtu 1024)";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return "the peer had no receive posted";
    case IBV_WC_WR_FLUSH_ERR:
      return "the queue pair had already failed or been disconnected, usually because of the peer";
    case IBV_WC_LOC_LEN_ERR:
      return "a message was longer than its receive: the two ends disagree on the size";
    case IBV_WC_LOC_PROT_ERR:
      return "this NIC could not reach its own buffer: suspect the IOMMU or the driver, and see dmesg";
    case IBV_WC_REM_ACCESS_ERR:
      return "the peer's buffer is smaller than the message, has gone, or was not registered for this operation";
    case IBV_WC_REM_INV_REQ_ERR:
      return "the peer refused the request: the two ends disagree on the size, the MTU, the operation or the reads in "
             "flight";
    case IBV_WC_REM_OP_ERR:
      return "the peer's NIC refused the request; its kernel log (dmesg) may say why";
    default:
      return "the kernel log (dmesg) may say more; check the IOMMU and the NIC's firmware";
  }
}

}  // namespace

ibv_wr_opcode Lane::opcode_of(Op op) {
  constexpr std::array opcodes{IBV_WR_SEND,      IBV_WR_RDMA_WRITE,           IBV_WR_RDMA_WRITE_WITH_IMM,
                               IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP};
  return opcodes.at(static_cast<std::size_t>(op));
}

void Lane::prepare(const Work& work) {
  sends_.build(work.batch, work.steps, [&](ibv_send_wr& request, ibv_sge& piece, std::uint64_t step) {
    request.opcode = opcode_of(work.op);
    request.send_flags = work.inlined ? unsigned{IBV_SEND_INLINE} : 0U;
    piece.length = static_cast<std::uint32_t>(work.size);
    piece.lkey = parts_.local.key;
    point(request, {step * work.stride, step * work.stride, work.op == Op::fetch_add ? 1U : 0U, 0});
  });
  receives_.build(work.receive_batch, work.steps, [&](ibv_recv_wr& request, ibv_sge& piece, std::uint64_t step) {
    // A write with an immediate uses up a receive, but brings its own address.
    request.num_sge = work.op == Op::send ? 1 : 0;
    piece = {parts_.exposed.address + step * work.stride, static_cast<std::uint32_t>(work.receive_size),
             parts_.exposed.key};
  });
}

bool Lane::probe(std::uint32_t link) {
  post_control(link, IBV_WR_RDMA_READ, offsetof(Mailbox, fetched), offsetof(Mailbox, published));
  return true;
}

bool Lane::announce(std::uint32_t link) {
  post_control(link, IBV_WR_RDMA_WRITE, offsetof(Mailbox, outgoing), offsetof(Mailbox, announced));
  return true;
}

void Lane::sleep() {
  // A completion that came before the arming raises no event, so the caller has to poll once more first.
  if (!std::exchange(armed_, true)) {
    if (const int status = ibv_req_notify_cq(parts_.completions, 0); status != 0) {
      fail_to_poll(status);
    }
    return;
  }
  std::array channel{readable(parts_.completions->channel->fd)};
  wait_for(channel, Steady::now() + std::chrono::milliseconds(10));
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (channel[0].revents != 0 && ibv_get_cq_event(parts_.completions->channel, &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
  }
}

void Lane::post_control(std::uint32_t link, ibv_wr_opcode opcode, std::size_t own_note, std::size_t peer_note) {
  const std::uint64_t mailbox = link * sizeof(Mailbox);
  ibv_sge piece{parts_.mailboxes.address + mailbox + own_note, sizeof(CounterSnapshot), parts_.mailboxes.key};
  ibv_send_wr request{};
  request.wr_id = identify(Kind::control, link);
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = opcode;
  request.send_flags = IBV_SEND_SIGNALED;
  request.wr.rdma = {parts_.peer_mailboxes.address + mailbox + peer_note, parts_.peer_mailboxes.key};
  submit(link, &request);
}

void Lane::fail_to_post(const char* what, int status) {
  throw peer_error("post_failed", fmt::format("posting {} failed: {}", what, errno_text(errno_of(status))),
                   "the queue pair or the device has failed; the kernel log (dmesg) may say why");
}

void Lane::fail_to_poll(int status) {
  throw peer_error("poll_failed", fmt::format("polling for completions failed with status {}", status),
                   "the device has failed or been removed; the kernel log (dmesg) may say why");
}

void Lane::fail_completion(const ibv_wc& failed) {
  throw peer_error("completion_error",
                   fmt::format("a request on queue pair {:#x} failed: {} (vendor code {:#x})", failed.qp_num,
                               ibv_wc_status_str(failed.status), failed.vendor_err),
                   likely_cause(failed.status));
}

}  // namespace fabperf::verbs
