// fabperf-mpi: the only part of fabperf that is linked with MPI. `fabperf mesh` starts one on each rank, and it carries
// messages between that process and the other ranks.

#include <mpi.h>

#include <cstdio>
#include <list>
#include <set>

#include "common/channel.h"
#include "common/json_file.h"
#include "common/process.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

class MpiRelay {
 public:
  explicit MpiRelay(Channel& parent) : parent_(parent) {}

  /// Returns false if the parent closed the socket without sending "leave".
  bool run() {
    // MPI has no descriptor to poll, and its blocking calls spin on a core that a measurement may need.
    for (Duration pause = 0us; !parent_.closed(); pause = std::min<Duration>(2 * pause + 50us, 2ms)) {
      std::array input{parent_.interest()};
      wait_for(input, Steady::now() + pause);
      while (const auto message = parent_.receive()) {
        if (message->contains("leave")) {
          leave(message->at("leave"));
          return true;
        }
        start_send(*message);
        pause = 0us;
      }
      pause = progress() ? 0us : pause;
    }
    return false;
  }

 private:
  struct Transfer {
    std::string text;
    int from = 0;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_complete() {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    }
  };

  void start_send(const Json& message) {
    Transfer& transfer = outgoing_.emplace_back(Transfer{to_text(message)});
    MPI_Isend(transfer.text.data(), static_cast<int>(transfer.text.size()), MPI_CHAR, message.value("to", 0), 0,
              MPI_COMM_WORLD, &transfer.request);
  }

  /// Nothing blocks, because a rank may freeze halfway through a message. Returns true if a message began.
  bool progress() {
    outgoing_.remove_if([](Transfer& transfer) { return transfer.is_complete(); });
    bool any = false;
    for (int found = 1; found != 0;) {
      MPI_Status status{};
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
      if (int length = 0; found != 0) {
        MPI_Get_count(&status, MPI_CHAR, &length);
        Transfer& transfer =
            incoming_.emplace_back(Transfer{std::string(static_cast<std::size_t>(length), ' '), status.MPI_SOURCE});
        MPI_Irecv(transfer.text.data(), length, MPI_CHAR, transfer.from, 0, MPI_COMM_WORLD, &transfer.request);
        any = true;
      }
    }
    // Each rank's messages stay in order.
    std::set<int> unfinished;
    incoming_.remove_if([&](Transfer& transfer) {
      if (unfinished.contains(transfer.from) || !transfer.is_complete()) {
        unfinished.insert(transfer.from);
        return false;
      }
      Json message = parse_message(transfer.text);
      message["from"] = transfer.from;
      parent_.send(message);
      return true;
    });
    return any;
  }

  /// The parent kills this process if it takes too long.
  void leave(const Json& abort_code) {
    if (!abort_code.is_null()) {
      MPI_Abort(MPI_COMM_WORLD, abort_code.get<int>());
    }
    // Heartbeats may still be in flight, so each rank keeps receiving until all ranks have finished sending.
    MPI_Request all_sent = MPI_REQUEST_NULL;
    for (int done = 0; done == 0 || !incoming_.empty(); wait_for({}, Steady::now() + 1ms)) {
      progress();
      if (all_sent != MPI_REQUEST_NULL) {
        MPI_Test(&all_sent, &done, MPI_STATUS_IGNORE);
      } else if (outgoing_.empty() && done == 0) {
        MPI_Ibarrier(MPI_COMM_WORLD, &all_sent);
      }
    }
    MPI_Finalize();
  }

  Channel& parent_;
  std::list<Transfer> outgoing_;
  std::list<Transfer> incoming_;
};

}  // namespace
}  // namespace fabperf

int main(int argc, char** argv) {
  try {
    fabperf::die_with_parent();
    fabperf::Channel parent(fabperf::inherited_fd(0));
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    parent.send({{"rank", rank}, {"ranks", ranks}});
    return fabperf::MpiRelay(parent).run() ? 0 : static_cast<int>(fabperf::Exit::peer);
  } catch (...) {
    const fabperf::Problem problem = fabperf::current_problem();
    static_cast<void>(std::fprintf(stderr, "fabperf-mpi, which `fabperf mesh` starts: %s\n", problem.message.c_str()));
    return static_cast<int>(problem.exit);
  }
}
