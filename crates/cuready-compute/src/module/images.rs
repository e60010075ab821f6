//! Reads the images in a file of GPU code. The driver trusts the lengths in their headers, so they
//! are checked here before it sees them.

use cuready_arch::{Compression, Image, ImageKind};
use cuready_image::{Malformed, Signature, cubin, fatbin, ptx};

/// The limit on a file's size, and on that of all its images once they are unpacked.
pub const MAX_SIZE: u64 = 1 << 30;
const TOO_LARGE: Malformed = Malformed("it holds more than 1 GiB of GPU code");

pub struct ModuleFile {
    /// This is private so that it cannot change after its lengths have been checked.
    file: Vec<u8>,
    pub images: Vec<ModuleImage>,
}

pub struct ModuleImage {
    pub image: Image,
    /// `None` for an image that only the driver can take out of the file.
    bytes: Option<Vec<u8>>,
    pub kernels: Vec<Signature>,
}

impl ModuleImage {
    pub fn bytes(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }

    fn ptx(text: &[u8]) -> Result<Self, Malformed> {
        let text = text.strip_prefix(ptx::BYTE_ORDER_MARK).unwrap_or(text);
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
        let image = ptx::header(text).ok_or(Malformed("it is not PTX, a cubin or a fatbin"))?;
        let mut outline = ptx::Outline::default();
        outline.feed(text);
        outline.finish()?;
        Ok(Self { image, bytes: Some(text.to_vec()), kernels: Signature::of_ptx(text) })
    }

    fn cubin(bytes: &[u8]) -> Result<Self, Malformed> {
        let header = cubin::Header::parse(bytes)?.complete(bytes);
        if header.len > bytes.len() as u64 {
            return Err(Malformed("the cubin is cut short"));
        }
        Ok(Self {
            image: header.image,
            bytes: Some(bytes.to_vec()),
            kernels: Signature::of_cubin(bytes),
        })
    }

    fn packed(image: Image) -> Self {
        Self { image, bytes: None, kernels: Vec::new() }
    }
}

fn of_fatbin(file: &[u8]) -> Result<Vec<ModuleImage>, Malformed> {
    let (mut images, mut allowance) = (Vec::new(), MAX_SIZE);
    for (entry, header, payload) in fatbin::entries(file)? {
        let read = if let ImageKind::Ptx(_) = entry.image.kind {
            ModuleImage::ptx
        } else if entry.image.is_sass() {
            ModuleImage::cubin
        } else {
            if entry.is_group() {
                images.extend(
                    entry.members(header)?.into_iter().map(|(image, _)| ModuleImage::packed(image)),
                );
            }
            continue;
        };
        allowance = allowance.checked_sub(entry.code_len).ok_or(TOO_LARGE)?;
        let unpacked = read(&entry.decode(payload).ok_or(Malformed("a fatbin entry is damaged"))?)?;
        // Only the entry's header says that code is for a family, as `sm_100f` is. The image is
        // passed on uncompressed, so it also fits drivers that lack the compression.
        let image =
            Image { target: entry.image.target, compression: Compression::None, ..unpacked.image };
        images.push(ModuleImage { image, ..unpacked });
    }
    Ok(images)
}

impl ModuleFile {
    pub fn read(file: Vec<u8>) -> Result<Self, Malformed> {
        let images = match &file[..] {
            [] => return Err(Malformed("it is empty")),
            _ if file.len() as u64 > MAX_SIZE => return Err(TOO_LARGE),
            _ if file.starts_with(&fatbin::MAGIC) => of_fatbin(&file)?,
            _ if cubin::is_cubin(&file) => vec![ModuleImage::cubin(&file)?],
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                return Err(Malformed("it is UTF-16; save it as UTF-8"));
            }
            _ => vec![ModuleImage::ptx(&file)?],
        };
        if images.is_empty() {
            return Err(Malformed("the fatbin holds neither machine code nor PTX"));
        }
        Ok(Self { file, images })
    }

    #[cfg(feature = "python-kernels")]
    pub fn of_forms(texts: &[String]) -> Result<Self, Malformed> {
        let images =
            texts.iter().map(|text| ModuleImage::ptx(text.as_bytes())).collect::<Result<_, _>>()?;
        Ok(Self { file: texts[0].clone().into(), images })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    pub fn signatures(&self) -> impl Iterator<Item = &Signature> + Clone {
        self.images.iter().flat_map(|image| &image.kernels)
    }
}
