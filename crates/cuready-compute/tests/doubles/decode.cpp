// Turns a mnemonic into an instruction that lacks only its operands.
#include "decode.h"

#include <cfenv>
#include <set>
#include <sstream>

namespace {

struct Form {
    Op op;
    const char *operands, *kinds, *modifiers;
};

#define FLOAT " rn rz rm rp ftz sat "
#define SPACE " global shared local const param "
#define ATOM " global shared add min max and or xor exch cas inc dec "
const std::map<std::string, Form> FORMS = {
    {"mov", {Op::Mov, "da", "busfp", ""}},
    {"ld", {Op::Load, "wm", "busf", SPACE "v2 v4 volatile nc ca cg cs cv "}},
    {"ldu", {Op::Load, "wm", "busf", " global v2 v4 "}},
    {"st", {Op::Store, "mr", "busf", " global shared local v2 v4 volatile wb cg cs wt "}},
    {"atom", {Op::Atom, "dmb", "busf", ATOM}}, {"red", {Op::Atom, "mb", "busf", ATOM}},
    {"cvta", {Op::Add, "da", "u", " to global shared local const "}},
    {"cvt", {Op::Cvt, "da", "usf", FLOAT "rni rzi rmi rpi "}},
    {"setp", {Op::Setp, "dab", "busf",
              " eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan ftz and or xor "}},
    {"selp", {Op::Selp, "dabc", "busf", ""}},
    {"add", {Op::Add, "dab", "usf", FLOAT "cc "}}, {"addc", {Op::AddCarry, "dab", "us", " cc "}},
    {"sub", {Op::Sub, "dab", "usf", FLOAT "cc "}}, {"subc", {Op::SubCarry, "dab", "us", " cc "}},
    {"mul", {Op::Mul, "dab", "usf", FLOAT "lo hi wide "}},
    {"mad", {Op::Fma, "dabc", "usf", FLOAT "lo hi wide "}}, {"fma", {Op::Fma, "dabc", "f", FLOAT}},
    {"div", {Op::Div, "dab", "usf", FLOAT "approx full "}}, {"rem", {Op::Rem, "dab", "us", ""}},
    {"neg", {Op::Neg, "da", "sf", " ftz "}}, {"abs", {Op::Abs, "da", "sf", " ftz "}},
    {"min", {Op::Min, "dab", "usf", " ftz "}}, {"max", {Op::Max, "dab", "usf", " ftz "}},
    {"sqrt", {Op::Sqrt, "da", "f", FLOAT "approx "}},
    {"rcp", {Op::Rcp, "da", "f", FLOAT "approx "}},
    {"rsqrt", {Op::Rsqrt, "da", "f", " approx ftz "}}, {"copysign", {Op::Copysign, "dab", "f", ""}},
    {"ex2", {Op::Ex2, "da", "f", " approx ftz "}}, {"lg2", {Op::Lg2, "da", "f", " approx ftz "}},
    {"sin", {Op::Sin, "da", "f", " approx ftz "}}, {"cos", {Op::Cos, "da", "f", " approx ftz "}},
    {"and", {Op::And, "dab", "bp", ""}}, {"or", {Op::Or, "dab", "bp", ""}},
    {"xor", {Op::Xor, "dab", "bp", ""}}, {"not", {Op::Not, "da", "bp", ""}},
    {"shl", {Op::Shl, "dab", "b", ""}}, {"shr", {Op::Shr, "dab", "bus", ""}},
    {"shf", {Op::ShfRight, "dabc", "b", " l r wrap clamp "}},
    {"bfe", {Op::Bfe, "dabc", "us", ""}}, {"bfi", {Op::Bfi, "dabce", "b", ""}},
    {"clz", {Op::Clz, "da", "b", ""}}, {"popc", {Op::Popc, "da", "b", ""}},
    {"bfind", {Op::Bfind, "da", "u", ""}}, {"vote", {Op::Vote, "da", "b", " sync ballot "}},
    {"shfl", {Op::Shuffle, "dabc", "b", " sync idx "}},
    {"prmt", {Op::Prmt, "dabc", "b", ""}}, {"bra", {Op::Bra, "l", "", " uni "}},
    {"bar", {Op::Bar, "_", "", " sync "}}, {"barrier", {Op::Bar, "_", "", " sync aligned "}},
    {"membar", {Op::Nop, "", "", " cta gl sys "}}, {"trap", {Op::Trap, "", "", ""}},
    {"ret", {Op::Ret, "", "", " uni "}}, {"exit", {Op::Ret, "", "", ""}},
};

const std::map<std::string, int> COMPARISONS = {
    {"eq", 2}, {"ne", 5}, {"lt", 1}, {"le", 3}, {"gt", 4}, {"ge", 6}, {"lo", 1}, {"ls", 3},
    {"hi", 4}, {"hs", 6}, {"equ", 10}, {"neu", 13}, {"ltu", 9}, {"leu", 11}, {"gtu", 12},
    {"geu", 14}, {"num", 7}, {"nan", 8},
};
const std::map<std::string, Op> COMBINERS = {
    {"add", Op::Add}, {"min", Op::Min}, {"max", Op::Max}, {"and", Op::And}, {"or", Op::Or},
    {"xor", Op::Xor}, {"exch", Op::Exch}, {"cas", Op::Cas}, {"inc", Op::Inc}, {"dec", Op::Dec},
};
const std::map<std::string, Space> SPACES = {
    {"global", Space::Global}, {"const", Space::Global}, {"shared", Space::Shared},
    {"local", Space::Local}, {"param", Space::Param},
};
const std::map<std::string, int> ROUNDINGS = {
    {"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD},
    {"rni", FE_TONEAREST}, {"rzi", FE_TOWARDZERO}, {"rmi", FE_DOWNWARD}, {"rpi", FE_UPWARD},
};

void require(bool condition, const std::string& message) {
    if (!condition) throw Failure{INVALID_PTX, message};
}

}  // namespace

Type type_named(const std::string& name) {
    if (name == "pred") return {'p', 1, 1, 0};
    if (name.size() < 2 || !strchr("busf", name[0])) return {};
    for (u8 bits : {8, 16, 32, 64}) {
        if (name.substr(1) != std::to_string(bits) || (name[0] == 'f' && bits < 16)) continue;
        return {name[0], bits, ~0ull >> (64 - bits), name[0] == 's' ? 1ull << (bits - 1) : 0};
    }
    return {};
}

Decoded decode(const std::string& mnemonic, int target) {
    std::istringstream parts(mnemonic);
    std::string name;
    getline(parts, name, '.');
    require(FORMS.count(name), "Not a name of any known instruction: '" + name + "'");
    const Form& form = FORMS.at(name);
    const std::string where = " for instruction '" + name + "'";
    Decoded decoded{{}, form.operands};
    Instruction& in = decoded.instruction;
    in.op = form.op;
    in.rounding = FE_TONEAREST;
    std::set<std::string> modifiers;
    int types = 0;
    bool rounded = false;
    for (std::string part; getline(parts, part, '.');) {
        if (Type type = type_named(part); type.kind) {
            require(strchr(form.kinds, type.kind), "Unexpected instruction types" + where);
            (types++ ? in.from : in.type) = type;
            continue;
        }
        require(strstr(form.modifiers, (" " + part + " ").c_str()),
                "Unknown modifier '." + part + "'" + where);
        modifiers.insert(part);
        if (COMPARISONS.count(part)) in.outcomes = COMPARISONS.at(part);
        if (COMBINERS.count(part)) in.inner = COMBINERS.at(part);
        if (SPACES.count(part)) in.space = SPACES.at(part);
        if (ROUNDINGS.count(part)) {
            in.rounding = ROUNDINGS.at(part);
            in.integral = part.size() == 3;
            rounded = true;
        }
    }
    auto has = [&](const char* modifier) { return modifiers.count(modifier) != 0; };
    auto needs = [&](bool used, int first, const std::string& what) {
        require(!used || target >= first,
                what + " requires .target sm_" + std::to_string(first) + " or higher");
    };
    const bool real = in.type.kind == 'f', atomic = in.op == Op::Atom;
    const bool moves = in.op == Op::Load || in.op == Op::Store || in.op == Op::Cvt;
    require(types == (in.op == Op::Cvt ? 2 : *form.kinds != 0) && (in.type.bits != 8 || moves),
            "Unexpected instruction types" + where);
    require(in.op != Op::Setp || in.outcomes, "Comparison modifier required" + where);
    require(!atomic || in.inner != Op::Nop, "Operation modifier required" + where);
    needs(has("nc"), 32, "Modifier '.nc'");
    needs(name == "shf", 32, "Instruction 'shf'");
    needs(atomic && real && in.type.bits == 64, 60, "Instruction '" + name + ".add.f64'");
    needs(atomic && in.type.bits == 64 && !has("add") && !has("exch") && !has("cas"), 32,
          "Instruction '" + mnemonic + "'");
    in.lanes = has("v4") ? 4 : has("v2") ? 2 : 1;
    require(in.lanes * in.type.bits <= 128, "Vector type too large" + where);
    require(!(has("inc") || has("dec")) || (in.type.kind == 'u' && in.type.bits == 32),
            "Unexpected instruction types" + where);
    // The hardware's atomic addition of floats flushes subnormals in global memory.
    in.ftz = has("ftz") || (atomic && real && in.type.bits == 32 && in.space != Space::Shared);
    in.saturate = has("sat");
    in.wide = has("wide");
    in.wrap = has("wrap");
    in.carry_in = name == "addc" || name == "subc";
    in.carry_out = has("cc");
    if (has("cas") || (in.op == Op::Setp && in.inner != Op::Nop)) decoded.operands += 'c';
    if (in.op == Op::Vote || in.op == Op::Shuffle) {
        require(has("ballot") || has("idx"), "Mode required" + where);
        require(has("sync") || target < 70, "Modifier '.sync' required" + where);
        if (has("sync")) decoded.operands += '_';
    }
    require(in.op == Op::Cvt || !real || in.type.bits > 16, "Unexpected instruction types" + where);
    if (has("l")) in.op = Op::ShfLeft;
    if (has("to")) in.op = Op::Sub;

    if (in.op == Op::Cvt) {
        const bool from_real = in.from.kind == 'f';
        const bool inexact = real && (!from_real || in.from.bits > in.type.bits);
        const bool may_round = from_real && in.from.bits == in.type.bits && in.integral;
        require(from_real && !real ? in.integral
                : inexact          ? rounded && !in.integral
                                   : !rounded || may_round,
                "Missing or illegal rounding modifier" + where);
    } else if (real && in.op >= Op::Add) {
        const bool must_round =
            in.op == Op::Fma || in.op == Op::Div || in.op == Op::Sqrt || in.op == Op::Rcp;
        require(!must_round || rounded || has("approx") || has("full"),
                "Rounding modifier required" + where);
        in.inner = in.op;
        in.op = in.type.bits == 32 ? Op::F32 : Op::F64;
    } else if (in.op == Op::Mul || in.op == Op::Fma) {
        require(has("lo") || has("hi") || has("wide"), "Modifier .lo, .hi or .wide needed" + where);
        // Sources are extended to 64 bits, so the low product is the wide one too.
        in.op = has("hi") ? Op::MadHi : Op::Mad;
    } else {
        require(!rounded && !in.saturate, "Illegal modifier" + where);
        if (in.carry_out && !in.carry_in) in.op = in.op == Op::Add ? Op::AddCarry : Op::SubCarry;
    }
    return decoded;
}
