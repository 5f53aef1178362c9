// fabperf-mpi: the only part of fabperf that is linked with MPI. `fabperf mesh` starts one on each rank, and it carries
// messages between that process and the other ranks.

#include <mpi.h>

#include <cstdio>
#include <list>
#include <set>

#include "common/channel.h"
#include "common/json.h"
#include "common/process.h"

namespace fabperf {
namespace {

using namespace std::chrono_literals;

class Carrier {
 public:
  explicit Carrier(Channel& owner) : owner_(owner) {}

  /// Returns false if the owner has gone without a word.
  bool run() {
    // MPI has nothing to sleep on, and its own waits spin on a core that a measurement may need.
    for (Duration pause = 0us; !owner_.closed(); pause = std::min<Duration>(2 * pause + 50us, 2ms)) {
      std::array input{owner_.interest()};
      wait_for(input, Steady::now() + pause);
      while (const auto message = owner_.receive()) {
        if (message->contains("leave")) {
          leave(message->at("leave"));
          return true;
        }
        post(*message);
        pause = 0us;
      }
      pause = deliver() ? 0us : pause;
    }
    return false;
  }

 private:
  struct Parcel {
    std::string text;
    int from = 0;
    MPI_Request request = MPI_REQUEST_NULL;

    bool has_arrived() {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    }
  };

  void post(const Json& message) {
    Parcel& parcel = outgoing_.emplace_back(Parcel{to_text(message)});
    MPI_Isend(parcel.text.data(), static_cast<int>(parcel.text.size()), MPI_CHAR, message.value("to", 0), 0,
              MPI_COMM_WORLD, &parcel.request);
  }

  /// Nothing blocks, because a rank may freeze halfway through a message. Returns whether anything came.
  bool deliver() {
    outgoing_.remove_if([](Parcel& parcel) { return parcel.has_arrived(); });
    bool any = false;
    for (int found = 1; found != 0;) {
      MPI_Status status{};
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
      if (int length = 0; found != 0) {
        MPI_Get_count(&status, MPI_CHAR, &length);
        Parcel& parcel =
            incoming_.emplace_back(Parcel{std::string(static_cast<std::size_t>(length), ' '), status.MPI_SOURCE});
        MPI_Irecv(parcel.text.data(), length, MPI_CHAR, parcel.from, 0, MPI_COMM_WORLD, &parcel.request);
        any = true;
      }
    }
    // Each rank's messages stay in order.
    std::set<int> unfinished;
    incoming_.remove_if([&](Parcel& parcel) {
      if (unfinished.contains(parcel.from) || !parcel.has_arrived()) {
        unfinished.insert(parcel.from);
        return false;
      }
      Json message = parse_message(parcel.text);
      message["from"] = parcel.from;
      owner_.send(message);
      return true;
    });
    return any;
  }

  /// The owner holds the deadline for this.
  void leave(const Json& abort_code) {
    if (!abort_code.is_null()) {
      MPI_Abort(MPI_COMM_WORLD, abort_code.get<int>());
    }
    // Heartbeats may still be on their way, so each rank goes on receiving until all have sent their last.
    MPI_Request all_sent = MPI_REQUEST_NULL;
    for (int done = 0; done == 0 || !incoming_.empty(); wait_for({}, Steady::now() + 1ms)) {
      deliver();
      if (all_sent != MPI_REQUEST_NULL) {
        MPI_Test(&all_sent, &done, MPI_STATUS_IGNORE);
      } else if (outgoing_.empty() && done == 0) {
        MPI_Ibarrier(MPI_COMM_WORLD, &all_sent);
      }
    }
    MPI_Finalize();
  }

  Channel& owner_;
  std::list<Parcel> outgoing_;
  std::list<Parcel> incoming_;
};

}  // namespace
}  // namespace fabperf

int main(int argc, char** argv) {
  try {
    fabperf::die_with_parent();
    fabperf::Channel owner(fabperf::inherited_fd(0));
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    owner.send({{"rank", rank}, {"ranks", ranks}});
    return fabperf::Carrier(owner).run() ? 0 : static_cast<int>(fabperf::Exit::peer);
  } catch (...) {
    const fabperf::Problem problem = fabperf::current_problem();
    static_cast<void>(std::fprintf(stderr, "fabperf-mpi, which `fabperf mesh` starts: %s\n", problem.message.c_str()));
    return static_cast<int>(problem.exit);
  }
}
