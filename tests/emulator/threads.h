// Runs the threads of a block, as fibers that take turns between barriers.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>

namespace {
const unsigned WARP = 32;

// device.h has the kernel's side of these.
struct Dim { unsigned x, y, z; };
struct Thread { Dim thread, block, threads, blocks; void (*barrier)(bool is_for_block); };
struct Kernel { void (*run)(void**); const int* sizes; Thread* state; };

enum Progress { UNSTARTED, RUNNABLE, AT_BLOCK_BARRIER, FINISHED };
struct Fiber { jmp_buf paused; Progress progress; char stack[1 << 17]; };

Fiber* fibers = (Fiber*)calloc(1024, sizeof(Fiber));
Fiber* running;
jmp_buf scheduler;
const Kernel* launched;
void** arguments;

// A switch is a jump, since swapcontext makes a system call and a warp switches at every shuffle.
void barrier(bool is_for_block) {
  running->progress = is_for_block ? AT_BLOCK_BARRIER : RUNNABLE;
  if (!_setjmp(running->paused)) _longjmp(scheduler, 1);
}

void fiber_life() {
  launched->run(arguments);
  running->progress = FINISHED;
  _longjmp(scheduler, 1);
}

// Runs a thread up to its next barrier or its end.
void take_turn(Fiber& fiber) {
  running = &fiber;
  if (_setjmp(scheduler)) return;
  if (fiber.progress != UNSTARTED) _longjmp(fiber.paused, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
  makecontext(&start, fiber_life, 0);
  setcontext(&start);
}

// Runs some threads up to the block's next barrier or their ends.
void run_warp(unsigned first, unsigned end) {
  const Dim size = launched->state->threads;
  for (bool is_runnable = true; is_runnable;) {
    is_runnable = false;
    for (unsigned t = end; t-- > first;) {
      Fiber& fiber = fibers[t];
      if (fiber.progress >= AT_BLOCK_BARRIER) continue;
      launched->state->thread = {t % size.x, t / size.x % size.y, t / size.x / size.y};
      if (fiber.progress == UNSTARTED && fibers[end - 1].progress == FINISHED) {
        launched->run(arguments);  // The warp meets no barrier, so it needs no fibers.
        fiber.progress = FINISHED;
      } else {
        take_turn(fiber);
      }
      is_runnable |= fiber.progress == RUNNABLE;
    }
  }
}

// Warps and their threads go backwards, so that a kernel which relies on their order is caught.
void run_block(const Kernel& kernel, void** args) {
  launched = &kernel;
  arguments = args;
  const Dim size = kernel.state->threads;
  const unsigned count = size.x * size.y * size.z;
  for (unsigned t = 0; t < count; t++) fibers[t].progress = UNSTARTED;
  for (bool is_waiting = true; is_waiting;) {
    for (unsigned warp = (count + WARP - 1) / WARP; warp-- > 0;) run_warp(warp * WARP, std::min((warp + 1) * WARP, count));
    is_waiting = false;
    for (unsigned t = 0; t < count; t++) {
      if (fibers[t].progress != AT_BLOCK_BARRIER) continue;
      fibers[t].progress = RUNNABLE;
      is_waiting = true;
    }
  }
}
}  // namespace
