//! A user's GPU code, from a file or from source.

mod images;
pub mod nvrtc;

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub use cuready_cache::Digest;
use cuready_image::Signature;

use self::images::MAX_SIZE;
pub use self::images::{ModuleFile, ModuleImage};
use crate::error::bail;
use crate::{Result, file};

/// PTX, a cubin, a fatbin or CUDA C. Making one does not touch the driver: it is loaded on a GPU
/// when a kernel first runs there, and stays loaded. Its code is trusted as a shared library's is.
#[derive(Clone)]
pub struct Module(Arc<ModuleData>);

struct ModuleData {
    name: String,
    digest: Digest,
    content: Content,
}

pub enum Content {
    Built(ModuleFile),
    Source { text: String, options: Vec<String> },
}

impl Module {
    /// Reads a file. A name that ends in `.cu` means CUDA C, and the other formats are recognised
    /// by their content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let name = path.display().to_string();
        let unreadable = |error| file::problem(path, error);
        file::open(path)?.take(MAX_SIZE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu")) {
            let folder = path
                .parent()
                .filter(|parent| !parent.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            let include =
                format!("-I{}", std::path::absolute(folder).map_err(unreadable)?.display());
            return Self::from_source(name, String::from_utf8_lossy(&bytes), [include]);
        }
        Self::from_bytes(name, bytes)
    }

    /// Takes PTX, a cubin or a fatbin. Errors and findings call it `name`.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let (name, bytes) = (name.into(), bytes.into());
        let digest = cuready_cache::digest(&[b"built", &bytes]);
        match ModuleFile::read(bytes) {
            Ok(code) => {
                Ok(Self(Arc::new(ModuleData { name, digest, content: Content::Built(code) })))
            }
            Err(problem) => bail!("{name}: {problem}"),
        }
    }

    /// Takes several forms of the same PTX, of which each GPU gets the one that fits it best.
    #[cfg(feature = "python-kernels")]
    pub(crate) fn from_forms(name: &str, texts: &[String]) -> Result<Self> {
        let digest = cuready_cache::digest(&Vec::from_iter(texts.iter().map(String::as_bytes)));
        match ModuleFile::of_forms(texts) {
            Ok(code) => Ok(Self(Arc::new(ModuleData {
                name: name.to_owned(),
                digest,
                content: Content::Built(code),
            }))),
            Err(problem) => bail!("{name}: {problem}"),
        }
    }

    /// Takes CUDA C, which NVRTC compiles for each GPU with these options.
    pub fn from_source(
        name: impl Into<String>,
        text: impl Into<String>,
        options: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let (name, text, options) = (name.into(), text.into(), Vec::from_iter(options));
        let text = text.strip_prefix('\u{feff}').map_or(text.clone(), str::to_owned);
        if text.contains('\0') {
            bail!("{name}: it contains a NUL byte; CUDA C must be UTF-8 text");
        }
        let digest =
            cuready_cache::digest(&[b"source", text.as_bytes(), options.join("\0").as_bytes()]);
        Ok(Self(Arc::new(ModuleData { name, digest, content: Content::Source { text, options } })))
    }

    /// The module's name in errors and findings.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The bytes, or the source and its options, from which an equal module can be made.
    #[doc(hidden)]
    pub fn contents(&self) -> (&[u8], Option<&[String]>) {
        match &self.0.content {
            Content::Built(code) => (code.bytes(), None),
            Content::Source { text, options } => (text.as_bytes(), Some(options)),
        }
    }

    pub(crate) fn content(&self) -> &Content {
        &self.0.content
    }

    pub(crate) fn digest(&self) -> Digest {
        self.0.digest
    }

    /// A kernel's declaration, if that can be known without a compiler.
    pub(crate) fn signature(&self, kernel: &str) -> Result<Option<&Signature>> {
        match &self.0.content {
            Content::Built(code) => find_kernel(code.signatures(), kernel, self.name()).map(Some),
            Content::Source { .. } => Ok(None),
        }
    }
}

/// Finds a kernel by its exact name or, if only one C++ kernel has that name, by its unmangled one.
pub fn find_kernel<'a>(
    kernels: impl Iterator<Item = &'a Signature> + Clone,
    name: &str,
    module: &str,
) -> Result<&'a Signature> {
    let mangled = format!("_Z{}{name}", name.len());
    // A fatbin's cubin does not show a pointer that its PTX does.
    let telling = kernels.clone().filter(|kernel| kernel.starts_with_pointer);
    let kernels = telling.chain(kernels);
    let mut candidates = kernels.clone().filter(|kernel| kernel.name.starts_with(&mangled));
    let only = candidates.next().filter(|first| candidates.all(|other| other.name == first.name));
    if let Some(found) = kernels.clone().find(|kernel| kernel.name == name).or(only) {
        return Ok(found);
    }
    let mut names: Vec<_> = kernels.map(|kernel| kernel.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let more = if names.len() > 20 { " and more" } else { "" };
    names.truncate(20);
    bail!("{module} has no kernel {name:?}; it has {names:?}{more}")
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.name()).finish()
    }
}
