// Runs a decoded kernel on the calling thread, one block after another.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "ptx.h"

namespace {

using i128 = __int128;
using u128 = unsigned __int128;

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

template <class T> T flush(T x, bool ftz) {
    return ftz && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x;
}

double as_double(Type type, u64 bits, bool ftz) {
    return type.bits == 32 ? flush(bit_cast<float>(bits), ftz) : bit_cast<double>(bits);
}

template <class T> u64 finish(const Instruction& in, T x) {
    if (in.saturate) x = x > 0 ? std::min(x, T(1)) : 0;
    // A GPU's single-precision arithmetic has one NaN.
    return sizeof x == 4 && x != x ? 0x7FFFFFFF : bit_cast<u64>(flush(x, in.ftz));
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

u8 compare(const Instruction& in, u64 a, u64 b) {
    const Type type = in.type;
    if (type.kind == 'f') return order(as_double(type, a, in.ftz), as_double(type, b, in.ftz));
    return order((a & type.mask) ^ type.sign, (b & type.mask) ^ type.sign);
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

struct Thread {
    std::vector<u64> slots;
    std::vector<u8> local;
    u32 resume = 0;
    bool finished = false;
};

struct Machine {
    const Kernel& kernel;
    const Finder& find;
    std::vector<u8> parameters, shared;
    // The allocation that each instruction last touched, so that most accesses take no lock.
    std::vector<std::shared_ptr<Allocation>> recent;

    u8* locate(const Instruction& in, Thread& thread) {
        const u64 size = in.type.bits / 8 * in.lanes, address = thread.slots[in.a] + in.offset;
        Space space = in.space;
        if (space == Space::Generic) {
            const u64 high = address >> 32 << 32;
            space = high == window(Space::Shared)  ? Space::Shared
                    : high == window(Space::Local) ? Space::Local
                                                   : Space::Global;
        }
        if (address & (size - 1)) throw Failure{MISALIGNED_ADDRESS};
        if (space == Space::Global) {
            auto& found = recent[&in - kernel.code.data()];
            if (!found || !found->holds(address, size)) found = find(address, size);
            if (!found) throw Failure{ILLEGAL_ADDRESS};
            return found->bytes.data() + (address - found->address);
        }
        auto& bytes = space == Space::Shared ? shared
                      : space == Space::Local ? thread.local : parameters;
        if (u32(address) + size > bytes.size()) throw Failure{ILLEGAL_ADDRESS};
        return bytes.data() + u32(address);
    }

    void transfer(const Instruction& in, Thread& thread) {
        u8* place = locate(in, thread);
        const u32 width = in.type.bits / 8;
        for (u32 i = 0; i < in.lanes; i++, place += width) {
            u64& slot = thread.slots[in.lane[i]];
            void *to = &slot, *from = place;
            if (in.op == Op::Store) std::swap(to, from);
            // Sizes known at compile time become single moves.
            if (width == 4) memcpy(to, from, 4);
            else if (width == 8) memcpy(to, from, 8);
            else memcpy(to, from, width);
            if (in.op == Op::Load) slot = in.type.extend(slot);
        }
    }

    // Runs a thread to its next barrier or its end.
    void run(Thread& thread) {
        u64* const r = thread.slots.data();
        const Instruction* const code = kernel.code.data();
        for (const Instruction* next = code + thread.resume;;) {
            const Instruction& in = *next++;
            if ((r[in.guard] & 1) == in.skip_if) continue;
            const Type& type = in.type;
            const u64 a = type.extend(r[in.a]), b = type.extend(r[in.b]), c = r[in.c];
            u64& d = r[in.d];
            switch (in.op) {
            case Op::Mov: d = a; break;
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
            case Op::Load: case Op::Store: transfer(in, thread); break;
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
            case Op::Selp: d = c & 1 ? a : b; break;
            case Op::Bra: next = code + in.offset; break;
            case Op::Bar: thread.resume = next - code; return;
            case Op::Ret: thread.finished = true; return;
            case Op::Trap: throw Failure{LAUNCH_FAILED};
            case Op::F32: d = floating<float>(in, a, b, c); break;
            case Op::F64: d = floating<double>(in, a, b, c); break;
            case Op::Add: d = a + b; break;
            case Op::Sub: d = a - b; break;
            case Op::AddCarry: case Op::SubCarry: {
                const u128 x = a & type.mask, y = u128(b & type.mask) + (in.carry_in && r[CARRY]);
                const u128 result = in.op == Op::AddCarry ? x + y : x - y;
                if (in.carry_out) r[CARRY] = result >> type.bits & 1;
                d = result;
                break;
            }
            case Op::Mad: d = a * b + c; break;
            case Op::MadHi:
                d = (u128(as_integer(type, a)) * u128(as_integer(type, b)) >> type.bits) + c;
                break;
            case Op::Div: case Op::Rem: d = divide(in, a, b); break;
            case Op::Neg: d = -a; break;
            case Op::Abs: d = i64(a) < 0 ? -a : a; break;
            case Op::Min: d = compare(in, a, b) == LESS ? a : b; break;
            case Op::Max: d = compare(in, a, b) == GREATER ? a : b; break;
            case Op::And: d = a & b; break;
            case Op::Or: d = a | b; break;
            case Op::Xor: d = a ^ b; break;
            case Op::Not: d = ~a; break;
            case Op::Shl: d = u32(r[in.b]) < 64 ? a << u32(r[in.b]) : 0; break;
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
            case Op::Popc: d = __builtin_popcountll(a); break;
            case Op::Prmt: d = permute(b << 32 | a, c); break;
            default: break;
            }
        }
    }
};

void set_position(u64* slots, u64 index, const u32* extent) {
    slots[0] = index % extent[0];
    slots[1] = index / extent[0] % extent[1];
    slots[2] = index / extent[0] / extent[1];
}

}  // namespace

void execute(const Kernel& kernel, Launch launch, const Finder& find) {
    Machine machine{kernel, find, std::move(launch.parameters), {}, {}};
    machine.recent.resize(kernel.code.size());
    Thread fresh{kernel.slots, std::vector<u8>(kernel.local_bytes, POISON)};
    std::copy_n(launch.block, 3, &fresh.slots[NTID]);
    std::copy_n(launch.grid, 3, &fresh.slots[NCTAID]);
    const u32 count = launch.block[0] * launch.block[1] * launch.block[2];
    const u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
    // Without a barrier each thread ends before the next begins, so one state serves them all.
    std::vector<Thread> threads(kernel.has_barrier ? count : 1, fresh);
    std::vector<u64> positions(3 * count);
    for (u32 i = 0; i < count; i++) set_position(&positions[3 * i], i, launch.block);
    for (u64 block = 0; block < blocks; block++) {
        machine.shared.assign(kernel.shared_bytes + launch.dynamic_shared, POISON);
        for (Thread& thread : threads) set_position(&thread.slots[CTAID], block, launch.grid);
        bool waiting = false;
        for (u32 i = 0; i < count; i++) {
            Thread& thread = threads[kernel.has_barrier ? i : 0];
            memcpy(&thread.slots[TID], &positions[3 * i], 3 * sizeof(u64));
            thread.resume = 0;
            thread.finished = false;
            machine.run(thread);
            waiting |= !thread.finished;
        }
        while (waiting) {
            waiting = false;
            for (Thread& thread : threads) {
                if (!thread.finished) machine.run(thread);
                waiting |= !thread.finished;
            }
        }
    }
}
