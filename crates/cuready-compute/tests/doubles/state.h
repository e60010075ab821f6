// What the driver keeps: devices with their memory, streams, and the objects behind handles.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "ptx.h"

#pragma GCC visibility push(hidden)

using Lock = std::lock_guard<std::mutex>;

inline void require(bool condition, Status otherwise = INVALID_VALUE) {
    if (!condition) throw Failure{otherwise};
}

class Memory {
  public:
    std::shared_ptr<Allocation> find(u64 address, u64 size) {
        Lock lock(mutex);
        auto after = allocations.upper_bound(address);
        if (after == allocations.begin()) return nullptr;
        return (--after)->second->holds(address, size) ? after->second : nullptr;
    }
    void add(std::shared_ptr<Allocation> allocation) {
        Lock lock(mutex);
        allocations[allocation->address] = allocation;
    }
    // Gives the size of what was removed, or 0 if nothing starts there.
    u64 remove(u64 address) {
        Lock lock(mutex);
        const auto node = allocations.extract(address);
        return node ? node.mapped()->bytes.size() : 0;
    }

  private:
    std::mutex mutex;
    std::map<u64, std::shared_ptr<Allocation>> allocations;
};

struct Object {
    virtual ~Object() = default;
};

struct Stream;

struct Function : Object {
    std::string name;
    Kernel kernel;  // without code if it came from a real cubin
    std::atomic<u32> max_dynamic_shared{0};
};

struct Module : Object {
    std::map<std::string, void*> functions;
    std::vector<u64> variables;
};

struct Link : Object {
    char* log = nullptr;
    void** log_size = nullptr;  // the caller's option value, which is also an output
    size_t log_capacity = 0;
    std::string text, image;
};

// A device together with its primary context.
struct Device {
    int ordinal = 0, capability = 0;
    bool busy = false;
    std::atomic<bool> retained{false}, claimed{false};
    std::atomic<Status> fault{OK};
    std::atomic<u64> used{0}, next_address{0};
    Memory memory, pinned;
    std::vector<std::shared_ptr<Stream>> streams;  // belongs to streams.cpp

    // Handles are never reused, by this device or another, so a stale one is always noticed.
    void* add(std::shared_ptr<Object> object) {
        static std::atomic<uintptr_t> next{0x1000};
        Lock lock(mutex);
        return objects.emplace(reinterpret_cast<void*>(next += 16), object).first->first;
    }
    template <class T> std::shared_ptr<T> get(void* handle, bool remove = false) {
        Lock lock(mutex);
        require(objects.count(handle), INVALID_HANDLE);
        auto object = std::dynamic_pointer_cast<T>(objects[handle]);
        require(object != nullptr, INVALID_HANDLE);
        if (remove) objects.erase(handle);
        return object;
    }
    bool owns(void* handle) {
        Lock lock(mutex);
        return objects.count(handle);
    }

  private:
    std::mutex mutex;
    std::map<void*, std::shared_ptr<Object>> objects;
};

#pragma GCC visibility pop
