// The cuda-gdb back end against a recording of a real run on an H100 (tests/recordings/README.md).
#include "transport/cuda_gdb.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>

#include "replay_channel.hpp"
#include "transport/debugger.hpp"

namespace pkdb {
namespace {

class RecordedYax : public testing::Test {
 protected:
  // The address in the first command that reads an array of this type.
  DeviceAddress address_after(const std::string& type) const {
    const size_t start = log_.find(type) + type.size();
    return {static_cast<uint64_t>(parse_integer(log_.substr(start, log_.find('"', start) - start)).value()),
            false};
  }

  void run_to_the_breakpoint() {
    debugger_.resume();
    EXPECT_EQ(debugger_.poll(), std::nullopt);
    // A trap that comes first takes the place of the interrupt.
    EXPECT_EQ(debugger_.freeze(), Halt::kTrap);
  }

  std::string read(DeviceAddress address, size_t size) {
    return debugger_.backend().read(debugger_.mi(), address, size);
  }

  const std::string log_ = read_file(PKDB_TESTS_FOLDER "/recordings/yax_cuda.mi").value();
  Debugger debugger_{MiSession(std::make_unique<ReplayChannel>(log_)), std::make_unique<CudaGdb>(), getpid()};
};

TEST_F(RecordedYax, ReadsWordsThatArePrintedAsRepeats) {
  run_to_the_breakpoint();
  std::array<uint32_t, 18> few{};
  std::memcpy(few.data(), read(address_after("(*)[9])"), sizeof few).data(), sizeof few);
  EXPECT_EQ(few[4], 200);
  EXPECT_EQ(few[15], 256);

  // Eight words for each of 256 threads, all zero for the first 192.
  std::vector<uint64_t> many(2048);
  std::memcpy(many.data(), read(address_after("(*)[2048])"), 8 * many.size()).data(), 8 * many.size());
  EXPECT_EQ(many[0], 0);
  EXPECT_EQ(many[8 * 200 + 2], 200);
  EXPECT_EQ(many[8 * 200 + 3], 1);
  EXPECT_EQ(many[8 * 201 + 3], 0);
}

TEST_F(RecordedYax, ReadsAndWritesAnArrayAndThenDetaches) {
  run_to_the_breakpoint();
  const DeviceAddress y = address_after("(*)[2])");
  std::array<double, 2> values{};
  std::memcpy(values.data(), read(y, sizeof values).data(), sizeof values);
  EXPECT_EQ(values, (std::array{100.0, 100.5}));
  debugger_.backend().write(debugger_.mi(), y, std::string(8, '\0'));
  debugger_.backend().focus(debugger_.mi(), {{0, 0, 0}, {200, 0, 0}});
  debugger_.detach();
  EXPECT_TRUE(debugger_.program_ended());
}

// The answers from here on are made up, not recorded.
TEST(CudaGdb, AWriteThatMissesTheDeviceIsAnError) {
  MiSession mi(std::make_unique<ReplayChannel>(R"mi(
> -data-evaluate-expression "(*(@shared unsigned char(*)[2])0x400={1,2}),0"
< 1^done,value="0"
> -data-evaluate-expression "*(@shared unsigned short(*)[1])0x400"
< 2^done,value="{0}"
)mi"));
  EXPECT_THROW(CudaGdb().write(mi, {0x400, true}, "\x01\x02"), Error);
}

TEST(CudaGdb, MemoryThatIsRefusedIsAnErrorAndNoValue) {
  MiSession mi(std::make_unique<ReplayChannel>(R"mi(
> -data-evaluate-expression "*(@global unsigned long(*)[1])0x10"
< 1^error,msg="Error: read_global_memory(): error=CUDBG_ERROR_INVALID_MEMORY_ACCESS"
> -data-evaluate-expression "*(@generic unsigned long(*)[1])0x10"
< 2^done,value="{0}"
)mi"));
  EXPECT_THROW(CudaGdb().read(mi, {0x10, false}, 8), Error);
}

TEST(CudaGdb, EntersTheDebuggedKernelBesideOthers) {
  const std::string kernels =
      "> -cuda-info-kernels\n"
      R"mi(< 1^done,InfoCudaKernelsTable={body=[)mi"
      R"mi(row={kernel="0",grid="9",status="Active",invocation="ncclDevKernel_AllReduce_sum()"},)mi"
      R"mi(row={kernel="1",grid="8",status="Active",invocation="sum()"},)mi"
      R"mi(row={kernel="2",grid="7",status="Active",invocation="sum()"}]})mi";
  // Kernel 1 is on another device. A command that is out of this order has no answer, and throws.
  MiSession mi(std::make_unique<ReplayChannel>(kernels + R"mi(
> -interpreter-exec console "cuda kernel 1"
< 2^done
> -data-evaluate-expression "*(@global unsigned int(*)[1])0x700"
< 3^error,msg="Error: read_global_memory(): error=CUDBG_ERROR_INVALID_MEMORY_ACCESS"
> -interpreter-exec console "cuda kernel 2"
< 4^done
> -data-evaluate-expression "*(@global unsigned int(*)[1])0x700"
< 5^done,value="{1}"
)mi"));
  EXPECT_TRUE(CudaGdb().enter_device(mi, {"sum", 0x700}));
  EXPECT_THROW(mi.attempt(MiSession::console("cuda kernel 2")), Error);  // It has been used up.
}

TEST(CudaGdb, ADeviceThatCannotBeDebuggedIsExplained) {
  MiSession mi(std::make_unique<ReplayChannel>(R"mi(
> -cuda-info-devices
< 1^done,InfoCudaDevicesTable={nr_rows="0",nr_cols="11",hdr=[],body=[]}
)mi"));
  try {
    CudaGdb().check_attached(mi, "Attaching not possible.");
    FAIL() << "it was accepted";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("(Attaching not possible.); it must be"), std::string::npos);
  }
}

}  // namespace
}  // namespace pkdb
