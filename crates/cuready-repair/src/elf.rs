//! Gives containers that have outgrown their place a new one, in a segment added to the file.
//!
//! nvcc's start-up code reaches each container only through its wrapper in `.nvFatBinSegment`, so
//! nothing else moves and only that pointer changes.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use cuready_os::file::FileExt;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U64, pod};

use crate::read_span;

const WRAPPER: [u8; 4] = [0xB1, 0x43, 0x62, 0x46];
/// No system that runs CUDA has larger pages.
const PAGE: u64 = 64 << 10;
/// A section's unchanged containers move along with the grown ones, if they are no larger than this.
/// cuobjdump then finds them all in one section.
const MAX_REMAINDER: u64 = 16 << 20;

/// A container's old offset, and its bytes.
type MovedContainer = (u64, Vec<u8>);

/// An ELF program or library to which a segment can be appended.
pub struct ExtensibleElf {
    header: FileHeader64<LE>,
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    /// By a container's offset, the offsets of the words that hold its address.
    pointers: HashMap<u64, Vec<u64>>,
    len: u64,
}

impl ExtensibleElf {
    /// `None` for any other file, and for one with appended data, such as a self-extracting archive.
    /// A program finds such data from the file's end, so nothing may follow it.
    pub fn read(file: &File) -> Option<Self> {
        let (data, len) = (&ReadCache::new(file), file.metadata().ok()?.len());
        let header =
            *FileHeader64::<LE>::parse(data).ok().filter(|header| header.is_little_endian())?;
        let relative = match header.e_machine(LE) {
            elf::EM_X86_64 => elf::R_X86_64_RELATIVE,
            elf::EM_AARCH64 => elf::R_AARCH64_RELATIVE,
            elf::EM_PPC64 => elf::R_PPC64_RELATIVE,
            _ => return None,
        };
        let (table, segments) =
            (header.sections(LE, data).ok()?, header.program_headers(LE, data).ok()?);
        let sections: Vec<_> = table.iter().copied().collect();
        let spans = sections
            .iter()
            .filter_map(|section| section.file_range(LE))
            .chain(segments.iter().map(|segment| segment.file_range(LE)));
        let table_span = (header.e_shoff(LE), size_of_val(&sections[..]) as u64);
        let end = spans.chain([table_span]).map(|(start, len)| start.saturating_add(len)).max()?;
        let mut tail =
            vec![
                0;
                usize::try_from(len.checked_sub(end)?).ok().filter(|len| *len <= PAGE as usize)?
            ];
        file.read_exact_at(&mut tail, end).ok()?;
        if tail.iter().any(|byte| *byte != 0)
            || !(1..0xff00 - 2).contains(&header.e_shnum(LE))
            || segments.len() > 1000
        {
            return None;
        }

        // By the address of each wrapper's pointer: the container's address, and the file offsets
        // that hold it. Those are the pointer itself and, if there is one, its relocation's addend.
        let mut wrappers: HashMap<u64, (u64, Vec<u64>)> = HashMap::new();
        for section in sections
            .iter()
            .filter(|section| table.section_name(LE, section) == Ok(b".nvFatBinSegment"))
        {
            let words = section.data(LE, data).ok()?.as_chunks::<8>().0;
            for (pair, at) in words
                .windows(2)
                .zip((8..).step_by(8))
                .filter(|(pair, _)| pair[0].starts_with(&WRAPPER))
            {
                let pointer = (u64::from_le_bytes(pair[1]), vec![section.sh_offset(LE) + at]);
                wrappers.insert(section.sh_addr(LE).checked_add(at)?, pointer);
            }
        }
        for section in
            sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC))
        {
            let rows = section.rela(LE, data).ok()?.map_or(&[][..], |(rows, _)| rows);
            for (row, at) in rows.iter().zip((section.sh_offset(LE)..).step_by(24)) {
                let address = row.r_offset.get(LE);
                // Any other kind of relocation names a symbol, which other files may use too.
                if let Some((_, mut words)) = wrappers.remove(&address)
                    && row.r_type(LE, false) == relative
                {
                    words.push(at + 16);
                    wrappers.insert(address, (row.r_addend.get(LE) as u64, words));
                }
            }
        }
        let loads = || segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let offset_of = |address: u64| {
            loads().find_map(|load| {
                let inside =
                    address.checked_sub(load.p_vaddr(LE)).filter(|at| *at < load.p_filesz(LE))?;
                Some(load.p_offset(LE) + inside)
            })
        };
        let is_plausible = |load: &ProgramHeader64<LE>| {
            load.p_vaddr(LE).max(load.p_memsz(LE)).max(load.p_align(LE)) < 1 << 48
        };
        let mut pointers: HashMap<u64, Vec<u64>> = HashMap::new();
        for (address, words) in wrappers.into_values() {
            offset_of(address)
                .into_iter()
                .for_each(|at| pointers.entry(at).or_default().extend(&words));
        }
        loads().all(is_plausible).then(|| Self {
            header,
            segments: segments.to_vec(),
            sections,
            pointers,
            len,
        })
    }

    /// The section of the container at this offset, if the container can be moved.
    fn section_of(&self, offset: u64) -> Option<usize> {
        let holds = |section: &SectionHeader64<LE>| {
            section
                .file_range(LE)
                .is_some_and(|(start, len)| (start..start + len).contains(&offset))
        };
        self.sections.iter().position(holds).filter(|_| self.pointers.contains_key(&offset))
    }

    pub fn can_move(&self, offset: u64) -> bool {
        self.section_of(offset).is_some()
    }

    /// The index of a program header that can be reused for the new segment. A program runs without
    /// its `PT_NOTE` headers, and the one that `PT_GNU_PROPERTY` repeats is the least loss.
    fn spare_segment(&self) -> Option<usize> {
        let of_type = |kind| {
            self.segments.iter().enumerate().filter(move |(_, segment)| segment.p_type(LE) == kind)
        };
        let is_repeated = |note: &ProgramHeader64<LE>| {
            of_type(elf::PT_GNU_PROPERTY)
                .any(|(_, property)| property.file_range(LE) == note.file_range(LE))
        };
        of_type(elf::PT_NOTE).max_by_key(|(_, note)| is_repeated(note)).map(|(index, _)| index)
    }

    /// Takes the remaining containers out of a section, if they are small and all can move.
    fn vacate(&self, copy: &File, section: usize) -> io::Result<Option<Vec<MovedContainer>>> {
        let (mut at, len) = self.sections[section].file_range(LE).unwrap_or_default();
        let (end, mut room, mut taken) = (at + len, MAX_REMAINDER, Vec::new());
        while at < end {
            let ahead = read_span(copy, at..end.min(at + PAGE))?;
            let gap = ahead.iter().position(|byte| *byte != 0);
            at += gap.unwrap_or(ahead.len()) as u64;
            if gap.is_some() {
                let mut size = [0; 8];
                copy.read_exact_at(&mut size, at + 8)?;
                let size = u64::from_le_bytes(size).saturating_add(16);
                if !self.pointers.contains_key(&at) || size > room.min(end - at) {
                    return Ok(None);
                }
                taken.push((at, read_span(copy, at..at + size)?));
                (at, room) = (at + size, room - size);
            }
        }
        taken.iter().try_for_each(|(at, bytes)| copy.write_all_at(&vec![0; bytes.len()], *at))?;
        Ok(Some(taken))
    }

    /// Appends containers to a copy of the file, which has zeros at their old offsets.
    pub fn append(&self, copy: &File, containers: &[(u64, &[u8])]) -> io::Result<()> {
        let (mut header, mut segments, mut sections) =
            (self.header, self.segments.clone(), self.sections.clone());
        let loads: Vec<_> =
            self.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD).collect();
        let align = loads.iter().map(|load| load.p_align(LE)).fold(4096, u64::max);
        let top = loads
            .iter()
            .map(|load| load.p_vaddr(LE) + load.p_memsz(LE))
            .fold(0, u64::max)
            .next_multiple_of(align.max(PAGE));
        let spare = self.spare_segment().map(|row| segments.remove(row));
        let (start, address, table_len) = match spare {
            Some(_) => {
                (self.len.next_multiple_of(4096), top + self.len.next_multiple_of(4096) % align, 0)
            }
            // With no header to reuse, the table of program headers grows and moves to the new
            // segment. Linux before 5.18 expects the table at the same distance from the first
            // segment in memory as in the file.
            None => {
                let base = loads[0].p_vaddr(LE).saturating_sub(loads[0].p_offset(LE));
                let start = (top - base).max(self.len.next_multiple_of(align));
                (
                    start,
                    base + start,
                    (size_of_val(&segments[..]) + size_of_val(&segments[0])) as u64,
                )
            }
        };
        let address_of = |offset: u64| address + (offset - start);

        let mut moving: Vec<_> = containers
            .iter()
            .filter_map(|container| Some((self.section_of(container.0)?, container)))
            .collect();
        moving.sort_by_key(|(section, _)| *section);
        let mut end = start + table_len;
        for group in moving.chunk_by(|a, b| a.0 == b.0) {
            let (first, section, others) = (end, group[0].0, self.vacate(copy, group[0].0)?);
            let mut all: Vec<_> = group.iter().map(|(_, container)| **container).collect();
            all.extend(others.iter().flatten().map(|(old, bytes)| (*old, &bytes[..])));
            all.sort_by_key(|(old, _)| *old);
            // cuobjdump reads only the first section of a name, so the emptied one is renamed, by
            // skipping the first four bytes of its name.
            if others.is_some() {
                let name = &mut sections[section].sh_name;
                name.set(LE, name.get(LE) + 4);
            }
            for (old, bytes) in &all {
                copy.write_all_at(bytes, end)?;
                for word in &self.pointers[old] {
                    copy.write_all_at(&address_of(end).to_le_bytes(), *word)?;
                }
                end = (end + bytes.len() as u64).next_multiple_of(8);
            }
            let [sh_addr, sh_offset, sh_size, sh_addralign] =
                [address_of(first), first, end - first, 8].map(|value| U64::new(LE, value));
            sections.push(SectionHeader64 {
                sh_addr,
                sh_offset,
                sh_size,
                sh_addralign,
                ..self.sections[section]
            });
        }

        let place = |row: &mut ProgramHeader64<LE>, len: u64| {
            [row.p_offset, row.p_vaddr, row.p_paddr, row.p_filesz, row.p_memsz] =
                [start, address, address, len, len].map(|value| U64::new(LE, value));
        };
        let mut load = *loads[0];
        place(&mut load, end - start);
        load.p_flags.set(LE, elf::PF_R);
        load.p_align.set(LE, align);
        // Loaders assume that the last `PT_LOAD` header has the highest address.
        let last =
            segments.iter().rposition(|segment| segment.p_type(LE) == elf::PT_LOAD).unwrap_or(0);
        segments.insert(last + 1, load);
        if spare.is_none() {
            segments
                .iter_mut()
                .filter(|segment| segment.p_type(LE) == elf::PT_PHDR)
                .for_each(|segment| place(segment, table_len));
            header.e_phoff.set(LE, start);
        }
        header.e_phnum.set(LE, segments.len() as u16);
        header.e_shnum.set(LE, sections.len() as u16);
        header.e_shoff.set(LE, end);
        copy.write_all_at(pod::bytes_of_slice(&segments), header.e_phoff(LE))?;
        copy.write_all_at(pod::bytes_of_slice(&sections), end)?;
        copy.write_all_at(pod::bytes_of(&header), 0)
    }
}
