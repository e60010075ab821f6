// The exported driver API for devices, contexts, memory and modules. README.md lists its variables.
#include <elf.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <utility>

#include "api.h"

namespace {

constexpr u32 DEFAULT_SHARED = 49152, MAX_THREADS = 1024;
constexpr u32 MAX_BLOCK[] = {1024, 1024, 64}, MAX_GRID[] = {0x7FFFFFFF, 65535, 65535};

u64 number(const char* variable, u64 otherwise) {
    const char* text = getenv(variable);
    return text && *text ? strtoull(text, nullptr, 10) : otherwise;
}

std::vector<int> numbers(const char* variable, const char* otherwise) {
    std::istringstream text(getenv(variable) ? getenv(variable) : otherwise);
    std::vector<int> result;
    for (std::string item; getline(text, item, ',');) result.push_back(atoi(item.c_str()));
    return result;
}

// Never freed, because other threads may still be calling in while the process exits.
std::atomic<Driver*> instance{nullptr};

// A thread's stack of contexts. Plain pointers stay usable while its other destructors run.
struct Frame {
    Device* device;
    Frame* below;
};
thread_local Frame* top = nullptr;

Device* current() { return top ? top->device : nullptr; }

bool on_stack(const Device* device) {
    for (const Frame* frame = top; frame; frame = frame->below)
        if (frame->device == device) return true;
    return false;
}

// A thread keeps its claim on a context for as long as that is anywhere on its stack.
void claim(Device* device) {
    if (driver().one_thread && !on_stack(device))
        require(!device->claimed.exchange(true), CONTEXT_ALREADY_IN_USE);
}

void release(Device* device) {
    if (!on_stack(device)) device->claimed = false;
}

Device* pop() {
    const std::unique_ptr<Frame> frame(top);
    top = frame->below;
    release(frame->device);
    return frame->device;
}

void push(Device* device) {
    thread_local struct Unwind {
        ~Unwind() { while (top) pop(); }
    } at_thread_exit;
    claim(device);
    top = new Frame{device, top};
}

Device* find_context(void* context) {
    if (instance)
        for (Device& device : driver().devices)
            if (&device == context && device.retained) return &device;
    return nullptr;
}

void trace(const char* name, int ordinal, const std::string& detail) {
    if (!instance || driver().trace < 0) return;
    const std::string line = std::to_string(getpid()) + " " + std::to_string(syscall(SYS_gettid)) +
                             " " + std::to_string(ordinal) + " " + name + " " + detail + "\n";
    if (write(driver().trace, line.data(), line.size()) < 0) perror("FAKE_TRACE");
}

bool forked() { return instance && driver().pid != getpid(); }
int ordinal_of(const Device* device) { return device ? device->ordinal : -1; }

int call(const char* name, int ordinal, const std::string& detail, Callback<> body) {
    trace(name, ordinal, detail);
    if (!instance || forked() || driver().status != OK) return NOT_INITIALIZED;
    try {
        body();
        return OK;
    } catch (const Failure& failure) {
        return failure.status;
    } catch (const std::bad_alloc&) {
        return OUT_OF_MEMORY;
    }
}

int on_device(const char* name, int ordinal, Body body) {
    return call(name, ordinal, "0", [&] {
        require(size_t(ordinal) < driver().devices.size(), INVALID_DEVICE);
        body(driver().devices[ordinal]);
    });
}

int in_context(const char* name, const std::string& detail, Body body) {
    return call(name, ordinal_of(current()), detail, [&] {
        require(top, INVALID_CONTEXT);
        Device& device = *top->device;
        require(device.fault == OK, device.fault);
        body(device);
        require(device.fault == OK, device.fault);
    });
}

u32 opt_in_shared(const Device& device) {
    static const std::map<int, u32> kibibytes = {
        {0, 48}, {70, 96}, {75, 64}, {80, 163}, {86, 99}, {90, 227}, {120, 99},
    };
    return std::prev(kibibytes.upper_bound(device.capability))->second * 1024;
}

u64 allocate(Device& device, u64 size, const u8* initial = nullptr) {
    u64 used = device.used;
    do require(size <= driver().memory - used, OUT_OF_MEMORY);
    while (!device.used.compare_exchange_weak(used, used + size));
    // The gap keeps an overrun from landing in a neighbour.
    const u64 address = device.next_address.fetch_add((size + 65536) & ~511ull);
    Allocation allocation{address, std::vector<u8>(size, POISON)};
    if (initial) memcpy(allocation.bytes.data(), initial, size);
    device.memory.add(std::make_shared<Allocation>(std::move(allocation)));
    return address;
}

// One end of a copy. It is looked up again when the copy runs, in case it has been freed.
struct Range {
    Memory* memory;
    u64 address, size;

    std::shared_ptr<u8> open(Status otherwise) const {
        const auto found = memory->find(address, size);
        require(found != nullptr, otherwise);
        return {found, found->bytes.data() + (address - found->address)};
    }
};

Range pinned(Device& device, const void* pointer, u64 size) {
    const bool portable = driver().portable.find(u64(pointer), size) != nullptr;
    return {portable ? &driver().portable : &device.pinned, u64(pointer), size};
}

void submit_copy(Device& device, void* stream, Range to, Range from) {
    if (!to.size) return submit(device, stream, nullptr);
    to.open(INVALID_VALUE);
    from.open(INVALID_VALUE);
    submit(device, stream, [=] {
        memmove(to.open(ILLEGAL_ADDRESS).get(), from.open(ILLEGAL_ADDRESS).get(), to.size);
    });
}

// The linker's output is this header, then the PTX and a zero.
struct Wrapper {
    char magic[8];
    u64 capability, checksum;
};
constexpr char MAGIC[8] = "FAKEBIN";

u64 checksum(const std::string& text, u64 hash) {
    for (u8 byte : text) hash = (hash ^ byte) * 0x100000001B3;
    return hash;
}

Program compile(const Device& device, const std::string& text) {
    require(!driver().no_jit, JIT_COMPILATION_DISABLED);
    return parse(text, {driver().cuda, device.capability});
}

// Only the kernels' names are read from a real cubin.
Program read_cubin(const char* image) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    require(header.e_machine == EM_CUDA && header.e_shstrndx < header.e_shnum, INVALID_IMAGE);
    std::vector<Elf64_Shdr> sections(header.e_shnum);
    memcpy(sections.data(), image + header.e_shoff, sections.size() * sizeof sections[0]);
    Program program;
    for (const auto& section : sections) {
        const char* name = image + sections[header.e_shstrndx].sh_offset + section.sh_name;
        if (!strncmp(name, ".text.", 6)) program.kernels[name + 6];
    }
    return program;
}

Program read_image(const Device& device, const char* image) {
    if (!strncmp(image, ELFMAG, SELFMAG)) return read_cubin(image);
    if (strcmp(image, MAGIC)) {
        require(strstr(image, ".version"), INVALID_IMAGE);
        return compile(device, image);
    }
    Wrapper wrapper;
    memcpy(&wrapper, image, sizeof wrapper);
    const std::string text = image + sizeof wrapper;
    require(wrapper.checksum == checksum(text, wrapper.capability), INVALID_IMAGE);
    require(wrapper.capability == u64(device.capability), NO_BINARY_FOR_GPU);
    return parse(text, {999000, device.capability});  // machine code outlives its ISA's check
}

// For the trace, which is written before the handle is checked.
std::string kernel_name(void* handle) try {
    return top && !forked() ? top->device->get<Function>(handle)->name : "?";
} catch (const Failure&) {
    return "?";
}

}  // namespace

Driver::Driver()
    : pid(getpid()), cuda(number("FAKE_CUDA", 13000)), memory(number("FAKE_MEMORY", 1 << 30)),
      one_thread(number("FAKE_ONE_THREAD", 0)), no_jit(number("FAKE_NO_JIT", 0)),
      status(number("FAKE_INIT", OK)) {
    const auto busy = numbers("FAKE_BUSY", "");
    for (int capability : numbers("FAKE_GPUS", "90")) {
        Device& device = devices.emplace_back();
        device.ordinal = devices.size() - 1;
        device.capability = capability;
        device.busy = std::count(busy.begin(), busy.end(), device.ordinal);
        // Far from the host's mappings, so that reading a device pointer there crashes.
        device.next_address = u64(devices.size()) << 40;
    }
    if (status == OK && devices.empty()) status = NO_DEVICE;
    if (const char* path = getenv("FAKE_STALL")) stall = path;
    if (const char* path = getenv("FAKE_TRACE"))
        trace = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
}

Driver& driver() { return *instance; }

int in_context(const char* name, u64 bytes, Body body) {
    return in_context(name, std::to_string(bytes), body);
}

extern "C" {

int cuInit(unsigned flags) {
    static Driver* const created = instance = new Driver;
    trace(__func__, -1, "0");
    return forked() ? NOT_INITIALIZED : flags ? INVALID_VALUE : created->status;
}

// NVRTC 12.9 asks any driver that it finds for this, and crashes if the symbol is missing.
int cuGetExportTable(const void**, const void*) { return INVALID_VALUE; }

int cuDriverGetVersion(int* version) {
    trace(__func__, -1, "0");
    if (!version) return INVALID_VALUE;
    *version = instance ? driver().cuda : number("FAKE_CUDA", 13000);
    return OK;
}

int cuGetErrorName(int status, const char** name) {
    if (!name) return INVALID_VALUE;
#define NAME(code) case code: *name = "CUDA_ERROR_" #code; return OK;
    switch (status) {
        NAME(INVALID_VALUE) NAME(OUT_OF_MEMORY) NAME(NOT_INITIALIZED) NAME(DEVICE_UNAVAILABLE)
        NAME(NO_DEVICE) NAME(INVALID_DEVICE) NAME(INVALID_IMAGE) NAME(INVALID_CONTEXT)
        NAME(NO_BINARY_FOR_GPU) NAME(CONTEXT_ALREADY_IN_USE) NAME(INVALID_PTX)
        NAME(UNSUPPORTED_PTX_VERSION) NAME(JIT_COMPILATION_DISABLED) NAME(INVALID_HANDLE)
        NAME(NOT_FOUND) NAME(ILLEGAL_ADDRESS) NAME(MISALIGNED_ADDRESS) NAME(LAUNCH_FAILED)
        NAME(NOT_SUPPORTED) NAME(ILLEGAL_STATE) NAME(NOT_READY) NAME(STREAM_CAPTURE_UNSUPPORTED)
        NAME(STREAM_CAPTURE_INVALIDATED) NAME(STREAM_CAPTURE_ISOLATION) NAME(CAPTURED_EVENT)
        NAME(STREAM_CAPTURE_IMPLICIT) NAME(STREAM_CAPTURE_WRONG_THREAD)
    case OK: *name = "CUDA_SUCCESS"; return OK;
    case 34: *name = "CUDA_ERROR_STUB_LIBRARY"; return OK;
    case 802: *name = "CUDA_ERROR_SYSTEM_NOT_READY"; return OK;
    case 803: *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"; return OK;
    case 804: *name = "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE"; return OK;
    case 999: *name = "CUDA_ERROR_UNKNOWN"; return OK;
    default: *name = nullptr; return INVALID_VALUE;
    }
}

int cuDeviceGetCount(int* count) {
    return call(__func__, -1, "0", [&] { out(count) = driver().devices.size(); });
}

int cuDeviceGet(int* device, int ordinal) {
    return on_device(__func__, ordinal, [&](Device&) { out(device) = ordinal; });
}

int cuDeviceGetName(char* name, int size, int ordinal) {
    return on_device(__func__, ordinal, [&](Device& device) {
        require(name && size > 0);
        snprintf(name, size, "Fake GPU sm_%d", device.capability);
    });
}

int cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
    return on_device(__func__, ordinal, [&](Device& device) {
        switch (attribute) {
        case 1: out(value) = MAX_THREADS; break;
        case 2: case 3: case 4: out(value) = MAX_BLOCK[attribute - 2]; break;
        case 5: case 6: case 7: out(value) = MAX_GRID[attribute - 5]; break;
        case 8: out(value) = DEFAULT_SHARED; break;
        case 16: out(value) = 4; break;
        case 20: out(value) = device.busy ? 3 : driver().one_thread; break;
        case 33: out(value) = ordinal + 1; break;
        case 34: case 50: out(value) = 0; break;
        case 75: out(value) = device.capability / 10; break;
        case 76: out(value) = device.capability % 10; break;
        case 97: out(value) = opt_in_shared(device); break;
        default: require(false);
        }
    });
}

int cuDeviceTotalMem_v2(size_t* bytes, int ordinal) {
    return on_device(__func__, ordinal, [&](Device&) { out(bytes) = driver().memory; });
}

int cuDeviceGetUuid(u8* uuid, int ordinal) {
    return on_device(__func__, ordinal, [&](Device&) { memset(&out(uuid), 0xA0 + ordinal, 16); });
}

int cuDevicePrimaryCtxRetain(void** context, int ordinal) {
    return on_device(__func__, ordinal, [&](Device& device) {
        require(!device.busy, DEVICE_UNAVAILABLE);
        out(context) = &device;
        device.retained = true;
    });
}

int cuCtxSetCurrent(void* context) {
    Device* const chosen = find_context(context);
    return call(__func__, ordinal_of(chosen), "0", [&] {
        require(chosen == context, INVALID_CONTEXT);
        if (chosen && top) {
            claim(chosen);
            release(std::exchange(top->device, chosen));
        } else if (chosen) {
            push(chosen);
        } else if (top) {
            pop();
        }
    });
}

int cuCtxPushCurrent_v2(void* context) {
    Device* const chosen = find_context(context);
    return call(__func__, ordinal_of(chosen), "0", [&] {
        require(chosen, INVALID_CONTEXT);
        push(chosen);
    });
}

int cuCtxPopCurrent_v2(void** context) {
    return call(__func__, ordinal_of(current()), "0", [&] {
        require(top, INVALID_CONTEXT);
        Device* const popped = pop();
        if (context) *context = popped;
    });
}

int cuCtxGetCurrent(void** context) {
    return call(__func__, ordinal_of(current()), "0", [&] { out(context) = current(); });
}

int cuPointerGetAttribute(void* value, int attribute, u64 address) {
    return call(__func__, ordinal_of(current()), "0", [&] {
        require(value && attribute == 9);
        for (Device& device : driver().devices)
            if (device.memory.find(address, 1))
                return void(*static_cast<int*>(value) = device.ordinal);
        require(false);
    });
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    return in_context(__func__, 0, [&](Device& device) {
        out(free) = driver().memory - device.used;
        out(total) = driver().memory;
    });
}

int cuMemAlloc_v2(u64* address, size_t size) {
    return in_context(__func__, size, [&](Device& device) {
        require_no_capture();
        require(address && size);
        *address = allocate(device, size);
    });
}

int cuMemFree_v2(u64 address) {
    return in_context(__func__, 0, [&](Device& device) {
        require_no_capture();
        const u64 size = device.memory.remove(address);
        require(size || !address);
        device.used -= size;
    });
}

int cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
    return in_context(__func__, size, [&](Device& device) {
        require_no_capture();
        require(pointer && size && flags < 8);
        require(size < 1ull << 40, OUT_OF_MEMORY);
        auto allocation = std::make_shared<Allocation>();
        allocation->bytes.assign(size, POISON);
        allocation->address = u64(*pointer = allocation->bytes.data());
        (flags & 1 ? driver().portable : device.pinned).add(allocation);
    });
}

int cuMemFreeHost(void* pointer) {
    return in_context(__func__, 0, [&](Device& device) {
        require_no_capture();
        require(!pointer || pinned(device, pointer, 1).memory->remove(u64(pointer)));
    });
}

int cuMemcpyDtoH_v2(void* to, u64 from, size_t size) {
    return in_context(__func__, size, [&](Device& device) {
        if (!size) return;
        require(to);
        const auto source = Range{&device.memory, from, size}.open(INVALID_VALUE);
        finish_null_stream(device);
        if (device.fault == OK) memcpy(to, source.get(), size);
    });
}

int cuMemcpyHtoDAsync_v2(u64 to, const void* from, size_t size, void* stream) {
    return in_context(__func__, size, [&](Device& device) {
        submit_copy(device, stream, {&device.memory, to, size}, pinned(device, from, size));
    });
}

int cuMemcpyDtoHAsync_v2(void* to, u64 from, size_t size, void* stream) {
    return in_context(__func__, size, [&](Device& device) {
        submit_copy(device, stream, pinned(device, to, size), {&device.memory, from, size});
    });
}

int cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t size, void* stream) {
    return in_context(__func__, size, [&](Device& device) {
        submit_copy(device, stream, {&device.memory, to, size}, {&device.memory, from, size});
    });
}

int cuMemsetD8Async(u64 address, u8 value, size_t size, void* stream) {
    return in_context(__func__, size, [&](Device& device) {
        if (!size) return submit(device, stream, nullptr);
        const Range range{&device.memory, address, size};
        range.open(INVALID_VALUE);
        submit(device, stream, [=] { memset(range.open(ILLEGAL_ADDRESS).get(), value, size); });
    });
}

int cuLinkCreate_v2(unsigned count, int* options, void** values, void** handle) {
    return in_context(__func__, 0, [&](Device& device) {
        require(handle && (!count || (options && values)));
        auto link = std::make_shared<Link>();
        for (unsigned i = 0; i < count; i++) {
            if (options[i] == 5) link->log = static_cast<char*>(values[i]);
            if (options[i] != 6) continue;
            link->log_size = &values[i];
            link->log_capacity = u32(uintptr_t(values[i]));
        }
        *handle = device.add(link);
    });
}

int cuLinkAddData_v2(void* handle, int kind, void* data, size_t size, const char*, unsigned, int*,
                     void**) {
    return in_context(__func__, size, [&](Device& device) {
        const auto link = device.get<Link>(handle);
        require(data && size);
        require(kind == 1 && link->text.empty(), NOT_SUPPORTED);
        const char* start = static_cast<char*>(data);
        const std::string text(start, strnlen(start, size));
        try {
            compile(device, text);
        } catch (const Failure& failure) {
            if (link->log && link->log_capacity) {
                snprintf(link->log, link->log_capacity, "%s", failure.log.c_str());
                *link->log_size = reinterpret_cast<void*>(strlen(link->log));
            }
            throw;
        }
        link->text = text;
    });
}

int cuLinkComplete(void* handle, void** image, size_t* size) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto link = device.get<Link>(handle);
        require(!link->text.empty());
        Wrapper wrapper{{}, u64(device.capability), checksum(link->text, device.capability)};
        memcpy(wrapper.magic, MAGIC, sizeof MAGIC);
        link->image.assign(reinterpret_cast<char*>(&wrapper), sizeof wrapper);
        link->image += link->text + '\0';
        out(image) = link->image.data();
        if (size) *size = link->image.size();
    });
}

int cuLinkDestroy(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto link = device.get<Link>(handle, true);
        // The image belongs to the link, so a caller that has not copied it must find it gone.
        std::fill(link->image.begin(), link->image.end(), 0);
    });
}

int cuModuleLoadData(void** handle, const void* image) {
    return in_context(__func__, 0, [&](Device& device) {
        require(handle && image);
        Program program = read_image(device, static_cast<const char*>(image));
        auto module = std::make_shared<Module>();
        for (const auto& bytes : program.variables)
            module->variables.push_back(allocate(device, bytes.size(), bytes.data()));
        for (auto& [name, kernel] : program.kernels) {
            for (auto [slot, index] : kernel.relocations)
                kernel.slots[slot] = module->variables[index];
            auto function = std::make_shared<Function>();
            function->name = name;
            function->max_dynamic_shared = DEFAULT_SHARED - kernel.shared_bytes;
            function->kernel = std::move(kernel);
            module->functions[name] = device.add(function);
        }
        *handle = device.add(module);
    });
}

int cuModuleUnload(void* handle) {
    return in_context(__func__, 0, [&](Device& device) {
        const auto module = device.get<Module>(handle, true);
        for (auto& function : module->functions) device.get<Function>(function.second, true);
        for (u64 address : module->variables) device.used -= device.memory.remove(address);
    });
}

int cuModuleGetFunction(void** function, void* handle, const char* name) {
    return in_context(__func__, name ? name : "?", [&](Device& device) {
        const auto module = device.get<Module>(handle);
        require(module->functions.count(&out(name)), NOT_FOUND);
        out(function) = module->functions.at(name);
    });
}

int cuFuncGetAttribute(int* value, int attribute, void* handle) {
    return in_context(__func__, kernel_name(handle), [&](Device& device) {
        const auto function = device.get<Function>(handle);
        switch (attribute) {
        case 0: out(value) = std::min(function->kernel.max_threads, MAX_THREADS); break;
        case 1: out(value) = function->kernel.shared_bytes; break;
        case 8: out(value) = function->max_dynamic_shared; break;
        default: require(false);
        }
    });
}

int cuFuncSetAttribute(void* handle, int attribute, int value) {
    return in_context(__func__, kernel_name(handle), [&](Device& device) {
        const auto function = device.get<Function>(handle);
        require(attribute == 8 && value >= 0);
        require(value + function->kernel.shared_bytes <= opt_in_shared(device));
        function->max_dynamic_shared = value;
    });
}

int cuLaunchKernel(void* handle, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                   u32 block_z, u32 shared, void* stream, void** parameters, void** extra) {
    return in_context(__func__, kernel_name(handle), [&](Device& device) {
        const auto function = device.get<Function>(handle);
        const Kernel& kernel = function->kernel;
        require(!kernel.code.empty() && !extra, NOT_SUPPORTED);
        Launch launch{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, {}};
        for (int i = 0; i < 3; i++)
            require(launch.grid[i] - 1 < MAX_GRID[i] && launch.block[i] - 1 < MAX_BLOCK[i]);
        require(block_x * block_y * block_z <= std::min(kernel.max_threads, MAX_THREADS));
        require(shared <= function->max_dynamic_shared);
        launch.parameters.resize(kernel.parameter_bytes);
        for (size_t i = 0; i < kernel.parameters.size(); i++) {
            require(parameters && parameters[i]);
            const auto [offset, size] = kernel.parameters[i];
            memcpy(launch.parameters.data() + offset, parameters[i], size);
        }
        submit(device, stream, [function, launch, memory = &device.memory] {
            execute(function->kernel, launch, [=](u64 at, u64 n) { return memory->find(at, n); });
        });
    });
}

}  // extern "C"
