#include "transports/verbs/datapath/completion_channel.h"

#include <array>
#include <utility>

#include "common/fd.h"

namespace fabperf::verbs {

bool CompletionChannel::wait_if_armed(ibv_cq* queue) {
  if (!std::exchange(armed_, true)) {
    return false;
  }
  std::array channel{readable(queue->channel->fd)};
  wait_for(channel, Steady::now() + std::chrono::milliseconds(10));
  void* context = nullptr;
  if (channel[0].revents != 0 && ibv_get_cq_event(queue->channel, &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
    ++events_;
  }
  return true;
}

}  // namespace fabperf::verbs
