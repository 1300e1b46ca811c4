// The part of the CUDA driver that ndrs uses, for two devices. See __init__.py.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "threads.h"

// What ndrs has asked for, which tests read and reset. Memory counts as free once that is queued.
struct Counts { long launches, waits, live_bytes, peak_bytes; } emulated_counts;

namespace {
enum Status {
  SUCCESS = 0, INVALID = 1, OUT_OF_MEMORY = 2, NO_CONTEXT = 201, BAD_IMAGE = 218, NOT_READY = 600,
  CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_IMPLICIT = 906,
};
const size_t PAGE = getpagesize(), CAPACITY = size_t(8) << 30;

std::recursive_mutex everything;
thread_local long current = 0;  // The device's number plus 1, which also serves as its context.
#define ENTER std::lock_guard<std::recursive_mutex> held(everything); if (!current) return NO_CONTEXT

struct Allocation { char* pages; size_t size, bytes; long context; };
auto& allocations = *new std::map<char*, Allocation>;
size_t allocated = 0;

// Lets queued work, and nothing else, touch device memory.
struct Accessible {
  static void protect(int how) { for (auto& [_, one] : allocations) mprotect(one.pages, one.size, how); }
  Accessible() { protect(PROT_READ | PROT_WRITE); }
  ~Accessible() { protect(PROT_NONE); }
};

struct Stream {
  std::deque<std::function<void()>> work;
  size_t queued = 0, done = 0;
  bool is_blocking = false;
  void add(std::function<void()> step) {
    work.push_back(std::move(step));
    if (++queued - done > 100) finish(done + 1);
  }
  void finish(size_t until) {
    for (; done < until; done++) {
      auto step = std::move(work.front());
      work.pop_front();
      step();
    }
  }
};

auto& streams = *new std::set<Stream*>;
Stream* made() { return *streams.insert(new Stream).first; }
Stream* resolve(Stream* handle) {
  static Stream* defaults[] = {made(), made()};
  return size_t(handle) <= 2 ? defaults[current - 1] : handle;
}

struct Event {
  std::vector<std::pair<Stream*, size_t>> marks;
  void finish() const { for (auto [stream, until] : marks) stream->finish(until); }
};

// The stream that is being captured, of which there is at most one.
Stream* captured = nullptr;
bool is_capture_valid;
enum { RELAXED = 2 };
thread_local int capture_mode = 0;
#define REFUSE_IN_CAPTURE if (captured) return is_capture_valid = false, CAPTURE_UNSUPPORTED
#define REFUSE_UNLESS_RELAXED if (capture_mode != RELAXED) REFUSE_IN_CAPTURE

int copy(void* to, const void* from, size_t bytes, Stream* stream) {
  ENTER;
  resolve(stream)->add([=] { Accessible open; memcpy(to, from, bytes); });
  return SUCCESS;
}

auto& pinned = *new std::set<const void*>;
}  // namespace

extern "C" {
int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
int cuGetErrorString(int, const char** text) { return *text = "emulated failure", SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = 2, SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Emulator"), SUCCESS; }
int cuDeviceGetAttribute(int* value, int which, int) {
  enum { MAJOR = 75, MINOR = 76 };
  const int arch = getenv("EMULATED_ARCH") ? atoi(getenv("EMULATED_ARCH")) : 75;
  return *value = which == MAJOR ? arch / 10 : which == MINOR ? arch % 10 : 1, SUCCESS;
}
int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = device + 1, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxGetCurrent(long* context) { return *context = current, SUCCESS; }
int cuCtxSetCurrent(long context) { return current = context, SUCCESS; }
int cuDeviceGetDefaultMemPool(long* pool, int) { return *pool = 1, SUCCESS; }
int cuMemPoolSetAttribute(long, int, void*) { return SUCCESS; }
int cuMemPoolTrimTo(long, size_t) { return SUCCESS; }

int cuStreamCreate(Stream** stream, unsigned flags) { ENTER; return (*stream = made())->is_blocking = !flags, SUCCESS; }
int cuStreamDestroy_v2(Stream*) { return SUCCESS; }
int cuStreamQuery(Stream* stream) { ENTER; return resolve(stream)->work.empty() ? SUCCESS : NOT_READY; }
int cuStreamSynchronize(Stream* stream) {
  ENTER;
  emulated_counts.waits++;
  return resolve(stream)->finish(resolve(stream)->queued), SUCCESS;
}
int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  ENTER;
  resolve(stream)->add([snapshot = *event] { snapshot.finish(); });
  return SUCCESS;
}

int cuStreamBeginCapture_v2(Stream* stream, int) { ENTER; return captured = stream, is_capture_valid = true, SUCCESS; }
int cuStreamEndCapture(Stream*, void**) { ENTER; return captured = nullptr, is_capture_valid ? SUCCESS : CAPTURE_INVALIDATED; }
int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), SUCCESS; }
int cuStreamIsCapturing(Stream* stream, int* status) {
  ENTER;
  if (size_t(stream) <= 1 && captured && captured->is_blocking) return CAPTURE_IMPLICIT;
  return *status = captured && stream == captured, SUCCESS;
}

int cuEventCreate(Event** event, unsigned) { ENTER; return *event = new Event, SUCCESS; }
int cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }
int cuEventRecord(Event* event, Stream* stream) { ENTER; return event->marks = {{resolve(stream), resolve(stream)->queued}}, SUCCESS; }
int cuEventSynchronize(Event* event) { ENTER; return emulated_counts.waits++, event->finish(), SUCCESS; }
int cuEventElapsedTime(float* milliseconds, Event*, Event*) { return *milliseconds = 1, SUCCESS; }
int cuEventQuery(Event* event) {
  ENTER;
  REFUSE_UNLESS_RELAXED;
  for (auto [stream, until] : event->marks) if (stream->done < until) return NOT_READY;
  return SUCCESS;
}
int cuCtxRecordEvent(long, Event* event) {
  ENTER;
  REFUSE_IN_CAPTURE;
  event->marks.clear();
  for (Stream* stream : streams) event->marks.push_back({stream, stream->queued});
  return SUCCESS;
}
int cuCtxSynchronize() {
  Event all;
  return cuCtxRecordEvent(current, &all) || cuEventSynchronize(&all);
}

int cuMemAllocAsync(char** address, size_t bytes, Stream*) {
  ENTER;
  if (bytes > CAPACITY - allocated) return OUT_OF_MEMORY;
  const size_t size = (bytes + PAGE - 1) / PAGE * PAGE;
  char* pages = (char*)mmap(nullptr, size + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  memset(pages, 0xcd, std::min(size, size_t(1) << 24));
  mprotect(pages, size + PAGE, PROT_NONE);
  *address = pages + (size - bytes) / 16 * 16;
  allocations[*address] = {pages, size, bytes, current};
  allocated += size;
  emulated_counts.live_bytes += bytes;
  emulated_counts.peak_bytes = std::max(emulated_counts.peak_bytes, emulated_counts.live_bytes);
  return SUCCESS;
}
int cuMemFreeAsync(char* address, Stream* stream) {
  ENTER;
  REFUSE_UNLESS_RELAXED;
  emulated_counts.live_bytes -= allocations.at(address).bytes;
  resolve(stream)->add([=] {
    const Allocation one = allocations.at(address);
    allocations.erase(address);
    allocated -= one.size;
    munmap(one.pages, one.size + PAGE);
  });
  return SUCCESS;
}
int cuMemHostAlloc(void** address, size_t bytes, unsigned) { ENTER; return pinned.insert(*address = malloc(bytes)), SUCCESS; }
int cuPointerGetAttribute(int* ordinal, int, char* address) {
  ENTER;
  auto after = allocations.upper_bound(address);
  return after == allocations.begin() ? INVALID : (*ordinal = (--after)->second.context - 1, SUCCESS);
}

int cuMemcpyHtoDAsync_v2(void* to, const char* from, size_t bytes, Stream* stream) {
  ENTER;
  if (pinned.count(from)) return copy(to, from, bytes, stream);
  resolve(stream)->add([to, staged = std::string(from, bytes)] { Accessible open; staged.copy((char*)to, -1); });
  return SUCCESS;
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  ENTER;
  return copy(to, from, bytes, stream) || (!pinned.count(to) && cuStreamSynchronize(stream));
}
int cuMemcpyPeerAsync(void* to, long, const void* from, long, size_t bytes, Stream* stream) { return copy(to, from, bytes, stream); }

int cuModuleLoadData(void** module, const char* image) {
  ENTER;
  size_t size;
  memcpy(&size, image, sizeof size);
  if (memcmp(image + sizeof size, "\177ELF", 4)) return BAD_IMAGE;
  char path[] = "/tmp/ndrs-XXXXXX";
  const int file = mkstemp(path);
  const bool written = write(file, image + sizeof size, size) == ssize_t(size);
  *module = written ? dlopen(path, RTLD_NOW) : nullptr;
  if (!*module) fprintf(stderr, "%s\n", dlerror());
  return close(file), unlink(path), *module ? SUCCESS : BAD_IMAGE;
}
int cuModuleGetFunction(Kernel** kernel, void* module, const char* name) {
  const auto sizes = (const int* (*)())dlsym(module, "emulated_sizes");
  *kernel = new Kernel{(void (*)(void**))dlsym(module, name), sizes(), (Thread*)dlsym(module, "emulated")};
  return SUCCESS;
}
int cuFuncSetAttribute(Kernel*, int, int) { return SUCCESS; }
int cuFuncGetParamInfo(Kernel* kernel, size_t index, size_t*, size_t* size) { return (*size = kernel->sizes[index]) ? SUCCESS : INVALID; }

int cuLaunchKernel(Kernel* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned,
                   Stream* stream, char** params, void**) {
  ENTER;
  if (!gx || !gy || !gz || size_t(bx) * by * bz - 1 >= 1024) return INVALID;
  emulated_counts.launches++;
  std::vector<std::vector<char>> values;
  for (int i = 0; kernel->sizes[i]; i++) values.emplace_back(params[i], params[i] + kernel->sizes[i]);
  if (!values.empty() && values[0].size() > 4096) return INVALID;
  resolve(stream)->add([=]() mutable {
    Accessible open;
    std::vector<void*> args;
    for (auto& value : values) args.push_back(value.data());
    for (size_t b = size_t(gx) * gy * gz; b-- > 0;) {
      *kernel->state = {{}, {unsigned(b % gx), unsigned(b / gx % gy), unsigned(b / gx / gy)}, {bx, by, bz}, {gx, gy, gz}, barrier};
      run_block(*kernel, args.data());
    }
  });
  return SUCCESS;
}

// Queues host work as a library's kernel would be. The stand-in for cuBLAS uses it.
int emulated_enqueue(Stream* stream, std::function<void()> work) {
  ENTER;
  resolve(stream)->add([=] { Accessible open; work(); });
  return SUCCESS;
}
}
