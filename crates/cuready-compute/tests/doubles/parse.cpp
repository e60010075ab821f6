// Reads PTX text: directives, declarations, scopes and operands.
#include <algorithm>
#include <cstdio>

#include "decode.h"

namespace {

// The newest ISA that a driver knows, without its dot.
int newest_isa(int cuda) {
    static const std::map<int, int> releases = {
        {0, 41}, {70, 42}, {75, 43}, {80, 50}, {90, 60}, {91, 61}, {92, 62}, {100, 63}, {101, 64},
        {102, 65}, {110, 70}, {111, 71}, {112, 72}, {113, 73}, {114, 74}, {115, 75}, {116, 76},
        {117, 77}, {118, 78}, {120, 80}, {121, 81}, {122, 82}, {123, 83}, {124, 84}, {125, 85},
        {127, 86}, {128, 87}, {129, 88}, {130, 90}, {131, 91}, {132, 92}, {133, 93}, {134, 94},
        {135, 95},
    };
    return std::prev(releases.upper_bound(cuda / 1000 * 10 + cuda % 1000 / 10))->second;
}

// The first ISA that knows a target.
int oldest_isa(int target) {
    static const std::map<int, int> targets = {
        {0, 0}, {60, 50}, {70, 60}, {75, 63}, {80, 70}, {86, 71}, {89, 78}, {100, 86}, {120, 87},
    };
    return std::prev(targets.upper_bound(target))->second;
}

struct Token {
    std::string text;
    int line;
};

std::vector<Token> tokenize(const std::string& text) {
    auto in_word = [](u8 c) { return isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.'; };
    auto past = [&](const char* end, size_t from) {
        return std::min(text.find(end, from), text.size()) + strlen(end);
    };
    std::vector<Token> tokens;
    int line = 1;
    for (size_t at = 0, end; at < text.size(); at = end) {
        end = at + 1;
        if (text[at] == '/' && text[end] == '/') end = past("\n", at);
        else if (text[at] == '/' && text[end] == '*') end = past("*/", at + 2);
        else if (!isspace(u8(text[at]))) {
            if (text[at] == '"') end = past("\"", end);
            while (in_word(text[at]) && in_word(text[end])) end++;
            const bool decimal = isdigit(u8(text[at])) && text.find('.', at) < end;
            if (decimal && tolower(text[end - 1]) == 'e' && (text[end] == '-' || text[end] == '+'))
                for (end++; isdigit(u8(text[end]));) end++;
            tokens.push_back({text.substr(at, end - at), line});
        }
        end = std::min(end, text.size());
        line += std::count(text.begin() + at, text.begin() + end, '\n');
    }
    tokens.push_back({"", line});
    return tokens;
}

struct Declaration {
    std::string name;
    u32 align = 0, size = 0;
    std::vector<u8> initial;
};

struct Scope {
    std::map<std::string, u32> registers, addresses, labels;
    std::map<std::string, u64> ranges;                  // %r<N>; a slot is given on first use
    std::vector<std::pair<u32, std::string>> branches;  // resolved when the scope closes
};

class Parser {
  public:
    explicit Parser(const std::string& text) : tokens(tokenize(text)) {}

    Program run(Compiler compiler) {
        try {
            header(compiler);
            while (!peek().empty()) top_level();
            return std::move(program);
        } catch (Failure& failure) {
            const int line = tokens[at ? at - 1 : 0].line;
            failure.log = "ptxas application ptx input, line " + std::to_string(line) +
                          "; error   : " + failure.log +
                          "\nptxas fatal   : Ptx assembly aborted due to errors";
            throw;
        }
    }

  private:
    std::vector<Token> tokens;
    size_t at = 0;
    int target = 0;
    Program program;
    std::map<std::string, u32> variables;
    std::map<std::string, Declaration> module_shared;
    Kernel* kernel = nullptr;
    std::vector<Scope> scopes;
    std::map<u64, u32> constants;
    std::map<std::string, Decoded> mnemonics;  // decoding is slow, and a module repeats a few
    std::vector<u32> dynamic_shared_slots;

    [[noreturn]] void fail(const std::string& message) { throw Failure{INVALID_PTX, message}; }
    [[noreturn]] void syntax(const std::string& near) {
        fail("Parsing error near '" + near + "': syntax error");
    }
    const std::string& peek() { return tokens[at].text; }
    const std::string& next() { return peek().empty() ? syntax(""), peek() : tokens[at++].text; }
    bool accept(const char* text) { return peek()[0] == *text && peek() == text && ++at; }
    void expect(const char* text) { if (!accept(text)) syntax(next()); }
    void skip_line() { for (int line = tokens[at - 1].line; tokens[at].line == line;) next(); }
    void skip_past(const char* text) { while (next() != text) {} }
    u64 integer() { return immediate(type_named("u64")); }

    void header(Compiler compiler) {
        auto dotted = [](int n) { return std::to_string(n / 10) + "." + std::to_string(n % 10); };
        unsigned major, minor;
        expect(".version");
        if (sscanf(next().c_str(), "%2u.%1u", &major, &minor) != 2) syntax(".version");
        const int isa = major * 10 + minor, newest = newest_isa(compiler.cuda);
        if (isa > newest)
            throw Failure{compiler.cuda < 11010 ? INVALID_PTX : UNSUPPORTED_PTX_VERSION,
                          "Unsupported .version " + dotted(isa) + "; current version is '" +
                              dotted(newest) + "'"};
        expect(".target");
        const std::string name = next();
        if (sscanf(name.c_str(), "sm_%3d", &target) != 1 || target < 0) syntax(name);
        if (isa < oldest_isa(target))
            fail("PTX .version " + dotted(isa) + " does not support .target " + name);
        const int gpu = compiler.capability;
        if (target > gpu) fail("SM version specified by .target is higher than default SM version "
                               "assumed");
        if ((name.back() == 'a' && target != gpu) ||
            (name.back() == 'f' && target / 10 != gpu / 10))
            fail("Program with .target '" + name + "' cannot be compiled to future architecture");
        while (accept(",")) next();
        expect(".address_size");
        expect("64");
    }

    void top_level() {
        const std::string word = next();
        if (word == ".visible" || word == ".extern" || word == ".weak") return;
        if (word == ".entry") return entry();
        if (word == ".file") return skip_line();
        if (word == ".pragma") return skip_past(";");
        if (word == ".func" || word == ".section") {
            while (peek() != "{") if (next() == ";") return;
            int depth = 0;
            do depth += (peek() == "{") - (peek() == "}"), next(); while (depth);
            return;
        }
        if (word != ".shared" && word != ".global" && word != ".const") syntax(word);
        Declaration variable = declaration();
        expect(";");
        if (word == ".shared") {
            module_shared[variable.name] = variable;
        } else {
            variable.initial.resize(variable.size);
            variables[variable.name] = program.variables.size();
            program.variables.push_back(variable.initial);
        }
    }

    Declaration declaration() {
        Declaration result;
        Type type;
        while (peek()[0] == '.') {
            const std::string word = next();
            if (word == ".align") result.align = integer();
            else if (!type.kind) type = type_named(word.substr(1));
        }
        if (type.bits < 8) syntax(next());
        const u32 width = type.bits / 8;
        result.name = next();
        result.align = std::max(result.align, width);
        result.size = width;
        for (; accept("["); expect("]")) result.size *= peek() == "]" ? 0 : integer();
        if (!accept("=")) return result;
        do {
            while (accept("{")) {}
            const u64 value = immediate(type);
            for (u32 i = 0; i < width; i++) result.initial.push_back(value >> 8 * i);
            while (accept("}")) {}
        } while (accept(","));
        if (!result.size) result.size = result.initial.size();
        if (result.initial.size() > result.size) fail("Greater number of elements in initializer");
        return result;
    }

    u32 new_slot(u64 value) {
        kernel->slots.push_back(value);
        return kernel->slots.size() - 1;
    }
    u32 new_register() { return new_slot(POISON * 0x0101010101010101ull); }
    u32 constant(u64 value) {
        return constants.count(value) ? constants[value] : constants[value] = new_slot(value);
    }

    // Lays a variable out at the end of a space, and gives the slot of its address.
    u32 place(const Declaration& variable, u32& used, Scope& scope) {
        const u32 offset = (used + variable.align - 1) / variable.align * variable.align;
        used = offset + variable.size;
        return scope.addresses[variable.name] = new_slot(offset);
    }

    void entry() {
        const std::string name = next();
        if (program.kernels.count(name)) fail("Duplicate definition of function '" + name + "'");
        kernel = &program.kernels[name];
        scopes.assign(1, {});
        constants.clear();
        dynamic_shared_slots.clear();
        if (accept("(") && !accept(")")) {
            do {
                expect(".param");
                const Declaration parameter = declaration();
                const u32 slot = place(parameter, kernel->parameter_bytes, scopes[0]);
                kernel->parameters.push_back({u32(kernel->slots[slot]), parameter.size});
            } while (accept(","));
            expect(")");
        }
        if (kernel->parameter_bytes > 4096) fail("Entry function uses too much parameter space");
        while (!accept("{")) {
            const std::string word = next();
            if (word != ".maxntid" && word != ".reqntid") continue;
            for (kernel->max_threads = integer(); accept(",");) kernel->max_threads *= integer();
        }
        block();
        for (auto& branch : scopes[0].branches) fail("Unknown symbol '" + branch.second + "'");
        kernel->code.push_back(decode("ret", target).instruction);
        if (!dynamic_shared_slots.empty()) kernel->shared_bytes = (kernel->shared_bytes + 15) & ~15;
        for (u32 slot : dynamic_shared_slots) kernel->slots[slot] = kernel->shared_bytes;
        if (kernel->shared_bytes > 49152) fail("Entry function uses too much shared data");
        prepare(*kernel);
    }

    void block() {
        scopes.emplace_back();
        while (!accept("}")) statement();
        const Scope closed = std::move(scopes.back());
        scopes.pop_back();
        for (auto& [index, label] : closed.branches) {
            if (closed.labels.count(label)) kernel->code[index].offset = closed.labels.at(label);
            else scopes.back().branches.emplace_back(index, label);
        }
    }

    void statement() {
        const std::string word = next();
        if (word == "{") return block();
        if (word == ".loc") return skip_line();
        if (word == ".pragma") return skip_past(";");
        if (word == ".param") fail("Calls are not supported by this test double");
        Scope& scope = scopes.back();
        if (accept(":")) {
            if (!scope.labels.emplace(word, kernel->code.size()).second)
                fail("Duplicate definition of label '" + word + "'");
            return;
        }
        if (word == ".shared") place(declaration(), kernel->shared_bytes, scope);
        else if (word == ".local") place(declaration(), kernel->local_bytes, scope);
        else if (word == ".reg" || !word.compare(0, 5, ".reg.")) registers(word, scope);
        else instruction(word);
        expect(";");
    }

    void registers(const std::string& word, Scope& scope) {
        const std::string type = word == ".reg" ? next() : word.substr(4);
        if (!type_named(type.substr(1)).kind) syntax(type);
        do {
            const std::string name = next();
            const bool range = accept("<");
            if (range ? !scope.ranges.emplace(name, integer()).second
                      : !scope.registers.emplace(name, new_register()).second)
                fail("Duplicate definition of variable '" + name + "'");
            if (range) expect(">");
        } while (accept(","));
    }

    u64 immediate(Type type) {
        const bool negative = accept("-");
        const std::string word = next();
        if (!isdigit(u8(word[0]))) syntax(word);
        const char prefix = word[0] == '0' ? tolower(word[1]) : 0;
        const bool hex_float = prefix == 'f' || prefix == 'd';
        char* end;
        if (!hex_float && word.find('.') == word.npos) {
            const u64 value = strtoull(word.c_str(), &end, 0);
            if (end[*end == 'U']) syntax(word);
            if (type.kind == 'f') fail("Arguments mismatch: an integer where a float is expected");
            return negative ? -value : value;
        }
        double value;
        if (hex_float) {
            const u64 bits = strtoull(word.c_str() + 2, &end, 16);
            const u32 width = prefix == 'f' ? 32 : 64;
            if (*end || word.size() != 2 + width / 4) syntax(word);
            if (width == type.bits) return bits ^ u64(negative) << (width - 1);
            value = width == 32 ? bit_cast<float>(bits) : bit_cast<double>(bits);
        } else {
            value = strtod(word.c_str(), nullptr);
        }
        if (negative) value = -value;
        return type.bits == 32 ? bit_cast<u64>(float(value)) : bit_cast<u64>(value);
    }

    // The slot of a register or, unless it is to be written, of anything else with a name.
    u32 named(const std::string& name, bool written) {
        if (written && name == "_") return SINK;
        const size_t digits = name.find_last_not_of("0123456789") + 1;
        for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
            const auto found = scope->registers.find(name);
            if (found != scope->registers.end()) return found->second;
            if (!written && scope->addresses.count(name)) return scope->addresses[name];
            const auto range = scope->ranges.find(name.substr(0, digits));
            if (range != scope->ranges.end() && digits < name.size() &&
                strtoull(name.c_str() + digits, nullptr, 10) < range->second)
                return scope->registers[name] = new_register();
        }
        if (written) fail("Unknown symbol '" + name + "'");
        if (name == "%laneid") return LANE;
        const char* specials[] = {"%tid.", "%ntid.", "%ctaid.", "%nctaid."};
        for (u32 slot = TID; slot < ZERO; slot++)
            if (name == specials[slot / 3] + std::string(1, 'x' + slot % 3)) return slot;
        if (module_shared.count(name) && module_shared[name].size)
            return place(module_shared[name], kernel->shared_bytes, scopes[0]);
        const u32 slot = scopes[0].addresses[name] = new_slot(0);
        if (module_shared.count(name)) dynamic_shared_slots.push_back(slot);
        else if (variables.count(name)) kernel->relocations.emplace_back(slot, variables[name]);
        else fail("Unknown symbol '" + name + "'");
        return slot;
    }

    u32 source(Type type) {
        const bool number = peek() == "-" || isdigit(u8(peek()[0]));
        return number ? constant(immediate(type)) : named(next(), false);
    }

    u8 lanes(Instruction& in, bool written) {
        const bool braced = accept("{");
        u8 count = 0;
        do in.lane[count++] = written ? named(next(), true) : source(in.type);
        while (braced && count < 4 && accept(","));
        if (braced) expect("}");
        return count;
    }

    void operand(Instruction& in, char role) {
        if (in.op == Op::Mov && peek() == "{") {
            in.op = role == 'd' ? Op::Unpack : Op::Pack;
            in.lanes = lanes(in, role == 'd');
            in.from = type_named("b" + std::to_string(in.type.bits / in.lanes));
            if (!in.from.kind || in.lanes == 1) fail("Arguments mismatch for instruction 'mov'");
            return;
        }
        switch (role) {
        case 'd': in.d = named(next(), true); break;
        case 'a': in.a = source(in.op == Op::Cvt ? in.from : in.type); break;
        case 'b': in.b = source(in.type); break;
        case 'c':
            in.negate_c = in.op == Op::Setp && accept("!");
            in.c = source(in.op == Op::Setp ? type_named("pred") : in.type);
            break;
        case 'e': in.e = source(in.type); break;
        case '_': source(in.type); break;
        case 'l': scopes.back().branches.emplace_back(kernel->code.size(), next()); break;
        case 'm':
            expect("[");
            in.a = source(type_named("u64"));
            if (accept("+")) in.offset = integer();
            expect("]");
            break;
        default:
            if (lanes(in, role == 'w') != in.lanes) fail("Argument vector size mismatch");
        }
    }

    void instruction(std::string mnemonic) {
        u32 guard = ZERO;
        bool skip_if = true;
        if (mnemonic == "@") {
            skip_if = accept("!");
            guard = named(next(), true);
            mnemonic = next();
        }
        auto known = mnemonics.find(mnemonic);
        if (known == mnemonics.end())
            known = mnemonics.emplace(mnemonic, decode(mnemonic, target)).first;
        auto [in, roles] = known->second;
        in.guard = guard;
        in.skip_if = skip_if;
        if (!mnemonic.compare(0, 5, "cvta.")) in.b = constant(window(in.space));
        for (size_t i = 0; i < roles.size(); i++) {
            if (i) expect(",");
            operand(in, roles[i]);
        }
        kernel->has_barrier |= in.op == Op::Bar || in.op == Op::Vote || in.op == Op::Shuffle;
        kernel->code.push_back(in);
    }
};

}  // namespace

Program parse(const std::string& text, Compiler compiler) { return Parser(text).run(compiler); }
