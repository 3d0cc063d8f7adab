// The rocgdb back end: compiled, not run on hardware. The MI here is written from rocgdb's manual, not
// recorded.
#include "transport/rocgdb.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "replay_channel.hpp"
#include "transport/debugger.hpp"

namespace pkdb {
namespace {

constexpr const char* kRocgdbAttaches = R"mi(
> -interpreter-exec console "handle all SIGINT nostop noprint pass"
< *stopped,frame={addr="0x7ffff7a1",func="read",args=[]},thread-id="1",stopped-threads="all"
< 1^done
> -interpreter-exec console "handle SIGWINCH stop print pass"
< 2^done
> -interpreter-exec console "info signals"
< 3^done
> -interpreter-exec console "info agents"
)mi";

constexpr const char* kRocgdbWaves = R"mi(
> -thread-info
< 6^done,threads=[{id="1",target-id="Thread 0x7ffff (LWP 77)"},{id="5",target-id="AMDGPU Wave 1:2:1:1 (0,0,0)/0"},{id="6",target-id="AMDGPU Wave 1:2:1:2 (1,0,0)/0"},{id="7",target-id="AMDGPU Wave 1:2:1:3 (1,0,0)/1"}],current-thread-id="1"
)mi";

Debugger attach_rocgdb(const std::string& rest) {
  return {MiSession(std::make_unique<ReplayChannel>(kRocgdbAttaches + rest)), std::make_unique<Rocgdb>(),
          getpid()};
}

Debugger stopped_in_a_wave(const std::string& rest) {
  Debugger debugger = attach_rocgdb(R"mi(
< ~"* 1  A     AMDGPU Agent (GPUID 45151) gfx90a\n"
< 4^done
> -exec-continue
< 5^running
< *stopped,reason="signal-received",signal-name="SIGTRAP",thread-id="5",lane-id="8",stopped-threads="all"
)mi" + rest);
  debugger.resume();
  EXPECT_EQ(debugger.freeze(), Halt::kTrap);
  return debugger;
}

TEST(Rocgdb, ReadsAndWritesGlobalAndLocalMemory) {
  Debugger debugger = stopped_in_a_wave(R"mi(
> -data-read-memory-bytes "0x7f00" 2
< 6^done,memory=[{begin="0x7f00",offset="0x0",end="0x7f02",contents="2a01"}]
> -data-write-memory-bytes "local#0x10" 07
< 7^done
> -data-read-memory-bytes "local#0x10" 4
< 8^done,memory=[{begin="local#0x10",offset="0x0",end="local#0x12",contents="0700"}]
)mi");
  Backend& backend = debugger.backend();
  EXPECT_EQ(backend.read(debugger.mi(), {0x7f00, false}, 2), "\x2a\x01");
  backend.write(debugger.mi(), {0x10, true}, "\x07");
  EXPECT_THROW(backend.read(debugger.mi(), {0x10, true}, 4), Error);  // Half of it is no answer.
}

TEST(Rocgdb, FindsAWorkItemAmongItsGroupsWaves) {
  Debugger debugger = stopped_in_a_wave(kRocgdbWaves + std::string(R"mi(
> -lane-info --thread 6
< 7^done,lanes=[{id="0",state="A",target-id="AMDGPU Lane 1:2:1:2/0 (1,0,0)[0,0,0]"}]
> -lane-info --thread 7
< 8^done,lanes=[{id="0",state="A",target-id="AMDGPU Lane 1:2:1:3/0 (1,0,0)[64,0,0]"},{id="1",state="I",target-id="AMDGPU Lane 1:2:1:3/1 (1,0,0)[65,0,0]"}]
> -thread-select -l 1 7
< 9^done,new-thread-id="7",lane-id="1"
)mi") + kRocgdbWaves);
  EXPECT_NO_THROW(debugger.backend().focus(debugger.mi(), {{1, 0, 0}, {65, 0, 0}}));
  EXPECT_THROW(debugger.backend().focus(debugger.mi(), {{9, 0, 0}, {0, 0, 0}}), Error);
}

TEST(Rocgdb, EntersAWaveFromAHostThread) {
  Debugger debugger = stopped_in_a_wave(kRocgdbWaves + std::string("> -thread-select 5\n< 7^done\n"));
  EXPECT_TRUE(debugger.backend().enter_device(debugger.mi(), {}));
}

TEST(Rocgdb, DetachesIfItSeesNoGpu) {
  try {
    attach_rocgdb(
        "< ~\"No agents are currently active.\"\n< 4^done\n> -target-detach\n< 5^done\n> "
        "-list-thread-groups\n< 6^done\n");
    FAIL() << "it was accepted";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("sees no AMD GPU"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace pkdb
