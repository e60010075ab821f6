//! Follows the loader's search for the CUDA libraries that packages open by name.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;
use std::sync::Arc;

use cuready_catalogue::frameworks::TORCH;
use cuready_catalogue::libraries::{is_driver_library, release_of, soname_number};
use cuready_catalogue::stack::opened::{Opener, PLUG_INS, cuda_in_name, cudnn_parts};
use cuready_host::toolkit_search;
use cuready_loader::LinkMap;
use cuready_model::inventory::{LinkedFile, NeededLibrary, Package};
use cuready_model::loader::Lookup;
use cuready_model::path::{file_name, path_text};
use cuready_model::stack::{Demand, Member, OpenedLibraries};

use crate::files::Files;

pub fn of(members: &[Member], files: &Files) -> Vec<OpenedLibraries> {
    let mut opened = Vec::new();
    for Member { package, .. } in members {
        let opener = Opener::of(&package.name, package.version.as_deref().unwrap_or_default());
        let cuda_major = opener.and_then(|opener| opener.cuda).or(cuda_in_name(&package.name));
        let search = Search { package, files, cuda_major };
        opened.extend(opener.and_then(|opener| search.listed(opener)).into_iter().flatten());
        opened.extend(search.parts_of_bundled_cudnn());
        opened.extend(search.for_plug_in());
    }
    opened.retain(|opened| !opened.file.needs.is_empty());
    opened
}

struct Search<'a> {
    package: &'a Arc<Package>,
    files: &'a Files<'a>,
    cuda_major: Option<u32>,
}

impl Search<'_> {
    fn file_starting(&self, start: &str) -> Option<&str> {
        self.files.of(self.package).find(|path| file_name(path).starts_with(start))
    }

    /// The libraries that the catalogue lists for the package.
    fn listed(&self, opener: &Opener) -> Option<[OpenedLibraries; 2]> {
        let file = if cfg!(windows) { opener.dll? } else { opener.file };
        let (path, cuda_major) = (self.file_starting(file)?, self.cuda_major?);
        let mut process = self.files.new_process();
        let toolkit = toolkit_search::named_folder().filter(|_| cfg!(windows));
        process.add_dll_folders(toolkit.map(|folder| path_text(folder.join("bin"))).as_slice());
        if opener.imports_torch {
            self.import_torch(&mut process);
        }
        process.import(path);
        let is_in_toolkit = |name: &String| {
            opener.searches_toolkit
                && toolkit_search::library_folders().any(|folder| folder.join(name).is_file())
        };
        let groups = [(opener.required, Demand::Always), (opener.optional, Demand::Sometimes)];
        Some(groups.map(|(stems, demand)| {
            let names =
                stems.iter().filter_map(|stem| opener.soname(stem, cuda_major, cfg!(windows)));
            let names = names.filter(|name| !is_in_toolkit(name));
            let lookups = names.map(|name| process.open(&name, file_name(path)).clone()).collect();
            OpenedLibraries {
                searches_packages: opener.searches_packages,
                ..self.opened(path, lookups, demand)
            }
        }))
    }

    /// PyTorch need not be among the targets, so it is looked for beside the package.
    fn import_torch(&self, process: &mut LinkMap) {
        for stem in TORCH.libraries {
            let copies =
                self.files.copies(&format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}"), self.package);
            copies.first().map(|path| process.import(path));
        }
    }

    /// A wheel can bundle the cuDNN library that a package links, but not the parts that it opens.
    fn parts_of_bundled_cudnn(&self) -> Option<OpenedLibraries> {
        let path = self.file_starting(if cfg!(windows) { "cudnn64_" } else { "libcudnn-" })?;
        let (name, mut files) = (file_name(path), self.files.of(self.package));
        // A wheel for Windows can bring it without using it.
        let is_linked = |file| {
            self.files.loader.needs(file).is_some_and(|needs| needs.iter().any(|own| own == name))
        };
        let major = soname_number(name).filter(|_| !cfg!(windows) || files.any(is_linked))?;
        let mut process = self.files.new_process();
        process.import(path);
        let mut parts = cudnn_parts(major, cfg!(windows));
        parts.retain(|part| !Path::new(path).with_file_name(part).exists());
        let lookups =
            parts.iter().map(|name| process.open(name, file_name(path)).clone()).collect();
        Some(self.opened(path, lookups, Demand::Sometimes))
    }

    /// The libraries that a plug-in links, and that only NVIDIA's Python packages have. Those that are
    /// nowhere at all are found with every other file's.
    fn for_plug_in(&self) -> Option<OpenedLibraries> {
        let path = PLUG_INS.iter().find_map(|(name, _)| self.file_starting(name))?;
        let mut process = self.files.new_process();
        process.import(path);
        let lookups = process.cuda_lookups().filter(|lookup| !is_driver_library(&lookup.name));
        let mut opened = self.opened(path, lookups.cloned().collect(), Demand::UnlessPreloaded);
        opened.file.needs.retain(|need| need.nearby.is_some());
        Some(opened)
    }

    fn opened(&self, path: &str, lookups: Vec<Lookup>, demand: Demand) -> OpenedLibraries {
        let in_names = lookups.iter().find_map(|lookup| Some(release_of(&lookup.name)?.major));
        let need = |lookup: Lookup| {
            let copies = || self.files.copies(&lookup.name, self.package).into_iter().next();
            let nearby = lookup.loaded().is_none().then(copies).flatten();
            NeededLibrary { nearby, ..NeededLibrary::of(lookup) }
        };
        let file = LinkedFile {
            path: path.to_owned(),
            package: Some(Arc::clone(self.package)),
            is_program: false,
            needs: lookups.into_iter().map(need).collect(),
        };
        let cuda_major = self.cuda_major.or(in_names);
        OpenedLibraries { file, demand, searches_packages: false, cuda_major }
    }
}
