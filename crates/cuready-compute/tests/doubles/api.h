// What the files that export driver functions share.
#pragma once

#include "state.h"

#pragma GCC visibility push(hidden)

// A borrowed lambda. It takes far less time to compile than a std::function.
template <class... Arguments> class Callback {
  public:
    template <class F> Callback(const F& lambda)
        : lambda(&lambda),
          invoke([](const void* f, Arguments... all) { (*static_cast<const F*>(f))(all...); }) {}
    void operator()(Arguments... all) const { invoke(lambda, all...); }

  private:
    const void* lambda;
    void (*invoke)(const void*, Arguments...);
};

using Body = Callback<Device&>;

struct Driver {
    Driver();
    const int pid, cuda;
    const u64 memory;
    const bool one_thread, no_jit;
    int status, trace = -1;
    std::string stall;
    std::deque<Device> devices;
    Memory portable;  // pinned for every context
};

Driver& driver();

// Traces a call, runs its body in the current context and gives its status.
int in_context(const char* name, u64 bytes, Body body);

template <class T> T& out(T* pointer) {
    require(pointer);
    return *pointer;
}

using Work = std::function<void()>;

// Queues work on a stream, or adds it to the graph that the stream is capturing. Empty work only
// checks the stream.
void submit(Device& device, void* stream, Work work);

// Runs what is queued on the null stream and on blocking streams.
void finish_null_stream(Device& device);

// For the calls that a capture forbids unless its mode is relaxed.
void require_no_capture();

#pragma GCC visibility pop
