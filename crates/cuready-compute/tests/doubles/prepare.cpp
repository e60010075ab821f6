// Does once, when a kernel is loaded, what would otherwise slow down each launch.
#include <cfenv>

#include "ptx.h"

namespace {

// Visits an instruction's slots with whether each is written, the ones that are read first.
template <class F> void each_slot(Instruction& in, F visit) {
    for (u32* slot : {&in.guard, &in.a, &in.b, &in.c, &in.e}) visit(*slot, false);
    const bool written = in.op == Op::Load || in.op == Op::Unpack;
    if (written || in.op == Op::Store || in.op == Op::Pack)
        for (u32 i = 0; i < in.lanes; i++) visit(in.lane[i], written);
    visit(in.d, true);
}

enum Use : u8 { WRITTEN = 1, READ_FIRST = 2 };

// Finds the slots that are written, and those that some path reads before writing them.
std::vector<u8> find_uses(Kernel& kernel) {
    std::vector<u8> uses(kernel.slots.size());
    // Sets of the slots that every path has written: to here, and by a branch to each instruction.
    const size_t words = (uses.size() + 63) / 64;
    std::vector<u64> here;
    std::vector<std::vector<u64>> entries(kernel.code.size());
    auto narrow = [&](std::vector<u64>& set, const std::vector<u64>& other) {
        u64 lost = 0;
        for (size_t i = 0; i < words; i++) lost |= set[i] & ~other[i], set[i] &= other[i];
        return lost != 0;
    };
    for (bool again = true; again;) {
        again = false;
        here.assign(words, 0);
        for (size_t at = 0; at < kernel.code.size(); at++) {
            Instruction& in = kernel.code[at];
            const bool always = in.guard == ZERO;
            if (!entries[at].empty()) narrow(here, entries[at]);
            each_slot(in, [&](u32 slot, bool written) {
                const u64 bit = 1ull << slot % 64;
                if (written) uses[slot] |= WRITTEN;
                else if (!(here[slot / 64] & bit)) uses[slot] |= READ_FIRST;
                if (written && always) here[slot / 64] |= bit;
            });
            if (in.op == Op::Bra) {
                entries[in.offset].resize(words, ~0ull);
                again |= narrow(entries[in.offset], here) && size_t(in.offset) <= at;
            }
            if (always && (in.op == Op::Bra || in.op == Op::Ret)) here.assign(words, ~0ull);
        }
    }
    return uses;
}

// Moves the slots whose first values can be seen to the front, so that only those need filling.
void sort_slots(Kernel& kernel) {
    const std::vector<u8> uses = find_uses(kernel);
    std::vector<u32> moved(uses.size());
    std::vector<u64> slots(FIXED_SLOTS);
    auto take = [&](auto wanted) {
        for (u32 slot = FIXED_SLOTS; slot < uses.size(); slot++) {
            if (!wanted(uses[slot])) continue;
            moved[slot] = slots.size();
            slots.push_back(kernel.slots[slot]);
        }
        return slots.size();
    };
    kernel.filled_per_thread = take([](u8 use) { return use == (WRITTEN | READ_FIRST); });
    kernel.filled_per_launch = take([](u8 use) { return use == READ_FIRST; });
    take([](u8 use) { return !(use & READ_FIRST); });
    kernel.slots = std::move(slots);
    for (Instruction& in : kernel.code)
        each_slot(in, [&](u32& slot, bool) { if (slot >= FIXED_SLOTS) slot = moved[slot]; });
    for (auto& relocation : kernel.relocations) relocation.first = moved[relocation.first];
}

Quick quick_float(const Instruction& in) {
    if (in.ftz || in.saturate || in.rounding != FE_TONEAREST) return Quick::None;
    const bool single = in.op == Op::F32;
    switch (in.inner) {
    case Op::Add: return single ? Quick::AddF32 : Quick::AddF64;
    case Op::Sub: return single ? Quick::SubF32 : Quick::SubF64;
    case Op::Mul: return single ? Quick::MulF32 : Quick::MulF64;
    case Op::Fma: return single ? Quick::FmaF32 : Quick::FmaF64;
    default: return Quick::None;
    }
}

Quick quick(const Instruction& in) {
    const bool real = in.type.kind == 'f' || in.from.kind == 'f';
    switch (in.op) {
    case Op::Mov: return Quick::Mov;
    case Op::Add: return Quick::Add;
    case Op::Sub: return Quick::Sub;
    case Op::Mad: return in.wide ? Quick::MadWide : Quick::Mad;
    case Op::And: return Quick::And;
    case Op::Or: return Quick::Or;
    case Op::Xor: return Quick::Xor;
    case Op::Not: return Quick::Not;
    case Op::Shl: return Quick::Shl;
    case Op::Shr: return in.type.sign ? Quick::None : Quick::ShrUnsigned;
    case Op::Selp: return Quick::Selp;
    case Op::Bra: return Quick::Bra;
    case Op::Bar: return Quick::Bar;
    case Op::Vote: case Op::Shuffle: return Quick::Warp;
    case Op::Ret: return Quick::Ret;
    case Op::F32: case Op::F64: return quick_float(in);
    case Op::Setp: return real || in.inner != Op::Nop ? Quick::None : Quick::SetpInteger;
    case Op::Cvt: return real || in.saturate ? Quick::None : Quick::CvtInteger;
    case Op::Load:
        if (in.lanes > 1 || in.type.bits != 32 || in.type.sign) return Quick::Load;
        return in.space == Space::Shared ? Quick::LoadShared32 : Quick::Load;
    case Op::Store: return Quick::Store;
    default: return Quick::None;
    }
}

}  // namespace

void prepare(Kernel& kernel) {
    sort_slots(kernel);
    for (const Instruction& in : kernel.code) {
        const Quick kind = quick(in);
        kernel.steps.push_back({in.guard == ZERO ? kind : Quick::Guard, kind, in.skip_if, in.guard,
                                kind == Quick::LoadShared32 ? in.lane[0] : in.d, in.a, in.b, in.c,
                                u32(in.offset)});
    }
}
