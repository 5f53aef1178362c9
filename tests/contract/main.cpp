#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "tests/contract/pair.h"

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  ::testing::InitGoogleTest(&argc, argv);
  const pid_t server = fabperf::testing::split_into_two_ends();
  if (server == 0) {
    // The client prints what both ends saw.
    ::testing::TestEventListeners& listeners = ::testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    return RUN_ALL_TESTS();
  }
  const int own = RUN_ALL_TESTS();
  int status = 0;
  if (waitpid(server, &status, 0) != server || status != 0) {
    std::cout << "the server's process failed, with wait status " << status << '\n';
    return 1;
  }
  return own;
}
