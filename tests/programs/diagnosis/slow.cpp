// A library that starts the driver, and then takes its time to load. Meanwhile the file `loading` is there.
#include <fcntl.h>
#include <unistd.h>

extern "C" int cuInit(unsigned);

__attribute__((constructor)) static void load_slowly() {
  close(creat("loading", 0600));
  cuInit(0);
  sleep(2);
  unlink("loading");
}
