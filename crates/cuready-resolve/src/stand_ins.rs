//! Wheels that hold only metadata. They let uv resolve a package that it could otherwise only build,
//! or that is installed and on no index. They are never installed.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use pep508_rs::pep440_rs::Version;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// Writes a stand-in into the folder. `tags` end its name, and `requirements` are its `Requires-Dist` lines.
pub fn write(
    folder: &Path,
    name: &str,
    version: &Version,
    tags: &str,
    requirements: &[String],
) -> io::Result<()> {
    let stem = format!("{}-{version}", name.replace('-', "_"));
    // Of two wheels with the same tags, uv takes the one with the higher build number.
    let mut wheel = ZipWriter::new(File::create(folder.join(format!("{stem}-9999-{tags}.whl")))?);
    wheel.start_file(format!("{stem}.dist-info/METADATA"), SimpleFileOptions::default())?;
    write!(wheel, "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")?;
    requirements.iter().try_for_each(|line| writeln!(wheel, "Requires-Dist: {line}"))?;
    // Some releases of uv unpack a local wheel to read it, and then insist on this file.
    wheel.start_file(format!("{stem}.dist-info/RECORD"), SimpleFileOptions::default())?;
    writeln!(wheel, "{stem}.dist-info/METADATA,,\n{stem}.dist-info/RECORD,,")?;
    wheel.finish()?;
    Ok(())
}
