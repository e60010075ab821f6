//! What the loader reads of an ELF file.

use std::fs::File;

use cuready_os::file::FileExt;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, ReadRef};

/// Far above any real table. A damaged file must not have us read gigabytes.
const MAX_TABLE: u64 = 1 << 20;
const MAX_STRING: u64 = 1 << 20;
const MAX_NEEDED: usize = 1024;

/// A file's word size and `e_machine`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Architecture {
    pub is_64: bool,
    pub machine: u16,
}

/// A program or a shared library, on either system.
#[derive(Debug, Default)]
pub struct Object {
    pub architecture: Architecture,
    pub is_program: bool,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The DLLs that are loaded only at their first call.
    pub delayed: Vec<String>,
    /// The version of the linker that made a DLL, which for Microsoft's is that of its toolset.
    pub linker: Option<(u8, u8)>,
    /// `None` if the file also has a `runpath`, because the loader then ignores the RPATH.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    /// Linked with `-z nodefaultlib`.
    pub skips_default_folders: bool,
    /// Whether it asks for a stack that can hold code.
    pub has_executable_stack: bool,
}

type Cache<'a> = &'a ReadCache<&'a File>;

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `None` if the file does not start like an ELF file.
pub fn architecture(file: &File) -> Option<Architecture> {
    let mut head = [0; 20];
    file.read_exact_at(&mut head, 0).ok().filter(|()| head.starts_with(b"\x7fELF"))?;
    let read = if head[5] == 2 { u16::from_be_bytes } else { u16::from_le_bytes };
    Some(Architecture { is_64: head[4] == 2, machine: read([head[18], head[19]]) })
}

/// `None` if the file is damaged, or is an ELF file of a kind that is not loaded.
pub fn object(file: &File) -> Option<Object> {
    let (architecture, data) = (architecture(file)?, ReadCache::new(file));
    match architecture.is_64 {
        true => read::<FileHeader64<Endianness>>(&data, architecture),
        false => read::<FileHeader32<Endianness>>(&data, architecture),
    }
}

fn read<Elf: FileHeader<Endian = Endianness>>(
    data: Cache,
    architecture: Architecture,
) -> Option<Object> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let loads = || segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    let len = data.len().ok()?;
    let is_cut = |(offset, size): (u64, u64)| offset.saturating_add(size) > len;
    if loads().next().is_none() || loads().any(|segment| is_cut(segment.file_range(endian))) {
        return None;
    }
    let small = || segments.iter().filter(|segment| segment.file_range(endian).1 <= MAX_TABLE);
    let rows = small().find_map(|segment| segment.dynamic(endian, data).transpose());
    let rows = rows.transpose().ok()?.unwrap_or_default();
    let rows = || rows.iter().take_while(|row| row.tag(endian) != elf::DT_NULL);
    let values =
        |tag| rows().filter(move |row| row.tag(endian) == tag).map(move |row| row.val(endian));
    // The loader goes by addresses and segments, since sections can be stripped.
    let string = |index: u64| {
        let address = values(elf::DT_STRTAB).next()?.checked_add(index)?;
        loads().find_map(|segment| {
            let (offset, size) = segment.file_range(endian);
            let within = address.checked_sub(segment.p_vaddr(endian).into())?;
            long_string(data, offset.checked_add(within)?, offset + size)
        })
    };
    let first = |tag| values(tag).next().and_then(string);
    let runpath = first(elf::DT_RUNPATH);
    Some(Object {
        architecture,
        is_program: small().any(|segment| matches!(segment.interpreter(endian, data), Ok(Some(_)))),
        soname: first(elf::DT_SONAME),
        needed: values(elf::DT_NEEDED).take(MAX_NEEDED).map(string).collect::<Option<_>>()?,
        rpath: first(elf::DT_RPATH).filter(|_| runpath.is_none()),
        runpath,
        skips_default_folders: values(elf::DT_FLAGS_1)
            .any(|flags| flags & elf::DF_1_NODEFLIB.0 != 0),
        has_executable_stack: segments.iter().any(|segment| {
            segment.p_type(endian) == elf::PT_GNU_STACK
                && segment.p_flags(endian).contains(elf::PF_X)
        }),
        ..Object::default()
    })
}

/// Reads a string of any length. `ReadCache`'s own reader stops at 4 KiB, and the search paths of
/// Spack and Nix are longer.
fn long_string(data: Cache, start: u64, end: u64) -> Option<String> {
    [256, MAX_STRING].into_iter().find_map(|limit| {
        let bytes = data.read_bytes_at(start, end.checked_sub(start)?.min(limit)).ok()?;
        Some(text(&bytes[..bytes.iter().position(|byte| *byte == 0)?]))
    })
}

pub fn sections<'a>(
    data: Cache<'a>,
) -> Option<(Endianness, object::read::elf::SectionTable<'a, FileHeader64<Endianness>, Cache<'a>>)>
{
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    Some((endian, header.sections(endian, data).ok()?))
}

/// The driver branches in libcuda's forward-compatibility note; `None` without that note.
pub fn compat_branches(file: &File) -> Option<Vec<u32>> {
    use object::read::elf::SectionHeader;
    let data = ReadCache::new(file);
    let (endian, sections) = sections(&data)?;
    let (_, section) = sections.section_by_name(endian, b".note.cuda.fwd_compatibility")?;
    let branches = || {
        let (offset, len) = section.file_range(endian)?;
        let note = (&data).read_bytes_at(offset, len.min(MAX_TABLE)).ok()?;
        // Past the note's three numbers, of which a length can look like a brace.
        let note = note.get(12..)?;
        let json = &note[note.iter().position(|byte| *byte == b'{')?..];
        let policy: serde_json::Value =
            serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()?;
        let (_, list) =
            policy.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case("driver"))?;
        serde_json::from_value(list.clone()).ok()
    };
    Some(branches().unwrap_or_default())
}
