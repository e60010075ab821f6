//! The parameters that kernels declare.

use crate::{cubin, ptx};

/// In a kernel's `.nv.info` section, the records that describe one parameter each. The second is
/// for kernels with more than 4 KB of them.
const PARAMETER_INFO: u8 = 0x17;
const LARGE_PARAMETER_INFO: u8 = 0x45;

/// A kernel's name and parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The name, mangled if the kernel is not `extern "C"`.
    pub name: String,
    /// The parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Whether the first parameter is known to be a pointer, by the name or by how PTX uses it.
    pub starts_with_pointer: bool,
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The size in bytes.
    pub size: usize,
    /// The kind of value.
    pub kind: ParameterKind,
}

/// What a parameter holds, as far as the image says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// An integer or an address.
    Integer,
    /// A floating-point number.
    Float,
    /// A structure, or anything in a cubin.
    Untyped,
}

impl Signature {
    /// The kernels of a PTX module, except any whose declaration cannot be read.
    pub fn of_ptx(text: &[u8]) -> Vec<Self> {
        let (mut tokens, mut found) = (tokens(text).peekable(), Vec::new());
        while tokens.any(|token| token == ".entry") {
            let name = tokens.next().unwrap_or_default().to_owned();
            let list: Vec<_> = match tokens.next() {
                Some("(") => tokens.by_ref().take_while(|&token| token != ")").collect(),
                _ => Vec::new(),
            };
            let declarations =
                list.split(|&token| token == ",").filter(|tokens| !tokens.is_empty());
            let parameters = declarations.map(parse_declaration).collect::<Option<_>>();
            let first = list.iter().take_while(|&&token| token != ",").last();
            let body = std::iter::from_fn(|| tokens.next_if(|&token| token != ".entry"));
            let starts_with_pointer = is_mangled_with_pointer(&name)
                || first.is_some_and(|first| is_used_as_address(first, body));
            found.extend(parameters.map(|parameters| Self {
                name,
                parameters,
                starts_with_pointer,
            }));
        }
        found
    }

    /// The kernels and device functions of a cubin.
    pub fn of_cubin(cubin: &[u8]) -> Vec<Self> {
        let of_section = |(name, section): (&[u8], &[u8])| {
            let name = String::from_utf8_lossy(name.strip_prefix(b".nv.info.")?).into_owned();
            let mut sizes: Vec<_> = cubin::records(section).filter_map(parse_record).collect();
            sizes.sort_unstable();
            let untyped = |(_, size)| Parameter { size, kind: ParameterKind::Untyped };
            let starts_with_pointer = is_mangled_with_pointer(&name);
            Some(Self {
                name,
                parameters: sizes.into_iter().map(untyped).collect(),
                starts_with_pointer,
            })
        };
        cubin::sections(cubin).into_iter().flatten().filter_map(of_section).collect()
    }
}

/// Whether this is the name of a C++ function outside any namespace whose first parameter is a
/// pointer, as `_Z3sumPii` is.
fn is_mangled_with_pointer(name: &str) -> bool {
    let parameters = || {
        let rest = name.strip_prefix("_Z")?;
        let (len, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        rest.get(len.parse().ok()?..)
    };
    parameters().is_some_and(|parameters| parameters.starts_with('P'))
}

/// Whether the register that a parameter is loaded into is next used as an address. Later uses prove
/// nothing, since the register may hold something else by then.
fn is_used_as_address<'a>(parameter: &'a str, body: impl Iterator<Item = &'a str>) -> bool {
    let (mut register, mut statement) = (None, Vec::new());
    for token in body {
        if token != ";" {
            statement.push(token);
            continue;
        }
        match (register, &statement[..]) {
            (None, &[.., target, ",", "[", name, "]"]) if name == parameter => {
                register = Some(target)
            }
            (Some(held), &[.., "mov", _, target, ",", source]) if source == held => {
                register = Some(target)
            }
            (Some(held), tokens) if tokens.contains(&held) => {
                return tokens.contains(&"cvta") && tokens.ends_with(&[held])
                    || tokens.windows(2).any(|pair| pair == ["[", held]);
            }
            _ => {}
        }
        statement.clear();
    }
    false
}

/// Reads a parameter's index and size from a record of `.nv.info`.
fn parse_record((_, attribute, value): (u8, u8, &[u8])) -> Option<(u16, usize)> {
    let &[_, _, _, _, low, high, _, _, a, b, c, d] = value else { return None };
    let size = match attribute {
        PARAMETER_INFO => u16::from_le_bytes([c, d]) >> 2,
        LARGE_PARAMETER_INFO => u16::from_le_bytes([a, b]),
        _ => return None,
    };
    Some((u16::from_le_bytes([low, high]), size.into()))
}

/// Words, directives and single marks, without comments and strings.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
    std::iter::from_fn(move || {
        let (first, rest) = ptx::skip_blank(text).split_first()?;
        let len = match first {
            b'"' => rest
                .iter()
                .position(|byte| b"\"\n".contains(byte))
                .map_or(rest.len(), |end| end + 1),
            _ if *first == b'.' || is_in_word(first) => {
                rest.iter().take_while(|byte| is_in_word(byte)).count()
            }
            _ => 0,
        };
        let token;
        (token, text) = text[text.len() - rest.len() - 1..].split_at(len + 1);
        Some(std::str::from_utf8(token).unwrap_or_default())
    })
}

/// Reads `.param .align 8 .b8 name[16]`.
fn parse_declaration(tokens: &[&str]) -> Option<Parameter> {
    let (kind, bits) = tokens.iter().find_map(|token| {
        let (letter, bits) = token.strip_prefix('.')?.split_at_checked(1)?;
        let kind = match letter {
            "u" | "s" => ParameterKind::Integer,
            "f" => ParameterKind::Float,
            "b" => ParameterKind::Untyped,
            _ => return None,
        };
        Some((kind, bits.parse::<usize>().ok()?))
    })?;
    Some(match tokens {
        [.., "[", count, "]"] => Parameter {
            size: (bits / 8).checked_mul(count.parse().ok()?)?,
            kind: ParameterKind::Untyped,
        },
        _ => Parameter { size: bits / 8, kind },
    })
}

#[cfg(test)]
mod tests {
    use super::ParameterKind::*;
    use super::*;

    #[test]
    fn declarations_are_read_in_every_spelling() {
        let text = b"// .entry no()\n.file 1 \".entry no()\"\n.func f(.param .u8 x) {}\n\
            .entry bare { ret; }\n.visible .entry k$1(\n.param.u16 a, /* .param .u8 b, */\n\
            .param .u64 .ptr.global.align 16 p,.param .f32 f32, .param .align 8 .b8 s[24])\n{}";
        let found = Signature::of_ptx(text);
        assert_eq!(found.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), ["bare", "k$1"]);
        let read: Vec<_> =
            found[1].parameters.iter().map(|parameter| (parameter.size, parameter.kind)).collect();
        assert_eq!(read, [(2, Integer), (8, Integer), (4, Float), (24, Untyped)]);
    }

    #[test]
    fn a_first_parameter_is_a_pointer_only_where_the_code_shows_it() {
        let cases = [
            ("k", "cvta.to.global.u64 %b, %a;", true),
            ("k", "mov.b64 %b, %a; ld.u32 %r, [%b];", true),
            ("k", "setp.lt.s64 %p, %i, %a; add.s64 %a, %i, %b; ld.u32 %r, [%a];", false),
            ("k", "cvta.to.global.u64 %a, %b;", false),
            ("k", "} .entry other(.param .u64 m) { ld.u32 %r, [%a];", false),
            ("_Z1kPKi", "", true),
            ("_Z1kxPi", "", false),
        ];
        for (name, uses, wanted) in cases {
            let text = format!(".entry {name}(.param .u64 n) {{ ld.param.u64 %a, [n]; {uses} }}");
            assert_eq!(Signature::of_ptx(text.as_bytes())[0].starts_with_pointer, wanted, "{text}");
        }
    }
}
