//! Writes a jar, a wheel or another zip again with some members replaced.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cuready_scan::{member_name, row_path};
use sha2::{Digest, Sha256};
use zip::{ZipArchive, ZipWriter};

const MAX_RECORD: u64 = 256 << 20;

pub struct Archive {
    file: File,
    zip: ZipArchive<BufReader<File>>,
    /// Each member's path, as a scan spells it.
    pub names: Vec<String>,
}

/// A jar's or a wheel's signature, which no longer holds once a member has changed.
pub fn is_signature(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let of_jar = upper.strip_prefix("META-INF/").is_some_and(|rest| {
        !rest.contains('/') && [".SF", ".RSA", ".DSA", ".EC"].iter().any(|it| rest.ends_with(it))
    });
    of_jar || [".jws", ".p7s"].iter().any(|it| name.strip_suffix(it).is_some_and(is_record))
}

fn is_record(name: &str) -> bool {
    name.strip_suffix(".dist-info/RECORD").is_some_and(|stem| !stem.contains('/'))
}

/// What follows the path in a file's row of `RECORD`.
fn recorded(mut file: &File) -> io::Result<String> {
    let (mut hash, mut buffer, mut len) = (Sha256::new(), vec![0; 1 << 20], 0);
    file.rewind()?;
    while let read @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..read]);
        len += read;
    }
    Ok(format!("sha256={},{len}", URL_SAFE_NO_PAD.encode(hash.finalize())))
}

impl Archive {
    /// `None` if the file is not a zip.
    pub fn open(file: &File) -> io::Result<Option<Self>> {
        // A tar that ends in a zip would pass for one.
        if !matches!(&crate::read_span(file, 0..2)?[..], b"PK" | b"#!") {
            return Ok(None);
        }
        let mut zip = ZipArchive::new(BufReader::new(file.try_clone()?))?;
        let count = zip.len();
        let name = |index| Ok(member_name(zip.by_index_raw(index)?.name_raw()));
        let names = (0..count).map(name).collect::<io::Result<_>>()?;
        Ok(Some(Self { file: file.try_clone()?, zip, names }))
    }

    pub fn extract(&mut self, index: usize) -> io::Result<File> {
        let mut copy = crate::scratch()?;
        let mut member = self.zip.by_index(index)?;
        let len = member.size();
        io::copy(&mut (&mut member).take(len), &mut BufWriter::with_capacity(1 << 20, &mut copy))?;
        // The checksum is tested on reaching the end.
        if member.read(&mut [0])? != 0 || copy.metadata()?.len() != len {
            return Err(io::Error::other("the member does not match its size in the zip"));
        }
        Ok(copy)
    }

    /// Other members are copied as they are stored. Signatures are left out, and `RECORD` follows.
    pub fn write(&mut self, replaced: &BTreeMap<usize, File>, copy: &File) -> io::Result<()> {
        let mut out = BufWriter::new(copy);
        let start = |index| Ok(self.zip.by_index_raw(index)?.header_start());
        let starts: Vec<_> = (0..self.names.len()).map(start).collect::<io::Result<_>>()?;
        // An executable jar has a script before its first member.
        crate::copy_span(&self.file, 0..starts.into_iter().min().unwrap_or(0), &mut out)?;
        let mut writer = ZipWriter::new(out);
        writer.set_raw_comment(self.zip.comment().into())?;
        for index in
            (0..self.names.len()).filter(|it| !is_signature(&self.names[*it])).collect::<Vec<_>>()
        {
            let record =
                is_record(&self.names[index]).then(|| self.record(index, replaced)).transpose()?;
            let member = self.zip.by_index_raw(index)?;
            let (mut content, len): (Box<dyn Read>, _) = match (replaced.get(&index), &record) {
                (Some(mut file), _) => (Box::new(file), file.rewind().and(file.metadata())?.len()),
                (None, Some(record)) => (Box::new(record.as_bytes()), record.len() as u64),
                (None, None) => {
                    writer.raw_copy_file(member)?;
                    continue;
                }
            };
            writer.start_file(member.name()?, member.options().large_file(len >= 1 << 31))?;
            io::copy(&mut content, &mut writer)?;
        }
        writer.finish()?.flush()
    }

    fn record(&mut self, index: usize, replaced: &BTreeMap<usize, File>) -> io::Result<String> {
        let mut text = String::new();
        let member = self.zip.by_index(index)?;
        if member.size() > MAX_RECORD {
            return Err(io::Error::other("its RECORD is larger than 256 MiB"));
        }
        member.take(MAX_RECORD).read_to_string(&mut text)?;
        let files: BTreeMap<_, _> =
            replaced.iter().map(|(index, file)| (&self.names[*index], file)).collect();
        let rewrite = |line: &str| {
            let row = line.trim_end_matches(['\r', '\n']);
            let file = row_path(row).and_then(|path| files.get(&member_name(path.as_bytes())));
            Ok(match file.zip(row.rsplitn(3, ',').nth(2)) {
                Some((file, path)) => format!("{path},{}{}", recorded(file)?, &line[row.len()..]),
                None => line.to_owned(),
            })
        };
        text.split_inclusive('\n').map(rewrite).collect()
    }
}
