// PTX in decoded form: what parse.cpp makes and execute.cpp runs.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(hidden)

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;

enum Status {
    OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200, INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209, CONTEXT_ALREADY_IN_USE = 216, INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222, JIT_COMPILATION_DISABLED = 223, INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
    MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719, NOT_SUPPORTED = 801,
    STREAM_CAPTURE_UNSUPPORTED = 900, STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_ISOLATION = 905, STREAM_CAPTURE_IMPLICIT = 906, CAPTURED_EVENT = 907,
    STREAM_CAPTURE_WRONG_THREAD = 908,
};

// Thrown inside the library, and turned into a return code at its edge.
struct Failure {
    Status status;
    std::string log = {};
};

// Fills whatever a program must write before it reads.
constexpr u8 POISON = 0xA5;

template <class To, class From> To bit_cast(From from) {
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

enum class Op : u8 {
    Mov, Pack, Unpack, Load, Store, Atom, Cvt, Setp, Selp, Bra, Bar, Vote, Shuffle, Trap, Ret, Nop,
    Add, Sub, AddCarry, SubCarry, Mad, MadHi, Div, Rem, Neg, Abs, Min, Max,
    And, Or, Xor, Not, Shl, Shr, ShfLeft, ShfRight, Bfe, Bfi, Clz, Bfind, Popc, Prmt, Exch, Cas, Inc, Dec,
    Mul, Fma, Sqrt, Rsqrt, Rcp, Ex2, Lg2, Sin, Cos, Copysign, F32, F64,
};

enum class Space : u8 { Generic, Global, Shared, Local, Param };

// The generic addresses at which the 32-bit spaces appear.
constexpr u64 window(Space space) {
    return space == Space::Shared ? 0xE1ull << 32 : space == Space::Local ? 0xE2ull << 32 : 0;
}

struct Type {
    char kind = 0;  // b, u, s, f or p
    u8 bits = 0;
    u64 mask = 0, sign = 0;

    // A register's bits above its width are undefined, so every read goes through this.
    u64 extend(u64 value) const { return ((value & mask) ^ sign) - sign; }
};

// A comparison is the set of outcomes for which it holds.
enum Outcome : u8 { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

// Operands are slots of one array: these, then the kernel's registers and constants.
enum Slot : u32 { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, ZERO = 12, SINK, CARRY, LANE, FIXED_SLOTS };

struct Instruction {
    Op op = Op::Nop, inner = Op::Nop;  // inner: what Atom, F32 or F64 computes, or Setp with c
    Space space = Space::Generic;
    u8 outcomes = 0, lanes = 1;
    bool skip_if = true, ftz = false, saturate = false, integral = false, wrap = false;
    bool carry_in = false, carry_out = false, negate_c = false, wide = false;
    int rounding = 0;  // of <cfenv>
    u32 guard = ZERO, d = SINK, a = ZERO, b = ZERO, c = ZERO, e = ZERO, lane[4] = {};
    i64 offset = 0;  // added to an address, or a branch's target
    Type type, from;
};

// The common instructions, told apart finely enough to need no further tests when they run.
enum class Quick : u8 {
    None, Guard, Mov, Add, Sub, Mad, MadWide, And, Or, Xor, Not, Shl, ShrUnsigned, Selp,
    SetpInteger, CvtInteger, Bra, Bar, Warp, Ret, Load, LoadShared32, Store,
    AddF32, SubF32, MulF32, FmaF32, AddF64, SubF64, MulF64, FmaF64,
};

// The part of an instruction that most need, small enough to stay in the cache.
struct Step {
    Quick kind, guarded;  // guarded: the kind once a Guard has let it through
    bool skip_if;
    u32 guard, d, a, b, c, offset;
};

struct Kernel {
    struct Parameter { u32 offset, size; };
    std::vector<Instruction> code;
    std::vector<Step> steps;  // one for each of `code`
    std::vector<u64> slots = std::vector<u64>(FIXED_SLOTS);
    std::vector<Parameter> parameters;
    std::vector<std::pair<u32, u32>> relocations;  // a slot, and the variable it points at
    u32 parameter_bytes = 0, shared_bytes = 0, local_bytes = 0, max_threads = 1024;
    // How many leading slots need their first values: those that may be read before they are
    // written, then the constants too.
    u32 filled_per_thread = 0, filled_per_launch = 0;
    bool has_barrier = false;
};

// Renumbers the slots of a parsed kernel and makes its steps.
void prepare(Kernel& kernel);

struct Program {
    std::map<std::string, Kernel> kernels;
    std::vector<std::vector<u8>> variables;
};

struct Compiler {
    int cuda;        // as cuDriverGetVersion gives it
    int capability;  // 90 for sm_90
};

Program parse(const std::string& text, Compiler compiler);

struct Allocation {
    u64 address;
    std::vector<u8> bytes;

    bool holds(u64 start, u64 size) const {
        return start - address < bytes.size() && size <= bytes.size() - (start - address);
    }
};

struct Launch {
    u32 grid[3], block[3], dynamic_shared;
    std::vector<u8> parameters;
};

// Gives the allocation that holds an address and size, or null.
using Finder = std::function<std::shared_ptr<Allocation>(u64, u64)>;

void execute(const Kernel& kernel, Launch launch, const Finder& find);

#pragma GCC visibility pop
