//! GPU code of the user's, from a file or from source.

mod images;
mod load;
mod nvrtc;

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use cuready_image::Signature;

use self::images::{Code, MAX_SIZE};
pub(crate) use self::load::Loaded;
use crate::error::refuse;
use crate::{Kernel, Result, file};
pub(crate) use cuready_cache::Digest;

/// PTX, a cubin, a fatbin or CUDA C. Making one does not touch the driver: it is loaded on a GPU
/// when a kernel first runs there, and stays loaded. Its code is trusted as a shared library's is.
#[derive(Clone)]
pub struct Module(Arc<Inner>);

struct Inner {
    name: String,
    digest: Digest,
    content: Content,
}

enum Content {
    Built(Code),
    Source { text: String, options: Vec<String> },
}

impl Module {
    /// Reads a file. One whose name ends in `.cu` is CUDA C; the others are known by their content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let name = path.display().to_string();
        let unreadable = |error| file::problem(path, error);
        file::open(path)?.take(MAX_SIZE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cu")) {
            let folder =
                path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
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
        match Code::read(bytes) {
            Ok(code) => Ok(Self(Arc::new(Inner { name, digest, content: Content::Built(code) }))),
            Err(problem) => refuse!("{name}: {problem}"),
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
            refuse!("{name}: it holds a NUL, so it is not CUDA C in UTF-8");
        }
        let digest =
            cuready_cache::digest(&[b"source", text.as_bytes(), options.join("\0").as_bytes()]);
        Ok(Self(Arc::new(Inner { name, digest, content: Content::Source { text, options } })))
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Starts to describe one of its kernels. A C++ name outside any namespace need not be mangled.
    pub fn kernel(&self, name: impl Into<String>) -> Kernel {
        Kernel::new(self.clone(), name.into())
    }

    /// The bytes, or the source and its options, from which an equal module can be made.
    #[doc(hidden)]
    pub fn contents(&self) -> (&[u8], Option<&[String]>) {
        match &self.0.content {
            Content::Built(code) => (&code.file, None),
            Content::Source { text, options } => (text.as_bytes(), Some(options)),
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        self.0.digest
    }

    /// A kernel's declaration, if that can be known without a compiler.
    pub(crate) fn signature(&self, kernel: &str) -> Result<Option<&Signature>> {
        match &self.0.content {
            Content::Built(code) => find(code.signatures(), kernel, self.name()).map(Some),
            Content::Source { .. } => Ok(None),
        }
    }
}

/// The first of these kernels with that name, mangled or not.
fn find<'a>(
    kernels: impl Iterator<Item = &'a Signature> + Clone,
    name: &str,
    module: &str,
) -> Result<&'a Signature> {
    let mangled = format!("_Z{}{name}", name.len());
    let mut like = kernels.clone().filter(|it| it.name.starts_with(&mangled));
    let only = like.next().filter(|first| like.all(|other| other.name == first.name));
    if let Some(found) = kernels.clone().find(|it| it.name == name).or(only) {
        return Ok(found);
    }
    let mut names: Vec<_> = kernels.map(|it| it.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let more = if names.len() > 20 { " and more" } else { "" };
    names.truncate(20);
    refuse!("{module} has no kernel {name:?}; it has {names:?}{more}")
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.name()).finish()
    }
}
