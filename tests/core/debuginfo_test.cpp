#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "debuginfo/elf.hpp"
#include "debuginfo/frame.hpp"
#include "debuginfo/images.hpp"
#include "debuginfo/mbarrier.hpp"
#include "debuginfo/python_source.hpp"
#include "debuginfo/triton_cache.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace pkdb::debuginfo {
namespace {

class DebugInfoFiles : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string write(const std::string& name, std::string_view contents) {
    const std::filesystem::path path = folder_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

  std::string folder_ = testing::TempDir() + "pkdb-XXXXXX";
};

// A cache as Triton lays it out, of kernels assembled by the real ptxas.
class TritonCache : public DebugInfoFiles {
 protected:
  void SetUp() override {
    DebugInfoFiles::SetUp();
    if (!find_program("ptxas")) GTEST_SKIP() << "ptxas is not installed";
  }

  std::string compile(const std::string& entry, const std::string& file, int barrier) {
    const std::string source = write(file, "def helper():\n    pass\ndef kernel():\n    helper()\n");
    const std::string ptx =
        write("cache/" + entry + "/kernel.ptx", fmt::format(R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry kernel()
{{
.loc 1 2 4 // {0}:2:4 @[ {0}:4:4 ]
bar.sync   {1};
ret;
}}
.file 1 "{2}"
)",
                                                            base_name(file), barrier, source));
    std::string cubin = std::filesystem::path(ptx).replace_extension(".cubin");
    EXPECT_EQ(Process({{"ptxas", "-lineinfo", "-arch=sm_90", ptx, "-o", cubin}}).wait({})->for_shell(), 0);
    return cubin;
  }

  // The kernel's machine code, as a debugger would read it from the GPU.
  static std::string code_of(const std::string& path) {
    const Cubin cubin = Cubin::load(path);
    const Elf elf(cubin.bytes(), path);
    return std::string(elf.section(".text.kernel")->bytes);
  }
};

TEST_F(TritonCache, GivesStacksAndPtxInstructions) {
  const Cubin cubin = Cubin::load(compile("a", "k.py", 3));
  EXPECT_EQ(cubin.architecture(), 90);
  EXPECT_EQ(cubin.stack_at("kernel", 16),
            (Stack{{"helper", folder_ + "/k.py", 2}, {"kernel", folder_ + "/k.py", 4}}));
  EXPECT_EQ(cubin.ptx_instruction_at("kernel", 16), "bar.sync 3;");
}

TEST_F(TritonCache, FollowsASourceThatWasCopied) {
  Cubin cubin = Cubin::load(compile("a", "k.py", 0));
  const std::string copy = write("new/copy.py", *read_file(folder_ + "/k.py"));
  cubin.set_kernel_file("kernel", copy);
  EXPECT_EQ(cubin.stack_at("kernel", 16), (Stack{{"helper", copy, 2}, {"kernel", copy, 4}}));
}

TEST_F(TritonCache, FindsAKernelByItsCode) {
  const std::string code = code_of(compile("a", "wanted.py", 1));
  compile("b", "other.py", 2);
  write("cache/c/kernel.cubin", "damaged");
  const std::vector<std::string> caches{folder_ + "/cache"};
  CachedKernel found = find_kernel("kernel", code, caches);
  ASSERT_TRUE(found.cubin);
  EXPECT_EQ(describe(found.cubin->stack_at("kernel", 16).at(1)), "kernel at wanted.py:4");
  EXPECT_EQ(found.notice, "");

  compile("d", "twin.py", 1);
  EXPECT_TRUE(find_kernel("kernel", code, caches).notice.starts_with("2 kernels in Triton's cache"));
  found = find_kernel("kernel", code, caches, "wanted.py");
  EXPECT_EQ(describe(found.cubin->stack_at("kernel", 16).at(1)), "kernel at wanted.py:4");
  EXPECT_EQ(found.notice, "");

  found = find_kernel("kernel", std::string(32, 'x'), caches);
  EXPECT_FALSE(found.cubin);
  EXPECT_TRUE(found.notice.starts_with("no cubin with the code of kernel in " + caches[0]));
}

TEST_F(DebugInfoFiles, OnlyAGpuCoreIsACore) {
  const auto refusal = [](const std::string& path) -> std::string {
    try {
      check_core(path);
    } catch (const Error& error) {
      return std::string(error.what()).substr(path.size());
    }
    return "";
  };
  EXPECT_EQ(refusal(write("empty", "")), " is empty");
  EXPECT_EQ(refusal(write("packed", "\x1f\x8b...")), " is compressed; unpack it first");
  EXPECT_EQ(refusal("/proc/self/exe"), " is an ELF file, but not a GPU core dump");
  EXPECT_TRUE(refusal(write("cut", "\177ELF\2\1")).starts_with(" is truncated"));
}

TEST_F(DebugInfoFiles, NamesTheBarrierOfAWait) {
  const std::string file = write("k.py", R"(def acquire(phase, barrier):
    mbarrier.wait(barrier,  # (
                  phase)
def indexed(bars):
    mbarrier.wait(phase=0, mbarrier=bars.index(i % 2))
def rebinding(barrier):
    barrier = barrier.index(1)
    mbarrier.wait(barrier, 0)
def kernel():
    acquire(f(1, 2), full)
    acquire(barrier=empty, phase=1)
    gl.warp_specialize([(acquire, (0, ready)), (other, (x,))], [1], [24])
    rebinding(bars)
    x = 1
)");
  const auto name = [&](uint32_t wait, uint32_t call) {
    return barrier_name({{"", file, wait}, {"", file, call}});
  };
  EXPECT_EQ(name(3, 10), "full");
  EXPECT_EQ(name(2, 11), "empty");
  EXPECT_EQ(name(2, 12), "ready");
  EXPECT_EQ(name(5, 14), "bars.index(i % 2)");
  EXPECT_EQ(name(8, 13), "barrier");
  EXPECT_EQ(name(14, 10), std::nullopt);
  EXPECT_EQ(barrier_name({{"", folder_ + "/gone.py", 2}}), std::nullopt);
}

TEST(Mbarrier, DecodesWordsReadFromAnH100) {
  EXPECT_EQ(decode_mbarrier(0x7fffe800001ffffa, 90), (Mbarrier{0, 0, 3, 0}));
  EXPECT_EQ(decode_mbarrier(0xffffe800001ffffa, 90), (Mbarrier{1, 0, 3, 0}));
  EXPECT_EQ(decode_mbarrier(0x000003fe001ffffe, 90), (Mbarrier{0, 1, 1, 4096}));
  EXPECT_EQ(decode_mbarrier(0x000003fe801ffffe, 90), (Mbarrier{0, 1, 1, 3072}));
  EXPECT_EQ(describe_mbarrier(0x7ffff000001ffffa, 90), "phase 0, 1 of 3 arrivals, 0 bytes outstanding");
  EXPECT_EQ(describe_mbarrier(0x7ffff000001ffffa, 100), "raw word 0x7ffff000001ffffa");
  EXPECT_EQ(describe_mbarrier(0, 90), "raw word 0x0000000000000000 (not initialised)");
}

TEST(PythonSource, FindsTheFunctionRoundALine) {
  const PythonSource source(R"(class Stage:
    @jit
    def größe(self,
a):
        text = '''
def decoy():''' + "\"(" + \
'#'
# a comment at the margin
        def inner(): return 1
        return inner
x = 1
)");
  std::string names;
  for (uint32_t line = 1; line <= 11; ++line) {
    const PythonFunction* function = source.function_at(line);
    names += function == nullptr ? '-' : function->name[0];
  }
  EXPECT_EQ(names, "-gggggggig-");
  EXPECT_EQ(source.function_at(2)->name, "größe");
}

TEST(Frames, TellsFrameworksFromUsers) {
  EXPECT_TRUE(is_framework_file("/env/lib/python3.12/site-packages/triton/language/standard.py"));
  EXPECT_TRUE(is_framework_file("/usr/local/cuda/bin/../targets/x86_64-linux/include/cuda_fp16.hpp"));
  EXPECT_FALSE(is_framework_file("/env/lib/python3.12/site-packages/fla/ops/triton/scan.py"));
  EXPECT_FALSE(is_framework_file("/home/me/cuda/include/kernels.cuh"));
  const Frame library{"sum", "/src/triton/language/standard.py", 1};
  const Frame user{"kernel", "/home/me/triton/k.py", 2};
  EXPECT_EQ(user_frames({library, user}), Stack{user});
  EXPECT_EQ(user_frames({library}), Stack{library});
}

}  // namespace
}  // namespace pkdb::debuginfo
