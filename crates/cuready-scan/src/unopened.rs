//! Files that can hold GPU code, but that no reader opens. They must not pass for files without any.

use cuready_catalogue::formats::magic;
use memchr::memmem;

use cuready_model::path::innermost_name;

const LTO_IR_MAGIC: &[u8] = b"\xed\x43\x4e\x7f";
pub const DAMAGED_OR_UNKNOWN: &str = "damaged, or in a format that cuready does not read";

/// A format without a reader.
pub struct Format {
    /// What to call a file in it.
    pub name: &'static str,
    /// The command that unpacks the file `{file}` to a new `unpacked`, if a common one does.
    pub unpack: Option<&'static str>,
    /// It only compresses one file, which is far more often data than code.
    is_single_file: bool,
}

const fn archive(name: &'static str, unpack: &'static str) -> Format {
    Format { name, unpack: Some(unpack), is_single_file: false }
}

const fn compression(name: &'static str, unpack: &'static str) -> Format {
    Format { name, unpack: Some(unpack), is_single_file: true }
}

const fn closed(name: &'static str) -> Format {
    Format { name, unpack: None, is_single_file: false }
}

const SEVEN_ZIP: &str = "7z x -ounpacked {file}";
const BSDTAR: &str = "mkdir unpacked && bsdtar -xf {file} -C unpacked";

/// Each format with the offset and the bytes of its magic number.
const FORMATS: &[(usize, &[u8], Format)] = &[
    (0, magic::SEVEN_ZIP, archive("a 7z archive", SEVEN_ZIP)),
    (0, magic::RAR, archive("a RAR archive", BSDTAR)),
    (0, b"\xed\xab\xee\xdb", archive("an RPM package", BSDTAR)),
    (0, b"MSCF\0\0\0\0", archive("a Windows cabinet", BSDTAR)),
    (0, b"xar!\0\x1c", archive("a xar archive", BSDTAR)),
    (0, b"MSWIM\0\0\0", archive("a Windows image", SEVEN_ZIP)),
    (0, b"PK\x07\x08PK", archive("part of a split zip", SEVEN_ZIP)),
    (0, b"hsqs", archive("a squashfs image", "unsquashfs -d unpacked {file}")),
    (32, b"SIF_MAGIC", archive("a SIF image", "apptainer build --sandbox unpacked {file}")),
    (1024, b"\xe2\xe1\xf5\xe0", archive("an EROFS image", "fsck.erofs --extract=unpacked {file}")),
    (0, b"QFI\xfb", closed("a qcow disk image")),
    (0, magic::LZ4, compression("an LZ4 file", "lz4 -d {file} unpacked")),
    (0, b"\x02\x21\x4c\x18", compression("an LZ4 file", "lz4 -d {file} unpacked")),
    (0, magic::LZIP, compression("an lzip file", "lzip -d -o unpacked {file}")),
    (0, b"\x89LZO\0", compression("an lzop file", "lzop -d -o unpacked {file}")),
    (0, magic::COMPRESS, compression("a file made by compress", "gzip -dc < {file} > unpacked")),
];
const CPIO: Format = archive("a cpio archive", BSDTAR);
const ISO: Format = archive("an ISO image", BSDTAR);
const MAKESELF: Format =
    archive("a self-extracting installer", "sh {file} --noexec --target unpacked");
const CONDA_INSTALLER: Format = closed("a conda installer");
const APP_IMAGE: Format = archive("an AppImage", SEVEN_ZIP);
const UPX: Format = archive("a program packed by UPX", "upx -d -o unpacked {file}");
/// Its mark is at the file's end, so [`recognise`] does not see it.
pub const PYINSTALLER: Format = closed("a program packed by PyInstaller");

/// The format of a file that starts with `head`, if it is one without a reader.
pub fn recognise(head: &[u8], path: &str) -> Option<&'static Format> {
    if head.starts_with(b"\x7fELF") {
        return packed_program(head);
    }
    let has_magic =
        |offset: usize, magic| head.get(offset..).is_some_and(|at| at.starts_with(magic));
    if let Some((.., format)) = FORMATS.iter().find(|(offset, magic, _)| has_magic(*offset, *magic))
    {
        return Some(format);
    }
    let is_script_with = |words| head.starts_with(b"#!") && memmem::find(head, words).is_some();
    match head {
        _ if is_cpio(head) => Some(&CPIO),
        // An ISO image starts with 32 KiB that can hold anything.
        _ if path.ends_with(".iso") && head.contains(&0) => Some(&ISO),
        _ if is_script_with(b"was generated using Makeself") => Some(&MAKESELF),
        _ if is_script_with(b"Created by constructor") => Some(&CONDA_INSTALLER),
        _ => None,
    }
}

/// An ELF file that only unpacks the real program.
fn packed_program(head: &[u8]) -> Option<&'static Format> {
    // UPX leaves no section table, and puts its mark behind the segment table.
    let has_no_sections = head.get(60..62) == Some(&[0, 0]);
    match head.get(8..11)? {
        b"AI\x01" | b"AI\x02" => Some(&APP_IMAGE),
        _ => (has_no_sections && memmem::find(head, b"UPX!").is_some()).then_some(&UPX),
    }
}

fn is_cpio(head: &[u8]) -> bool {
    let is_header = |header: &[u8]| header.iter().all(u8::is_ascii_hexdigit);
    head.starts_with(b"07070") && head.get(..76).is_some_and(is_header) && head.contains(&0)
}

impl Format {
    /// Whether a file in this format is worth a mention when it is only found among others.
    pub fn is_worth_noting(&self, path: &str) -> bool {
        !self.is_single_file || is_named_like_code(path)
    }
}

/// Whether the name is that of GPU code, a library or an archive, perhaps compressed.
pub fn is_named_like_code(path: &str) -> bool {
    let mut endings = innermost_name(path).split('.').skip(1);
    is_named_like_package(path)
        || endings.any(|ending| {
            matches!(ending, "so" | "dll" | "pyd" | "a" | "tar" | "ptx" | "cubin" | "fatbin")
        })
}

/// Whether the name is one that only archives and GPU code have. A `.so` can be a linker script.
pub fn is_named_like_package(path: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        ".whl", ".conda", ".deb", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz",
        ".tar.zst", ".tar.br", ".tar", ".cubin", ".fatbin",
    ];
    // macOS keeps a file's attributes in `._NAME`.
    ENDINGS.iter().any(|ending| path.ends_with(ending)) && !innermost_name(path).starts_with("._")
}

/// What was left in a file's place by a checkout or a download that did not fetch it.
#[derive(Clone, Copy, PartialEq)]
pub enum Placeholder {
    LfsPointer,
    WebPage,
}

impl Placeholder {
    pub fn recognise(head: &[u8]) -> Option<Self> {
        let text = head.strip_prefix(cuready_image::ptx::BYTE_ORDER_MARK).unwrap_or(head);
        let starts_with = |start: &str| {
            let first = text.trim_ascii_start().get(..start.len());
            first.is_some_and(|first| first.eq_ignore_ascii_case(start.as_bytes()))
        };
        if starts_with(magic::GIT_LFS_POINTER) {
            return Some(Self::LfsPointer);
        }
        (starts_with("<!doctype html") || starts_with("<html")).then_some(Self::WebPage)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::LfsPointer => "a Git LFS pointer",
            Self::WebPage => "a web page",
        }
    }
}

fn is_in_package(path: &str) -> bool {
    path.contains(".whl!") || path.contains("site-packages/")
}

/// What a file in no known format is, if its name shows that it should have been in one.
pub fn misnamed(head: &[u8], path: &str) -> Option<&'static str> {
    match Placeholder::recognise(head) {
        // `libfoo.so.html` is a page about a library.
        Some(_) if path.ends_with(".html") => None,
        Some(placeholder) => is_named_like_code(path).then(|| placeholder.name()),
        // The Windows wheels of NumPy and SciPy each hold an empty file that is named like themselves.
        None if head.is_empty() && path.ends_with("-win_amd64.whl") && is_in_package(path) => None,
        None if head.iter().all(|byte| *byte == 0) => {
            let is_code = path.ends_with(".so") || path.ends_with(".ptx");
            (is_code || is_named_like_package(path)).then_some("empty")
        }
        // PyTorch's older checkpoints are pickles, and often named so.
        None if path.ends_with(".tar") && head.starts_with(b"\x80") => None,
        // NVSHMEM has bare LTO IR in a `.fatbin`. That is input for a linker, which no driver loads.
        None if head.starts_with(LTO_IR_MAGIC) => None,
        None => is_named_like_package(path).then_some(DAMAGED_OR_UNKNOWN),
    }
}

/// Whether a file that starts so is text, in whatever encoding of single bytes or UTF-8.
pub fn is_text(head: &[u8]) -> bool {
    head.iter().all(|byte| !byte.is_ascii_control() || b"\t\n\x0b\x0c\r\x1b".contains(byte))
}
