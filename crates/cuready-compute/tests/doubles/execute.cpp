// Runs a decoded kernel on the calling thread, one block after another.
#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>

#include "ptx.h"

namespace {

using i128 = __int128;
using u128 = unsigned __int128;

[[noreturn, gnu::noinline]] void fault(Status status) { throw Failure{status}; }

// Computes in a rounding mode. The fences keep the compiler from moving the arithmetic out of it.
template <class F> u64 rounded(int mode, u64 a, u64 b, u64 c, F compute) {
    if (mode == FE_TONEAREST) return compute(a, b, c);
    fesetround(mode);
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c) : : "memory");
    u64 result = compute(a, b, c);
    asm volatile("" : "+r"(result) : : "memory");
    fesetround(FE_TONEAREST);
    return result;
}

float f32(u64 bits) { return bit_cast<float>(bits); }
double f64(u64 bits) { return bit_cast<double>(bits); }
// A GPU's single-precision arithmetic has one NaN.
u64 bits_of(float x) { return x != x ? 0x7FFFFFFF : bit_cast<u32>(x); }
u64 bits_of(double x) { return bit_cast<u64>(x); }

template <class T> T flush(T x, bool ftz) {
    return ftz && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x;
}

double from_half(u64 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    return bits >> 15 & 1 ? -size : size;
}

// Rounds to the nearest. A significand that rounds up to 2048 carries into the exponent by itself.
u64 to_half(double x) {
    if (x != x) return 0x7FFF;
    const double size = std::min(std::fabs(x), 65536.0);
    const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
    const u64 significand = std::nearbyint(std::ldexp(size, 10 - exponent));
    return u64(std::signbit(x)) << 15 | (((exponent + 14) << 10) + significand);
}

double as_double(Type type, u64 bits, bool ftz) {
    if (type.bits == 16) return from_half(bits);
    return type.bits == 32 ? flush(bit_cast<float>(bits), ftz) : bit_cast<double>(bits);
}

template <class T> u64 finish(const Instruction& in, T x) {
    if (in.saturate) x = x > 0 ? std::min(x, T(1)) : 0;
    return bits_of(flush(x, in.ftz));
}

template <class T> u64 arithmetic(const Instruction& in, u64 x, u64 y, u64 z) {
    const T a = flush(bit_cast<T>(x), in.ftz), b = flush(bit_cast<T>(y), in.ftz);
    T result;
    switch (in.inner) {
    case Op::Add: result = a + b; break;
    case Op::Sub: result = a - b; break;
    case Op::Mul: result = a * b; break;
    case Op::Fma: result = std::fma(a, b, flush(bit_cast<T>(z), in.ftz)); break;
    case Op::Div: result = a / b; break;
    case Op::Min: result = a != a || b < a || (a == b && std::signbit(b)) ? b : a; break;
    case Op::Max: result = a != a || b > a || (a == b && !std::signbit(b)) ? b : a; break;
    case Op::Sqrt: result = std::sqrt(a); break;
    case Op::Rsqrt: result = 1 / std::sqrt(a); break;
    case Op::Rcp: result = 1 / a; break;
    case Op::Ex2: result = std::exp2(a); break;
    case Op::Lg2: result = std::log2(a); break;
    case Op::Sin: result = std::sin(a); break;
    case Op::Cos: result = std::cos(a); break;
    case Op::Neg: result = -a; break;
    case Op::Abs: result = std::fabs(a); break;
    default: return bit_cast<u64>(std::copysign(b, a));
    }
    return finish(in, result);
}

template <class T> u64 floating(const Instruction& in, u64 a, u64 b, u64 c) {
    return rounded(in.rounding, a, b, c,
                   [&](u64 x, u64 y, u64 z) { return arithmetic<T>(in, x, y, z); });
}

i128 as_integer(Type type, u64 bits) {
    return type.sign ? i128(i64(type.extend(bits))) : i128(bits & type.mask);
}

u64 convert(const Instruction& in, u64 bits) {
    const Type to = in.type, from = in.from;
    auto clamp = [&](i128 x) { return std::clamp<i128>(x, -i128(to.sign), to.mask - to.sign); };
    auto real = [&](auto x) {
        if (to.bits == 16) return to_half(x);
        return to.bits == 32 ? finish(in, float(x)) : finish(in, double(x));
    };
    if (from.kind != 'f') {
        bits = from.extend(bits);
        if (to.kind == 'f') return from.sign ? real(i64(bits)) : real(bits);
        return in.saturate ? clamp(as_integer(from, bits)) : to.extend(bits);
    }
    double x = as_double(from, bits, in.ftz);
    if (in.integral) {
        x = in.rounding == FE_TOWARDZERO ? std::trunc(x)
            : in.rounding == FE_DOWNWARD ? std::floor(x)
            : in.rounding == FE_UPWARD   ? std::ceil(x)
                                         : std::nearbyint(x);
    }
    if (to.kind == 'f') return real(x);
    if (x != x) return from.bits == 64 || to.bits == 64 ? to.extend(1ull << (to.bits - 1)) : 0;
    return clamp(i128(std::clamp(x, -0x1p65, 0x1p65)));
}

template <class T> u8 order(T a, T b) {
    return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
}

[[gnu::always_inline]] inline u8 order(const Type& type, u64 a, u64 b) {
    const u64 x = (a & type.mask) ^ type.sign, y = (b & type.mask) ^ type.sign;
    return 1 << ((x >= y) + (x > y));  // LESS, EQUAL or GREATER, without a branch
}

u8 compare(const Instruction& in, u64 a, u64 b) {
    const Type type = in.type;
    if (type.kind == 'f') return order(as_double(type, a, in.ftz), as_double(type, b, in.ftz));
    return order(type, a, b);
}

u64 low_bits(u64 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

u64 divide(const Instruction& in, u64 a, u64 b) {
    const Type type = in.type;
    if (!b || (type.sign && a == -type.sign && b == ~0ull)) return ~0ull;
    if (in.op == Op::Div) return type.sign ? u64(i64(a) / i64(b)) : a / b;
    return type.sign ? u64(i64(a) % i64(b)) : a % b;
}

u64 extract(Type type, u64 a, u32 start, u32 length) {
    const u64 inside = low_bits(start < type.bits ? std::min(length, type.bits - start) : 0);
    const u32 top = std::min<u32>(start + length, type.bits) - 1;
    const bool negative = type.sign && length && (a >> top & 1);
    return (a >> (start & 63) & inside) | (negative ? ~inside : 0);
}

u64 permute(u64 bytes, u64 selectors) {
    u64 result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        const int8_t byte = bytes >> 8 * (selectors & 7);
        result |= u64(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
    }
    return result;
}

u64 combine(const Instruction& in, u64 old, u64 b, u64 c) {
    switch (in.inner) {
    case Op::Add:
        if (in.type.kind != 'f') return old + b;
        if (in.type.bits == 64) return arithmetic<double>(in, old, b, 0);
        return arithmetic<float>(in, old, b, 0);
    case Op::Min: return compare(in, old, b) == LESS ? old : b;
    case Op::Max: return compare(in, old, b) == GREATER ? old : b;
    case Op::And: return old & b;
    case Op::Or: return old | b;
    case Op::Xor: return old ^ b;
    case Op::Cas: return compare(in, old, b) == EQUAL ? c : old;
    case Op::Inc: return old >= b ? 0 : old + 1;
    case Op::Dec: return old == 0 || old > b ? b : old - 1;
    default: return b;
    }
}

// Kernels on other streams may be updating the same word.
template <class T> u64 atomic(const Instruction& in, u8* place, u64 b, u64 c) {
    T *word = reinterpret_cast<T*>(place), old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, T(combine(in, old, b, c)), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}
    return old;
}

template <class T> void load(const Instruction& in, u64* r, const u8* place) {
    for (u32 i = 0; i < in.lanes; i++, place += sizeof(T)) {
        T value;
        memcpy(&value, place, sizeof value);
        r[in.lane[i]] = in.type.extend(value);
    }
}

template <class T> void store(const Instruction& in, const u64* r, u8* place) {
    for (u32 i = 0; i < in.lanes; i++, place += sizeof(T)) memcpy(place, r + in.lane[i], sizeof(T));
}

struct Thread {
    u64* slots;
    u8* local;
    u32 resume, index;
};

// Why a thread has stopped running.
enum class Stop { Ended, Barrier, Warp };

struct Span {
    u64 address, size;
    u8* bytes;

    bool holds(u64 start, u64 count) const {
        return start - address < size && count <= size - (start - address);
    }
};

struct Machine {
    const Kernel& kernel;
    const Finder& find;
    std::vector<u8> parameters, shared;
    // The allocations that this launch has touched, so that most accesses take no lock.
    std::vector<std::shared_ptr<Allocation>> held;
    std::vector<Span> spans;
    Span last;

    [[gnu::noinline]] Span find_span(u64 address, u64 size) {
        for (const Span& span : spans)
            if (span.holds(address, size)) return span;
        const auto& found = held.emplace_back(find(address, size));
        if (!found) fault(ILLEGAL_ADDRESS);
        return spans.emplace_back(Span{found->address, found->bytes.size(), found->bytes.data()});
    }

    [[gnu::always_inline]] u8* locate(const Instruction& in, const Thread& thread) {
        const u64 size = in.type.bits / 8 * in.lanes, address = thread.slots[in.a] + in.offset;
        Space space = in.space;
        if (space == Space::Generic) {
            const u64 high = address >> 32 << 32;
            space = high == window(Space::Shared)  ? Space::Shared
                    : high == window(Space::Local) ? Space::Local
                                                   : Space::Global;
        }
        if (address & (size - 1)) fault(MISALIGNED_ADDRESS);
        if (space == Space::Global) {
            if (!last.holds(address, size)) last = find_span(address, size);
            return last.bytes + (address - last.address);
        }
        const Span span = space == Space::Shared  ? Span{0, shared.size(), shared.data()}
                          : space == Space::Local ? Span{0, kernel.local_bytes, thread.local}
                                                  : Span{0, parameters.size(), parameters.data()};
        if (u32(address) + size > span.size) fault(ILLEGAL_ADDRESS);
        return span.bytes + u32(address);
    }

    // Runs an instruction that has no quick form.
    [[gnu::noinline]] void run_general(const Instruction& in, const Thread& thread) {
        u64* const r = thread.slots;
        const Type& type = in.type;
        const u64 a = type.extend(r[in.a]), b = type.extend(r[in.b]), c = r[in.c];
        u64& d = r[in.d];
        switch (in.op) {
        case Op::Pack: {
            u64 packed = 0;
            for (u32 i = 0; i < in.lanes; i++)
                packed |= (r[in.lane[i]] & in.from.mask) << i * in.from.bits;
            d = packed;
            break;
        }
        case Op::Unpack:
            for (u32 i = 0; i < in.lanes; i++) r[in.lane[i]] = a >> i * in.from.bits;
            break;
        case Op::Atom:
            d = (type.bits == 64 ? atomic<u64> : atomic<u32>)(in, locate(in, thread), b, c);
            break;
        case Op::Cvt:
            d = rounded(in.integral ? FE_TONEAREST : in.rounding, r[in.a], 0, 0,
                        [&](u64 x, u64, u64) { return convert(in, x); });
            break;
        case Op::Setp: {
            const bool holds = compare(in, a, b) & in.outcomes;
            d = in.inner == Op::Nop ? holds : combine(in, holds, (c & 1) ^ in.negate_c, 0);
            break;
        }
        case Op::Trap: fault(LAUNCH_FAILED);
        case Op::F32: d = floating<float>(in, a, b, c); break;
        case Op::F64: d = floating<double>(in, a, b, c); break;
        case Op::AddCarry: case Op::SubCarry: {
            const u128 x = a & type.mask, y = u128(b & type.mask) + (in.carry_in && r[CARRY]);
            const u128 result = in.op == Op::AddCarry ? x + y : x - y;
            if (in.carry_out) r[CARRY] = result >> type.bits & 1;
            d = result;
            break;
        }
        case Op::MadHi:
            d = (u128(as_integer(type, a)) * u128(as_integer(type, b)) >> type.bits) + c;
            break;
        case Op::Div: case Op::Rem: d = divide(in, a, b); break;
        case Op::Neg: d = -a; break;
        case Op::Abs: d = i64(a) < 0 ? -a : a; break;
        case Op::Min: d = compare(in, a, b) == LESS ? a : b; break;
        case Op::Max: d = compare(in, a, b) == GREATER ? a : b; break;
        case Op::Shr: d = as_integer(type, a) >> std::min<u32>(r[in.b], 64); break;
        case Op::ShfLeft: case Op::ShfRight: {
            const u32 amount = in.wrap ? c & 31 : std::min<u32>(c, 32);
            d = (b << 32 | a) >> (in.op == Op::ShfLeft ? 32 - amount : amount);
            break;
        }
        case Op::Bfe: d = extract(type, a, u8(b), u8(c)); break;
        case Op::Bfi: {
            const u64 field = u8(c) < 64 ? low_bits(u8(r[in.e])) << u8(c) : 0;
            d = (b & ~field) | (a << (c & 63) & field);
            break;
        }
        case Op::Clz: d = a ? __builtin_clzll(a) - (64 - type.bits) : type.bits; break;
        case Op::Bfind: d = a ? 63 - __builtin_clzll(a) : ~0ull; break;
        case Op::Popc: d = __builtin_popcountll(a); break;
        case Op::Prmt: d = permute(b << 32 | a, c); break;
        default: break;
        }
    }

    // Does the warp instruction at which the threads of one warp wait. All 32 must be at the same one.
    void exchange(Thread* lanes, size_t count) {
        const Instruction& in = kernel.code[lanes->resume - 1];
        u64 values[32], votes = 0;
        if (count != 32) fault(LAUNCH_FAILED);
        for (u32 lane = 0; lane < 32; lane++) {
            if (lanes[lane].resume != lanes->resume) fault(LAUNCH_FAILED);
            values[lane] = lanes[lane].slots[in.a];
            votes |= (values[lane] & 1) << lane;
        }
        for (Thread* lane = lanes; lane < lanes + 32; lane++)
            lane->slots[in.d] = in.op == Op::Vote ? votes : values[lane->slots[in.b] & 31];
    }

    // Runs one warp's threads until each has ended or is at a barrier, and keeps the latter in order.
    size_t run_warp(Thread* lanes, size_t count) {
        for (;; exchange(lanes, count)) {
            size_t kept = 0;
            bool are_at_warp_instruction = false;
            for (Thread* lane = lanes; lane < lanes + count; lane++) {
                const Stop stop = run(*lane);
                if (stop != Stop::Ended) lanes[kept++] = *lane;
                are_at_warp_instruction |= stop == Stop::Warp;
            }
            count = kept;
            if (!are_at_warp_instruction) return count;
        }
    }

    // Runs a thread until it has to wait for others, or ends.
    Stop run(Thread& thread) {
        u64* const r = thread.slots;
        const Step* const steps = kernel.steps.data();
        const Instruction* const code = kernel.code.data();
        for (size_t next = thread.resume;;) {
            const Step& s = steps[next];
            const Instruction& in = code[next++];
            Quick kind = s.kind;
            if (kind == Quick::Guard) {
                if ((r[s.guard] & 1) == s.skip_if) continue;
                kind = s.guarded;
            }
            u64& d = r[s.d];
            const u64 a = r[s.a], b = r[s.b];
            switch (kind) {
            case Quick::Mov: d = a; break;
            case Quick::Add: d = a + b; break;
            case Quick::Sub: d = a - b; break;
            case Quick::Mad: d = a * b + r[s.c]; break;
            case Quick::MadWide: d = in.type.extend(a) * in.type.extend(b) + r[s.c]; break;
            case Quick::And: d = a & b; break;
            case Quick::Or: d = a | b; break;
            case Quick::Xor: d = a ^ b; break;
            case Quick::Not: d = ~a; break;
            case Quick::Shl: d = u32(b) < 64 ? a << u32(b) : 0; break;
            case Quick::ShrUnsigned: d = u32(b) < 64 ? (a & in.type.mask) >> u32(b) : 0; break;
            case Quick::Selp: d = r[s.c] & 1 ? a : b; break;
            case Quick::SetpInteger: d = (order(in.type, a, b) & in.outcomes) != 0; break;
            case Quick::CvtInteger: d = in.type.extend(in.from.extend(a)); break;
            case Quick::Bra: next = s.offset; break;
            case Quick::Bar: thread.resume = next; return Stop::Barrier;
            case Quick::Warp: thread.resume = next; return Stop::Warp;
            case Quick::Ret: return Stop::Ended;
            case Quick::AddF32: d = bits_of(f32(a) + f32(b)); break;
            case Quick::SubF32: d = bits_of(f32(a) - f32(b)); break;
            case Quick::MulF32: d = bits_of(f32(a) * f32(b)); break;
            case Quick::FmaF32: d = bits_of(std::fma(f32(a), f32(b), f32(r[s.c]))); break;
            case Quick::AddF64: d = bits_of(f64(a) + f64(b)); break;
            case Quick::SubF64: d = bits_of(f64(a) - f64(b)); break;
            case Quick::MulF64: d = bits_of(f64(a) * f64(b)); break;
            case Quick::FmaF64: d = bits_of(std::fma(f64(a), f64(b), f64(r[s.c]))); break;
            case Quick::LoadShared32: {
                const u64 address = u32(a + s.offset);
                if (address & 3) fault(MISALIGNED_ADDRESS);
                if (address + 4 > shared.size()) fault(ILLEGAL_ADDRESS);
                u32 value;
                memcpy(&value, shared.data() + address, 4);
                d = value;
                break;
            }
            case Quick::Load: {
                const u8* place = locate(in, thread);
                if (in.type.bits == 32) load<u32>(in, r, place);
                else if (in.type.bits == 64) load<u64>(in, r, place);
                else if (in.type.bits == 16) load<uint16_t>(in, r, place);
                else load<u8>(in, r, place);
                break;
            }
            case Quick::Store: {
                u8* place = locate(in, thread);
                if (in.type.bits == 32) store<u32>(in, r, place);
                else if (in.type.bits == 64) store<u64>(in, r, place);
                else if (in.type.bits == 16) store<uint16_t>(in, r, place);
                else store<u8>(in, r, place);
                break;
            }
            default: run_general(in, thread);
            }
        }
    }
};

// Room for a block's threads. It is passed on to the next launch, because mapping fresh pages
// takes longer than running a small kernel.
class Arena {
  public:
    explicit Arena(size_t words) : room(spare.exchange(nullptr)) {
        if (!room) room = new std::vector<u64>;
        if (room->size() < words) room->resize(words);
    }
    ~Arena() { delete spare.exchange(room); }
    u64* data() const { return room->data(); }

  private:
    static inline std::atomic<std::vector<u64>*> spare{nullptr};
    std::vector<u64>* room;
};

// Steps through a grid or a block, x first. Gives false once it is back at the start.
bool advance(u64* position, const u32* extent) {
    for (int i = 0; i < 3; i++) {
        if (++position[i] < extent[i]) return true;
        position[i] = 0;
    }
    return false;
}

}  // namespace

void execute(const Kernel& kernel, Launch launch, const Finder& find) {
    Machine machine{kernel, find, std::move(launch.parameters), {}, {}, {}, {}};
    std::vector<u64> first(kernel.slots.begin(), kernel.slots.begin() + kernel.filled_per_launch);
    std::copy_n(launch.block, 3, &first[NTID]);
    std::copy_n(launch.grid, 3, &first[NCTAID]);
    const size_t count = launch.block[0] * launch.block[1] * launch.block[2];
    const size_t stride = kernel.slots.size() + (kernel.local_bytes + 7) / 8;
    const Arena arena(stride * (kernel.has_barrier ? count : 1));
    size_t filled = 0;  // how many of the arena's places hold the constants
    std::vector<Thread> waiting;
    do {
        machine.shared.assign(kernel.shared_bytes + launch.dynamic_shared, POISON);
        u32 index = 0;
        do {
            // In a kernel that never waits, each thread leaves its place to the next.
            u64* const slots = arena.data() + stride * waiting.size();
            Thread thread{slots, reinterpret_cast<u8*>(slots + kernel.slots.size()), 0, index++};
            const bool fresh = waiting.size() == filled;
            std::copy_n(first.data(), fresh ? first.size() : kernel.filled_per_thread, slots);
            slots[LANE] = thread.index % 32;
            if (fresh) memset(thread.local, POISON, kernel.local_bytes);
            filled += fresh;
            if (kernel.has_barrier) waiting.push_back(thread);
            else machine.run(thread);
        } while (advance(&first[TID], launch.block));
        while (!waiting.empty()) {
            auto kept = waiting.begin();
            for (auto warp = kept, end = kept; warp != waiting.end(); warp = end) {
                while (end != waiting.end() && end->index / 32 == warp->index / 32) ++end;
                const size_t count = machine.run_warp(&*warp, end - warp);
                kept = std::move(warp, warp + count, kept);
            }
            waiting.erase(kept, waiting.end());
        }
    } while (advance(&first[CTAID], launch.grid));
}
