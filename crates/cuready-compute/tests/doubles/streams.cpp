// Streams, events and graphs: the order in which work runs, and when.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "api.h"

#pragma GCC visibility push(hidden)

// The work that a stream had been given at some moment.
struct Mark {
    std::shared_ptr<Stream> stream;
    u64 position;
};
using Marks = std::vector<Mark>;

struct Graph : Object {
    std::vector<Work> nodes;
};

struct Executable : Object {
    std::shared_ptr<Graph> graph;
    Marks last_launch;
};

struct Capture {
    enum Mode { GLOBAL, THREAD_LOCAL, RELAXED } mode;
    const pthread_t thread = pthread_self();
    const std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    bool invalidated = false;

    bool began_here() const { return pthread_equal(thread, pthread_self()); }
};

// Work waits here until somebody synchronises, and then runs on that caller's thread.
struct Stream : Object {
    struct Item {
        Work work;
        Marks after;
    };

    Stream(Device& device, bool blocking) : device(device), blocking(blocking) {}
    Device& device;
    const bool blocking;  // ordered with the null stream
    std::deque<Item> queue;
    u64 submitted = 0;
    std::atomic<u64> completed{0};
    std::mutex running;
    std::shared_ptr<Capture> capture;
    Marks queried;
};

struct Event : Object {
    Marks recorded, queried;
    std::shared_ptr<Graph> captured;  // set if it was last recorded in a capture
};

#pragma GCC visibility pop

namespace {

// Guards the fields of everything above, and Device::streams. It is never held while work runs.
std::mutex order;

template <class F> auto locked(F read) {
    Lock lock(order);
    return read();
}

bool pending(const Marks& marks) {
    for (const Mark& mark : marks)
        if (mark.stream->completed < mark.position) return true;
    return false;
}

void finish(const Marks& marks) {
    for (const Mark& mark : marks) {
        Stream& stream = *mark.stream;
        for (;;) {
            std::unique_lock<std::mutex> lock(order);
            const u64 next = stream.completed;
            if (next >= mark.position) break;
            const Marks after = stream.queue.front().after;
            lock.unlock();
            // Before taking `running`, or two streams that wait for each other could deadlock.
            finish(after);
            Lock running(stream.running);
            if (stream.completed != next) continue;
            const Work work = locked([&] { return std::move(stream.queue.front().work); });
            try {
                if (work && stream.device.fault == OK) work();
            } catch (const Failure& failure) {
                stream.device.fault = failure.status;
            }
            lock.lock();
            stream.queue.pop_front();
            stream.completed++;
        }
    }
}

// A query refuses pending work once, so that a caller's polling loop goes round.
void query(const Marks& marks, Marks& queried) {
    if (!pending(marks)) return;
    const bool again = locked([&] { return pending(std::exchange(queried, marks)); });
    require(again && access(driver().stall.c_str(), F_OK), NOT_READY);
    finish(marks);
}

// The functions from here to `in_graphs` need `order` held.

void forbid(Capture* capture, Status status) {
    if (!capture) return;
    capture->invalidated = true;
    throw Failure{status};
}

void forbid_unless_relaxed() {
    for (Device& device : driver().devices)
        for (const auto& stream : device.streams)
            if (Capture* capture = stream->capture.get())
                if (capture->mode == Capture::GLOBAL ||
                    (capture->mode == Capture::THREAD_LOCAL && capture->began_here()))
                    forbid(capture, STREAM_CAPTURE_UNSUPPORTED);
}

std::shared_ptr<Stream> null_stream(Device& device) {
    if (device.streams.empty()) device.streams.push_back(std::make_shared<Stream>(device, true));
    return device.streams[0];
}

// 0, 1 and 2 are the null, legacy and per-thread streams.
bool is_null(void* handle) { return uintptr_t(handle) <= 2; }

std::shared_ptr<Stream> find_stream(Device& device, void* handle) {
    return is_null(handle) ? null_stream(device) : device.get<Stream>(handle);
}

void add_backlog(Marks& marks, const std::shared_ptr<Stream>& stream) {
    if (!stream->queue.empty()) marks.push_back({stream, stream->submitted});
}

// What waiting for a stream waits for. For the null stream, that takes in the blocking ones.
Marks backlog(Device& device, void* handle) {
    Marks marks;
    if (is_null(handle)) {
        for (const auto& stream : device.streams) {
            if (!stream->blocking) continue;
            forbid(stream->capture.get(), STREAM_CAPTURE_IMPLICIT);
            add_backlog(marks, stream);
        }
    } else {
        const auto stream = device.get<Stream>(handle);
        forbid(stream->capture.get(), STREAM_CAPTURE_UNSUPPORTED);
        add_backlog(marks, stream);
    }
    return marks;
}

Marks awaited(Device& device, void* handle) {
    Marks marks = backlog(device, handle);
    forbid_unless_relaxed();
    return marks;
}

Marks awaited(const Event& event) {
    require(!event.captured, CAPTURED_EVENT);
    forbid_unless_relaxed();
    return event.recorded;
}

Mark enqueue(Device& device, void* handle, Work work, Marks after = {}) {
    const auto stream = find_stream(device, handle);
    if (is_null(handle))
        for (Mark& mark : backlog(device, handle)) after.push_back(std::move(mark));
    else if (stream->blocking) add_backlog(after, null_stream(device));
    stream->queue.push_back({std::move(work), std::move(after)});
    return {stream, ++stream->submitted};
}

Capture* capture_of(Device& device, void* handle) {
    Capture* capture = find_stream(device, handle)->capture.get();
    require(!capture || !capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    return capture;
}

// A stream may wait for an event of any context.
std::shared_ptr<Event> find_event(void* handle) {
    for (Device& device : driver().devices)
        if (device.owns(handle)) return device.get<Event>(handle);
    throw Failure{INVALID_HANDLE};
}

int in_graphs(const char* name, Body body) {
    return in_context(name, 0, [&](Device& device) {
        require(driver().cuda >= 10010, NOT_SUPPORTED);
        Lock lock(order);
        body(device);
    });
}

int instantiate(const char* name, void** handle, void* graph, u64 flags) {
    return in_graphs(name, [&](Device& device) {
        require(handle && flags < 16);
        auto executable = std::make_shared<Executable>();
        executable->graph = device.get<Graph>(graph);
        *handle = device.add(executable);
    });
}

}  // namespace

void submit(Device& device, void* stream, Work work) {
    Lock lock(order);
    Capture* capture = capture_of(device, stream);
    if (!work) return;
    if (capture) capture->graph->nodes.push_back(std::move(work));
    else enqueue(device, stream, std::move(work));
}

void finish_null_stream(Device& device) {
    finish(locked([&] { return backlog(device, nullptr); }));
}

void require_no_capture() { locked(forbid_unless_relaxed); }

extern "C" {

int cuCtxSynchronize() {
    return in_context(__func__, 0, [](Device& device) {
        finish(locked([&] {
            Marks marks;
            for (const auto& stream : device.streams) {
                forbid(stream->capture.get(), STREAM_CAPTURE_UNSUPPORTED);
                add_backlog(marks, stream);
            }
            return marks;
        }));
    });
}

int cuStreamCreate(void** handle, unsigned flags) {
    return in_context(__func__, 0, [&](Device& device) {
        require(handle && flags < 2);
        Lock lock(order);
        null_stream(device);  // it comes first in the list
        device.streams.push_back(std::make_shared<Stream>(device, flags == 0));
        *handle = device.add(device.streams.back());
    });
}

int cuStreamSynchronize(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        finish(locked([&] { return awaited(device, handle); }));
    });
}

int cuStreamQuery(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto stream = locked([&] { return find_stream(device, handle); });
        query(locked([&] { return awaited(device, handle); }), stream->queried);
    });
}

int cuStreamWaitEvent(void* stream, void* handle, unsigned flags) {
    return in_context(__func__, 0, [&](Device& device) {
        require(flags == 0);
        const auto event = find_event(handle);
        Lock lock(order);
        if (Capture* capture = capture_of(device, stream)) {
            if (event->captured ? event->captured != capture->graph : !event->recorded.empty())
                forbid(capture, STREAM_CAPTURE_ISOLATION);
            return;
        }
        require(!event->captured, NOT_SUPPORTED);  // it would bring this stream into the capture
        if (pending(event->recorded)) enqueue(device, stream, nullptr, event->recorded);
    });
}

int cuStreamDestroy_v2(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto stream = device.get<Stream>(handle, true);
        finish({locked([&] { return Mark{stream, stream->submitted}; })});
        Lock lock(order);
        stream->queried.clear();  // it refers to the stream itself
        device.streams.erase(std::find(device.streams.begin(), device.streams.end(), stream));
    });
}

int cuEventCreate(void** event, unsigned flags) {
    return in_context(__func__, 0, [&](Device& device) {
        require(event && flags < 8);
        *event = device.add(std::make_shared<Event>());
    });
}

int cuEventRecord(void* handle, void* stream) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto event = device.get<Event>(handle);
        Lock lock(order);
        const Capture* capture = capture_of(device, stream);
        event->recorded = capture ? Marks{} : Marks{enqueue(device, stream, nullptr)};
        event->captured = capture ? capture->graph : nullptr;
        event->queried.clear();
    });
}

int cuEventSynchronize(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto event = device.get<Event>(handle);
        finish(locked([&] { return awaited(*event); }));
    });
}

int cuEventQuery(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto event = device.get<Event>(handle);
        query(locked([&] { return awaited(*event); }), event->queried);
    });
}

int cuEventDestroy_v2(void* event) {
    return in_context(__func__, 0, [&](Device& device) { device.get<Event>(event, true); });
}

int cuStreamBeginCapture_v2(void* handle, unsigned mode) {
    return in_graphs(__func__, [&](Device& device) {
        require(mode <= Capture::RELAXED);
        require(!is_null(handle), STREAM_CAPTURE_UNSUPPORTED);
        const auto stream = device.get<Stream>(handle);
        require(!stream->capture, ILLEGAL_STATE);
        stream->capture = std::make_shared<Capture>(Capture{Capture::Mode(mode)});
    });
}

int cuStreamEndCapture(void* handle, void** graph) {
    return in_graphs(__func__, [&](Device& device) {
        out(graph) = nullptr;
        const auto stream = find_stream(device, handle);
        const auto capture = stream->capture;
        require(capture != nullptr, ILLEGAL_STATE);
        require(capture->mode == Capture::RELAXED || capture->began_here(),
                STREAM_CAPTURE_WRONG_THREAD);
        stream->capture = nullptr;
        require(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
        *graph = device.add(capture->graph);
    });
}

int cuGraphInstantiateWithFlags(void** executable, void* graph, u64 flags) {
    return instantiate(__func__, executable, graph, flags);
}

int cuGraphInstantiate_v2(void** executable, void* graph, void**, char* log, size_t log_size) {
    if (log && log_size) *log = 0;
    return instantiate(__func__, executable, graph, 0);
}

int cuGraphLaunch(void* handle, void* stream) {
    return in_graphs(__func__, [&](Device& device) {
        const auto executable = device.get<Executable>(handle);
        forbid(capture_of(device, stream), STREAM_CAPTURE_UNSUPPORTED);
        const auto replay = [graph = executable->graph] {
            for (const Work& node : graph->nodes) node();
        };
        // Launches of one executable graph run in order, whatever their streams.
        executable->last_launch = {enqueue(device, stream, replay, executable->last_launch)};
    });
}

int cuGraphDestroy(void* graph) {
    return in_graphs(__func__, [&](Device& device) { device.get<Graph>(graph, true); });
}

int cuGraphExecDestroy(void* handle) {
    return in_graphs(__func__, [&](Device& device) { device.get<Executable>(handle, true); });
}

}  // extern "C"
