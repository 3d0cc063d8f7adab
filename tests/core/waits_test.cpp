// The instructions are ptxas's for sm_90, and the comments are what nvdisasm makes of them.
#include "debuginfo/waits.hpp"

#include <gtest/gtest.h>

namespace pkdb::debuginfo {
namespace {

std::string machine_code(const std::vector<uint64_t>& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)};
}

TEST(Waits, AnMbarrierIsFoundFromAnywhereInItsLoop) {
  const std::string code = machine_code({
      0x00023003000075a7, 0x000e24000804017f,  // SYNCS.PHASECHK.TRANS64.TRYWAIT P2, [R0+URZ+0x230], R3
      0xfffffffc00f8a947, 0x001fea000383ffff,  // @!P2 BRA 0x0
      0xfffffff800547947, 0x000fea000383ffff,  // BRA far back
      0x00024003ff0075a7, 0x000e240008020146,  // SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [UR6+0x240], R3
      0xfffffffc00f89947, 0x001fea000383ffff,  // @!P1 BRA 0x30
  });
  const Wait first = wait_at(code, 0x10, 90).value();
  EXPECT_EQ(first.offset, 0);
  EXPECT_EQ(first.address_registers, std::vector<std::string>{"R0"});
  EXPECT_EQ(first.displacement, 0x230);
  EXPECT_EQ(first.parity_register, "R3");
  EXPECT_FALSE(wait_at(code, 0x20, 90));
  EXPECT_EQ(wait_at(code, 0x30, 90).value().address_registers, std::vector<std::string>{"UR6"});
  EXPECT_EQ(wait_at(code, 0x40, 90).value().displacement, 0x240);
  EXPECT_FALSE(wait_at(code, 0x50, 90));
}

TEST(Waits, AWarpRunsOnFromABlockBarrierToItsFirstUseOfMemory) {
  const std::string code = machine_code({
      0x0002000000007b1d, 0x000fe20000010000,  // BAR.SYNC.DEFER_BLOCKING 0x0, 0x80
      0x00000001ff057424, 0x000fca00078e00ff,  // IMAD.MOV.U32 R5, RZ, RZ, 0x1
      0x0000000502007986, 0x001fe2000c115904,  // STG.E.STRONG.SYS desc[UR4][R2.64], R5
      0x000000000000794d, 0x000fea0003800000,  // EXIT
  });
  const Wait wait = wait_at(code, 0x20, 90).value();
  EXPECT_EQ(wait.kind, Wait::Kind::kBlockBarrier);
  EXPECT_EQ(wait.threads, 128);
  EXPECT_FALSE(wait_at(code, 0x30, 90));
}

TEST(Waits, APollingLoopAfterABarrierIsNotThatBarrier) {
  const std::string code = machine_code({
      0x0040000000007b1d, 0x000fec0000010000,  // BAR.SYNC.DEFER_BLOCKING 0x1
      0x0000000402007981, 0x001ea2000c1f5900,  // LDG.E.STRONG.SYS R0, desc[UR4][R2.64]
      0xfffffffc00f88947, 0x001fea000383ffff,  // @!P0 BRA 0x10
  });
  EXPECT_EQ(wait_at(code, 0, 90).value().barrier, 1);
  EXPECT_FALSE(wait_at(code, 0x10, 90));
}

}  // namespace
}  // namespace pkdb::debuginfo
