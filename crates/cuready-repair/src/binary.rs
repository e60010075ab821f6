//! Repairs one file that holds GPU code itself: PTX, a fatbin, a program or a library.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cuready_arch::{Branch, Compression, CudaVersion, Image};
use cuready_diagnose::program::Library;
use cuready_image::ptx;
use cuready_model::inventory::{Binary, Form};
use cuready_os::file::FileExt;
use cuready_scan::{Piece, Site};
use memchr::memmem;
use rayon::prelude::*;

use crate::assembler::CompilerOptions;
use crate::container::Container;
use crate::elf::ExtensibleElf;
use crate::error::RepairError;
use crate::hazard::Hazard;
use crate::lowering::{CompilePolicy, Retargeter};
use crate::{Attempt, ChangeLog, ImageChange, Obstacle, RepairProgress, read_span};

/// The longest PTX text that is read from a program's data.
const MAX_STRING: u64 = 64 << 20;

/// New bytes for a span of the file.
struct Edit {
    span: Range<u64>,
    bytes: Vec<u8>,
}

/// The repair of one file, before it is written.
#[derive(Default)]
pub struct RepairedFile {
    pub log: ChangeLog,
    /// The images that each changed container held before, and those that it holds now.
    pub new_images: Vec<(Vec<Image>, Vec<Image>)>,
    /// The obstacles of modules that were left unrepaired, because the file probably works without them.
    pub skipped: Vec<Obstacle>,
    edits: Vec<Edit>,
    /// Whether the file is only PTX or a fatbin. Nothing points into such a file, so its parts may shift.
    is_standalone: bool,
    elf: Option<ExtensibleElf>,
}

/// The repair of one container or one PTX text in a file.
struct RepairedPiece {
    log: ChangeLog,
    /// The images that the piece holds afterwards.
    images: Vec<Image>,
    edit: Edit,
}

/// Works out the repair of one file.
pub struct FileRepairer<'a> {
    pub retargeter: Retargeter<'a>,
    pub binary: &'a Binary,
    pub library: Library<'a>,
    pub is_in_archive: bool,
    /// False if the repair will not be written, so that its bytes need not be encoded.
    pub keeps_bytes: bool,
    pub progress: &'a RepairProgress,
}

impl FileRepairer<'_> {
    /// An obstacle that the inventory already shows, so that the file need not be read again.
    pub fn obstacle_in_inventory(&self) -> Option<Obstacle> {
        let is_too_new = |toolkit: &CudaVersion| {
            self.retargeter.driver.is_some_and(|driver| driver < toolkit.runtime_branch())
        };
        if let Some(toolkit) = self.library.toolkit.filter(is_too_new) {
            return Some(Obstacle::RuntimeTooNew(toolkit));
        }
        let needed =
            self.binary.code.all().filter(|container| self.library.needs(&container.images));
        needed
            .into_iter()
            .find_map(|container| self.retargeter.obstacle_in_headers(&container.images, false))
    }

    pub fn run(&self, file: &File) -> Attempt<RepairedFile> {
        let pieces = cuready_scan::pieces(file)?;
        let is_standalone = self.binary.form == Form::Image;
        if pieces.is_empty() && is_standalone {
            return self.repair_ptx_file(file);
        }
        let mut repaired = RepairedFile {
            is_standalone,
            elf: ExtensibleElf::read(file),
            ..RepairedFile::default()
        };
        // If nvcc's start-up code registers kernels, other code in the file's data is repaired only
        // where the verdict rests on it. The library presumably loads the rest on the GPUs that it suits.
        let has_registered =
            pieces.iter().any(|piece| piece.site == Site::Registered && piece.has_kernels);
        let (inputs, others): (Vec<_>, Vec<_>) =
            pieces.iter().partition(|piece| piece.site == Site::LinkInput);
        let own = others.into_iter().filter(|piece| {
            piece.site == Site::Registered || !has_registered || self.library.needs(&piece.images)
        });
        if let Err(obstacle) = self.repair_pieces(file, own.collect(), &mut repaired)? {
            return Ok(Err(obstacle));
        }
        let dropped =
            self.library.toolkit.filter(|toolkit| self.retargeter.gpu.is_dropped_by(*toolkit));
        repaired.log.hazards.extend(dropped.map(Hazard::ToolkitDroppedGpu));
        // If device-linked code does not fit the GPU, the driver links the PTX of the link's inputs
        // again. So those inputs are repaired in its place.
        let is_relinked = |obstacle: &Obstacle| matches!(obstacle, Obstacle::NoPtx(_));
        if let Some(at) =
            repaired.skipped.iter().position(is_relinked).filter(|_| !inputs.is_empty())
        {
            repaired.skipped.remove(at);
            return Ok(self.repair_pieces(file, inputs, &mut repaired)?.map(|()| repaired));
        }
        Ok(Ok(repaired))
    }

    fn repair_pieces(
        &self,
        file: &File,
        mut pieces: Vec<&Piece>,
        repaired: &mut RepairedFile,
    ) -> Attempt<()> {
        pieces.retain(|piece| !self.retargeter.fits(&piece.images, piece.site == Site::LinkInput));
        self.progress.total.fetch_add(pieces.len() as u64, Relaxed);
        let is_fatal = |piece: &Piece, obstacle: &Obstacle| {
            piece.has_kernels && self.library.needs(&piece.images)
                || matches!(obstacle, Obstacle::CubOrThrust(..)) && !self.library.selects_by_gpu
        };
        // The first fatal obstacle in the file's order is reported, whichever thread meets it.
        let first_fatal = AtomicUsize::new(usize::MAX);
        let repair = |(index, piece): (usize, &&Piece)| {
            let result = (index < first_fatal.load(Relaxed))
                .then(|| self.repair_piece(file, piece, repaired))?;
            let ends_the_repair = match &result {
                Ok(Ok(_)) => false,
                Ok(Err(obstacle)) => is_fatal(piece, obstacle),
                Err(_) => true,
            };
            if ends_the_repair {
                first_fatal.fetch_min(index, Relaxed);
            }
            self.progress.done.fetch_add(1, Relaxed);
            Some((index, result))
        };
        let mut results: Vec<_> =
            pieces.iter().enumerate().par_bridge().filter_map(repair).collect();
        results.sort_by_key(|(index, _)| *index);
        for (index, result) in results {
            match (pieces[index], result?) {
                (piece, Ok(change)) => repaired.add(piece.images.clone(), change),
                (piece, Err(obstacle)) if is_fatal(piece, &obstacle) => return Ok(Err(obstacle)),
                (piece, Err(obstacle)) => {
                    repaired.skipped.extend(piece.has_kernels.then_some(obstacle))
                }
            }
        }
        Ok(Ok(()))
    }

    fn repair_piece(
        &self,
        file: &File,
        piece: &Piece,
        repaired: &RepairedFile,
    ) -> Attempt<RepairedPiece> {
        let (span, is_link_input) = (piece.span.clone(), piece.site == Site::LinkInput);
        let obstacle = match piece.site {
            Site::String => return self.repair_embedded_ptx(file, piece),
            _ if !piece.is_container => Some(Obstacle::NoPtx(piece.images.clone())),
            _ => self.retargeter.obstacle_in_headers(&piece.images, is_link_input),
        };
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle));
        }
        let old = read_span(file, span.clone())?;
        let at = |error| RepairError::AtOffset { offset: span.start, error: Box::new(error) };
        let mut container = Container::read(&old, is_link_input).map_err(at)?;
        let log = match container.repair(&self.retargeter).map_err(at)? {
            Ok(log) => log,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let can_grow = repaired.is_standalone
            || repaired.elf.as_ref().is_some_and(|elf| elf.can_move(span.start));
        let mut bytes =
            if can_grow && !self.keeps_bytes { Vec::new() } else { container.bytes(None)? };
        if !can_grow && bytes.len() > old.len() {
            let reads_zstd = self.retargeter.driver.is_none_or(|driver| driver >= Branch::ZSTD);
            bytes = container.bytes(Some(if reads_zstd {
                Compression::Zstd
            } else {
                Compression::Lz4
            }))?;
            if bytes.len() > old.len() {
                let (old_len, new_len) = (old.len(), bytes.len());
                return Ok(Err(Obstacle::CannotGrow { offset: span.start, old_len, new_len }));
            }
        }
        Ok(Ok(RepairedPiece { log, images: container.images(), edit: Edit { span, bytes } }))
    }

    /// Repairs PTX that is a string in a program's data. The string keeps its length, because the
    /// program may have that compiled in.
    fn repair_embedded_ptx(&self, file: &File, piece: &Piece) -> Attempt<RepairedPiece> {
        let (start, len) = (piece.span.start, file.metadata()?.len());
        let mut wanted = 64 << 10;
        let mut text = loop {
            let mut bytes = read_span(file, start..len.min(start + wanted))?;
            let next = memmem::find(&bytes[1..], b".version ").map(|at| at + 1);
            let end = bytes
                .iter()
                .position(|byte| *byte == 0 || *byte > 0x7f)
                .into_iter()
                .chain(next)
                .min();
            if end.is_some() || start + wanted >= len || wanted >= MAX_STRING {
                bytes.truncate(end.unwrap_or(bytes.len()));
                break bytes;
            }
            wanted *= 4;
        };
        text.truncate(memchr::memrchr(b'}', &text).map_or(text.len(), |at| at + 1));
        let span = start..start + text.len() as u64;
        Ok(self.repair_ptx(&text, piece.images[0], CompilePolicy::Never, span)?.and_then(
            |mut change| {
                if change.edit.bytes.len() > text.len() {
                    return Err(Obstacle::NoRoomForHeader);
                }
                change.edit.bytes.resize(text.len(), b' ');
                Ok(change)
            },
        ))
    }

    fn repair_ptx_file(&self, file: &File) -> Attempt<RepairedFile> {
        let span = 0..file.metadata()?.len();
        let bytes = read_span(file, span.clone())?;
        let unmarked = bytes.strip_prefix(ptx::BYTE_ORDER_MARK).unwrap_or(&bytes);
        let (text, rest) = unmarked.split_at(memchr::memchr(0, unmarked).unwrap_or(unmarked.len()));
        let Some(built) = ptx::header(text) else {
            return Ok(Err(Obstacle::NoPtx(self.library.images().into_iter().collect())));
        };
        let mut repaired = RepairedFile { is_standalone: true, ..RepairedFile::default() };
        if unmarked.len() < bytes.len() {
            repaired
                .log
                .changes
                .push(ImageChange::reencoding("UTF-8 with a byte order mark", "plain text"));
        }
        if self.retargeter.fits(&[built], false) {
            repaired.edits.push(Edit { span, bytes: unmarked.to_vec() });
            return Ok(Ok(repaired));
        }
        // The code that loads PTX from a wheel or a jar may read it as text, which a cubin is not.
        let policy =
            if self.is_in_archive { CompilePolicy::Never } else { CompilePolicy::AsLastResort };
        Ok(self.repair_ptx(text, built, policy, span)?.map(|mut change| {
            if !change.images[0].is_sass() {
                change.edit.bytes.extend(rest);
            }
            repaired.add(vec![built], change);
            repaired
        }))
    }

    fn repair_ptx(
        &self,
        text: &[u8],
        built: Image,
        policy: CompilePolicy,
        span: Range<u64>,
    ) -> Attempt<RepairedPiece> {
        Ok(self.retargeter.lower(text, built, &CompilerOptions::default(), policy)?.map(
            |lowered| {
                let cubin = cuready_image::cubin::Header::parse(&lowered.code).ok();
                let image =
                    cubin.map_or(lowered.image, |header| header.complete(&lowered.code).image);
                let changes = vec![ImageChange::lowering(built, image, lowered.check)];
                RepairedPiece {
                    log: ChangeLog { changes, hazards: lowered.hazards },
                    images: vec![image],
                    edit: Edit { span, bytes: lowered.code },
                }
            },
        ))
    }
}

impl RepairedFile {
    fn add(&mut self, before: Vec<Image>, RepairedPiece { log, images, edit }: RepairedPiece) {
        self.log.changes.extend(log.changes);
        self.log.hazards.extend(log.hazards);
        self.new_images.push((before, images));
        self.edits.push(edit);
    }

    /// Writes the repaired file into an empty one.
    pub fn write(&self, source: &File, mut copy: &File) -> io::Result<()> {
        let len = source.metadata()?.len();
        if self.is_standalone {
            let mut done = 0;
            for Edit { span, bytes } in &self.edits {
                crate::copy_span(source, done..span.start, &mut copy)?;
                copy.write_all(bytes)?;
                done = span.end;
            }
            return crate::copy_span(source, done..len, &mut copy);
        }
        crate::copy_span(source, 0..len, &mut copy)?;
        let mut grown = Vec::new();
        for Edit { span, bytes } in &self.edits {
            let mut room = vec![0; (span.end - span.start) as usize];
            match room.get_mut(..bytes.len()) {
                Some(start) => start.copy_from_slice(bytes),
                None => grown.push((span.start, &bytes[..])),
            }
            copy.write_all_at(&room, span.start)?;
        }
        self.elf.iter().filter(|_| !grown.is_empty()).try_for_each(|elf| elf.append(copy, &grown))
    }
}
