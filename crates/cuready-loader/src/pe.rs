//! What Windows' loader reads of a program or a DLL.
//!
//! Tables are read by their addresses, a piece at a time. The readers of the `object` crate load
//! the whole section around a table, which in NVIDIA's DLLs has hundreds of megabytes.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use cuready_arch::DriverVersion;
use object::pe::{self, ImageDelayloadDescriptor, ImageExportDirectory, ImageImportDescriptor};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, SectionTable};
use object::{LittleEndian as LE, Pod, ReadCache, ReadRef, U32, U64};

use crate::elf::{Architecture, Object, text};

/// Far above any real count. A damaged file must not have us read gigabytes.
const MAX_DLLS: u32 = 1024;
const MAX_SYMBOLS: u32 = 1 << 17;
const MAX_RESOURCES: u32 = 8 << 20;
/// `VS_FIXEDFILEINFO` starts with these bytes.
const VERSION_SIGNATURE: [u8; 4] = 0xfeef_04bd_u32.to_le_bytes();

type Cache<'a> = &'a ReadCache<&'a File>;

/// The headers of a 64-bit file.
struct Image<'a> {
    data: Cache<'a>,
    headers: &'a pe::ImageNtHeaders64,
    tables: object::read::pe::DataDirectories<'a>,
    sections: SectionTable<'a>,
}

impl<'a> Image<'a> {
    fn parse(data: Cache<'a>) -> Option<Self> {
        let mut offset = pe::ImageDosHeader::parse(data).ok()?.nt_headers_offset().into();
        let (headers, tables) = pe::ImageNtHeaders64::parse(data, &mut offset).ok()?;
        Some(Self { data, headers, tables, sections: headers.sections(data, offset).ok()? })
    }

    /// The address and the size of one of the tables that the headers list.
    fn table(&self, index: usize) -> Option<(u32, u32)> {
        Some(self.tables.get(index)?.address_range())
    }

    /// The rows of the table at an address, until one cannot be read.
    fn rows<T: Pod>(&self, address: u32, limit: u32) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let (data, start) = (self.data, self.sections.pe_file_range_at(address));
        let offset =
            move |index| Some(u64::from(start?.0) + u64::from(index) * size_of::<T>() as u64);
        (0..limit).map_while(move |index| data.read_at(offset(index)?).ok())
    }

    fn name_at(&self, address: u32) -> Option<String> {
        let (start, room) = self.sections.pe_file_range_at(address)?;
        let range = u64::from(start)..u64::from(start) + u64::from(room);
        Some(text(self.data.read_bytes_at_until(range, 0).ok()?))
    }

    /// Each imported DLL's name, and the address of the list of its symbols.
    fn imports(&self) -> Vec<(String, u32)> {
        let Some((table, _)) = self.table(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) else {
            return Vec::new();
        };
        let rows = self.rows::<ImageImportDescriptor>(table, MAX_DLLS);
        let import = |row: &ImageImportDescriptor| {
            Some((self.name_at(row.name.get(LE))?, row.original_first_thunk.get(LE)))
        };
        rows.map_while(import).collect()
    }

    fn delayed_imports(&self) -> Vec<String> {
        let table = self.table(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT).into_iter();
        let rows =
            table.flat_map(|(table, _)| self.rows::<ImageDelayloadDescriptor>(table, MAX_DLLS));
        rows.map_while(|row| self.name_at(row.dll_name_rva.get(LE))).collect()
    }
}

/// `None` if the file does not start like a Windows program. The numbers are those of ELF.
pub fn architecture(file: &File) -> Option<Architecture> {
    let data = &ReadCache::new(file);
    let start = u64::from(pe::ImageDosHeader::parse(data).ok()?.nt_headers_offset());
    let [b'P', b'E', 0, 0, low, high] = *data.read_bytes_at(start, 6).ok()? else { return None };
    Some(match u16::from_le_bytes([low, high]) {
        0x8664 => Architecture { is_64: true, machine: 62 },
        0xaa64 => Architecture { is_64: true, machine: 183 },
        _ => Architecture { is_64: false, machine: 0 },
    })
}

/// `None` if the file is damaged or has 32 bits, for which there is no CUDA any more.
pub fn object(file: &File, name: &str) -> Option<Object> {
    let (architecture, data) = (architecture(file)?, ReadCache::new(file));
    let image = Image::parse(&data)?;
    if image.sections.max_section_file_offset() > file.metadata().ok()?.len() {
        return None;
    }
    let optional = image.headers.optional_header();
    Some(Object {
        architecture,
        is_program: !image
            .headers
            .file_header()
            .characteristics
            .get(LE)
            .contains(pe::IMAGE_FILE_DLL),
        // Windows knows a loaded DLL by its file's name.
        soname: Some(name.to_owned()),
        needed: image.imports().into_iter().map(|(name, _)| name).collect(),
        delayed: image.delayed_imports(),
        linker: Some((optional.major_linker_version(), optional.minor_linker_version())),
        ..Object::default()
    })
}

/// The symbols that `user` imports by name from the DLL `name`, and that `provider` does not export.
pub fn missing_exports(user: &File, name: &str, provider: &File) -> Option<Vec<String>> {
    let (user, provider) = (ReadCache::new(user), ReadCache::new(provider));
    let (user, provider) = (Image::parse(&user)?, Image::parse(&provider)?);
    let (exports, _) = provider.table(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
    let exports = provider.rows::<ImageExportDirectory>(exports, 1).next()?;
    let count = exports.number_of_names.get(LE).min(MAX_SYMBOLS);
    let names = provider.rows::<U32<LE>>(exports.address_of_names.get(LE), count);
    let exported: HashSet<_> =
        names.map(|at| provider.name_at(at.get(LE))).collect::<Option<_>>()?;

    let (_, list) = user.imports().into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
    let thunks = user.rows::<U64<LE>>(list, MAX_SYMBOLS).map(|thunk| thunk.get(LE));
    // An import by number has its top bit set. A name comes after a hint of two bytes.
    let addresses = thunks.take_while(|thunk| *thunk != 0).flat_map(u32::try_from);
    let imported = addresses.filter_map(|address| user.name_at(address.checked_add(2)?));
    Some(imported.filter(|symbol| !exported.contains(symbol)).collect())
}

/// The four numbers that Explorer shows as a file's version.
pub fn file_version(path: &Path) -> Option<[u16; 4]> {
    let file = File::open(path).ok()?;
    let data = ReadCache::new(&file);
    let image = Image::parse(&data)?;
    let (address, len) = image.table(pe::IMAGE_DIRECTORY_ENTRY_RESOURCE)?;
    let (start, room) = image.sections.pe_file_range_at(address)?;
    let resources =
        image.data.read_bytes_at(start.into(), len.min(room).min(MAX_RESOURCES).into()).ok()?;
    let at = memchr::memmem::find(resources, &VERSION_SIGNATURE)?;
    let numbers = resources.get(at + 8..at + 16)?;
    Some([2, 0, 6, 4].map(|at| u16::from_le_bytes([numbers[at], numbers[at + 1]])))
}

/// The driver's version in that of one of its DLLs. The last five digits of 32.0.15.6094 are 560.94.
pub fn driver_version_of_dll(path: &Path) -> Option<DriverVersion> {
    let [_, _, third, last] =
        file_version(path).filter(|[_, _, third, last]| *third >= 10 && *last < 10_000)?;
    DriverVersion::parse(&format!("{}.{:02}", third % 10 * 100 + last / 100, last % 100))
}
