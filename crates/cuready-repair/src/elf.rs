//! Gives containers that have outgrown their place a new one, in a segment added to the file.
//!
//! nvcc's start-up code reaches each container only through its wrapper in `.nvFatBinSegment`, so
//! nothing else moves and only that pointer changes.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U64, pod};

use crate::read_span;

const WRAPPER: [u8; 4] = [0xB1, 0x43, 0x62, 0x46];
/// No system that runs CUDA has larger pages.
const PAGE: u64 = 64 << 10;
/// Up to this much that could stay moves along, to keep a section's containers together.
const MAX_REMAINDER: u64 = 16 << 20;

/// A container and its old offset.
type Taken = (u64, Vec<u8>);

/// An ELF program or library that can be added to.
pub struct Elf {
    header: FileHeader64<LE>,
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    /// By a container's offset, the offsets of the words that hold its address.
    pointers: HashMap<u64, Vec<u64>>,
    len: u64,
}

impl Elf {
    /// `None` for any other file, and for one with data behind it that is found from its end.
    pub fn read(file: &File) -> Option<Self> {
        let (data, len) = (&ReadCache::new(file), file.metadata().ok()?.len());
        let header = *FileHeader64::<LE>::parse(data).ok().filter(|it| it.is_little_endian())?;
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
            .filter_map(|it| it.file_range(LE))
            .chain(segments.iter().map(|it| it.file_range(LE)));
        let table_span = (header.e_shoff(LE), size_of_val(&sections[..]) as u64);
        let end = spans.chain([table_span]).map(|(start, len)| start.saturating_add(len)).max()?;
        let mut tail =
            vec![0; usize::try_from(len.checked_sub(end)?).ok().filter(|it| *it <= PAGE as usize)?];
        file.read_exact_at(&mut tail, end).ok()?;
        if tail.iter().any(|byte| *byte != 0)
            || !(1..0xff00 - 2).contains(&header.e_shnum(LE))
            || segments.len() > 1000
        {
            return None;
        }

        // By each pointer's address: what it points to, and the words that say so.
        let mut wrappers: HashMap<u64, (u64, Vec<u64>)> = HashMap::new();
        for section in
            sections.iter().filter(|it| table.section_name(LE, it) == Ok(b".nvFatBinSegment"))
        {
            let words = section.data(LE, data).ok()?.as_chunks::<8>().0;
            for (pair, at) in
                words.windows(2).zip((8..).step_by(8)).filter(|it| it.0[0].starts_with(&WRAPPER))
            {
                let pointer = (u64::from_le_bytes(pair[1]), vec![section.sh_offset(LE) + at]);
                wrappers.insert(section.sh_addr(LE).checked_add(at)?, pointer);
            }
        }
        for section in sections.iter().filter(|it| it.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            let rows = section.rela(LE, data).ok()?.map_or(&[][..], |it| it.0);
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
        let loads = || segments.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let offset_of = |address: u64| {
            loads().find_map(|it| {
                let inside =
                    address.checked_sub(it.p_vaddr(LE)).filter(|at| *at < it.p_filesz(LE))?;
                Some(it.p_offset(LE) + inside)
            })
        };
        let is_modest = |it: &ProgramHeader64<LE>| {
            it.p_vaddr(LE).max(it.p_memsz(LE)).max(it.p_align(LE)) < 1 << 48
        };
        let mut pointers: HashMap<u64, Vec<u64>> = HashMap::new();
        for (address, words) in wrappers.into_values() {
            offset_of(address)
                .into_iter()
                .for_each(|at| pointers.entry(at).or_default().extend(&words));
        }
        loads().all(is_modest).then(|| Self {
            header,
            segments: segments.to_vec(),
            sections,
            pointers,
            len,
        })
    }

    /// The section of the container at this offset, if the container can be moved.
    fn section_of(&self, offset: u64) -> Option<usize> {
        let holds = |it: &SectionHeader64<LE>| {
            it.file_range(LE).is_some_and(|(start, len)| (start..start + len).contains(&offset))
        };
        self.sections.iter().position(holds).filter(|_| self.pointers.contains_key(&offset))
    }

    pub fn can_move(&self, offset: u64) -> bool {
        self.section_of(offset).is_some()
    }

    /// A note's row in the table of segments, which nothing needs in order to run. Best is the
    /// one that `PT_GNU_PROPERTY` repeats.
    fn spare_row(&self) -> Option<usize> {
        let of_type =
            |kind| self.segments.iter().enumerate().filter(move |it| it.1.p_type(LE) == kind);
        let is_repeated = |note: &ProgramHeader64<LE>| {
            of_type(elf::PT_GNU_PROPERTY).any(|it| it.1.file_range(LE) == note.file_range(LE))
        };
        of_type(elf::PT_NOTE).max_by_key(|it| is_repeated(it.1)).map(|it| it.0)
    }

    /// Takes the remaining containers out of a section, if they are small and all can move.
    fn vacate(&self, copy: &File, section: usize) -> io::Result<Option<Vec<Taken>>> {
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
            self.segments.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD).collect();
        let align = loads.iter().map(|it| it.p_align(LE)).fold(4096, u64::max);
        let top = loads
            .iter()
            .map(|it| it.p_vaddr(LE) + it.p_memsz(LE))
            .fold(0, u64::max)
            .next_multiple_of(align.max(PAGE));
        let spare = self.spare_row().map(|row| segments.remove(row));
        let (start, address, table_len) = match spare {
            Some(_) => {
                (self.len.next_multiple_of(4096), top + self.len.next_multiple_of(4096) % align, 0)
            }
            // The table moves here too. Linux before 5.18 looks for it as far from the first
            // segment in memory as it is in the file.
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

        let mut moving: Vec<_> =
            containers.iter().filter_map(|it| Some((self.section_of(it.0)?, it))).collect();
        moving.sort_by_key(|it| it.0);
        let mut end = start + table_len;
        for group in moving.chunk_by(|a, b| a.0 == b.0) {
            let (first, section, others) = (end, group[0].0, self.vacate(copy, group[0].0)?);
            let mut all: Vec<_> = group.iter().map(|it| *it.1).collect();
            all.extend(others.iter().flatten().map(|(old, bytes)| (*old, &bytes[..])));
            all.sort_by_key(|it| it.0);
            // cuobjdump reads only the first section of a name, so an empty one drops its ".nv_".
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
                [address_of(first), first, end - first, 8].map(|it| U64::new(LE, it));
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
                [start, address, address, len, len].map(|it| U64::new(LE, it));
        };
        let mut load = *loads[0];
        place(&mut load, end - start);
        load.p_flags.set(LE, elf::PF_R);
        load.p_align.set(LE, align);
        // Loaders take the last such row for the highest.
        let last = segments.iter().rposition(|it| it.p_type(LE) == elf::PT_LOAD).unwrap_or(0);
        segments.insert(last + 1, load);
        if spare.is_none() {
            segments
                .iter_mut()
                .filter(|it| it.p_type(LE) == elf::PT_PHDR)
                .for_each(|it| place(it, table_len));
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
